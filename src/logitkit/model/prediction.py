"""Score new rows."""

from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Array, is_on_device, on_host, take_rows
from logitkit.data.columns import Columns
from logitkit.data.dataset import Dataset
from logitkit.design import scoring
from logitkit.design.encoder import ArrayEncoder, TableEncoder
from logitkit.design.frame import Frame
from logitkit.design.matrix_training import libsvm_columns
from logitkit.design.products import averaged_over
from logitkit.design.rows import read_numbers, read_strata
from logitkit.design.scoring import SCORED_ANYWAY, UNDETERMINED, UNSEEN, Problem, UnscoredRows
from logitkit.engine.matrix.dense import LargeDenseMatrix
from logitkit.errors import DataError, OptionError, counted, warn
from logitkit.threads import Workers

from .estimability import aliased_probe, as_matrix, is_moved, moves_along
from .fitted import Fitted
from .pruning import used_columns
from .reading import completed_roles, require_role_units

if TYPE_CHECKING:
    from logitkit.data.tables.table import Table

#: Scoring is a single pass, so it repays threads later than fitting does.
_LARGE_CELLS = 1 << 22
#: The scores of so many rows stay in the cache.
_RUN = 1 << 15


class Scores(NamedTuple):
    """Log odds, which are NaN in the rows that the `problems` explain."""

    values: Array
    problems: list[Problem]
    #: The rows as the model encodes them, and their variables if they came from a table.
    columns: Columns
    frame: Frame | None = None
    #: As in `UnscoredRows`.
    cautions: Mapping[str, int] = {}
    #: Each row's stratum, where probabilities need it; -1 is none.
    strata: Array | None = None
    #: For a model with strata, how far the training columns' dependences move each row.
    moves: Array | None = None

    @property
    def unscored(self) -> UnscoredRows:
        return UnscoredRows(len(self.values), self.problems, self.cautions)


def score(model: Fitted, dataset: Dataset, unseen: str = "nan") -> Scores:
    """Score every row, with NaN for those that cannot be, unless `unseen` says to raise."""
    if unseen not in ("nan", "raise", "average"):
        raise OptionError(f"unseen cannot be {unseen!r}. Choose from 'nan', 'raise' and 'average'.")
    scores = plain_scores(model, dataset, unseen)
    if "offset" in model.roles or dataset.roles.offset is not None:
        roles = completed_roles(model, dataset, needed=["offset"])
        _add_offset(scores, read_numbers(dataset, "offset", roles.offset))
        require_role_units(model, dataset.table, roles)
    if dataset.roles.strata is not None:
        scores = _with_strata(model, dataset, scores)
    if scores.problems:
        for problem in scores.problems:
            scores.values[problem.rows] = np.nan
        if unseen == "raise":
            require_scored(len(scores.values), scores.problems, dataset.where)
    return scores


def require_scored(n_rows: int, problems: list[Problem], where: Callable[[int], str]) -> None:
    if problems:
        unscored, first = UnscoredRows(n_rows, problems), min(int(problem.rows[0]) for problem in problems)
        raise DataError(
            f"{unscored.share} cannot be scored: {unscored.causes}. The first is {where(first)}. Correct them, or pass "
            "unseen='nan'."
        )


def _with_strata(model: Fitted, dataset: Dataset, scores: Scores) -> Scores:
    """Only differences within a stratum count, so all its rows need a score, and a dependence need hold only there."""
    name = dataset.roles.strata
    strata = read_strata(dataset._replace(roles=completed_roles(model, dataset.with_roles(strata=None), ["strata"])))
    assert strata is not None
    codes, problems = strata.codes, [*scores.problems, Problem(name, "is missing", np.flatnonzero(strata.codes < 0))]
    is_faulty = np.zeros(codes.size, bool)
    is_faulty[np.concatenate([problem.rows for problem in problems])] = True
    others = np.isin(codes, codes[is_faulty])
    problems.append(
        Problem(name, "has another row in its stratum that cannot be scored", np.flatnonzero(others & ~is_faulty))
    )
    if (moves := scores.moves) is not None:
        anchors = np.zeros((len(strata.levels) + 1, 2))
        anchors[codes] = moves
        broken = np.isin(codes, codes[is_moved(moves - anchors[codes])]) & ~others
        problems.append(
            Problem(name, "has a stratum that varies in a way that none did in training", np.flatnonzero(broken))
        )
    return scores._replace(problems=[problem for problem in problems if problem.rows.size], strata=codes)


