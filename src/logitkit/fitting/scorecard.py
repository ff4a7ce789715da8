"""`scorecard`: bin every column, keep those that help, and scale the fit to points."""

import math
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from msgspec import structs

from logitkit import progress
from logitkit.data.opening import open_parts
from logitkit.data.tables.categories import as_level_of
from logitkit.data.tables.table import in_formula
from logitkit.design.bins import BIN_SETTINGS, Bins, checked_settings
from logitkit.design.cuts import read_cuts
from logitkit.design.expression import OUTERMOST, Expression
from logitkit.design.formula import has_absorbed, has_strata
from logitkit.design.learning import check_category, n_unlike_row_number
from logitkit.design.rows import Rows
from logitkit.design.subsets import with_terms
from logitkit.design.table_reading import ReadTable, read_table
from logitkit.design.table_training import table_training
from logitkit.design.training import Training
from logitkit.errors import (
    DataError,
    DataWarning,
    OptionError,
    SeparationWarning,
    collected_warnings,
    listing,
    suggestion,
    warn,
)
from logitkit.model.card import binned_in
from logitkit.model.model import Model
from logitkit.model.records import UNSTATED_WEIGHTS, Card, Selection

from .fit import call_of
from .memory import within_memory
from .options import Options, require_number
from .request import sort_keywords
from .routes import fit_training

_OF_FIT = ["weights", "weight_type", "trials", "drop", "categorical", "fold_case", "cov", "cluster", "tol", "threads"]
_OF_FIT += ["encoding", "delimiter", "decimal", "header", "sheet", "memory", "scheduler"]
#: A variable stays if chance would show as much information less often than this.
_LEVEL = 0.05
#: An information value above this is hardly ever honest.
_LEAKING_VALUE = 1.5


def scorecard(
    data: Any,
    target: Any,
    event: Any = None,
    pdo: float = 20,
    base: float = 600,
    odds: float = 50,
    *,
    cuts: Any = None,
    special: Any = None,
    monotone: Any = None,
    min_size: Any = None,
    max_bins: Any = None,
    **options: Any,
) -> Model:
    """Build a scorecard: a `Model` with `bins`, `points`, `left_out` and `score(data)`.

    Each variable enters by its weight of evidence. Those without information, and those whose points would run against
    their own evidence, are left out. The settings of the bins are those of `woe()`. Each is `{variable: value}`, or
    apart from `cuts` one value for all.

    Args:
        data: A table or a file, as in `fit`.
        target: The column to predict from all the others, or a formula that lists the candidates.
        event: The bad outcome. More points make it less likely.
        pdo: The points that double the odds.
        base: The score at `odds` to 1 against the event.
        odds: The odds against the event, to 1, at which the score is `base`.
        cuts: Where a number's bins start, or lists of a category's levels. Or a table as `save_bins` writes it.
        special: Codes that get a bin each, such as -1.
        monotone: The event rate's shape: "auto", "increasing", "decreasing", "peak", "valley", True or False.
        min_size: A bin's least share of the rows; by default 0.05.
        max_bins: The most bins, beside those of special and missing values; by default 10.
        **options: Those of `fit` for weights, trials, columns, errors and files.
    """
    for name in options.keys() - _OF_FIT:
        raise OptionError(f"A scorecard has no option {name!r}. {suggestion(name, [*_OF_FIT, *BIN_SETTINGS])}")
    require_number("pdo", pdo, positive=True, most=1e9)
    require_number("odds", odds, positive=True)
    if not (isinstance(base, Real) and abs(float(base)) <= 1e9):
        raise OptionError(f"base must be a number of points, such as 600, not {base!r}.")
    if options.get("weights") is not None and not options.get("weight_type"):
        raise OptionError(UNSTATED_WEIGHTS.replace("This", "A scorecard's choice of variables"))
    if isinstance(target, str) and (has_absorbed(target) or has_strata(target)):
        raise OptionError("A scorecard has no absorbed factors or strata. List only its candidates.")
    given = {"cuts": cuts, "special": special, "monotone": monotone, "min_size": min_size, "max_bins": max_bins}
    settings = _Settings(given)
    request, chosen, about_target, shaping = sort_keywords(target, options | {"event": event, "multinomial": False})
    with progress.bar(), ExitStack() as held:
        datasets, is_table = held.enter_context(open_parts(data, request))
        if not is_table:
            raise DataError("A scorecard needs a table with named columns, and this is a matrix. Pass a data frame.")
        read = read_table(datasets, shaping)
        left_out = _identifiers(read, {*read.plan.categorical, *settings.named}, chosen.weight_type == "frequency")
        read = read.with_factors(settings.factors(read, left_out))
        progress.report("Binning")
        training = table_training(read, about_target, shaping, partial(within_memory, request=request, held=held))
        card = Card(float(pdo), float(base), float(odds), left_out=left_out)
        model = fit_card(chosen.settled_for(training)[0], card, chosen)
    return structs.replace(model, call=call_of(target, {"event": event} | given | options))


