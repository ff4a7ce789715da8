"""The public `path`."""

from typing import Any

from ..errors import OptionError
from ..model.path import Path
from .findings import describe_findings
from .penalized import Fits
from .request import read_request
from .routes import engine

_NOT_FOR_PATHS = {"alpha", "cv", "cv_rule", "groups", "cluster", "cov", "firth", "solver", "seed"}


def path(
    data: Any,
    target: Any = None,
    *,
    alphas: Any = None,
    alpha_min_ratio: float | None = None,
    l1_ratio: float = 1.0,
    **options: Any,
) -> Path:
    """Fit under a run of penalties, from the strongest to the weakest.

    Args:
        data: As in `fit`.
        target: As in `fit`.
        alphas: The penalties, or how many to choose; by default 100. The chosen ones fall in equal ratios from the
            least that keeps every penalised coefficient at zero.
        alpha_min_ratio: The last chosen alpha as a share of the first. By default 0.01 with more columns than rows,
            and otherwise 0.0001; and that times `l1_ratio`, or at least 0.001, for an elastic net or a ridge.
        l1_ratio: The penalty's share that is a lasso.
        **options: Those of `fit` that describe the data, the penalty and the accuracy.
    """
    for name in _NOT_FOR_PATHS & options.keys():
        raise OptionError(f"A path has no option {name}. Give alphas=, or use fit(alpha='cv') to choose among them.")
    given = {"alpha": "cv", "alphas": alphas, "alpha_min_ratio": alpha_min_ratio, "l1_ratio": l1_ratio}
    request = read_request(data, target, options | given, is_path=True)
    with request as (training, settings), engine(training, settings) as objective:
        fits = Fits(training, settings)
        result, last = fits.path(objective, fits.plan.grid(objective, fits.family(objective)))
        describe_findings(last, training, settings.separation, "prior")
    return result if alphas is None or isinstance(alphas, int) else result.in_order_of(alphas)
