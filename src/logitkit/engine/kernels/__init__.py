"""Compiled loops: the only package that imports Numba.

Importing it costs a good part of a second, so callers import it where they need it, and small inputs never do.
Nothing here checks bounds: callers pass arrays of the stated shapes.
"""
