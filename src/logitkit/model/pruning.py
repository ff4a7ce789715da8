"""What a lasso removed. Scoring and exports do without it."""

from itertools import compress

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.design.encoder import TableEncoder

from .estimability import aliased_probe
from .fitted import Fitted


def used_columns(model: Fitted) -> Array | None:
    """Whether each of the encoder's columns counts, for a score or for a dependence. `None` if all are taken to."""
    if not (model.penalty and model.penalty.l1_ratio) or model.card or model.estimates.all():
        return None
    used, probe = model.estimates.reshape(len(model.estimates), -1).any(axis=1), aliased_probe(model)
    return np.asarray(used if probe is None else used | (probe != 0))[1:]


def pruned[Own: Fitted](model: Own) -> Own:
    """A table's model without the variables that have no effect. It is good for scores, and not for inference."""
    if not isinstance(encoder := model.encoder, TableEncoder) or (used := used_columns(model)) is None:
        return model
    spans = [columns for _, columns in encoder.term_columns()]
    variables = [
        {name for factor in term.factors for name in encoder.factors[factor].expression.variables}
        for term in encoder.terms
    ]
    needed = set().union(*compress(variables, [used[span.start : span.stop].any() for span in spans]))
    if len(needed) == len(encoder.variables):
        return model
    is_kept = [own <= needed for own in variables]
    kept = np.repeat([True, *is_kept], [1, *map(len, spans)])
    aliased, reference_free = model.estimability.aliased, model.estimability.reference_free
    if aliased:
        places = np.cumsum(kept) - 1
        aliased = structs.replace(
            aliased, places=places[aliased.places].tolist(), pivots=places[aliased.pivots].tolist()
        )
    return structs.replace(
        model,
        encoder=encoder.with_only([*compress(encoder.terms, is_kept)]),
        estimates=model.estimates[kept],
        means=None if model.means is None else model.means[kept[1:]],
        estimability=structs.replace(
            model.estimability, aliased=aliased, reference_free=None if reference_free is None else reference_free[kept]
        ),
    )
