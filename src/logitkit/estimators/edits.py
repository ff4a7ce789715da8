"""The model that an estimator stands for, once its user has edited `coef_` or `intercept_`."""

import numpy as np
from msgspec import structs
from scipy.special import softmax

from logitkit.arrays import Array
from logitkit.model.model import Model

_EDITED = (
    "The estimator's coefficients were edited after the fit, so they have no standard errors. The log-likelihood and "
    "the other figures of the fit are those from before the edit."
)


def as_in_model(estimates: Array, is_penalized: bool) -> Array:
    """Without a penalty, a model sets the other classes against the first."""
    return estimates if is_penalized or estimates.ndim == 1 else estimates - estimates[:, :1]


def edited(model: Model, estimates: Array) -> Model:
    """The model with these estimates. It is the same object if they are its own."""
    # Centring several classes' coefficients, and undoing that, costs the last bits.
    rounding = 0 if estimates.ndim == 1 else 1e-14 * np.abs(estimates).max(axis=1, keepdims=True)
    estimates = as_in_model(estimates, model.penalty is not None)
    is_same = np.abs(estimates - model.estimates) <= rounding
    if is_same.all():
        return model
    if is_same[1:].all() and (moved := _recalibrated(model, estimates[0] - model.estimates[0])):
        return structs.replace(moved, estimates=estimates)
    return structs.replace(
        model,
        estimates=estimates,
        intercept=model.intercept or bool(estimates[0].any()),
        errors=_EDITED,
        estimability=structs.replace(model.estimability, reference_free=None),
    )


def _recalibrated(model: Model, shift: Array) -> Model | None:
    """Other intercepts suit a population with other shares of the classes, and the slopes keep their errors."""
    if not (model.intercept and model.outcome.complete and model.training_shares.all()):
        return None
    shift = shift + model.recalibration
    shares = softmax(np.log(model.training_shares) + (shift if shift.ndim else np.array([0, shift])))
    if not shares.min() > 1e-9:
        return None
    return model.recalibrate(dict(zip(model.classes, shares)) if shift.ndim else shares[1])
