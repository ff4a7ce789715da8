"""The public `fit`, which turns any kind of data into training rows."""

from collections.abc import Mapping
from typing import Any, Literal

from ..design.encoder import ArrayEncoder
from ..design.training import Roles, Training, array_training, libsvm_columns
from ..errors import DataError, OptionError
from ..files.options import FileOptions
from ..inputs import Opened, open_data
from ..model.model import Model
from ..model.records import Solver
from .options import Options, choose
from .pipeline import fit_training


def fit(
    data: Any,
    target: Any = None,
    *,
    event: Any = None,
    weights: Any = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
    trials: Any = None,
    offset: Any = None,
    intercept: bool = True,
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    standardize: bool | Literal["auto"] = "auto",
    separation: Literal["shrink", "raise"] = "shrink",
    firth: bool = False,
    cov: Literal["model", "HC0", "HC1", "HC3"] | None = "model",
    cluster: Any = None,
    reference: Mapping[str, Any] | Literal["most_frequent"] | None = None,
    missing: Literal["drop", "indicator", "raise"] = "drop",
    solver: Solver = "auto",
    learning_rate: float | None = None,
    batch_size: int | None = None,
    shuffle: bool = True,
    seed: int = 0,
    tol: float = 1e-10,
    max_iter: int | None = None,
    threads: int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    header: bool | None = None,
) -> Model:
    """Fit a logistic regression.

    Args:
        data: A pandas, Polars or Arrow table; the path or glob of CSV, Parquet or LIBSVM files; or a NumPy array
            or SciPy sparse matrix of shape (rows, columns).
        target: With a table, a formula such as `"default ~ balance + student"`, or a column's name, which means
            "on all the others". With an array, one value for each row. A LIBSVM file brings its own.
        event: The target value to model; all others count as 0. By default the greater number, `True` or "yes".
        weights: A column's name or an array. Weight 3 is the row three times.
        weight_type: "frequency", the default for whole numbers, or "sampling", whose scale does not matter.
        trials: A column's name or an array. The target then counts successes out of this many.
        offset: A column's name or an array, added to the score. Prediction demands it too.
        intercept: Whether to fit an intercept. It is never penalised.
        alpha: The ridge penalty: the objective is `mean loss + alpha / 2 * sum(b**2)`.
        l1_ratio: The penalty's share that is a lasso. It must be 0.
        standardize: Whether the penalty acts on coefficients times their columns' standard deviations. "auto"
            leaves 0/1 columns and sparse matrices alone.
        separation: When no maximum exists, "shrink" the columns that cause it by a weak prior, or "raise".
        firth: Give Firth's bias-reduced estimate, which is finite even under separation.
        cov: Model-based or robust standard errors, or `None` to skip them.
        cluster: A column's name or an array. Errors are then cluster-robust, with the factor G / (G - 1).
        reference: `{column: level}` or "most_frequent". By default each category's first level in sorted order.
        missing: "drop" incomplete rows, fill them and add an "indicator", or "raise".
        solver: "auto" is the exact solver that suits the data. "gd", "coordinate" and "sgd" are gradient, coordinate
            and stochastic gradient descent, for which stopping at `max_iter` is normal.
        learning_rate: With a number, a descent method is its textbook formula, on the columns as given, from zero.
            Without one it scales the columns and chooses its own steps.
        batch_size: The rows whose mean gradient makes one step of "sgd"; by default 1.
        shuffle: Whether "sgd" visits the rows in a new random order in each epoch.
        seed: For that order.
        tol: A bound on the objective's relative distance from its minimum.
        max_iter: The most iterations to take; for "sgd", epochs.
        threads: By default, the cores that this process may use.
        encoding: Of a text file, if it is not UTF-8.
        delimiter: Of a text file, if its first lines do not show it.
        decimal: The decimal mark of a text file, if its numbers do not show it.
        header: Whether a text file's first row names the columns, if that is not evident.

    Raises:
        DataError: The input cannot be used. The message names the cause and the way out.
        ConvergenceError: The solver could not reach the optimum.
    """
    options = Options(
        weight_type=weight_type,
        alpha=alpha,
        l1_ratio=l1_ratio,
        standardize=standardize,
        separation=separation,
        firth=firth,
        cov=cov,
        solver=solver,
        learning_rate=learning_rate,
        batch_size=batch_size,
        shuffle=shuffle,
        seed=seed,
        tol=tol,
        max_iter=max_iter,
        threads=threads,
    )
    choose("intercept", intercept, True, False)
    choose("missing", missing, "drop", "indicator", "raise")
    if not isinstance(reference, Mapping) and reference not in (None, "most_frequent"):
        raise OptionError(f"reference must be {{column: level}} or 'most_frequent', not {reference!r}.")
    roles = Roles(weights, trials, offset, cluster, event)
    opened = open_data(data, FileOptions(encoding, delimiter, decimal, header), threads)
    if opened.table is None:
        if isinstance(reference, Mapping) and reference:
            raise DataError("reference names levels of categories, and a matrix has none. Pass a table.")
        training = _matrix_training(opened, target, roles)._replace(intercept=bool(intercept))
    else:
        from ..design.learning import table_training

        training = table_training(opened.table, target, roles, missing, reference, bool(intercept))
    del opened  # A file's text is no longer needed.
    return fit_training(training, roles, options)


def _matrix_training(opened: Opened, target: Any, roles: Roles) -> Training:
    if opened.labels is None:
        return array_training(opened.columns, target, roles)
    if target is not None:
        raise DataError("A LIBSVM file has its target at the start of each line, so give no target or formula.")
    matrix = opened.columns.sparse
    first_index = int(matrix.indices.min(initial=1))
    encoder = ArrayEncoder(matrix.shape[1] - first_index, first_index=first_index)
    return array_training(libsvm_columns(matrix, first_index, encoder.n_columns), opened.labels, roles, encoder)
