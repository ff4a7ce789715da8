"""What the estimators share: reading scikit-learn's inputs, and scoring."""

from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.linear_model._base import SparseCoefMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from ..arrays import Array
from ..design import checks
from ..design.encoder import ArrayEncoder, Columns
from ..design.target import target_categories
from ..design.training import Roles, Training, array_training
from ..errors import DataError, listing
from ..likelihood import class_probabilities, probability
from ..model.prediction import linear_scores
from ..tables.categories import Categories

_SIDES = np.array([-1.0, 1.0])


class LinearClassifier(ClassifierMixin, SparseCoefMixin, BaseEstimator):
    """Of two classes, the later in sorted order is the event. More get one row of coefficients each."""

    classes_: Array
    coef_: Any
    intercept_: Array
    class_weight: Any
    fit_intercept: bool

    def decision_function(self, X: Any) -> Array:
        """The log odds of `classes_[1]`, or for more classes a score for each."""
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        columns = self._columns(X, reset=False)
        scores = linear_scores(columns, self._estimates())
        if not np.isfinite(scores).all() and (
            error := checks.not_finite_error(columns, self._encoder().column_names())
        ):
            raise error
        return scores

    def predict_proba(self, X: Any) -> Array:
        """One column for each of `classes_`."""
        scores = self.decision_function(X)
        return probability(np.multiply.outer(_SIDES, scores)).T if scores.ndim == 1 else class_probabilities(scores)

    def predict_log_proba(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return -np.logaddexp(0, np.multiply.outer(-_SIDES, scores)).T if scores.ndim == 1 else log_softmax(scores, 1)

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_.take((scores > 0).view(np.uint8) if scores.ndim == 1 else scores.argmax(axis=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _estimates(self) -> Array:
        """As a `Model` has them."""
        coef = self.coef_ if isinstance(self.coef_, np.ndarray) else self.coef_.toarray()
        estimates = np.empty((coef.shape[1] + 1, len(coef)))
        estimates[0], estimates[1:] = self.intercept_, coef.T
        return estimates[:, 0] if len(coef) == 1 else estimates

    def _set_estimates(self, estimates: Array, centered: bool = False) -> None:
        """With `centered`, several classes' coefficients are made to sum to zero, as scikit-learn has them."""
        by_class = estimates.reshape(len(estimates), -1).T
        by_class = by_class - by_class.mean(axis=0) if centered and len(by_class) > 1 else by_class
        self.intercept_, self.coef_ = by_class[:, 0].copy(), by_class[:, 1:].copy()

    def _encoder(self) -> ArrayEncoder:
        names = getattr(self, "feature_names_in_", None)
        return ArrayEncoder(self.n_features_in_, None if names is None else names.tolist())

    def _columns(self, X: Any, reset: bool) -> Columns:
        # For a plain matrix scikit-learn's checks have nothing to do, yet take longer than a small fit.
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
        if is_plain and not hasattr(self, "feature_names_in_") and (reset or X.shape[1] == self.n_features_in_):
            self.n_features_in_: int = X.shape[1]
            return Columns(X, None)
        try:
            if hasattr(X, "tocsr"):
                X = checks.as_columns(X).sparse if X.dtype.kind != "c" and X.ndim == 2 else X
            array = check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=self)
            validate_data(self, X, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise DataError(str(error)) from None
        return Columns(None, array) if hasattr(array, "tocsr") else checks.as_columns(array)

    def _training(
        self, columns: Columns, y: Any, sample_weight: Any, classes: Array | None = None, groups: Any = None
    ) -> tuple[Training, Array]:
        """The training rows, and the classes. If those are given, the rows need not show all."""
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = np.asarray(y)
        y = y if y.ndim == 1 else column_or_1d(y, warn=True)
        target = _classes_of(y)
        known = None if classes is None else classes.tolist()
        if classes is None:
            classes = np.array(sorted(target.levels), y.dtype)
        elif len(classes) < 2 or not set(target.levels) <= set(classes.tolist()):
            raise DataError(f"y has {listing(target.levels)}, but classes must be two or more values that cover them.")
        if len(classes) > 2 and y.dtype.kind == "f" and (classes % 1).any():
            raise DataError(f"Unknown label type: continuous. y has {len(classes):,} values. Turn it into classes.")
        weights = None if sample_weight is None else checks.as_vector(sample_weight, columns.shape[0], "sample_weight")
        if self.class_weight is not None and len(y) == columns.shape[0] and len(classes) > 1:
            with np.errstate(divide="ignore"):
                by_class = compute_class_weight(self.class_weight, classes=classes, y=y, sample_weight=weights)
            weights = np.nan_to_num(by_class, posinf=0)[classes.searchsorted(y)] * (1 if weights is None else weights)
        several = len(classes) > 2
        event = None if several or not len(classes) else classes[-1:].tolist()[0]
        roles = Roles(weights, cluster=groups, event=event, multinomial=several, batch_classes=known)
        training = array_training(columns, target, roles, self._encoder())
        if several and len(seen := training.response.outcome.values) < len(classes):
            # A class whose rows all have weight zero is as unknown as one that no row has.
            classes = np.array(seen, y.dtype)
            roles = roles._replace(event=seen[1], multinomial=False) if len(seen) == 2 else roles
            training = array_training(columns, target, roles, self._encoder())
        return training._replace(intercept=bool(self.fit_intercept)), classes


def _classes_of(y: Array) -> Categories:
    """Labels are taken as they are, as scikit-learn does: "a" and "a " are two classes."""
    if y.dtype.kind not in "OUS":
        return target_categories(y)
    try:
        levels = sorted(set(y.tolist()))
    except TypeError:
        raise DataError("Unknown label type: y mixes types, or has missing values. Give it one type.") from None
    if len(levels) == 2:
        return Categories((y == levels[1]).view(np.int8), levels)
    return Categories(np.searchsorted(np.array(levels, y.dtype), y), levels)


def seed_of(random_state: Any) -> Any:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    return random_state
