"""`screen`: add each of many candidates alone to one base model."""

from __future__ import annotations  # For inspect.signature, since some types are imported only for mypy.

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from logitkit import progress
from logitkit.arrays import Array
from logitkit.data.dataset import SURVEY_ROLES, Roles
from logitkit.data.opening import is_table, require_paired
from logitkit.data.tables.table import in_formula
from logitkit.design.formula import parse_formula, sides_of
from logitkit.design.missing import count_gaps, gaps_in
from logitkit.design.subsets import sub_encoder, with_terms
from logitkit.design.table_reading import ReadTable
from logitkit.design.training import Training
from logitkit.engine.kernels.many import Batch, Near
from logitkit.engine.solvers.many import CHUNK_CELLS, COLD, minimize_many, near
from logitkit.errors import ConvergenceError, DataError, OptionError, collected_warnings, counted, warn
from logitkit.export.sections import Screened, Section, event_of, notes_of, sections_of, tally_of
from logitkit.model.fitted import Fitted
from logitkit.model.model import Model
from logitkit.model.records import NO_ERRORS, Findings
from logitkit.postestimation.likelihood_tests import Submodels
from logitkit.postestimation.training_rows import Refit
from logitkit.postestimation.wald_tests import wald_test
from logitkit.threads import Workers

from .candidates import among_terms, in_matrix, variables_of
from .job import TableJob, batch_of, has_robust_errors, least_loss, on_all_rows, require_plain_fit, suits_batch
from .routes import fit_training
from .screen_table import Line, as_table
from .uncertainty import why_no_errors

if TYPE_CHECKING:
    import pandas as pd

#: What the models call a matrix's column, whose own name may be that of a base variable.
_COLUMN = "(candidate)"
_OPTIMISTIC = "optimistic, since the bins were learnt from the same rows"
#: Where the coefficient, its error, the likelihood ratio, the events and the observations lie beside the rows.
_FIGURES = np.array([0, 1, 2, 4, 5])[:, None]


def screen(data: Any, formula: str, candidates: Any = None, **options: Any) -> pd.DataFrame:
    """Add each candidate alone to a base model, on the rows that are complete for both.

    Args:
        data: A table or a file, as in `fit`. It must fit in memory.
        formula: The base model. `"y ~ 1"`, or just the target, gives crude odds ratios.
        candidates: A list of columns or terms, such as `["bmi", "bs(age, 4)"]`; by default all other columns. Or a
            matrix with a row for each of the data's, of any number type, in which NaN or a mask means missing.
        **options: Those of `fit`, such as `firth=True`, apart from penalties, bounds and solvers.

    Returns:
        A row for each coefficient: `coef`, `se`, Wald's `p`, the `odds_ratio` with its 95% limits, and `n_rows`. Beside
        them are the whole `term`'s `df`, its likelihood ratio's `lr_p`, its false-discovery rate `fdr`, and a `note`.
    """
    require_plain_fit("screen", formula, options)
    if not isinstance(formula, str):
        raise OptionError("screen takes its base model as a formula, such as 'y ~ age + sex' or 'y ~ 1'.")
    with progress.bar():
        job = TableJob.open("screen", data, formula, options | {"categorical": None}, lambda table: table.names)
        target, right = sides_of(formula, job.table)
        if right == "." and not formula.rstrip().endswith("."):
            formula = f"{in_formula(target) if job.table.has(target) else target} ~ 1"
        job = job._replace(shaping=job.shaping._replace(categorical=options.get("categorical")))
        if hasattr(candidates, "iloc") and hasattr(data, "iloc"):
            require_paired(data, Roles(candidates))
        return _Screen(job, formula, candidates).run()