class _Settings:
    """Those of the bins, for all variables and by variable."""

    def __init__(self, given: dict[str, Any]) -> None:
        cuts, self.named = given["cuts"], dict[str, dict[str, Any]]()
        if isinstance(cuts, list | tuple):
            raise OptionError("cuts must be {variable: list}, or a table of bins as save_bins writes it.")
        self._edited = {} if isinstance(cuts, Mapping | None) else read_cuts(cuts)
        self._shared = {
            option: own for option, own in given.items() if option != "cuts" and not isinstance(own, Mapping | None)
        }
        self._checked("", self._shared)
        self.named = {name: dict(own) for name, own in self._edited.items()}
        for option, by_name in given.items():
            for name, value in by_name.items() if isinstance(by_name, Mapping) else ():
                self.named.setdefault(str(name), {})[option] = value

    def factors(self, read: ReadTable, left_out: Collection[str]) -> dict[str, Expression]:
        formula, found, names = read.plan.formula, {}, []
        levels = read.parts.first(lambda rows: {name: own.levels for name, own in rows.categories.items()}) or {}
        if not formula.intercept or any(len(term) > 1 for term in formula.terms):
            raise DataError("A scorecard adds up one term for each variable. Write its formula as a plain sum.")
        for key, factor in formula.factors.items():
            is_plain_category = factor.operation == "C" and not any(factor.settings.values())
            inner = factor.arguments[0] if is_plain_category else factor
            if factor.operation == "woe":
                found[key] = factor
            elif inner.operation in OUTERMOST or (is_plain_category and inner.operation != "column"):
                raise DataError(f"A scorecard bins each variable itself, so it cannot use {key!r}. Name the column.")
            elif inner.value not in left_out:
                name = str(inner.value) if inner.operation == "column" else key
                key = f"woe({in_formula(name) if inner.operation == 'column' else key})"
                # A table of bins calls an expression by its term.
                names.append(name := key if key in self.named else name)
                found[key] = Expression("woe", [inner], settings=self._of(name, levels.get(inner.value)))
        for name in self.named.keys() - names:
            advice = suggestion(name, names) if names else "Give them inside woe(), or leave that out."
            raise DataError(f"Bins are set for {name!r}, which is no plain candidate of the scorecard. {advice}")
        return found

    def _of(self, name: str, levels: list[Any] | None) -> dict[str, Any]:
        own, shared = dict(self.named.get(name, {})), self._checked(name, self._shared)
        codes = shared["special"] or []
        if levels is None:
            shared["special"] = [code for code in codes if not isinstance(code, str)]
            if name in self._edited:
                own["special"] = [as_level_of(code, 0.0) for code in np.ravel(own["special"]).tolist()]
        else:  # A trend for all is about numbers, and a code for all concerns only the categories that have it.
            shared |= {
                "monotone": "auto",
                "special": [code for code in codes if levels and as_level_of(code, levels[0]) in levels],
            }
        if name in self._edited:
            own["special"] = [*own["special"], *(shared["special"] if not own["special"] else ())]
        return self._checked(name, ({"special": shared["special"]} if "cuts" in own else shared) | own)

    @staticmethod
    def _checked(name: str, settings: dict[str, Any]) -> dict[str, Any]:
        try:
            return checked_settings(settings)
        except ValueError as error:
            raise OptionError(f"For the bins{f' of {name!r}' * bool(name)}, {error}.") from None


