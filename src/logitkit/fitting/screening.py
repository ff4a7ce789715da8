"""`screen`: add each of many candidates alone to one base model."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit import progress
from logitkit.arrays import Array
from logitkit.data.dataset import Roles
from logitkit.data.opening import is_table, require_paired
from logitkit.data.tables.table import Table, in_formula
from logitkit.design.formula import Formula, parse_formula, sides_of
from logitkit.design.missing import count_gaps, gaps_in
from logitkit.design.subsets import with_terms
from logitkit.design.table_reading import ReadTable
from logitkit.design.training import Training
from logitkit.engine.solvers.many import CHUNK_CELLS, COLD, minimize_many, near
from logitkit.errors import ConvergenceError, DataError, OptionError, collected_warnings, counted, warn
from logitkit.model import wald
from logitkit.model.fitted import Fitted
from logitkit.model.model import Model
from logitkit.model.records import NO_ERRORS
from logitkit.postestimation.likelihood_tests import Submodels
from logitkit.postestimation.training_rows import Refit
from logitkit.postestimation.wald_tests import wald_test
from logitkit.threads import Workers

from .job import TableJob, batch_of, has_robust_errors, least_loss, on_all_rows, require_plain_fit, suits_batch
from .routes import fit_training
from .uncertainty import why_no_errors

if TYPE_CHECKING:
    import pandas as pd

#: What the models call a matrix's column, whose own name may be that of a base variable.
_COLUMN = "(candidate)"


class _Line(NamedTuple):
    """Of the result: one coefficient, and the test of its whole candidate."""

    name: str
    coef: float = np.nan
    se: float = np.nan
    p: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    n_rows: int = 0
    df: int = 0
    chisq: float = np.nan
    is_ratio: bool = False
    note: str = ""


class _Candidates(NamedTuple):
    names: list[str]
    #: Those that are one column of numbers, and the values of some of them, by candidate and row.
    numeric: Array
    values: Callable[[Array], Array]
    #: The formulas that add each of the others, by number.
    formulas: dict[int, str] = {}
    is_matrix: bool = False


def screen(data: Any, formula: str, candidates: Any = None, **options: Any) -> "pd.DataFrame":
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
    require_plain_fit("screen", options)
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
        self.base_formula = parse_formula(formula, job.table, self.reserved)
        is_matrix = hasattr(candidates, "shape") and len(candidates.shape) == 2
        self.candidates = self._matrix(candidates) if is_matrix or is_table(candidates) else self._terms(candidates)
        self._require_options_used()
        self.base_job = self._job_for(formula)
        self.read = self.base_job.read()
        self.base = self.base_job.training(self.read)
        self.job, self.base_job = job.with_event_of(self.base), self.base_job.with_event_of(self.base)
        if reason := why_no_errors(self.base, self.options):
            raise OptionError(f"screen needs standard errors. {NO_ERRORS[reason]}")
        self.is_robust, self._base_fit = has_robust_errors(self.base, self.options), list[tuple[float, int]]()

    def _matrix(self, given: Any) -> _Candidates:
        from scipy import sparse

        if is_table(given):
            table = Table.of(given)
            for name in (name for name in table.names if not table.is_numeric(name)):
                raise DataError(f"The candidate {name!r} is not a number. Put it in the data, and list it by name.")
            names, shape = table.names, (table.n_rows, len(table.names))
        else:
            given = sparse.csc_array(given) if sparse.issparse(given) else given
            names, shape = [f"x{at}" for at in range(given.shape[1])], given.shape
            if given.dtype.kind not in "biuf":
                raise DataError(f"A matrix of candidates must hold numbers, and this holds {given.dtype}. Convert it.")
        if shape[0] != self.job.table.n_rows or not names:
            raise DataError(
                f"The candidates have shape {shape}, and the data has {counted(self.job.table.n_rows, 'row')}. Give a "
                "row for each of those, and a column for each candidate."
            )

        def values(at: Array) -> Array:
            if is_table(given):
                return np.stack([table.numbers(names[own]) for own in at])
            part = given[:, at[0] : at[-1] + 1]
            part = part.toarray() if sparse.issparse(part) else part
            return (np.ma.filled(part.astype(float), np.nan) if np.ma.isMaskedArray(part) else np.asarray(part)).T

        return _Candidates(names, np.arange(len(names)), values, is_matrix=True)

    def _terms(self, given: Any) -> _Candidates:
        table, base = self.job.table, self.base_formula
        taken = {*_variables(base), *self.reserved, *table.row_labels, base.strata, ""}
        given = [name for name in table.names if name not in taken] if given is None else given
        names = [given] if isinstance(given, str) else list(given)
        if not names or not all(isinstance(name, str) for name in names):
            raise OptionError("Give the candidates as a list of columns or terms, or as a matrix of two dimensions.")
        names, numeric, formulas = list(dict.fromkeys(table.resolve(name) or name for name in names)), [], {}
        taken.update(self.declared)
        table.prepare([name for name in names if table.has(name)])
        for at, name in enumerate(names):
            if table.has(name) and name not in taken and _holds_numbers(table, name):
                numeric.append(at)
                continue
            formulas[at] = f"{self.formula} + {in_formula(name) if table.has(name) else name}"
            added = parse_formula(formulas[at], table, self.reserved)
            if not {*map(frozenset, added.terms)} >= {*map(frozenset, base.terms)} or added[4:] != base[4:]:
                raise DataError(f"The candidate {name!r} would change the base model. Write it as a term to add.")
        return _Candidates(
            names, np.array(numeric, np.intp), lambda at: np.stack([table.numbers(names[own]) for own in at]), formulas
        )

    def _names_in(self, formula: str) -> set[str]:
        parsed = parse_formula(formula, self.job.table, self.reserved)
        return {*_variables(parsed), *parsed.factors, parsed.target_name}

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

    def run(self) -> "pd.DataFrame":
        names = self.candidates.names
        figures = np.full((4, len(names)), np.nan)
        progress.report("Screening", 0)
        with Workers(self.options.threads) as workers:
            for numbers, found in self._side_by_side(workers):
                figures[:, numbers] = found
                progress.advance(numbers[-1] / len(names))
        left, lines = np.flatnonzero(np.isnan(figures).any(axis=0)).tolist(), {}
        for done, at in enumerate(left):
            with progress.stage(f"Candidate {done + 1:,} of {len(left):,}", done / len(left)):
                lines[at] = self._alone(at)
        if noted := [names[at] for at, own in lines.items() if any(line.note for line in own)]:
            warn(f"{len(noted):,} of {counted(len(names), 'candidate')} had trouble, such as {noted[0]!r}. See note.")
        return _table(names, figures, lines, self.is_robust)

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

        def solve(at: Array) -> tuple[Array, Array]:
            values, columns = self.candidates.values(at), np.empty((width + at.size, n_rows))
            columns[:width], columns[width:] = (
                batch.columns,
                values if rows.positions is None else values[:, rows.positions],
            )
            chosen = np.column_stack([np.tile(np.arange(width), (at.size, 1)), width + np.arange(at.size)])
            has_gaps = np.isnan(columns[width:].max(axis=1)) if values.dtype.kind == "f" else np.zeros(at.size, bool)
            result, alone = np.full((4, at.size), np.nan), workers.alone()
            for own, is_skipping in (~has_gaps, False), (has_gaps & may_skip, True):
                problems, base_loss, n_gaps = on_all_rows(batch._replace(columns=columns), chosen[own]), fitted.loss, 0
                if is_skipping and own.any():
                    gaps = np.isnan(columns[chosen[own, -1]])
                    np.nan_to_num(columns, copy=False, posinf=np.inf, neginf=-np.inf)
                    problems, n_gaps = problems._replace(weights=~gaps * batch.weights.prod(axis=0)), gaps.sum(axis=1)
                begin = start._replace(gram=COLD.gram) if is_skipping else start
                if is_skipping:
                    base_loss = minimize_many(
                        on_all_rows(problems, chosen[own, :-1]), accuracy.polished(), alone, begin
                    ).loss
                found = minimize_many(problems, accuracy, alone, begin, with_errors=True)
                errors = np.sqrt(found.covariance[:, -1, -1])
                result[:, own] = np.broadcast_arrays(
                    found.theta[:, -1], errors, 2 * (base_loss - found.loss), base.n_rows - n_gaps
                )
            return at, result

        step = max(CHUNK_CELLS // n_rows, 1)
        yield from workers.stream(solve, [numeric[at : at + step] for at in range(0, numeric.size, step)])

    def _alone(self, at: int) -> list[_Line]:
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
            return [_Line(name, note=str(error).replace(_COLUMN, name))]

    def _lines(self, model: Model, training: Training, candidate: str) -> list[_Line]:
        encoder = training.table_encoder
        in_base = {frozenset(term.factors) for term in self.base.table_encoder.terms}
        base_terms = [at for at, term in enumerate(encoder.terms) if frozenset(term.factors) in in_base]
        added = [own for at, own in enumerate(model.terms) if at not in base_terms]
        if not (places := [place for _, own in added for place in own]):
            note = "It has only one level." if added else "It is in the base model."
            return [_Line(candidate, n_rows=model.n_rows, note=note)]
        curved = {
            place for factors, own in added if any(encoder.factors[name].width for name in factors) for place in own
        }
        chisq, df = self._test(model, training, base_terms, places)
        views: dict[Any, Fitted] = {**model.class_views()} if model.outcome.is_multinomial else {None: model}
        names, lines = ["", *encoder.column_names()], []
        for value, view in views.items():
            columns = view.estimates, view.require_errors().se, view.all_pvalues(), *view.limits(0.95).values()
            notes = view.notes() | {
                name: "identical to another column" for own in view.findings.repeated for name in own
            }
            for place in places:
                name, note = names[place].replace(_COLUMN, candidate), notes.get(names[place], "")
                name, is_ratio = (
                    name if value is None else f"{value}:{name}",
                    place not in curved and note != "redundant",
                )
                lines.append(
                    _Line._make([name, *(own[place] for own in columns), model.n_rows, df, chisq, is_ratio, note])
                )
        return lines

    def _test(self, model: Model, training: Training, base_terms: list[int], places: list[int]) -> tuple[float, int]:
        """Of the whole candidate. Robust errors have no likelihood, so there it is Wald's."""
        if self.is_robust:
            everything = model.coefficient_places(range(not model.intercept, len(model.estimates)))
            tested = np.setdiff1d(
                model.coefficient_places(places), model.coefficient_places(model.positions(model.redundant))
            )
            try:
                found = wald_test(model, (tested[:, None] == everything) * 1.0, 0.0)
            except DataError:
                return np.nan, tested.size
            return found["chisq"], int(found["df"])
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
    if not (gaps := gaps_in(rows, read.role_names, missing)):
        return read
    try:
        count_gaps(rows, read.role_names, missing)
    except DataError as error:
        raise _Gap(error) from None
    if not (kept := np.flatnonzero(~np.any(list(gaps.values()), axis=0))).size:
        raise DataError("No row is complete.")
    return read.take(kept)


