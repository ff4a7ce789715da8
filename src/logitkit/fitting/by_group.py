"""`fit_each`: plain groups are solved side by side, and any other as `fit` would solve it alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import call
from typing import Any

import numpy as np

from logitkit import progress
from logitkit.arrays import EMPTY, Array
from logitkit.data.tables.categories import Categories, crossed, in_order, positions_of
from logitkit.data.tables.table import Table
from logitkit.design.encoder import TableEncoder, Variable
from logitkit.design.formula import parse_formula
from logitkit.design.missing import gaps_in
from logitkit.design.table_reading import ReadTable
from logitkit.design.target import grouped_constants
from logitkit.design.training import Training
from logitkit.engine.solvers.many import MOST_CELLS, minimize_many
from logitkit.engine.source.parts import Whole
from logitkit.errors import ConvergenceError, DataError, OptionError, collected_warnings, counted, listing, warn
from logitkit.model.by_group import FAILED, LACKING, OTHER, REDUNDANT, SEPARATED, GroupFits, moved_references
from logitkit.model.model import Model
from logitkit.model.stack import Stack
from logitkit.model.summary import describe_dependence
from logitkit.threads import Workers

from .job import TableJob, batch_of, has_robust_errors, suits_batch
from .routes import fit_training
from .uncertainty import why_no_errors


def fit_each(data: Any, formula: Any, by: str | Sequence[str], **options: Any) -> GroupFits:
    """Fit the same model to each group of rows. Each answer is that of `fit` on the group's rows alone.

    A group that cannot be fitted gets a note, and stops no other. One warning counts the troubles.

    Args:
        data: A table or a file, as in `fit`. It must fit in memory.
        formula: As the target of `fit`. "All the others" leaves out `by`.
        by: The column that holds each row's group, or several.
        **options: Those of `fit`. The event, and the level that "most_frequent" means, come from all the rows.
    """
    names = [by] if isinstance(by, str) else list(by) if isinstance(by, list | tuple) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError("by must name a column of the table, or list several.")
    dropped = [] if (drop := options.get("drop")) is None else [drop] if isinstance(drop, str | int) else list(drop)
    grouping = partial(_grouping_columns, names=names, formula=formula)
    with progress.bar():
        job = TableJob.open("fit_each", data, formula, options | {"drop": dropped + names}, grouping)
        fits = _Groups(job, grouping(job.table)).fit()
    if fits.troubles:
        warn(fits.describe_troubles())
    return fits


def _grouping_columns(table: Table, names: list[str], formula: Any) -> list[str]:
    names = list(dict.fromkeys(table.columns_named(names)))
    with collected_warnings():
        parsed = parse_formula(formula if isinstance(formula, str) else None, table, names)
    used = {name for own in (*parsed.factors.values(), parsed.target) if own for name in own.variables}
    for name in used.intersection(names):
        raise DataError(f"Column {name!r} makes the groups, so it never varies within one. Take it out of the formula.")
    return names


class _Groups:
    def __init__(self, job: TableJob, names: list[str]) -> None:
        columns, self.read = [job.table.categories(name) for name in names], job.read()
        self.by = [
            Variable(name, in_order(own.levels, job.table.declared_order(name))) for name, own in zip(names, columns)
        ]
        self.groups = crossed(columns)
        if self.groups.codes.min() < 0:
            self._leave_out_ungrouped(job, names)
        with Workers(job.options.threads) as workers, collected_warnings() as self.said:
            tasks: list[Callable[[], Any]] = [partial(job.training, self.read), self.groups.sorted_rows]
            found = workers.map(call, tasks)
        self.whole: Training = found[0]
        for name, factor in self.whole.table_encoder.factors.items():
            if factor.expression.operation == "bin" and factor.expression.settings["cuts"] is None:
                raise DataError(
                    f"Each group would learn other bins for {name!r}, so their coefficients would not compare. Fix "
                    "them with cuts=, or use woe()."
                )
        self.order, self.spans = found[1]
        self.sizes = np.diff(self.spans).ravel()
        #: The codes of the groups that have rows, in level order; and each code's place among them.
        self.codes = self._in_level_order(np.flatnonzero(self.sizes).tolist())
        self.numbers = np.zeros(self.sizes.size, np.intp)
        self.numbers[self.codes] = np.arange(len(self.codes))
        for message in self.said:
            warn(message)
        self.job, self.encoder = job.with_event_of(self.whole), self.whole.table_encoder
        self.troubles: dict[int, dict[str, str]] = {}

    def _leave_out_ungrouped(self, job: TableJob, names: list[str]) -> None:
        kept, lack = np.flatnonzero(self.groups.codes >= 0), f"no group, since {listing(names)} is missing"
        count = counted(self.groups.codes.size - kept.size, "row")
        if job.shaping.missing == "raise" or not kept.size:
            raise DataError(f"There are {count} with {lack}. Fill it in, or remove them.")
        warn(f"Left out {count} with {lack}.")
        rows = self.read.parts.whole.take(kept)._replace(positions=None)
        self.groups, self.read = self.groups.take(kept), self.read._replace(parts=Whole(rows))

    def _in_level_order(self, codes: list[int]) -> list[int]:
        levels, places = self.groups.levels, [positions_of(own.levels or []) for own in self.by]
        if len(places) == 1:
            return sorted(codes, key=[*map(places[0].__getitem__, levels)].__getitem__)
        return sorted(codes, key=lambda code: [own[level] for own, level in zip(places, levels[code])])

    def fit(self) -> GroupFits:
        whole, options, models = self.whole, self.job.options, {}
        progress.report("Fitting the groups", 0)
        stacks, is_left = list(self._stacks()), np.ones(len(self.codes), bool)
        for stack in stacks:
            is_left[stack.groups] = False
        for done, number in enumerate(left := np.flatnonzero(is_left).tolist()):
            with progress.stage(f"Group {done + 1:,} of {len(left):,}", done / len(left)):
                if model := self._alone(number):
                    models[number] = model
        if not (stacks or models):
            first = self.groups.levels[self.codes[0]]
            raise DataError(f"No group can be fitted. The first is {first!r}: {self.troubles[0][FAILED]}")
        keys = map(self.groups.levels.__getitem__, self.codes)
        return GroupFits(
            by=self.by,
            levels=list(keys if self.by[1:] else zip(keys)),
            encoder=self.encoder,
            outcome=whole.outcome,
            roles=whole.roles,
            weight_type=options.weight_type,
            intercept=whole.shows_intercept,
            is_penalized=options.is_penalized,
            why_no_errors=why_no_errors(whole, options),
            stacks=stacks,
            models=models,
            troubles=dict(sorted(self.troubles.items())),
        )

    def _training(self, rows: Array) -> Training:
        read, job = self.read.take(rows), self.job
        if job.shaping.reference:
            job = job._replace(shaping=job.shaping._replace(reference=self._references(read)))
        return job.training(read)

    def _references(self, read: ReadTable) -> dict[str, Any]:
        """Those of all the rows, where these rows have them."""
        rows, found = read.parts.whole, dict[str, Any]()
        rows = rows.take(
            np.flatnonzero(
                ~np.any(
                    [np.zeros(rows.n_rows), *gaps_in(rows, read.missing_rule(self.job.shaping.missing)).values()],
                    axis=0,
                )
            )
        )
        for name, factor in self.encoder.factors.items():
            if factor.levels and not factor.expression.bins:
                own, level = rows.frame.categories(factor.expression), factor.levels[factor.reference]
                found |= {name: level} if level in own.levels and own.totals()[own.levels.index(level)] else {}
        outcome = self.whole.outcome
        if (
            outcome.is_multinomial
            and rows.classes
            and rows.classes.totals()[rows.classes.levels.index(outcome.values[0])]
        ):
            found[outcome.name] = outcome.values[0]
        return found

    def _alone(self, number: int) -> Model | None:
        try:
            with collected_warnings() as said:
                model = fit_training(
                    self._training(self.order[slice(*self.spans[self.codes[number]])]), self.job.options
                )
        except (DataError, ConvergenceError) as error:
            if isinstance(error, OptionError) and not self._may_depend_on_rows(error):
                raise
            self.troubles[number] = {FAILED: self._one_class(number) or str(error)}
            return None
        assert isinstance(model.encoder, TableEncoder)
        others = [
            text for text in said if text not in (*self.said, model.separation) and not text.startswith("Left out")
        ]
        identical = [f"{listing(own)} are identical, and share one effect." for own in model.findings.repeated]
        troubles = {
            SEPARATED: model.separation or "",
            LACKING: self._lacking(model.encoder, model.classes),
            REDUNDANT: " ".join([describe_dependence(model)] * bool(model.redundant) + identical),
            OTHER: " ".join(others),
        }
        if any(troubles.values()):
            self.troubles[number] = {kind: text for kind, text in troubles.items() if text}
        return model

    def _may_depend_on_rows(self, error: OptionError) -> bool:
        """A bound may name a level that the group lacks, and folds may outnumber its rows."""
        names = (name for name in self.encoder.column_names() if repr(name) in str(error))
        return any(names) or str(error).startswith("cv ")

    def _one_class(self, number: int) -> str:
        classes = self.read.parts.whole.classes
        codes = np.unique(classes.codes[self.order[slice(*self.spans[self.codes[number]])]]) if classes else EMPTY
        if not classes or (codes := codes[codes >= 0]).size != 1:
            return ""
        return f"The target has only one class, {classes.levels[codes[0]]!r}."

    def _lacking(self, encoder: TableEncoder, classes: list[Any]) -> str:
        texts, moved, outcome = [], moved_references(self.encoder, encoder), self.whole.outcome
        if outcome.has_classes and (absent := [own for own in outcome.values if own not in classes]):
            texts.append(f"No row has the class {listing(absent)}.")
        for name, factor in self.encoder.factors.items():
            if factor.levels and len(own := encoder.factors[name].levels or []) < len(factor.levels):
                present, reference = set(own), own[encoder.factors[name].reference]
                lacking = listing((level for level in factor.levels if level not in present), 5)
                effect = f", so its reference is {reference!r}, and the tables leave out what depends on that"
                texts.append(f"{name!r} lacks {lacking}{effect * (name in moved)}.")
        return " ".join(texts)

    # Side by side.

    def _stacks(self) -> Iterator[Stack]:
        """Groups with the same levels have the same columns, and so are encoded together."""
        whole, options, encoder = self.whole, self.job.options, self.encoder
        if not (suits_batch(whole, options, 0) and encoder.is_fixed and whole.outcome.complete) or has_robust_errors(
            whole, options
        ):
            return
        # A fit refuses a group that loses over half its rows.
        eligible = np.flatnonzero(
            (self.sizes > 2)
            & (self.sizes * (encoder.n_columns + 1) <= MOST_CELLS)
            & (2 * self._gaps[1][:, 0] <= self.sizes)
        )
        present = np.hstack([np.ones((self.sizes.size, 1)), *self._level_counts(whole).values()])[eligible] > 0
        is_full = present.all(axis=1)
        yield from self._stack(whole, eligible[is_full])
        patterns = np.unique(np.packbits(present[~is_full], axis=1), axis=0, return_inverse=True)[1].ravel()
        order, spans = Categories(patterns, [*range(patterns.max(initial=0) + 1)]).sorted_rows()
        for members in (eligible[~is_full][order[start:stop]] for start, stop in spans if stop - start > 1):
            rows = np.sort(np.concatenate([self.order[slice(*span)] for span in self.spans[members]]))
            with suppress(DataError), collected_warnings():
                stacks = list(self._stack(self._training(rows), members))
                for stack in stacks:
                    text = self._lacking(stack.encoder, [])
                    self.troubles |= {number: {LACKING: text} for number in stack.groups}
                yield from stacks

    def _groups_of(self, training: Training) -> Categories:
        positions = training.rows.whole.positions
        return self.groups if positions is None else self.groups.take(positions)

    def _totals(self, training: Training, codes: Array, n_levels: int) -> Array:
        """The rows' weight, by group and by these codes."""
        cells = self._groups_of(training).codes.astype(np.intp) * n_levels + codes
        return np.bincount(cells, training.rows.whole.weights, self.sizes.size * n_levels).reshape(-1, n_levels) * 1.0

    def _level_counts(self, training: Training) -> dict[str, Array]:
        encoder = training.table_encoder
        sizes = {name: len(own.levels) for name, own in encoder.factors.items() if own.levels}
        values = encoder.factor_values(training.rows.whole.frame, sizes)
        return {name: self._totals(training, values[name], size) for name, size in sizes.items()}

    @cached_property
    def _gaps(self) -> tuple[dict[str, Array], Array]:
        """As in `Stack`, by code."""
        rows, dropped = self.read.parts.whole, np.zeros((self.sizes.size, 2))
        if not self.whole.dropped:
            return {}, dropped
        masks = gaps_in(rows, self.read.missing_rule(self.job.shaping.missing))
        lacking = np.flatnonzero(np.any(list(masks.values()), axis=0))
        groups, rows = self.groups.take(lacking), rows.take(lacking)
        weights = rows.values.get("weights", 1.0)
        if rows.classes is None:
            events, known = weights * rows.values["successes"], weights * rows.values["trials"]
        else:
            events, known = weights * self.whole.outcome.labels_of(rows.classes), weights * (rows.classes.codes >= 0)
        events, known = (groups.totals(np.where(np.isfinite(events + known), own, 0)) for own in (events, known))
        dropped[:, 0], dropped[:, 1] = groups.totals(), events / np.where(known > 0, known, np.nan)
        return {name: groups.totals(mask[lacking]) for name, mask in masks.items()}, dropped

    def _stack(self, training: Training, members: Array) -> Iterator[Stack]:
        """Of those members whose minimum is proved, if there are any."""
        options, rows, groups, outcome = (
            self.job.options,
            training.rows.whole,
            self._groups_of(training),
            self.whole.outcome,
        )
        order, spans = (self.order, self.spans) if groups is self.groups else groups.sorted_rows()
        sizes = np.diff(spans).ravel()
        members = members[sizes[members] > training.encoder.n_columns + 1]
        members, batch = members[np.argsort(sizes[members], kind="stable")], batch_of(training)
        batch = batch._replace(chosen=np.tile(batch.chosen, (members.size, 1)), rows=order, spans=spans[members])
        has_errors, accuracy = not why_no_errors(training, options), options.accuracy
        with Workers(options.threads) as workers:
            found = minimize_many(
                batch, accuracy if has_errors else accuracy.polished(), workers, with_errors=has_errors
            )
            with np.errstate(divide="ignore", invalid="ignore"):
                null = np.vecdot(found.totals, np.log1p(found.totals[:, ::-1] / found.totals))
            if batch.offset.size:
                null = minimize_many(
                    batch._replace(chosen=batch.chosen[:, :0].copy()), accuracy.polished(), workers
                ).loss
        if not (lines := np.flatnonzero(np.isfinite(found.loss + null))).size:
            return
        codes, (gaps, dropped), totals = members[lines], self._gaps, found.totals[lines]
        if rows.classes and len(outcome.values) > 2:
            classes = rows.classes.recoded(rows.classes.levels, outcome.values).codes
            totals = self._totals(training, classes, len(outcome.values))[codes]
        elif outcome.event == outcome.values[0]:
            totals = totals[:, ::-1]
        constants = [np.broadcast_to(own, sizes.shape)[codes] for own in grouped_constants(rows.values, groups.totals)]
        yield Stack(
            groups=self.numbers[codes].tolist(),
            encoder=training.table_encoder,
            estimates=found.estimates[lines],
            covariances=found.covariance[lines] if has_errors else EMPTY,
            means=found.center[lines],
            losses=found.losses[:, : np.count_nonzero(found.losses.any(axis=0))][lines],
            null_losses=null[lines],
            constants=np.column_stack(constants),
            n_rows=self.sizes[codes] - dropped[codes, 0],
            n_observations=(groups.totals(rows.values["weights"]) if "weights" in rows.values else sizes * 1.0)[codes],
            class_counts=totals,
            level_counts={name: own[codes] for name, own in self._level_counts(training).items()},
            gaps={name: own[codes] for name, own in gaps.items()},
            dropped=dropped[codes],
        )
