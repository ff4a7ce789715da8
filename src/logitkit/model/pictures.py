"""The part of `Model` that draws it: the report, its plots one by one, and the view in a notebook."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .coefficients import Coefficients
from .plots.canvas import FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Pictures(Coefficients, frozen=True, eq=False, kw_only=True):
    """Each plot draws on `ax` or on new axes, returns them, and is saved to `path` if there is one."""

    def report(
        self,
        path: FilePath | None = None,
        data: Any = None,
        y: Any = None,
        *,
        held_out: bool | None = None,
        per: Mapping[str, float] | None = None,
        **given: Any,
    ) -> str:
        """One HTML page that needs no network. It is returned, and written atomically to `path` if there is one.

        Effects and performance need `data`, with its target. The page recognises the fitted rows, and calls others
        held out only with `held_out=True`. `per` is as in `odds_ratios`.
        """
        from .report.page import report

        return report(self, path, data, y, held_out, per, given)

    def plot_loss(self, path: FilePath | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the loss by iteration on a log scale, with its minimum marked. With `path`, save the picture."""
        from .plots.loss import plot_loss

        return plot_loss([self], path, ax)

    def plot_path(self, path: FilePath | None = None, ax: "Axes | None" = None) -> "Axes":
        """For `alpha="cv"`, draw the largest coefficients against alpha."""
        from .plots.path import plot_path

        return plot_path(self.require_validation().trace, path, ax, self.alpha)

    def plot_validation(self, path: FilePath | None = None, ax: "Axes | None" = None) -> "Axes":
        """For `alpha="cv"`, draw the held-out log loss against alpha."""
        from .plots.path import plot_validation

        return plot_validation(self.require_validation(), path, ax)

    def plot_sigmoid(
        self, data: Any, y: Any = None, path: FilePath | None = None, ax: "Axes | None" = None, **given: Any
    ) -> "Axes":
        """For a model of one numeric column, draw its probability over the rows. Arrays need their target `y`."""
        from .plots.fit import plot_sigmoid

        return plot_sigmoid(self, data, y, given, path, ax)

    def plot_boundary(
        self, data: Any, y: Any = None, path: FilePath | None = None, ax: "Axes | None" = None, **given: Any
    ) -> "Axes":
        """For a model of two numeric columns, draw the rows, and the line on which the probability is a half."""
        from .plots.fit import plot_boundary

        return plot_boundary(self, data, y, given, path, ax)

    def plot_odds_ratios(
        self,
        path: FilePath | None = None,
        ax: "Axes | None" = None,
        *,
        per: Mapping[str, float] | None = None,
        max_rows: int = 40,
    ) -> "Axes":
        """Draw a forest plot of up to `max_rows` odds ratios, with 95% intervals. `per` is as in `odds_ratios`."""
        from .plots.odds import plot_odds_ratios

        return plot_odds_ratios(self, path, ax, per, max_rows)

    def plot_effect(
        self,
        data: Any,
        variable: str,
        y: Any = None,
        path: FilePath | None = None,
        ax: "Axes | None" = None,
        **given: Any,
    ) -> "Axes":
        """Draw the average probability if every row had the same value of `variable`, and kept its others."""
        from .plots.chart import draw
        from .plots.effects import effect
        from .plots.rows import plotted_rows, sample

        return draw(effect(self, sample(plotted_rows(self, data, y, given)), variable), path, ax)

    def plot_roc(
        self, data: Any, y: Any = None, path: FilePath | None = None, ax: "Axes | None" = None, **given: Any
    ) -> "Axes":
        """Draw the share of events caught against the share of non-events flagged, with the AUC."""
        from .plots.performance import plot, roc

        return plot(roc, self, data, y, path, ax, given)

    def plot_precision_recall(
        self, data: Any, y: Any = None, path: FilePath | None = None, ax: "Axes | None" = None, **given: Any
    ) -> "Axes":
        """Draw precision against recall, with the average precision."""
        from .plots.performance import plot, precision_recall

        return plot(precision_recall, self, data, y, path, ax, given)

    def plot_calibration(
        self, data: Any, y: Any = None, path: FilePath | None = None, ax: "Axes | None" = None, **given: Any
    ) -> "Axes":
        """Draw the observed event rate against the predicted one, in up to ten groups."""
        from .plots.performance import calibration, plot

        return plot(calibration, self, data, y, path, ax, given)

    def plot_ks(
        self, data: Any, y: Any = None, path: FilePath | None = None, ax: "Axes | None" = None, **given: Any
    ) -> "Axes":
        """Draw the shares of events and of non-events from the highest score down, and their widest gap."""
        from .plots.performance import ks, plot

        return plot(ks, self, data, y, path, ax, given)

    def plot_gains(
        self, data: Any, y: Any = None, path: FilePath | None = None, ax: "Axes | None" = None, **given: Any
    ) -> "Axes":
        """Draw the share of events caught against the share of rows, from the highest score down."""
        from .plots.performance import gains, plot

        return plot(gains, self, data, y, path, ax, given)

    def plot_confusion(
        self, data: Any, y: Any = None, path: FilePath | None = None, ax: "Axes | None" = None, **given: Any
    ) -> "Axes":
        """Draw the counts of actual against most probable classes."""
        from .plots.confusion import plot_confusion

        return plot_confusion(self, data, y, path, ax, given)

    def _repr_html_(self) -> str:
        from .report.page import notebook_card

        return notebook_card(self)