def _variables(formula: Formula) -> list[str]:
    parts = *formula.factors.values(), formula.target, formula.trials
    return [name for own in parts if own for name in own.variables]


def _holds_numbers(table: Table, name: str) -> bool:
    try:
        return table.is_numeric(name) and table.numbers(name) is not None
    except DataError:  # The general route meets it again, and makes it a note.
        return False


def _table(names: list[str], figures: Array, lines: dict[int, list[_Line]], is_robust: bool) -> "pd.DataFrame":
    import pandas as pd
    from scipy.special import chdtrc

    sizes = np.ones(len(names), np.intp)
    sizes[list(lines)] = [*map(len, lines.values())]
    (coef, se, chisq, n_rows), firsts = np.repeat(figures, sizes, axis=1), np.cumsum(sizes) - sizes
    terms, ones = np.repeat(np.array(names, object), sizes), np.ones(coef.size, int)
    limits, notes = wald.interval(coef, se, 0.95).values(), np.full(coef.size, "", object)
    columns = terms.copy(), coef, se, wald.two_sided_p(coef / se), *limits, n_rows, ones, chisq, ones > 0, notes
    places = np.flatnonzero(np.repeat(np.isin(np.arange(len(names)), list(lines)), sizes))
    for column, values in zip(columns, zip(*(line for own in lines.values() for line in own))):
        column[places] = values
    found = dict(zip(_Line._fields, columns))
    term_p = np.where(found["df"] > 0, chdtrc(found["df"], np.maximum(chisq, 0)), np.nan)
    with np.errstate(over="ignore"):
        ratio, lower, upper = (
            np.where(found["is_ratio"], np.exp(found[own]), np.nan) for own in ("coef", "lower", "upper")
        )
    table = {
        "term": terms,
        "coef": coef,
        "se": se,
        "p": found["p"],
        "odds_ratio": ratio,
        "lower": lower,
        "upper": upper,
    }
    table |= {"n_rows": n_rows.astype(int), "df": found["df"], "lr_p": term_p * (np.nan if is_robust else 1)}
    return pd.DataFrame(
        table | {"fdr": np.repeat(_false_discovery_rates(term_p[firsts]), sizes), "note": notes}, found["name"]
    )


def _false_discovery_rates(p: Array) -> Array:
    """Benjamini and Hochberg's, among the candidates that have a test. Importing SciPy's takes longer than a scan."""
    result, order = np.full(p.size, np.nan), np.argsort(-p)[: np.count_nonzero(~np.isnan(p))]
    result[order] = np.minimum.accumulate(p[order] * order.size / np.arange(order.size, 0, -1))
    return result
