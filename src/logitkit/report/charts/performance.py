"""ROC, precision-recall, calibration, KS and gains. With several classes, each is set against the rest."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.binomial import probability
from logitkit.errors import DataError
from logitkit.inference.metrics import Ranking
from logitkit.model import wald
from logitkit.model.fitted import Fitted
from logitkit.model.pruning import pruned
from logitkit.postestimation.evaluation import are_independent, auc_interval
from logitkit.postestimation.evaluation_data import EvaluationData

from .canvas import COLORS, FilePath
from .chart import Chart, Series, draw, guide
from .selection import ShownClass, plotted_rows, shown_classes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STEPS = 120
ONE_CLASS = "These rows are all of one class, so ranking and calibration cannot be measured."


class Curve(NamedTuple):
    """One class's measures and deciles from all the rows, and its ranking at enough points to draw."""

    of: ShownClass
    measures: dict[str, float]
    deciles: dict[str, Array]
    smooth: dict[str, Array]
    #: Groups of like probability, never splitting a tie, as running totals.
    groups: Ranking
    recall: Array
    false_alarms: Array
    rate: float
    #: Whether the weights count rows, as intervals need.
    counts_rows: bool

    @property
    def reach(self) -> Array:
        """The share of all rows, from the highest score down."""
        return self.rate * self.recall + (1 - self.rate) * self.false_alarms

    def series(self, x: Array, y: Array, remark: str = "") -> Series:
        return Series(", ".join(filter(None, [self.of.name, remark])) or "model", x, y, self.of.color)


def curves(model: Fitted, rows: EvaluationData) -> list[Curve]:
    """A curve for each class that some of the rows have, and some do not."""
    weights, found = rows.weights, []
    counts_rows = are_independent(model, rows)
    for shown, scores, labels in _against_rest(model, rows):
        ranking = Ranking.of(scores, labels, weights, probability if rows.scores.ndim == 1 else np.asarray)
        events, others = ranking.events[-1], ranking.others[-1]
        if events and others:
            recall = ranking.events / events
            false_alarms = ranking.others / others
            totals = np.add(*ranking[:2])
            kept, cuts = _telling_points(recall, false_alarms), _first_to_reach(totals, np.linspace(0, 1, 11))
            measures = ranking.measures()
            measures |= auc_interval(ranking, measures["auc"], counts_rows)
            groups = Ranking(*(part[cuts] for part in ranking))
            summaries = measures, ranking.gains(10), ranking.calibration_curve(), groups
            found.append(Curve(shown, *summaries, recall[kept], false_alarms[kept], events / totals[-1], counts_rows))
    return found


def plot(
    kind: Callable[[list[Curve]], Chart],
    model: Fitted,
    data: Any,
    y: Any,
    path: FilePath | None,
    ax: Axes | None,
    given: dict[str, Any],
) -> Axes:
    model = pruned(model)
    if found := curves(model, plotted_rows(model, data, y, given)):
        return draw(kind(found), path, ax)
    raise DataError(ONE_CLASS)


def roc(found: list[Curve]) -> Chart:
    series = [each.series(each.false_alarms, each.recall, f"AUC {each.measures['auc']:.3f}") for each in found]
    labels = "non-events flagged (1 \N{MINUS SIGN} specificity)", "events caught (sensitivity)"
    return Chart("ROC curve", *labels, [*series, guide("chance", [0, 1], [0, 1])])


def precision_recall(found: list[Curve]) -> Chart:
    series = []
    for each in found:
        precision = each.rate * each.recall[1:] / each.reach[1:]
        # Steps, since a straight line between two points would promise a precision that no threshold has.
        x, y = np.repeat(each.recall, 2)[1:-1], np.repeat(precision, 2)
        series.append(each.series(x, y, f"average precision {each.measures['average_precision']:.3f}"))
    chance = [guide("chance", [0, 1], [found[0].rate] * 2)] * (len(found) == 1)
    return Chart("Precision and recall", "events caught (recall)", "events among flagged (precision)", series + chance)


def calibration(found: list[Curve]) -> Chart:
    series = []
    for each in found:
        events, others, expected = (np.diff(part)[::-1] for part in each.groups)
        size, name = events + others, each.of.name or "observed"
        dots = Series(name, expected / size, events / size, each.of.color, "dots")
        if len(found) == 1 and each.counts_rows:
            lower, upper = _wilson_interval(events, size)
            dots = dots._replace(name=f"{name}, with 95% intervals", lower=lower, upper=upper)
        series.append(dots)
    if len(found) == 1 and (smooth := found[0].smooth)["predicted"].size > 1:
        series.append(Series("smoothed", smooth["predicted"], smooth["observed"], COLORS[1]))
    top = max(max(dots.x.max(), dots.y.max()) for dots in series)
    perfect = guide("perfect", [0, top], [0, top])
    return Chart("Calibration", "predicted probability", "observed event rate", [*series, perfect])


def ks(found: list[Curve]) -> Chart:
    title, x_label = "Kolmogorov\N{EN DASH}Smirnov (KS)", "share of rows, highest probability first"
    if len(found) > 1:
        gaps = [
            one.series(one.reach, abs(one.recall - one.false_alarms), f"KS {one.measures['ks']:.3f}") for one in found
        ]
        return Chart(title, x_label, "gap between the class and the rest", gaps)
    (only,) = found
    at = np.abs(only.recall - only.false_alarms).argmax()
    series = [
        Series("events", only.reach, only.recall),
        Series("non-events", only.reach, only.false_alarms, COLORS[1]),
        guide(f"KS {only.measures['ks']:.3f}", [only.reach[at]] * 2, [only.false_alarms[at], only.recall[at]]),
    ]
    return Chart(title, x_label, "share reached", series)


def gains(found: list[Curve]) -> Chart:
    series = [each.series(each.reach, each.recall) for each in found] + [guide("chance", [0, 1], [0, 1])]
    return Chart("Cumulative gains", "share of rows, highest probability first", "events caught", series)


def _against_rest(model: Fitted, rows: EvaluationData) -> Iterator[tuple[ShownClass, Array, Array]]:
    if rows.scores.ndim == 1:
        yield shown_classes(model)[0], rows.scores, rows.labels
        return
    probabilities = model.family.probabilities(rows.scores)
    for shown in shown_classes(model):
        own = np.ascontiguousarray(probabilities[:, shown.number])
        yield shown, own, (rows.labels == shown.number).astype(float)


def _telling_points(recall: Array, false_alarms: Array) -> Array:
    """Even steps along both axes, finer ones at the top where precision moves fastest, and the widest gap."""
    if recall.size <= 3 * _STEPS:
        return np.arange(recall.size)
    even, fine = np.linspace(0, 1, _STEPS), np.geomspace(1e-6, 0.02, _STEPS // 3)
    ends = [1, recall.size - 1, np.abs(recall - false_alarms).argmax()]
    steps = [_first_to_reach(recall, even), _first_to_reach(false_alarms, np.append(even, fine))]
    return np.unique(np.concatenate([*steps, ends]))


def _first_to_reach(totals: Array, shares: Array) -> Array:
    return np.unique(np.searchsorted(totals, shares * totals[-1]))


def _wilson_interval(events: Array, size: Array) -> tuple[Array, Array]:
    z = wald.critical_value(0.95)
    middle, margin = events + z**2 / 2, z * np.sqrt(events * (size - events) / size + z**2 / 4)
    return (middle - margin) / (size + z**2), (middle + margin) / (size + z**2)
