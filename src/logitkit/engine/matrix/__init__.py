"""Products with one block's columns: dense, sparse, or both side by side."""
