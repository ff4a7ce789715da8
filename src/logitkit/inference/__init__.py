"""Statistics of a fit: whether the estimate is unique and finite, and how certain it is."""
