"""Matplotlib pictures of models. Each function draws on the given axes or on new ones, and returns them."""