class _Screen:
    def __init__(self, job: TableJob, formula: str, candidates: Any) -> None:
        self.job, self.formula, self.options = job, formula, job.options
        self.declared = job.table.columns_named(job.shaping.declared)
        self.reserved = job.dataset.roles._replace(target=None).columns() + job.table.columns_named(job.shaping.dropped)
        if len(getattr(candidates, "shape", ())) == 2 or is_table(candidates):
            self.candidates = in_matrix(candidates, job.table.n_rows)
        else:
            self.candidates = among_terms(candidates, job.table, formula, self.reserved, self.declared)
        self._require_options_used()
        self._sections, self._notes = dict[str, list[Section]](), dict[str, None]()
        self.base_job = self._job_for(formula)
        self.read = self.base_job.read()
        self.base = self.base_job.training(self.read)
        self.job, self.base_job = job.with_event_of(self.base), self.base_job.with_event_of(self.base)
        if reason := why_no_errors(self.base, self.options):
            raise OptionError(f"screen needs standard errors. {NO_ERRORS[reason]}")
        self.is_robust, self._base_fit = has_robust_errors(self.base, self.options), list[tuple[float, int]]()

    def _names_in(self, formula: str) -> set[str]:
        parsed = parse_formula(formula, self.job.table, self.reserved)
        return {*variables_of(parsed), *parsed.factors, parsed.target_name}

    def _require_options_used(self) -> None:
        reference = self.job.shaping.reference
        if named := {*self.declared, *(reference if isinstance(reference, Mapping) else ())}:
            for name in named.difference(*map(self._names_in, [self.formula, *self.candidates.formulas.values()])):
                raise DataError(f"categorical or reference names {name!r}, which is no category here. Leave it out.")

    def _job_for(self, formula: str) -> TableJob:
        """With only the options that concern this formula's columns."""
        shaping = self.job.shaping
        used = self._names_in(formula) if self.declared or shaping.reference else set()
        if isinstance(shaping.reference, Mapping):
            shaping = shaping._replace(reference={name: own for name, own in shaping.reference.items() if name in used})
        shaping = shaping._replace(categorical=[name for name in self.declared if name in used])
        return self.job._replace(dataset=self.job.dataset.with_roles(target=formula), shaping=shaping)

    def run(self) -> pd.DataFrame:
        names = self.candidates.names
        figures = np.full((6, len(names)), np.nan)
        progress.report("Screening", 0)
        with Workers(self.options.threads) as workers:
            for numbers, found in self._side_by_side(workers):
                figures[:, numbers] = found
                progress.advance(numbers[-1] / len(names))
        left, lines = np.flatnonzero(np.isnan(figures).any(axis=0)).tolist(), {}
        for done, at in enumerate(left):
            with progress.stage(f"Candidate {done + 1:,} of {len(left):,}", done / len(left)):
                lines[at] = self._alone(at)
        if noted := [names[at] for at, own in lines.items() if any(line.note not in ("", _OPTIMISTIC) for line in own)]:
            warn(f"{len(noted):,} of {counted(len(names), 'candidate')} had trouble, such as {noted[0]!r}. See note.")
        table, labels = as_table(names, figures, lines, self.is_robust), self.job.table.labels
        base = " + ".join(term.name for term in self.base.table_encoder.terms)
        note = f"Each term is fitted {f'beside {base}' if base else 'alone'}, on its own complete rows."
        Screened(self._sections, labels, [note, *self._notes], event_of(self.base.outcome)).attach(table)
        return table

    def _side_by_side(self, workers: Workers) -> Iterator[tuple[Array, Array]]:
        """Some numeric candidates, and their coefficients, errors, likelihood ratios and rows. NaN is not proved."""
        base, accuracy, numeric = self.base, self.options.accuracy, self.candidates.numeric
        if self.is_robust or not numeric.size or not suits_batch(base, self.options):
            return
        batch, rows = batch_of(base, is_centered=True), base.rows.whole
        fitted, (width, n_rows) = minimize_many(batch, accuracy, workers, with_errors=True), batch.columns.shape
        if np.isnan(fitted.loss[0]):
            return
        eta = fitted.estimates[0, 0] + fitted.theta[0, 1:] @ batch.columns + rows.values.get("offset", 0)
        start = near(batch, eta, width)
        # On fewer rows, a base that learns from them would have other columns.
        may_skip = base.table_encoder.is_fixed and self.job.shaping.missing == "drop"

        counted_rows = _complete(self.read, self.job.shaping.missing).parts.whole.positions

        def solve(at: Array) -> tuple[Array, Array]:
            values, columns = self.candidates.values(at), np.empty((width + at.size, n_rows))
            columns[:width], columns[width:] = (
                batch.columns,
                values if rows.positions is None else values[:, rows.positions],
            )
            chosen = np.column_stack([np.tile(np.arange(width), (at.size, 1)), width + np.arange(at.size)])
            is_float = values.dtype.kind == "f"
            n_gaps = (
                np.isnan(values if counted_rows is None else values[:, counted_rows]).sum(axis=1)
                if is_float
                else 0 * at
            )
            has_gaps, result, alone = n_gaps > 0, np.full((6, at.size), np.nan), workers.alone()
            result[3] = base.n_rows - n_gaps

            def figures(problems: Batch, begin: Near, base_loss: Array) -> Any:
                found = minimize_many(problems, accuracy, alone, begin, with_errors=True)
                se = np.sqrt(np.where(np.isnan(found.loss), np.nan, found.covariance[:, -1, -1]))
                return (
                    found.theta[:, -1],
                    se,
                    2 * (base_loss - found.loss),
                    found.totals[:, 1],
                    found.totals.sum(axis=1),
                )

            wider = batch._replace(columns=columns)
            result[_FIGURES, ~has_gaps] = figures(on_all_rows(wider, chosen[~has_gaps]), start, fitted.loss)
            if may_skip and has_gaps.any():  # A missing row gets no weight, in the base model too.
                gaps, chosen = np.isnan(columns[width:][has_gaps]), chosen[has_gaps]
                columns[np.isnan(columns)] = 0
                wider, begin = (
                    wider._replace(weights=~gaps * batch.weights.prod(axis=0)),
                    start._replace(gram=COLD.gram),
                )
                base_loss = minimize_many(on_all_rows(wider, chosen[:, :-1]), accuracy.polished(), alone, begin).loss
                result[_FIGURES, has_gaps] = figures(on_all_rows(wider, chosen), begin, base_loss)
            return at, result

        step = max(CHUNK_CELLS // n_rows, 1)
        yield from workers.stream(solve, [numeric[at : at + step] for at in range(0, numeric.size, step)])

    def _alone(self, at: int) -> list[Line]:
        """By the general route."""
        candidates, name, job = self.candidates, self.candidates.names[at], self.base_job
        try:
            with collected_warnings():
                if at in candidates.formulas:
                    read = (job := self._job_for(candidates.formulas[at])).read()
                else:
                    values = np.asarray(candidates.values(np.array([at]))[0], float)
                    read = self.read.with_term(_COLUMN if candidates.is_matrix else name, values)
                training = job.training(_complete(read, job.shaping.missing))
                return self._lines(fit_training(training, self.options), training, name)
        except (DataError, ConvergenceError) as error:
            if isinstance(error, _Gap):
                raise DataError(str(error).replace(_COLUMN, name)) from None
            return [Line(name, note=str(error).replace(_COLUMN, name))]

    def _lines(self, model: Model, training: Training, candidate: str) -> list[Line]:
        encoder = training.table_encoder
        in_base = {frozenset(term.factors) for term in self.base.table_encoder.terms}
        base_terms = [at for at, term in enumerate(encoder.terms) if frozenset(term.factors) in in_base]
        added = [own for at, own in enumerate(model.terms) if at not in base_terms]
        if not (places := [place for _, own in added for place in own]):
            note = "It has only one level." if added else "It is in the base model."
            return [Line(candidate, n_rows=model.n_rows, note=note)]
        curved = {
            place for factors, own in added if any(encoder.factors[name].width for name in factors) for place in own
        }
        chisq, df = self._test(model, training, base_terms, places)
        tally, by_class = tally_of(model) or (np.nan, np.nan), sections_of(model, 0.95)
        self._sections[candidate] = [
            own for at, own in enumerate(by_class) if at % len(encoder.terms) not in base_terms
        ]
        self._notes |= dict.fromkeys(notes_of(structs.replace(model, findings=Findings())))
        for own in (own for own in self._sections[candidate] if own.names == [_COLUMN]):
            own.key, own.names, own.labels = (own.key[0], candidate), [candidate], [candidate]
        views: dict[Any, Fitted] = {**model.class_views()} if model.outcome.is_multinomial else {None: model}
        names, lines, marked = ["", *encoder.column_names()], [], _OPTIMISTIC * model.is_optimistic
        for value, view in views.items():
            columns = view.estimates, view.require_errors().se, view.all_pvalues(), *view.limits(0.95).values()
            notes = view.notes() | {
                name: "identical to another column" for own in view.findings.repeated for name in own
            }
            for place in places:
                name, note = names[place].replace(_COLUMN, candidate), notes.get(names[place], "")
                name, is_ratio = name if value is None else f"{value}:{name}", place not in curved and df > 0
                note, is_ratio = (
                    note or "adds nothing to the base" * (not df) or marked,
                    is_ratio and note != "redundant",
                )
                lines.append(
                    Line._make(
                        [name, *(own[place] for own in columns), model.n_rows, df, chisq, is_ratio, note, *tally]
                    )
                )
        return lines

    def _test(self, model: Model, training: Training, base_terms: list[int], places: list[int]) -> tuple[float, int]:
        """Of the whole candidate. Robust errors have no likelihood, so there it is Wald's."""
        if self.is_robust:
            if sub_encoder(training, base_terms).n_columns == training.encoder.n_columns:
                return np.nan, 0  # It only recodes the base, as x does beside g / x.
            everything = model.coefficient_places(range(not model.intercept, len(model.estimates)))
            tested = np.setdiff1d(
                model.coefficient_places(places), model.coefficient_places(model.positions(model.redundant))
            )
            try:
                found = wald_test(model, (tested[:, None] == everything) * 1.0, 0.0)
            except DataError:
                return np.nan, tested.size
            from scipy.special import chdtri

            return chdtri(found["df"], found["p"]) if model.design_df else found["chisq"], int(found["df"])
        if self.options.firth:
            with Workers(self.options.threads) as workers, np.errstate(invalid="ignore", over="ignore"):
                test = Submodels(Refit(model, training, workers)).test(frozenset(), frozenset(places))
            return test["chisq"], int(test["df"])
        if training.tally.n_rows < self.base.tally.n_rows:
            loss, rank = least_loss(with_terms(training, base_terms), self.options)
        else:
            self._base_fit = self._base_fit or [least_loss(self.base, self.options)]
            loss, rank = self._base_fit[0]
        return 2 * (loss + model.loglik - training.grouped_constants[1]), model.goodness.rank - rank


class _Gap(DataError):
    """The user asked that a missing value stop the job."""


def _complete(read: ReadTable, missing: str) -> ReadTable:
    """Unlike a fit, this takes a candidate that is missing in most rows, since its result says how many it had."""
    rows = read.parts.whole
    # A survey's design counts the incomplete rows too.
    if not (gaps := gaps_in(rows, read.missing_rule(missing))) or read.plan.roles.given().keys() & SURVEY_ROLES:
        return read
    try:
        count_gaps(rows, read.missing_rule(missing))
    except DataError as error:
        raise _Gap(error) from None
    if not (kept := np.flatnonzero(~np.any(list(gaps.values()), axis=0))).size:
        raise DataError("No row is complete.")
    return read.take(kept)
