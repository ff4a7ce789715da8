"""The frozen result of a fit, and what can be done with it."""
