"""Learn bins from the target: count the rows and events of fine bins, as sums over parts, and merge those."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.data.tables.categories import MISSING_LEVEL, Categories, Level, as_level_of, tidy
from logitkit.engine.source.parts import Parts
from logitkit.errors import DataError, listing, warn
from logitkit.inference.partition import best_partition, log_likelihoods

from .bins import FINE_BINS, TRENDS, Bins, in_precision_of
from .expression import Expression
from .frame import Frame
from .quantiles import by_column, quantile_cuts

#: The log-likelihood that one more bin must add.
_BIN_COST = 0.1
#: A level is rare if it would hold fewer rows of the rarer class than this, and is under this share of all rows.
_RARE_COUNT, _RARE_SHARE = 10, 0.05


class Labelled(NamedTuple):
    frame: Frame
    #: Each row's share of events, and the number of rows that it stands for, which is above 0.
    labels: Array
    weights: Array | None


def with_bins(parts: Parts[Labelled], expressions: dict[str, Expression], threads: int | None) -> dict[str, Expression]:
    """The expressions, which are all `bin` or `woe`, with the bins that these rows give."""
    levels = parts.first(lambda part: {name: _levels(part.frame, own) for name, own in expressions.items()}) or {}
    fine = {name: _first_bins(name, own.settings, levels[name]) for name, own in expressions.items()}
    searched = {
        name: partial(_regular_values, inner=own.arguments[0], special=fine[name].special)
        for name, own in expressions.items()
        if levels[name] is None and own.settings["cuts"] is None
    }
    for name, cuts in quantile_cuts(parts, searched, FINE_BINS, threads).items():
        fine[name] = structs.replace(fine[name], cuts=cuts)
    totals = by_column(
        parts, list(fine), lambda part, name: _totals(part, fine[name], expressions[name].arguments[0]), threads
    )
    return {
        name: structs.replace(own, bins=_merged(fine[name], totals[name], own.settings))
        for name, own in expressions.items()
    }


def _levels(frame: Frame, expression: Expression) -> list[Level] | None:
    """In the order that they are shown in. Every part has the same."""
    inner = expression.arguments[0]
    values = frame.values[str(inner.value)] if inner.operation == "column" else None
    return [own for own in values.levels if own != MISSING_LEVEL] if isinstance(values, Categories) else None


def _first_bins(name: str, settings: dict[str, Any], levels: list[Level] | None) -> Bins:
    """Those that the user gave. Otherwise a number has one for now, and a category one for each level."""
    cuts, special = settings["cuts"], settings["special"] or []
    if levels is None:
        if not all(isinstance(own, int | float) for own in [*(cuts or []), *special]):
            raise DataError(f"{name!r} bins a number, so its cuts and special codes must be numbers. Correct them.")
        return Bins(sorted({*map(float, cuts or [])}), None, [*map(float, special)])
    if cuts and not isinstance(cuts[0], list):
        raise DataError(f"{name!r} bins a category, so its cuts are lists of levels, such as [['a', 'b'], ['c']].")
    example = levels[0] if levels else ""
    special, *groups = ([as_level_of(tidy(level), example) for level in own] for own in [special, *(cuts or [])])
    listed = [level for own in [special, *groups] for level in own]
    if len(set(listed)) < len(listed):
        twice = next(level for level in listed if listed.count(level) > 1)
        raise DataError(f"{name!r} has the level {twice!r} in two bins. Put it in one.")
    if unknown := set(listed) - set(levels):
        warn(f"{name!r} lists {listing(sorted(unknown, key=str))}, which no row has. Check the spelling.")
    taken = set(listed)
    rest = [level for level in levels if level not in taken]
    groups += [[level] for level in rest] if cuts is None else [rest]
    return Bins(groups=[own for own in groups if own], special=special)


def _regular_values(part: Labelled, inner: Expression, special: list[Level]) -> tuple[Array, Array | None]:
    values = np.asarray(part.frame.unfilled(inner))
    is_regular = np.isfinite(values)
    for code in in_precision_of(values, special):
        is_regular &= values != code
    if is_regular.all():
        return values, part.weights
    return values[is_regular], None if part.weights is None else part.weights[is_regular]


def _totals(part: Labelled, bins: Bins, inner: Expression) -> Array:
    """The rows and the events, by slot."""
    slots, size = bins.slots(part.frame.unfilled(inner)).astype(np.intp), bins.n_slots
    if part.labels.dtype.kind == "f":
        events = part.labels if part.weights is None else part.labels * part.weights
        return np.stack([np.bincount(slots, own, size) for own in (part.weights, events)]).astype(float)
    slots *= 2
    slots += part.labels
    others, events = np.bincount(slots, part.weights, 2 * size).reshape(size, 2).T
    return np.stack([others + events, events]).astype(float)


def _merged(fine: Bins, totals: Array, settings: dict[str, Any]) -> Bins:
    regular, others = totals[:, : fine.n_regular], totals[:, fine.n_regular :]
    if settings["cuts"] is not None:
        return _with_evidence(fine, totals, _chance(totals))
    is_ordered = fine.groups is None or settings["monotone"] not in ("auto", False)
    units = np.flatnonzero(regular[0])[:, None].tolist() if is_ordered else _units(regular)
    cells = _joined(_at_most(units, _sums(regular, units), is_ordered), units)
    sums, is_pair = _sums(regular, cells), len(cells) == 2
    trends = TRENDS[settings["monotone"] if is_ordered else "increasing"]
    limits = 0 if is_pair else settings["min_size"] * totals[0].sum(), settings["max_bins"]
    starts = best_partition(sums[0], sums[1], trends, *limits, _BIN_COST * (not is_pair)) if cells else [0]
    members = sorted(map(sorted, _joined(starts, cells)))
    merged = np.hstack([_sums(regular, members), others])
    if fine.groups is None:
        # The search chose each cut, and the trend.
        n_chosen = min(len(members), max(len(cells) - len(members), 0))
        cuts = [fine.cuts[own[0] - 1] for own in members[1:]]
        return _with_evidence(structs.replace(fine, cuts=cuts), merged, _chance(merged, n_chosen))
    groups = [[fine.groups[at][0] for at in own] for own in members if own]
    # Sorting the levels by their rates would find a trend in noise, so the test is of the levels themselves.
    p = _chance(np.hstack([_sums(regular, units), others]))
    return _with_evidence(structs.replace(fine, groups=groups), merged[:, not groups :], p)


def _units(totals: Array) -> list[list[int]]:
    """A category's levels by rising event rate, with the rare ones as one."""
    (rows, events), present = totals, totals[0] > 0
    rarer = min(events.sum(), rows.sum() - events.sum()) / max(rows.sum(), 1e-300)
    is_rare = present & (rows * (1 + 1e-9) < min(_RARE_COUNT / max(rarer, 1e-300), _RARE_SHARE * rows.sum()))
    units = (
        np.flatnonzero(present & ~is_rare)[:, None].tolist() + [np.flatnonzero(is_rare).tolist()] * is_rare.any().item()
    )
    return [units[at] for at in np.argsort(_rates(_sums(totals, units)), kind="stable")]


