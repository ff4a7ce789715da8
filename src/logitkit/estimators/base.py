"""What the estimators share: reading scikit-learn's inputs, holding the fit, and scoring."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression as PeerClass
from sklearn.linear_model._base import SparseCoefMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from logitkit.arrays import Array, float_values, is_on_device, on_host
from logitkit.data import checks
from logitkit.data.columns import Columns
from logitkit.data.dataset import Dataset, Roles
from logitkit.data.opening import Request, is_on_dask, is_table, open_parts
from logitkit.design.encoder import ArrayEncoder
from logitkit.design.matrix_training import matrix_training
from logitkit.design.scoring import UnscoredRows
from logitkit.design.target import TargetOptions
from logitkit.design.training import Training
from logitkit.engine.families.multinomial import class_probabilities
from logitkit.engine.source.parts import Parts, Whole
from logitkit.errors import DataError, listing, warn
from logitkit.model.model import Model
from logitkit.model.prediction import linear_scores, matrix_cautions

from .edits import edited
from .frames import frame_values
from .labels import as_matrix, class_counts, class_weighted, classes_of
from .saving import packed, unpacked

_SIDES, _RUN = np.array([-1.0, 1.0]), 1 << 14


class LinearClassifier(ClassifierMixin, SparseCoefMixin, BaseEstimator):
    """Of two classes, the later in sorted order is the event. More get one row of coefficients each."""

    classes_: Array
    coef_: Any
    intercept_: Array
    class_weight: Any
    fit_intercept: bool
    max_iter: int | None
    #: As it was fitted, without any later edit.
    _model: Model | None = None

    @property
    def model_(self) -> Model:
        """The fit as a `Model`, with any edits to `coef_` and `intercept_`. Assigning a model sets those two."""
        estimates = self._estimates()
        if self._model is None or self._model.estimates.shape != estimates.shape:
            raise NotFittedError("model_ needs a fit with as many columns and classes as coef_ has. Call fit first.")
        return edited(self._model, estimates)

    @model_.setter
    def model_(self, model: Model) -> None:
        own = self.model_
        if not (isinstance(model, Model) and (model.encoder, model.classes) == (own.encoder, own.classes)):
            raise DataError("model_ takes a model of the same columns and classes, such as its own recalibrate gives.")
        self._hold(model)

    def to_sklearn(self) -> PeerClass:
        """scikit-learn's own class, holding a copy of this fit, for skl2onnx and other tools that go by the class.

        Its parameters state the same objective, so that a clone of it fits the same model.
        """
        estimates, peer = self._estimates(), self._unfitted_peer()
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_") and name[0] != "_"}
        fitted["intercept_"], fitted["coef_"] = _by_class(estimates)
        fitted["n_features_in_"], fitted["n_iter_"] = len(estimates) - 1, np.atleast_1d(fitted.get("n_iter_", 0))
        for name, value in deepcopy(fitted).items():
            # scikit-learn keeps a deprecated attribute behind a property, under a private name.
            setattr(peer, f"_{name}" if isinstance(getattr(type(peer), name, None), property) else name, value)
        return peer

    def _unfitted_peer(self) -> PeerClass:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if model := state.pop("_model", None):
            state["model_"] = packed(model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "model_"})
        if "model_" in state:
            self._model = unpacked(state["model_"])

    def decision_function(self, X: Any) -> Array:
        """The log odds of `classes_[1]`, or for more classes a score for each. On Dask, all predictions are lazy."""
        return self._by_row(X, np.asarray)

    def predict_proba(self, X: Any) -> Array:
        """One column for each of `classes_`."""
        return self._by_row(X, _probabilities)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, which keeps its digits where that would be 0."""
        return self._by_row(X, _log_probabilities)

    def predict(self, X: Any) -> Array:
        """The likeliest of `classes_`."""
        return self._by_row(X, self._likeliest)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        truth, found, weights = (
            np.asarray(on_host(own)) if own is not None else None for own in (y, self.predict(X), sample_weight)
        )
        return float(accuracy_score(truth, found, sample_weight=weights))

    def _likeliest(self, scores: Array) -> Array:
        return self.classes_.take((scores > 0).view(np.uint8) if scores.ndim == 1 else scores.argmax(axis=1))

    def _by_row(self, X: Any, convert: Callable[[Array], Array]) -> Any:
        estimates = self._estimates()
        if is_on_dask(X):
            from logitkit.data.on_dask import map_rows

            example, frozen = convert(np.zeros((1, *estimates.shape[1:]))), copy(self)
            return map_rows(X, lambda rows: frozen._by_row(rows, convert) if rows.shape[0] else example[:0], example)
        columns = self._columns(X, reset=False)
        width = len(estimates) - 1
        if getattr(self, "n_features_in_", None) != width and columns.shape[1] != width:
            raise DataError(f"X has {columns.shape[1]:,} columns, but coef_ has {width:,}. Give one for each.")
        scores = linear_scores(columns, estimates)
        if not np.isfinite(scores).all() and (
            error := checks.not_finite_error(columns, self._encoder(width).column_names())
        ):
            raise error
        if (
            (model := self._model)
            and model.estimability.aliased
            and model.encoder.n_columns == width
            and (cautions := matrix_cautions(model, columns))
        ):
            UnscoredRows(len(scores), [], cautions).warn("")
        return convert(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _estimates(self) -> Array:
        """As a `Model` has them."""
        if (coef := getattr(self, "coef_", None)) is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if not (type(coef) is np.ndarray and coef.ndim == 2):
            coef = np.atleast_2d(coef.toarray() if hasattr(coef, "toarray") else coef)
        estimates = np.empty((coef.shape[1] + 1, len(coef)))
        estimates[0], estimates[1:] = self.intercept_, coef.T
        return estimates[:, 0] if len(coef) == 1 else estimates

    def _set_estimates(self, estimates: Array, centered: bool = False) -> None:
        self.intercept_, self.coef_ = _by_class(estimates, centered)

    def _hold(self, model: Model) -> None:
        self._model = model
        self._set_estimates(model.estimates, centered=model.penalty is None)

    def _warn_of_max_iter(self) -> None:
        warn(
            f"{type(self).__name__} failed to converge within max_iter={self.max_iter}, and holds the unfinished fit. "
            "Increase the number of iterations, or leave max_iter at its default.",
            ConvergenceWarning,
        )

    def _encoder(self, width: int | None = None) -> ArrayEncoder:
        names = getattr(self, "feature_names_in_", None)
        return ArrayEncoder(width or self.n_features_in_, None if names is None else names.tolist())

    def _columns(self, X: Any, reset: bool) -> Columns:
        # For a plain matrix scikit-learn's checks have nothing to do, yet take longer than a small fit.
        is_plain = ((type(X) is np.ndarray and X.dtype.kind == "f") or is_on_device(X)) and X.ndim == 2 and X.size
        is_unnamed = is_plain and not hasattr(self, "feature_names_in_")
        if is_unnamed and (reset or X.shape[1] == getattr(self, "n_features_in_", None)):
            self.n_features_in_: int = X.shape[1]
            return Columns(X, None)
        is_as_fitted = not reset and hasattr(X, "iloc") and hasattr(self, "feature_names_in_") and X.ndim == 2
        if (
            is_as_fitted
            and X.columns.tolist() == self.feature_names_in_.tolist()
            and (values := float_values(X)) is not None
        ):
            return Columns(values, None)
        try:
            if hasattr(X, "tocsr"):
                X = checks.as_columns(X).sparse if X.dtype.kind != "c" and X.ndim == 2 else X
            if (array := frame_values(X)) is None:
                array = check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=self)
            validate_data(self, X, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise DataError(str(error)) from None
        return Columns(None, array) if hasattr(X, "tocsr") else checks.as_columns(array)

    @contextmanager
    def _training(
        self, X: Any, y: Any, sample_weight: Any, classes: Array | None = None, groups: Any = None, reset: bool = True
    ) -> Iterator[tuple[Training, Array]]:
        """The training rows, and the classes. If those are given, the rows need not show all."""
        roles = Roles(y, sample_weight, groups=groups)
        columns = None if is_on_dask(X) else self._columns(X, reset)
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if np.ma.is_masked(y):
            raise DataError("y has masked values, which count as missing. Leave those rows out.")
        if columns is not None:
            y = np.asarray(on_host(y))
            roles = roles._replace(target=classes_of(y if y.ndim == 1 else column_or_1d(y, warn=True)))
            yield self._labelled(Whole(Dataset(None, columns, roles=roles)), y.dtype, roles.names(), classes)
            return
        validate_data(self, X._meta if is_table(X) else np.empty((0, X.shape[1])), reset=reset, skip_check_array=True)
        with open_parts(X, Request(roles=roles, by_position=True)) as (datasets, _):
            dtype = getattr(y, "dtype", None)
            yield self._labelled(
                datasets.map(as_matrix), dtype if isinstance(dtype, np.dtype) else None, roles.names(), classes
            )

    def _labelled(
        self, datasets: Parts[Dataset], dtype: Any, roles: dict[str, str | None], classes: Array | None
    ) -> tuple[Training, Array]:
        known = None if classes is None else classes.tolist()
        counts = datasets.fold(partial(class_counts, self.class_weight))
        if classes is None:
            # Of several classes, one whose rows all have weight zero is as unknown as one that no row has.
            weighty = [level for level, count in counts.items() if count]
            classes = np.array(sorted(weighty if len(weighty) > 1 else counts), dtype)
        elif len(classes) < 2 or not counts.keys() <= set(classes.tolist()):
            raise DataError(f"y has {listing(counts)}, but classes must be two or more values that cover them.")
        if len(classes) > 2 and classes.dtype.kind == "f" and (classes % 1).any():
            raise DataError(f"Unknown label type: continuous. y has {len(classes):,} values. Turn it into classes.")
        if self.class_weight is not None and len(classes) > 1:
            totals = np.array([counts[level] or 1 for level in classes.tolist()])
            try:
                by_class = compute_class_weight(self.class_weight, classes=classes, y=classes, sample_weight=totals)
            except ValueError as error:
                raise DataError(str(error)) from None
            if not by_class.all():
                raise DataError("class_weight gives a class no weight. Give it some, or remove its rows.")
            datasets = datasets.map(partial(class_weighted, by_class=dict(zip(classes.tolist(), by_class))))
            roles, self._class_factors = roles | {"weights": None}, by_class
        event = classes[-1:].tolist()[0] if 0 < len(classes) <= 2 else None
        options = TargetOptions(event, len(classes) > 2, order=classes.tolist(), batch_classes=known)
        training = matrix_training(datasets, roles, options, self._encoder())
        return training._replace(intercept=bool(self.fit_intercept), weights_are_counts=True), classes


def _by_class(estimates: Array, centered: bool = False) -> tuple[Array, Array]:
    """`intercept_` and `coef_`. With `centered`, several classes' sum to zero, as scikit-learn has them."""
    by_class = estimates.reshape(len(estimates), -1).T
    by_class = by_class - by_class.mean(axis=0) if centered and len(by_class) > 1 else by_class
    return by_class[:, 0].copy(), by_class[:, 1:].copy()


def _probabilities(scores: Array) -> Array:
    if scores.ndim == 2:
        return class_probabilities(scores)
    shares = np.empty((2, scores.size))
    for start in range(0, scores.size, _RUN):  # A run stays in the cache.
        odds, event = shares[:, start : start + _RUN]
        np.exp(np.minimum(-scores[start : start + _RUN], 700), out=odds)
        odds *= np.divide(1, 1 + odds, out=event)
    return shares.T


def _log_probabilities(scores: Array) -> Array:
    return -np.logaddexp(0, np.multiply.outer(-_SIDES, scores)).T if scores.ndim == 1 else log_softmax(scores, 1)


def seed_of(random_state: Any) -> Any:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    return random_state