def probabilities(model: Fitted, scores: Scores) -> Array:
    return model.family.probabilities(scores.values, scores.strata)


def plain_scores(model: Fitted, dataset: Dataset, unseen: str = "nan") -> Scores:
    """Encode and score the rows, without the offset, and without acting on their problems."""
    encoder = (model := model.expanded).encoder
    if isinstance(encoder, TableEncoder):
        return _score_table(model, encoder, _require_table(encoder, dataset), unseen)
    columns = _matrix_columns(model, encoder, dataset)
    values = linear_scores(columns, model.predictor_coefficients)
    if not np.isfinite(values).all() and (used := used_columns(model)) is not None:
        values = linear_scores(columns := _zeroed_but(used, columns), model.predictor_coefficients)
    return Scores(values, _matrix_problems(encoder, columns, values), columns, None, matrix_cautions(model, columns))


def matrix_cautions(model: Fitted, columns: Columns) -> dict[str, int]:
    """Code that passes arrays expects a number in every row, so it gets a warning where a table gets NaN."""
    probe = aliased_probe(model)
    count = 0 if probe is None else int(np.count_nonzero(is_moved(linear_scores(columns, probe))))
    return {SCORED_ANYWAY: count} if count else {}


def classes(model: Fitted, threshold: float, scores: Scores) -> Array:
    outcome, shares = model.outcome, probabilities(model, scores)
    if not 0 <= threshold <= 1:
        raise OptionError(f"threshold must lie between 0 and 1, not {threshold!r}.")
    labels: list[Any] = [0, 1] if outcome.event is None else [outcome.other, outcome.event]
    if threshold != 0.5 and (outcome.has_classes or scores.strata is not None):
        raise OptionError("A model of several classes, or with strata, predicts the likeliest, and takes no threshold.")
    if outcome.has_classes:
        labels, unscored, index = outcome.values, np.isnan(shares[:, 0]), shares.argmax(axis=1)
    elif scores.strata is None:
        unscored, index = np.isnan(shares), (shares > threshold).astype(np.intp)
    else:
        np.fmax.at(tops := np.zeros(scores.strata.max(initial=0) + 2), scores.strata, shares)
        unscored, index = np.isnan(shares), (shares == tops[scores.strata]).astype(np.intp)
    if unscored.any():
        labels, index[unscored] = [*labels, np.nan], len(labels)
    as_objects = any(isinstance(label, str) or (isinstance(label, bool) and unscored.any()) for label in labels)
    return np.array(labels, object if as_objects else None)[index]


def linear_scores(columns: Columns, estimates: Array) -> Array:
    """The intercept plus the columns times their coefficients."""
    dense, sparse = columns.dense, columns.sparse
    coefficients = estimates[1:] if columns.positions is None else estimates[1:][columns.positions]
    if dense is None:
        return sparse @ coefficients + estimates[0]
    scores = _dense_scores(dense, coefficients[: dense.shape[1]], estimates[0])
    if sparse is not None:
        scores += sparse @ coefficients[dense.shape[1] :]
    return scores


