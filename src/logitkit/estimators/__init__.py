"""Estimators with scikit-learn's interface: the only package that imports it."""
