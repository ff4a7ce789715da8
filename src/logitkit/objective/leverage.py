"""x'H^-1 x for each row: the variance of its score, and with its curvature its leverage."""

import numpy as np

from ..arrays import Array
from ..source.block import Block


def score_variances(block: Block, root: Array, diagonal: Array) -> Array:
    """For an inverse of the form `root @ root.T + diag(diagonal)`."""
    parts = [np.vecdot(moves, moves) for _, part in block.parts_for(root) for moves in [part.times(root)]]
    variances = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return variances + block.matrix.times(diagonal[1:], squared=True) if diagonal.any() else variances
