"""Loops for Numba, and the means to run without them until they are compiled and repay their loading.

Importing this package does not import Numba. Nothing here checks bounds: callers pass arrays of the stated shapes.
"""
