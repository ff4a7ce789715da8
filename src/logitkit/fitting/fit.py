"""The public `fit` and `path`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from msgspec import structs

from logitkit import __version__
from logitkit.errors import OptionError
from logitkit.model.coefficient_path import Path
from logitkit.model.model import Model
from logitkit.model.records import Call, Solver

from .findings import describe_findings
from .penalized import Fits
from .request import read_request
from .routes import fit_training, open_objective


def fit(
    data: Any,
    target: Any = None,
    *,
    event: Any = None,
    multinomial: bool | None = None,
    ordinal: bool = False,
    weights: Any = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
    trials: Any = None,
    offset: Any = None,
    intercept: bool = True,
    alpha: float | Literal["cv"] | None = None,
    l1_ratio: float = 0.0,
    penalty_factors: Any = None,
    bounds: Any = None,
    alphas: Any = None,
    alpha_min_ratio: float | None = None,
    cv: Any = 10,
    cv_rule: Literal["min", "1se"] = "min",
    groups: Any = None,
    standardize: bool | Literal["auto"] = "auto",
    separation: Literal["shrink", "raise"] = "shrink",
    firth: bool = False,
    bias_correction: bool = False,
    cov: Literal["model", "HC0", "HC1", "HC3"] | None = "model",
    cluster: Any = None,
    survey_strata: Any = None,
    domain: Any = None,
    reference: Mapping[str, Any] | Literal["most_frequent"] | None = None,
    missing: Literal["drop", "indicator", "raise"] = "drop",
    drop: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    fold_case: bool = False,
    solver: Solver = "auto",
    learning_rate: float | None = None,
    decay: float = 0.0,
    start: Any = None,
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
    sheet: str | int | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
) -> Model:
    """Fit a logistic regression. An option that would have no effect, such as `l1_ratio` without `alpha`, is an error.

    Args:
        data: A pandas, Polars, Arrow or Dask table; the path or glob of files, such as CSV or Parquet; or a
            NumPy, CuPy or Dask array or SciPy sparse matrix of shape (rows, columns).
        target: With a table, a formula such as `"default ~ balance + student"`, or a column's name, which means
            "on all the others". With an array, one value for each row. A LIBSVM file brings its own.
            A term `strata(column)` gives the conditional model, for matched sets, panels and choices.
            Factors after a bar are absorbed as fixed effects: `"y ~ x | person + firm:year"`.
        event: The target value to model; all others count as 0. By default the greater number, `True`, or the yes of
            a pair such as yes/no or 是/否. Any other pair of words must name it.
        multinomial: Whether each value of the target is a class. By default, if it has three or more and no `event`.
        ordinal: Whether the values are grades, in their declared or numeric order, with proportional odds.
        weights: A column's name or an array. In the estimates, weight 3 is the row three times.
        weight_type: "frequency" if a weight counts rows that were observed. "sampling" for survey, propensity or
            importance weights: their scale does not matter, and errors are robust. With weights, errors, tests,
            profiles, AIC, Firth's estimate and cross-validation need one of the two.
        trials: A column's name or an array. The target then counts successes out of this many. A formula may give
            them instead, as `cbind(successes, failures) ~ x`.
        offset: A column's name or an array, added to the log odds. Prediction demands it too.
        intercept: Whether to fit an intercept. It is never penalised.
        alpha: The objective is `mean loss + alpha * (l1_ratio * sum(abs(b)) + (1 - l1_ratio) / 2 * sum(b**2))`.
            "cv" chooses it by cross-validation. By default there is no penalty.
        l1_ratio: The penalty's share that is a lasso.
        penalty_factors: `{column: factor}`, by name or position, or one for each column. 0 leaves a column free.
        bounds: `{column: bound}`, or one for each column, or one for all. A bound is `(lower, upper)`, "positive" or
            "negative".
        alphas: The penalties that "cv" tries, or how many. See `path`.
        alpha_min_ratio: The last alpha that "cv" tries, as a share of the first. See `path`.
        cv: The number of folds, a scikit-learn splitter, or pairs of training and test rows.
        cv_rule: Take the alpha of least held-out log loss, or the largest within one standard error of that.
        groups: A column's name or an array. Rows of one group stay in one fold.
        standardize: Whether the penalty acts on coefficients times their columns' standard deviations. "auto"
            measures a mostly zero column by its non-zeros, at least 1, and any other of two values by its range.
        separation: When no maximum exists, "shrink" gives the columns that cause it finite values, and "raise" raises
            `SeparationError`.
        firth: Give Firth's bias-reduced estimate, which is finite even under separation.
        bias_correction: With one or two absorbed factors, remove most of the bias that few rows a level cause.
        cov: Model-based or robust standard errors, or `None` to skip them.
        cluster: A column's name or an array, or a list of two. Errors are then robust, with the factor G / (G - 1).
        survey_strata: The column of a survey's strata, within which `cluster` gives the PSUs. Tests then use t and F.
        domain: A true/false column of the survey's rows to fit. The others still count for its design.
        reference: `{column: level}` or "most_frequent". By default each category's first level, in declared or else
            sorted order. The target's entry names the reference class.
        missing: "drop" leaves incomplete rows out and says so, and refuses if they are over half. "indicator" fills a
            number with its mean and adds a column `x[missing]`, and gives a category the level `(missing)`.
            "raise" refuses any missing value.
        drop: Columns to leave out of "all the others".
        categorical: Columns that are categories, although they may hold numbers.
        fold_case: Merge the levels that differ only by case, under their commonest spelling. Scoring then ignores
            case too.
        solver: "auto" is the exact solver that suits the data. "gd", "coordinate" and "sgd" are gradient, coordinate
            and stochastic gradient descent, for which stopping at `max_iter` is normal.
        learning_rate: With a number, a descent method is its textbook formula, on the columns as given, from zero.
            Without one it scales the columns and chooses its own steps.
        decay: After t iterations or epochs, the rate is `learning_rate / (1 + decay * t)`.
        start: A descent method's first coefficients: one for each, the intercept first; or `{name: value}`, and else 0.
        batch_size: The rows whose mean gradient makes one step of "sgd"; by default 1.
        shuffle: Whether "sgd" visits the rows in a new random order in each epoch.
        seed: For the order of the rows in "sgd", and for the folds of "cv".
        tol: A bound on the objective's relative distance from its minimum. Small fits, and fits with errors, go
            further.
        max_iter: The most iterations to take; for "sgd", epochs. The exact solver's default is 2,000, and it raises
            `ConvergenceError` if it needs more.
        threads: By default, the cores that this process may use. Any number gives the same answer to within `tol`.
        encoding: Of a text file, if it is not UTF-8.
        delimiter: Of a text file, if its first lines do not show it.
        decimal: The decimal mark of a text file, if its numbers do not show it.
        header: Whether a text file's first row names the columns, if that is not evident.
        sheet: Of a spreadsheet, by name or by position from 1.
        memory: Such as "500MB". Files that need more are fitted block by block. By default half of what is free.
        scheduler: A Dask client, or its scheduler's address. Its workers then read the files.

    Raises:
        DataError: The input cannot be used. The message names the cause and the way out.
        ConvergenceError: The solver could not reach the optimum.
    """
    keywords = {name: value for name, value in locals().items() if name not in ("data", "target")}
    with read_request(data, target, keywords) as (training, options):
        return structs.replace(fit_training(training, options), call=call_of(target, keywords))


def call_of(target: Any, keywords: Mapping[str, Any]) -> Call:
    """The options that differ from their defaults, apart from those that say where the work ran."""
    defaults = fit.__kwdefaults__ or {}
    texts = {name: _written(value) for name, value in keywords.items() if value is not defaults.get(name)}
    options = {
        name: text
        for name, text in texts.items()
        if name not in ("scheduler", "memory", "threads") and text not in (repr(defaults.get(name)), "{}", "[]", "()")
    }
    return Call(target if isinstance(target, str) else None, options, __version__)


def _written(value: Any) -> str:
    """A model holds no rows, so an option that has a value for each is only named."""
    value = value.item() if isinstance(value, np.generic) else value
    if hasattr(value, "shape") or (isinstance(value, list | tuple) and len(value) > 20):
        return "an array"
    return repr(value) if isinstance(value, str | int | float | list | tuple | dict | None) else type(value).__name__


_NOT_FOR_PATHS = {
    "alpha",
    "cv",
    "cv_rule",
    "groups",
    "cluster",
    "survey_strata",
    "domain",
    "cov",
    "firth",
    "solver",
    "seed",
}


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
        alphas: The penalties, in any order, or how many to choose; by default 100. The chosen ones fall in equal ratios
            from the least that keeps every penalised coefficient at zero, with `l1_ratio` taken as at least 0.001.
        alpha_min_ratio: The last chosen alpha as a share of the first. By default the path ends at 0.0001 of a
            lasso's first alpha, or at 0.01 of it with more columns than rows.
        l1_ratio: The penalty's share that is a lasso.
        **options: Those of `fit` that describe the data, the penalty and the accuracy.
    """
    for name in _NOT_FOR_PATHS & options.keys():
        raise OptionError(f"A path has no option {name}. Give alphas=, or use fit(alpha='cv') to choose among them.")
    given = {"alpha": "cv", "alphas": alphas, "alpha_min_ratio": alpha_min_ratio, "l1_ratio": l1_ratio}
    request = read_request(data, target, options | given, is_path=True)
    with request as (training, settings), open_objective(training, settings) as objective:
        fits = Fits(training, settings)
        result, last = fits.path(objective, fits.plan.grid(objective, fits.penalty_path(objective)))
        describe_findings(last, training, settings.separation, "prior")
    return result if alphas is None or isinstance(alphas, int) else result.in_order_of(alphas)
