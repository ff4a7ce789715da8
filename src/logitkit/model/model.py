"""`Model`: the public face of a fit. Each method hands its work to the module that does it."""

from __future__ import annotations  # For inspect.signature, since some types are imported only for mypy.

import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from logitkit.arrays import Array

from . import batches
from .fitted import Fitted
from .prediction import classes, probabilities
from .pruning import pruned

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from logitkit.postestimation.samples import Comparison

Path = str | os.PathLike[str]
Unseen = Literal["nan", "raise", "average"]


class Model(Fitted, frozen=True, eq=False, kw_only=True):
    """A fitted logistic regression. It is frozen, and holds no training rows.

    Methods that take `data` with a target take a table or a file, or arrays `X, y`. Their `**given` may hold
    `weights`, `trials` and `offset` where the data lacks the columns that the fit used, and `fit`'s options
    for reading files. Each plot draws on `ax` or on new axes, returns them, and is saved to `path` if there is one.

    Attributes:
        method (str): How the coefficients were found: "mle", "firth", "penalized", or "shrunk" where a weak prior
            gave separated columns their values.
        n_rows (int): The number of rows that the fit used.
    """

    def decision_function(self, data: Any, *, offset: Any = None, unseen: Unseen = "nan", **file_options: Any) -> Array:
        """Each row's linear predictor: the log odds of the event, or `x @ coef` beside thresholds or strata."""
        return batches.by_row(
            self, data, offset, unseen, file_options, lambda own: self.without_thresholds(own.values), False
        )

    def predict_proba(self, data: Any, *, offset: Any = None, unseen: Unseen = "nan", **file_options: Any) -> Array:
        """The probability of the event for each row, in order; for several `classes`, a column for each.

        With strata, it is the row's chance of being the case, were there one in its stratum.
        A row that cannot be scored gets NaN, and a warning says why. With `unseen="raise"` it raises instead; with
        `unseen="average"` an unseen level gets the training rows' average log odds over the known levels.
        `offset` is needed if the model was fitted with one that `data` does not hold. `file_options` are those of
        `fit`. A Dask collection gives a lazy Dask array.
        """
        return batches.by_row(self, data, offset, unseen, file_options, partial(probabilities, self))

    def predict(
        self, data: Any, *, threshold: float = 0.5, offset: Any = None, unseen: Unseen = "nan", **file_options: Any
    ) -> Array:
        """The event where its probability is above the threshold, and else the other value; or the likeliest class.

        With strata, the event goes to the likeliest row of each, and to any that tie with it.
        """
        return batches.by_row(self, data, offset, unseen, file_options, partial(classes, self, threshold))

    def predict_interval(
        self, data: Any, level: float = 0.95, *, offset: Any = None, **file_options: Any
    ) -> pd.DataFrame:
        """Each row's `probability`, with `lower` and `upper` from a Wald interval for its log odds."""
        from logitkit.postestimation.intervals import with_limits

        self.family.require("predict_interval")
        return batches.as_table(self, data, offset, "nan", file_options, partial(with_limits, level=level))

    def contributions(
        self, data: Any, *, offset: Any = None, unseen: Unseen = "nan", **file_options: Any
    ) -> pd.DataFrame:
        """Each row's log odds, split into a `(baseline)` and each variable's contribution."""
        from logitkit.postestimation.explanation import contributions

        return batches.as_table(
            self,
            data,
            offset,
            unseen,
            file_options,
            partial(contributions, names=self.expanded.encoder.variable_names()),
        )

    def explain(
        self,
        data: Any,
        top: int = 3,
        *,
        adverse: bool | None = None,
        offset: Any = None,
        unseen: Unseen = "nan",
        **file_options: Any,
    ) -> pd.DataFrame:
        """Each row's largest contributions, as `reason_1`, `contribution_1` and so on. A reason names any bin.

        With `adverse`, only those that make the event likelier count. That is the default for a model with bins.
        """
        from logitkit.postestimation.explanation import reasons

        explain = partial(reasons, top=top, adverse=adverse)
        return batches.as_table(self, data, offset, unseen, file_options, explain)

    def score(self, data: Any, *, unseen: Unseen = "nan", **file_options: Any) -> Array:
        """On a scorecard, the sum of each row's `points`. With `unseen="raise"`, a value never seen is an error."""
        from .card import points_of

        self.require_card()
        return batches.by_row(self, data, None, unseen, file_options, partial(points_of, self))

    @property
    def bins(self) -> pd.DataFrame:
        """A row for each bin of each `variable`: its `rows`, `share`, `events`, `event_rate`, `woe` and `iv`."""
        from .card import bin_table

        return bin_table(self)

    @property
    def points(self) -> pd.DataFrame:
        """A scorecard's `variable`, `bin` and `points`."""
        self.require_card()
        return self.bins[["variable", "bin", "points"]]

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that a scorecard does not use, each with the reason."""
        return dict(self.require_card().left_out)

    def save_bins(self, path: Path) -> None:
        """Write `bins` as CSV, xlsx or Parquet. `scorecard(..., cuts=path)` reads the cuts back, with any edits."""
        from logitkit.data.files.writing import write_columns

        from .card import bin_columns

        write_columns(bin_columns(self), path)

    def plot_bins(self, variable: str | None = None, path: Path | None = None, ax: Axes | None = None) -> Axes:
        """Draw each bin's weight of evidence, beside its rows and event rate, for one variable or for all."""
        from logitkit.report.charts.bins import plot_bins

        return plot_bins(self, variable, path, ax)

    def stability(self, new_data: Any, reference_data: Any, **given: Any) -> pd.DataFrame:
        """The population stability index, `psi`, of each variable and of the `score`. The rows need no target."""
        from logitkit.postestimation.stability import stability

        return stability(self, new_data, reference_data, given)

    def compare(self, samples: Mapping[str, Any], **given: Any) -> Comparison:
        """Set `{name: rows}` side by side, for a binary model. The first sample sets the bands and the cut-offs.

        The result has four tables:

        - `measures`, by sample: `rows`, `event_rate`, `predicted`, `gini` with its 95% limits, `ks` and `psi`.
        - `calibration`, by sample and band of the score: `rows`, `events`, `event_rate` and `predicted`.
        - `stability`: the population stability index by variable, for each sample after the first.
        - `cutoffs`, by sample and cut-off: the rows `approved`, their `approval_rate`, `events` and `event_rate`.
        """
        from logitkit.postestimation.samples import compare

        return compare(self, samples, given)

    def recalibrate(self, event_rate: float | Mapping[Any, float]) -> Model:
        """A new model whose intercept suits a population with this rate, or with each class's."""
        from logitkit.postestimation.recalibration import recalibrated

        return recalibrated(self, event_rate)

    def to_sql(
        self, dialect: str | None = None, *, of: Any = None, offset: str | None = None, booleans: Collection[str] = ()
    ) -> str:
        """One SQL expression for the probability, which is NULL where `predict_proba` gives NaN.

        Args:
            dialect: "sqlite", "duckdb", "postgres", "mysql", "bigquery", "snowflake", "spark" or "sqlserver".
                The default suits the first three at once.
            of: One of several classes, or on a scorecard "score" for the points.
            offset: The offset's column, if it is not that of the fit.
            booleans: The columns that the database holds as booleans, where the model reads them as numbers.
        """
        from logitkit.export.sql import to_sql

        return to_sql(self, dialect, of, offset, booleans)

    def to_python(self, *, offset: str | None = None) -> str:
        """The source of a module that needs only the standard library. Its `predict_proba(row)` scores a dict.

        `offset` names the offset's column, if it is not that of the fit.
        """
        from logitkit.export.python.module import to_python

        return to_python(self, offset)

    def to_onnx(self, path: Path, *, offset: str | None = None) -> None:
        """Write an ONNX model, atomically. It needs the extra `onnx`.

        Each raw column is an input of shape (rows, 1), double or string, and the first output is the probability.
        `offset` names the offset's column, if it is not that of the fit.
        """
        from logitkit.export.onnx.scoring import to_onnx

        to_onnx(self, path, offset)

    def evaluate(
        self, data: Any, y: Any = None, *, threshold: float = 0.5, groups: int = 10, **given: Any
    ) -> dict[str, Any]:
        """Performance on any rows with a known target.

        It maps `log_loss`, `auc`, DeLong's `auc_lower` and `auc_upper`, `gini`, `ks`, `brier`, `calibration_slope` and
        more to numbers; and `confusion` (at the threshold), `gains` (in so many groups) and a smooth
        `calibration_curve` to tables.
        """
        from logitkit.postestimation.evaluation import evaluate

        return evaluate(pruned(self), data, y, threshold, groups, given)

    def validate(self, data: Any, y: Any = None, *, resamples: int = 200, seed: int = 0, **given: Any) -> pd.DataFrame:
        """The `auc`, `brier` and `calibration_slope` of the training rows: `apparent`, `optimism` and `corrected`.

        Each bootstrap resample, of clusters or strata where there are any, repeats any selection and tuning.
        """
        from logitkit.fitting.optimism import validate

        return validate(self, data, y, resamples, seed, given)

    def refit(self, data: Any, y: Any = None, **given: Any) -> Model:
        """Fit the terms that a lasso kept to the training rows again, without the penalty.

        It also takes `cov` and `cluster`, as `fit` does.
        """
        from logitkit.fitting.selection import refit

        return refit(self, data, y, given)

    def profile_intervals(
        self, data: Any, y: Any = None, *, level: float = 0.95, columns: Sequence[str] | None = None, **given: Any
    ) -> pd.DataFrame:
        """Profile-likelihood intervals from the training rows: penalised for Firth, and infinite where unbounded."""
        from logitkit.postestimation.likelihood_tests import profile_intervals

        return profile_intervals(self, data, y, level, columns, given)

    def lr_tests(self, data: Any, y: Any = None, **given: Any) -> pd.DataFrame:
        """Type II likelihood-ratio tests from the training rows: each term, without the interactions that hold it."""
        from logitkit.postestimation.likelihood_tests import lr_tests

        return lr_tests(self, data, y, given)

    def lr_test(self, other: Model, data: Any = None, y: Any = None, **given: Any) -> pd.Series:
        """The likelihood-ratio test between two nested models. Firth, separation and recoded terms need the data."""
        from logitkit.postestimation.likelihood_tests import lr_test

        return lr_test(self, other, data, y, given)

    def proportional_odds_test(self, data: Any, y: Any = None, **given: Any) -> pd.DataFrame:
        """For an ordinal model, score tests from the training rows that each term acts alike at every threshold."""
        from logitkit.postestimation.proportional_odds import proportional_odds_test

        return proportional_odds_test(self, data, y, given)

    def wald_test(self, hypothesis: Any, value: Any = 0.0) -> pd.Series:
        """Test equations such as `"a = b, c = 1"`; or that `{name: factor}`, or each row of a matrix, gives `value`."""
        from logitkit.postestimation.wald_tests import wald_test

        return wald_test(self, hypothesis, value)

    def wald_tests(self) -> pd.DataFrame:
        """Type II Wald tests by term, with a row for the non-linear part of each spline or polynomial."""
        from logitkit.postestimation.term_tests import wald_tests

        return wald_tests(self)

    def margins(
        self,
        data: Any,
        variables_or_y: Any = None,
        at: Mapping[str, Any] | None = None,
        by: Any = None,
        scale: Literal["difference", "ratio", "odds_ratio"] = "difference",
        *,
        variables: Any = None,
        level: float = 0.95,
        **given: Any,
    ) -> pd.DataFrame:
        """Average effects over any rows: slopes for numbers, and differences or ratios for 0/1 and categories.

        Args:
            data: The rows. They need no target.
            variables_or_y: As `variables`; or the target of an array, by which the training rows are recognised.
            at: `{name: value or list}`. All the rows are set to each combination.
            by: A column, several, or a value for each row. Each group is averaged apart.
            scale: "ratio" is that of mean risks, and "odds_ratio" the conditional one. Their `se` is the logarithm's.
            variables: Names, or `{name: (base, other)}` to compare two values. By default, all.
            level: The confidence level of the intervals.
        """
        from logitkit.postestimation.margins import margins

        second, known = variables_or_y, self.encoder.variable_names()
        is_list = isinstance(second, list | tuple) and all(isinstance(own, str) for own in second)
        is_named = isinstance(second, str | Mapping) or (
            is_list and (self.outcome.expression or set(second) <= set(known))
        )
        if variables is None and is_named:
            variables = second
        elif second is not None:
            given["y"] = second
        return margins(self, data, variables, at, by, scale, level, given)

    def risks(
        self, data: Any, at: Mapping[str, Any] | None = None, by: Any = None, *, level: float = 0.95, **given: Any
    ) -> pd.DataFrame:
        """The mean probability over any rows: `risk`, `se`, `lower` and `upper`. `at` and `by` are as in `margins`."""
        from logitkit.postestimation.comparisons import risks

        return risks(self, data, at, by, level, given)

    def odds_ratio_curve(
        self,
        data: Any,
        variable: str,
        reference: float | None = None,
        values: Any = None,
        *,
        level: float = 0.95,
        **given: Any,
    ) -> pd.DataFrame:
        """The odds ratio at each of `values` of a numeric variable, against a `reference` value.

        By default the values run from the 1st to the 99th percentile, and the reference is the median.
        """
        from logitkit.postestimation.comparisons import odds_ratio_curve

        return odds_ratio_curve(self, data, variable, reference, values, level, given)

    def plot_odds_ratio_curve(
        self,
        data: Any,
        variable: str,
        reference: float | None = None,
        path: Path | None = None,
        ax: Axes | None = None,
        **given: Any,
    ) -> Axes:
        """Draw `odds_ratio_curve`, with its band."""
        from logitkit.report.charts.papers import plot_curve

        return plot_curve(self.odds_ratio_curve(data, variable, reference, **given), given.get("level", 0.95), path, ax)

    @property
    def pseudo_r2(self) -> dict[str, float]:
        """The pseudo-R² of McFadden, Cox and Snell, and Nagelkerke, as `mcfadden`, `cox_snell` and `nagelkerke`."""
        return self.goodness.pseudo_r2(sum(self.outcome.counts))

    def vif(self, data: Any = None, y: Any = None, **given: Any) -> pd.DataFrame:
        """Generalised variance inflation by term. A model with robust errors needs the training rows."""
        from logitkit.postestimation.diagnostics import vif

        return vif(self, data, y, given)

    def influence(self, data: Any, y: Any = None, **given: Any) -> pd.DataFrame:
        """Each training row's residuals, leverage and Cook's distance; NaN for the rows that the fit left out."""
        from logitkit.postestimation.diagnostics import influence

        return influence(self, data, y, given)

    def table(
        self,
        form: Literal["markdown", "latex", "csv"] = "markdown",
        *,
        level: float = 0.95,
        per: Mapping[str, float] | None = None,
        digits: int = 2,
    ) -> str:
        """The odds ratios as a table for a paper, with reference rows. `per` is as in `odds_ratios`."""
        from logitkit.export.paper_table import paper_table

        return paper_table(self, form, level, per, digits)

    def summary(self, max_rows: int | None = 200) -> str:
        """What was fitted, anything wrong with it, and the table of coefficients. `max_rows=None` shows them all."""
        from .summary import summarize

        return summarize(self, max_rows)

    def save(self, path: Path) -> None:
        """Write the model as JSON, atomically. `logitkit.load` reads it back to the last bit."""
        from .storage import save

        save(self, path)

    def report(
        self,
        path: Path | None = None,
        data: Any = None,
        y: Any = None,
        *,
        held_out: bool | None = None,
        per: Mapping[str, float] | None = None,
        validation: pd.DataFrame | None = None,
        samples: Mapping[str, Any] | Comparison | None = None,
        **given: Any,
    ) -> str:
        """One HTML page that needs no network. It is returned, and written atomically to `path` if there is one.

        Effects and performance need `data`, with its target. The page recognises the fitted rows, and calls others
        held out only with `held_out=True`. `per` is as in `odds_ratios`, and `validation` is what `validate` gave.
        `samples` are set side by side, as in `compare`, whose result may stand in for them.
        """
        from logitkit.report.page import report

        return report(self, path, data, y, held_out, per, validation, samples, given)

    def plot_loss(self, path: Path | None = None, ax: Axes | None = None) -> Axes:
        """Draw the loss by iteration on a log scale, with its minimum marked. With `path`, save the picture."""
        from logitkit.report.charts.fitting import plot_loss

        return plot_loss([self], path, ax)

    def plot_path(self, path: Path | None = None, ax: Axes | None = None) -> Axes:
        """For `alpha="cv"`, draw the largest coefficients against alpha."""
        from logitkit.report.charts.fitting import path_chart, plot_by_alpha

        return plot_by_alpha(path_chart(trace := self.require_validation().trace, self.alpha), trace, path, ax)

    def plot_validation(self, path: Path | None = None, ax: Axes | None = None) -> Axes:
        """For `alpha="cv"`, draw the held-out log loss against alpha."""
        from logitkit.report.charts.fitting import plot_by_alpha, validation_chart

        return plot_by_alpha(validation_chart(validation := self.require_validation()), validation.trace, path, ax)

    def plot_sigmoid(
        self, data: Any, y: Any = None, path: Path | None = None, ax: Axes | None = None, **given: Any
    ) -> Axes:
        """For a model of one numeric column, draw its probability over the rows. Arrays need their target `y`."""
        from logitkit.report.charts.sigmoid import plot_sigmoid

        return plot_sigmoid(self, data, y, given, path, ax)

    def plot_boundary(
        self, data: Any, y: Any = None, path: Path | None = None, ax: Axes | None = None, **given: Any
    ) -> Axes:
        """For a model of two numeric columns, draw the rows, and the lines at which the likeliest class changes."""
        from logitkit.report.charts.sigmoid import plot_boundary

        return plot_boundary(self, data, y, given, path, ax)

    def plot_odds_ratios(
        self,
        path: Path | None = None,
        ax: Axes | None = None,
        *,
        per: Mapping[str, float] | None = None,
        max_rows: int = 40,
    ) -> Axes:
        """Draw a forest plot of up to `max_rows` odds ratios, with 95% intervals. `per` is as in `odds_ratios`."""
        from logitkit.report.charts.odds import plot_odds_ratios

        return plot_odds_ratios(self, path, ax, per, max_rows)

    def plot_effect(
        self,
        data: Any,
        variable: str,
        y: Any = None,
        path: Path | None = None,
        ax: Axes | None = None,
        **given: Any,
    ) -> Axes:
        """Draw the average probability if every row had the same value of `variable`, and kept its others."""
        from logitkit.report.charts.chart import draw
        from logitkit.report.charts.effects import effect
        from logitkit.report.charts.selection import plotted_rows, sample

        return draw(effect(self.expanded, sample(plotted_rows(self, data, y, given)), variable), path, ax)

    def plot_roc(
        self, data: Any, y: Any = None, path: Path | None = None, ax: Axes | None = None, **given: Any
    ) -> Axes:
        """Draw the share of events caught against the share of non-events flagged, with the AUC."""
        from logitkit.report.charts.performance import plot, roc

        return plot(roc, self, data, y, path, ax, given)

    def plot_precision_recall(
        self, data: Any, y: Any = None, path: Path | None = None, ax: Axes | None = None, **given: Any
    ) -> Axes:
        """Draw precision against recall, with the average precision."""
        from logitkit.report.charts.performance import plot, precision_recall

        return plot(precision_recall, self, data, y, path, ax, given)

    def plot_calibration(
        self, data: Any, y: Any = None, path: Path | None = None, ax: Axes | None = None, **given: Any
    ) -> Axes:
        """Draw the observed event rate against the predicted one, in up to ten groups."""
        from logitkit.report.charts.performance import calibration, plot

        return plot(calibration, self, data, y, path, ax, given)

    def plot_ks(self, data: Any, y: Any = None, path: Path | None = None, ax: Axes | None = None, **given: Any) -> Axes:
        """Draw the shares of events and of non-events from the highest score down, and their widest gap."""
        from logitkit.report.charts.performance import ks, plot

        return plot(ks, self, data, y, path, ax, given)

    def plot_gains(
        self, data: Any, y: Any = None, path: Path | None = None, ax: Axes | None = None, **given: Any
    ) -> Axes:
        """Draw the share of events caught against the share of rows, from the highest score down."""
        from logitkit.report.charts.performance import gains, plot

        return plot(gains, self, data, y, path, ax, given)

    def plot_confusion(
        self, data: Any, y: Any = None, path: Path | None = None, ax: Axes | None = None, **given: Any
    ) -> Axes:
        """Draw the counts of actual against most probable classes."""
        from logitkit.report.charts.confusion import plot_confusion

        return plot_confusion(self, data, y, path, ax, given)

    def _repr_html_(self) -> str:
        from logitkit.report.page import notebook_card

        return notebook_card(self)

    def __repr__(self) -> str:
        return (
            f"<Model of {self.outcome.name!r}: {self.method}, {self.encoder.n_columns:,} columns, {self.n_rows:,} rows>"
        )

    def __str__(self) -> str:
        return self.summary()