def _at_most(units: list[list[int]], totals: Array, is_ordered: bool) -> list[int]:
    """Where the cells of the search start. Units that tie in their order share one, and so do some of very many."""
    starts = np.arange(len(units)) if is_ordered else np.flatnonzero(np.diff(_rates(totals), prepend=-1))
    if starts.size <= 2 * FINE_BINS:
        return starts.tolist()
    shares = (np.cumsum(totals[0]) - totals[0])[starts] / totals[0].sum()
    return starts[np.flatnonzero(np.diff(np.floor(shares * FINE_BINS + 1e-9), prepend=-1))].tolist()


def _rates(totals: Array) -> Array:
    return np.asarray(np.round(totals[1] / totals[0], 11))


def _joined(starts: list[int], runs: list[list[int]]) -> list[list[int]]:
    return [[at for run in runs[start:stop] for at in run] for start, stop in zip(starts, [*starts[1:], len(runs)])]


def _sums(totals: Array, members: list[list[int]]) -> Array:
    return np.reshape([totals[:, own].sum(axis=1) for own in members], (-1, 2)).T


def _chance(totals: Array, n_chosen: int = 0) -> float:
    """The p-value of the likelihood ratio against one rate for all."""
    from scipy.special import chdtrc

    gain = log_likelihoods(*totals).sum() - log_likelihoods(*totals.sum(axis=1))
    df = np.count_nonzero(totals[0]) - 1
    return float(chdtrc(df + n_chosen, max(2 * gain, 0))) if df > 0 else 1.0


def _with_evidence(bins: Bins, totals: Array, p: float) -> Bins:
    """A bin of one class gets more rows at the overall rate, with half a row of the rarer class, to stay finite."""
    counts = np.stack([totals[0] - totals[1], totals[1]])
    overall, is_pure = counts.sum(axis=1, keepdims=True), (counts <= 1e-12 * totals[0]).any(axis=0)
    shares = (counts + is_pure * overall / (2 * overall.min())) / overall
    woe = np.round(np.log(shares[0] / shares[1]), 13) + 0.0
    return structs.replace(bins, rows=totals[0].tolist(), events=totals[1].tolist(), woe=woe.tolist(), p=p)