def _identifiers(read: ReadTable, wanted: Collection[str], are_counts: bool) -> dict[str, str]:
    """The columns that name or number the rows. They go before binning, so that the model holds none of them."""

    def summary(rows: Rows) -> tuple[float, dict[str, int]]:
        counts = rows.weights if are_counts else rows.values.get("trials")
        unlike = {name: n_unlike_row_number(name, own) for name, own in rows.frame.values.items()}
        return rows.n_rows if counts is None else float(np.nansum(counts)), unlike

    (size, unlike), found = read.parts.fold(summary), {}
    levels = read.parts.first(lambda rows: {name: own.levels for name, own in rows.categories.items()}) or {}
    for name in (name for name, own in read.plan.formula.factors.items() if own.value == name and name not in wanted):
        if len(own := levels.get(name, [])) > max(size / 2, 4):
            with collected_warnings():  # Numbers with a stray word, and dates, have advice of their own.
                check_category(read.parts, read.schema, name, own, np.inf)
            found[name] = f"it looks like an ID or free text, with {len(own):,} different values"
        elif not unlike[name]:
            found[name] = "it looks like a row number"
    return found


def fit_card(training: Training, card: Card, options: Options) -> Model:
    """Every term of the training rows is a weight of evidence. `card` gives the scale."""
    binned, left_out = binned_in(training.table_encoder), dict(card.left_out)
    for name, _, expression, bins in binned:
        if not any(bins.woe) or (bins.p > _LEVEL and expression.settings["cuts"] is None):
            left_out[name] = _lack(bins)
    start = None
    while True:
        if not (kept := [at for at, own in enumerate(binned) if own.name not in left_out]):
            reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:5])
            raise DataError(f"No column is left for a scorecard ({reasons or 'there is none'}). Add columns or rows.")
        rows = training if len(kept) == len(binned) else with_terms(training, kept)
        with collected_warnings() as said:
            model = fit_training(rows, options, start)
            if not (faults := _faults(model, rows, options)):
                break
        start = None if model.separated else model.estimates[[name not in faults for name in model.names]]
        left_out |= {own.name: faults[own.key] for own in binned if own.key in faults}
    moot = {f"it repeats {own.key}" for own in binned if own.name in left_out}
    left_out |= {name: f"{reason}, which is left out too" for name, reason in left_out.items() if reason in moot}
    for message in said:
        warn(message, SeparationWarning if message == model.separation else DataWarning)
    leaks = [binned[at].name for at in kept if _may_leak(binned[at].bins)]
    card = structs.replace(card, left_out=left_out, leaks=leaks).with_points(
        model.estimates, model.encoder.binned.values()
    )
    if leaks:
        warn(card.describe_leaks())
    return structs.replace(model, card=card, selection=Selection(training.encoder))


def _lack(bins: Bins) -> str:
    if not any(bins.woe):
        return "it has no information: its rows form one bin, or bins of one event rate"
    return f"it has no information beyond chance (information value {bins.information.sum():.3f}, p = {bins.p:.2g})"


def _faults(model: Model, training: Training, options: Options) -> dict[str, str]:
    """By term. Good evidence lowers the event's odds, so each slope must be negative."""
    if repeats := {name: f"it repeats {own[0]}" for own in model.findings.repeated for name in own[1:]}:
        return repeats
    if model.redundant:
        return dict.fromkeys(model.redundant, f"it follows from {listing(model.aliased)}")
    if (wrong := np.flatnonzero(model.estimates[1:] >= 0)).size > 1:
        # Bounds find the best set whose signs are all right, whatever the order of the columns.
        start = None if model.separated else model.estimates
        held = fit_training(training, replace(options, bounds="negative", cov=None), start).estimates[1:] >= 0
        wrong = np.flatnonzero(held) if held.any() else wrong
    reason = "it has the wrong sign beside the other variables, so that its safer bins would get fewer points"
    return {model.names[at + 1]: reason for at in wrong}


def _may_leak(bins: Bins) -> bool:
    """By its information value, or by a bin of nearly all events that is too large for chance."""
    rows, events = np.array(bins.rows), np.array(bins.events)
    is_certain = (events >= 0.99 * rows) & (events * math.log(events.sum() / rows.sum()) < -25)
    return bool(bins.information.sum() > _LEAKING_VALUE or (is_certain.any() and 2 * events.sum() < rows.sum()))