def _dense_scores(dense: Array, coefficients: Array, intercept: Array) -> Array:
    if is_on_device(dense):
        from logitkit.engine.matrix.device import DeviceMatrix

        return DeviceMatrix(dense, np.zeros(dense.shape[1])).times(coefficients) + intercept
    if dense.size > _LARGE_CELLS and LargeDenseMatrix.can_read(dense):
        scores, is_full = np.empty((len(dense), *coefficients.shape[1:])), coefficients.all()

        def fill(rows: slice) -> None:
            own = dense[rows]
            np.add(
                LargeDenseMatrix(own).times(coefficients) if is_full else _times(own, coefficients),
                intercept,
                out=scores[rows],
            )

        with Workers() as workers, np.errstate(invalid="ignore", over="ignore"):
            step = min(-(-len(dense) // workers.count), _RUN)
            workers.map(fill, [slice(start, start + step) for start in range(0, len(dense), step)])
        return scores
    return np.add(_times(dense, coefficients), intercept, dtype=float)


def _times(dense: Array, coefficients: Array) -> Array:
    if coefficients.ndim == 1:  # Unlike BLAS, einsum never skips a zero coefficient, which would hide a NaN.
        return np.einsum("ij,j->i", dense, coefficients)
    with np.errstate(invalid="ignore", over="ignore"):  # Nor does a product of matrices.
        return dense @ coefficients


def _require_table(encoder: TableEncoder, dataset: Dataset) -> Table:
    if dataset.table is None:
        names = [variable.name for variable in encoder.variables]
        raise DataError(f"This model was fitted on a table, so it needs one, with the columns {names}.")
    return dataset.table


def _matrix_columns(model: Fitted, encoder: ArrayEncoder, dataset: Dataset) -> Columns:
    """The rows of any kind of data as the matrix that the model expects."""
    columns, width = dataset.columns, encoder.n_given
    if (table := dataset.table) is not None:
        names = encoder.column_names()
        if encoder.names is None and len(table.names) == width and set(table.names).isdisjoint(names):
            names = [table.names[at] for at in encoder.subset[1]] if encoder.subset else table.names
        used = None if all(map(table.has, names)) else used_columns(model)
        needed = names if used is None else [*compress(names, used)]
        matrix = table.matrix(needed) if needed else np.empty((table.n_rows, 0))
        scoring.require_units(table, {}, needed)
        if used is not None:
            matrix, given = np.zeros((table.n_rows, len(names))), matrix
            matrix[:, used] = given
        return Columns(matrix, None)
    if dataset.labels is not None:
        columns = _libsvm_matrix(encoder, columns.sparse)
    elif columns.shape[1] != width:
        raise DataError(
            f"The model {'chose among' if encoder.subset else 'has'} {counted(width, 'column')}, but the data has "
            f"{columns.shape[1]:,}. Give a matrix of shape (rows, {width}); for a single row x, pass [x]."
        )
    return columns.subset(encoder.subset[1]) if encoder.subset else columns


def _zeroed_but(used: Array, columns: Columns) -> Columns:
    """A missing value times a coefficient of 0 would still be missing."""
    if columns.dense is not None:
        return Columns(np.where(used, on_host(columns.dense), 0), None)
    matrix = columns.on_host().sparse.tocsr(copy=True)
    matrix.data[~used[matrix.indices]] = 0
    return Columns(None, matrix)


def _libsvm_matrix(encoder: ArrayEncoder, matrix: Any) -> Columns:
    first = encoder.first_index
    if first is None:
        raise DataError("This model was not fitted on a LIBSVM file, so it cannot tell where the file's indices start.")
    if matrix.indices.min(initial=first) < first:
        raise DataError("The file uses index 0, but the model's indices start at 1. Number both files the same way.")
    if beyond := int((matrix.indices >= first + encoder.n_given).sum()):
        last = first + encoder.n_given - 1
        warn(f"{counted(beyond, 'value')} with an index above the model's last, {last}, count for nothing.")
    return libsvm_columns(matrix, first, encoder.n_given)


def _matrix_problems(encoder: ArrayEncoder, columns: Columns, values: Array) -> list[Problem]:
    """The cells that left some of the scores without a finite value."""
    if np.isfinite(values).all():
        return []
    rows, names = np.flatnonzero(~np.isfinite(values.reshape(len(values), -1)).all(axis=1)), encoder.column_names()
    if columns.dense is None:
        entries = columns.sparse[rows].tocoo()
        at_row, at_column, cells = entries.row, entries.col, entries.data
    else:
        at_row, at_column = np.nonzero(~np.isfinite(faulty := on_host(take_rows(columns.dense, rows))))
        cells = faulty[at_row, at_column]
    return [
        Problem(names[column], cause, rows[at_row[found & (at_column == column)]])
        for cause, found in (("is missing", np.isnan(cells)), ("is infinite", np.isinf(cells)))
        for column in np.unique(at_column[found])
    ]


def _score_table(model: Fitted, encoder: TableEncoder, table: Table, unseen: str) -> Scores:
    average = unseen == "average"
    if (probe := aliased_probe(model)) is not None and "strata" in model.roles:
        # A column that never varied has a huge entry, which would drown the others in a difference of two rows.
        probe = probe[:, None] * ((np.abs(probe) > 1e20)[:, None] == [False, True])
    table.trained_decimals.update(encoder.decimals)
    if encoder.is_plain and probe is None:  # Any fault in a cell then shows in the score, which is check enough.
        table.prepare(names := encoder.variable_names())
        matrix = table.matrix(names)
        scoring.require_units(table, encoder.units, names)
        columns = Columns(matrix, None, np.arange(len(names)))
        if np.isfinite(values := linear_scores(columns, model.predictor_coefficients)).all():
            return Scores(values, [], columns, Frame(table.n_rows, dict(zip(names, matrix.T))))
    frame = scoring.read_frame(encoder, table)
    factor_values = encoder.factor_values(frame)
    problems = scoring.find_problems(encoder, frame, factor_values)
    with np.errstate(invalid="ignore", over="ignore"):
        encoded = encoder.encode(factor_values, frame.n_rows)
        values = linear_scores(encoded, model.predictor_coefficients)
        moves = None if probe is None else linear_scores(encoded, probe)
        averaged = [problem for problem in problems if problem.cause == UNSEEN and average]
        for rows, names, columns in _at_other_levels(encoder, factor_values, averaged):
            values[rows] = linear_scores(columns, averaged_over(encoder, model.predictor_coefficients, names))
            if moves is not None and probe is not None:
                moves[rows] = linear_scores(columns, averaged_over(encoder, probe, names))
    if moves is not None:
        for problem in problems:
            moves[problem.rows] *= average and problem.cause == UNSEEN
    problems = [problem for problem in problems if not (average and problem.cause == UNSEEN)]
    if moves is not None and "strata" not in model.roles and (rows := np.flatnonzero(is_moved(moves))).size:
        problems += _undetermined(model, encoder, encoded, rows)
    cautions = scoring.find_cautions(encoder, frame, factor_values)
    for own in scoring.find_never_seen(encoder, frame, factor_values):
        if unseen == "raise":
            problems.append(own)
        else:
            cautions[f"{own.column!r} {own.cause}, and gets the neutral weight of evidence, 0."] = own.rows.size
    return Scores(values, problems, encoded, frame, cautions, None, moves)


def _at_other_levels(
    encoder: TableEncoder, values: dict[str, Array], unseen: list[Problem]
) -> Iterator[tuple[Array, list[str], Columns]]:
    """Rows that have unseen levels in the same categories, those categories, and the rows at a level with columns."""
    if not unseen:
        return
    names, rows = [problem.column for problem in unseen], np.unique(np.concatenate([own.rows for own in unseen]))
    patterns, which = np.unique(np.stack([values[name][rows] < 0 for name in names], 1), axis=0, return_inverse=True)
    for index, pattern in enumerate(patterns):
        own, averaged = rows[which.ravel() == index], list(compress(names, pattern))
        changed = {name: value[own] for name, value in values.items()}
        for name in averaged:
            factor = encoder.factors[name]
            changed[name] = np.full(own.size, (factor.reference + 1) % factor.size(False))
        yield own, averaged, encoder.encode(changed, own.size)


def _undetermined(model: Fitted, encoder: TableEncoder, columns: Columns, rows: Array) -> list[Problem]:
    """Each row is blamed on the term of a redundant column whose dependence it breaks."""
    directions = model.estimability.aliased
    assert directions is not None
    broken = abs(moves_along(columns.take(rows), as_matrix(directions, len(model.estimates)))).argmax(axis=1)
    ends = [own.stop for _, own in encoder.term_columns()]
    terms = np.searchsorted(ends, np.take(directions.pivots, broken))
    return [Problem(encoder.terms[term].name, UNDETERMINED, rows[terms == term]) for term in np.unique(terms)]


def _add_offset(scores: Scores, offset: Array) -> None:
    np.add(scores.values.T, offset, out=scores.values.T, where=np.isfinite(offset))
    if (rows := np.flatnonzero(~np.isfinite(offset))).size:
        scores.problems.append(Problem("offset", "is missing or infinite", rows))
