"""The penalised loss and its derivatives, as sums over a source's blocks.

Coefficients here are `theta`: the intercept of the centred columns, then one value for each column in the engine's
order. Losses are sums over rows, not means.
"""
