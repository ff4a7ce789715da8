"""A model's standard errors, or the reason that it has none."""

import numpy as np

from .. import progress
from ..design.training import Training
from ..inference.covariance import model_covariance, with_inverse_hessian
from ..inference.estimate import Estimate
from ..model.records import Errors
from .options import Options

#: A model keeps its whole covariance up to this many numbers (1,000 columns), and past it the errors alone.
MAX_COVARIANCE_CELLS = 1001**2


def why_no_errors(training: Training, options: Options) -> str:
    """Empty if there is no reason."""
    if options.alpha:
        return (
            "A penalised model has no standard errors: the penalty biases the estimates, so the usual errors and "
            "p-values would mislead. Fit without a penalty to get them."
        )
    if options.cov is None:
        return "Standard errors were not computed. Fit with cov='model', or the estimator with inference=True."
    weights = training.row_values.get("weights")
    if weights is not None and options.weight_type is None and (weights % 1).any():
        return (
            "The weights are fractional, so standard errors depend on what they mean. Fit with weight_type='sampling' "
            "for survey or propensity weights, or weight_type='frequency' if they count rows (--weight-type)."
        )
    return ""


def standard_errors(found: Estimate, training: Training, options: Options) -> tuple[Estimate, Errors]:
    """The estimate, which the exact Hessian sharpens, and its errors."""
    progress.report("Computing standard errors")
    found, inverse = with_inverse_hessian(found)
    covariance = model_covariance(found, inverse)
    se = covariance.standard_errors
    se[se == 0] = np.nan
    se[found.objective.order[found.unbounded]] = np.nan
    if covariance.root.size > MAX_COVARIANCE_CELLS:
        return found, Errors("model", se)
    return found, Errors("model", se, *covariance)
