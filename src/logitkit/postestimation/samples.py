"""Development, holdout and later samples side by side."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitkit.arrays import Array
from logitkit.data.dataset import Dataset
from logitkit.design.bins import Bins
from logitkit.design.quantiles import quantile_cuts
from logitkit.engine.families.binomial import probability
from logitkit.engine.source.parts import Parts
from logitkit.errors import DataError, OptionError
from logitkit.inference.metrics import Ranking, ScoreGroups
from logitkit.model.card import points_of
from logitkit.model.fitted import Fitted
from logitkit.model.prediction import Scores
from logitkit.model.pruning import pruned

from .evaluation import are_independent, auc_interval
from .evaluation_data import MEASURED, has_target, labelled, on_parts
from .stability import finite_values, indexes, observed, reference_bins, score_names, totals_in

_N_CUTOFFS = 20


class Comparison(NamedTuple):
    """The first sample sets the bands and cut-offs, which are points on a scorecard, and otherwise probabilities."""

    #: By sample: `rows`, `event_rate`, `predicted`, `gini` with its 95% limits, `ks`, and the score's `psi`.
    measures: pd.DataFrame
    #: By sample and band of the score, the safest first: `rows`, `events`, `event_rate` and `predicted`.
    calibration: pd.DataFrame
    #: The `psi` by variable, with a column for each sample after the first.
    stability: pd.DataFrame
    #: By sample and cut-off: the rows `approved`, their `approval_rate`, their `events` and their `event_rate`.
    cutoffs: pd.DataFrame


def compare(model: Fitted, samples: Mapping[str, Any], given: dict[str, Any]) -> Comparison:
    if model.outcome.family_name != "binomial":
        raise DataError("Samples are compared by one event's probability, so this needs a binary model. Use stability.")
    if not (isinstance(samples, Mapping) and samples):
        raise OptionError("Give the samples by name, the reference first: {'development': rows, 'holdout': others}.")
    reader, found = _Reader(model := pruned(model)), dict[str, Any]()
    for name, data in samples.items():
        try:
            found[str(name)] = on_parts(model, data, None, given, MEASURED, partial(reader.read, is_first=not found))
        except DataError as error:
            raise type(error)(f"In the sample {name!r}: {error}") from None
    measures, calibration, psi, cutoffs = (dict(zip(found, own)) for own in zip(*found.values()))
    return Comparison(
        pd.DataFrame.from_dict(measures, "index").rename_axis("sample"),
        pd.concat(calibration, names=["sample"]),
        pd.DataFrame(psi).iloc[:, 1:].rename_axis("variable"),
        pd.concat(cutoffs, names=["sample"]),
    )


class _Reader:
    def __init__(self, model: Fitted) -> None:
        self._model, (self._score,) = model, score_names(model)

    def read(self, datasets: Parts[Dataset], is_first: bool) -> tuple[Any, ...]:
        model, name = self._model, self._score
        rows = datasets.map(partial(observed, model)).kept()
        if is_first:
            self._bins, self._expected = reference_bins(model, rows)
            steps = quantile_cuts(rows, {name: partial(finite_values, name=name)}, _N_CUTOFFS)[name]
            self._grids = {"band": self._bins[name], "cutoff": Bins(steps)}
        psi = indexes(totals_in(rows, self._bins), self._expected)
        # Every row that has a score counts for the approvals, even if its outcome is not known yet.
        sizes = {kind: totals_in(rows, {name: own})[name][:-2] for kind, own in self._grids.items()}
        sums, groups, n_dependent = {kind: np.zeros((3, own.size)) for kind, own in sizes.items()}, None, 0
        if datasets.first(partial(has_target, model=model)):
            sums, groups, n_dependent, unscored = datasets.fold(partial(_sums, model=model, grids=self._grids))
            unscored.warn("{} could not be evaluated: {}.")
        with np.errstate(invalid="ignore"):
            known, events, expected = sums["band"].sum(axis=1)
            measures = {"rows": sizes["band"].sum(), "event_rate": events / known, "predicted": expected / known}
            measures |= _ranking(groups if known else None, not n_dependent) | {"psi": psi[name]}
            bands, cutoffs = self._bands(sizes["band"], *sums["band"]), self._cutoffs(sizes["cutoff"], *sums["cutoff"])
        return measures, bands, psi, cutoffs

    def _shown(self, cuts: list[float]) -> list[float]:
        return cuts if self._model.card else probability(np.array(cuts)).tolist()

    @property
    def _safest_first(self) -> slice:
        return slice(None, None, -1 if self._model.card else 1)

    def _bands(self, sizes: Array, known: Array, events: Array, expected: Array) -> pd.DataFrame:
        cuts = self._shown(self._grids["band"].cuts)
        short = [float(f"{cut:.3g}") for cut in cuts]
        labels = Bins(short if not self._model.card and len(set(short)) == len(cuts) else cuts).labels[:-2]
        columns = {"rows": sizes, "events": _if_known(events, known), "event_rate": events / known}
        return pd.DataFrame(columns | {"predicted": expected / known}, pd.Index(labels, name="band"))[
            self._safest_first
        ]

    def _cutoffs(self, sizes: Array, known: Array, events: Array, _: Array) -> pd.DataFrame:
        """A row is approved at a score of the cut-off or more, or at a probability below it."""
        cuts, order = self._shown(self._grids["cutoff"].cuts), self._safest_first
        approved, known, events = (np.cumsum(own[order]) for own in (sizes, known, events))
        columns = {"approved": approved, "approval_rate": approved / approved[-1], "events": _if_known(events, known)}
        index = pd.Index([*cuts[order], -np.inf if self._model.card else 1.0], name="cutoff")
        return pd.DataFrame(columns | {"event_rate": events / known}, index)


def _if_known(events: Array, known: Array) -> Array:
    return events if known.any() else events * np.nan


def _sums(dataset: Dataset, model: Fitted, grids: dict[str, Bins]) -> tuple[Any, ...]:
    """By slot: the rows with a known outcome, their events, and their expected events."""
    rows = labelled(dataset, model)
    weights, scores = rows.weights, Scores(rows.scores, [], rows.columns, rows.frame)
    values = points_of(model, scores) * 1.0 if model.card else np.round(rows.scores, 10)
    lines = weights, weights * rows.labels, weights * probability(rows.scores)
    sums = {
        kind: np.stack([np.bincount(slots, own, bins.n_regular) for own in lines])
        for kind, bins in grids.items()
        for slots in [bins.slots(values)]
    }
    return sums, ScoreGroups(rows.scores, rows.labels, weights), int(not are_independent(model, rows)), rows.unscored


def _ranking(groups: ScoreGroups | None, are_independent: bool) -> dict[str, float]:
    if groups is None:
        return dict.fromkeys(["gini", "gini_lower", "gini_upper", "ks"], np.nan)
    ranking = Ranking.of(groups.scores, groups.labels, groups.weights, probability)
    found = ranking.measures()
    areas = {"auc": found["auc"]} | auc_interval(ranking, found["auc"], are_independent)
    return {name.replace("auc", "gini"): 2 * own - 1 for name, own in areas.items()} | {"ks": found["ks"]}
