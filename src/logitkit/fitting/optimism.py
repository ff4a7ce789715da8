"""`Model.validate`: Efron's optimism bootstrap, as in Harrell, Regression Modeling Strategies, section 5.3.

Each resample repeats the whole fit. Its optimism is its performance on itself, less that on the original rows.
"""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from logitkit import progress
from logitkit.arrays import EMPTY, Array
from logitkit.data.columns import Columns
from logitkit.design.encoder import ArrayEncoder, TableEncoder
from logitkit.design.subsets import rebinned
from logitkit.design.training import Training
from logitkit.engine.families.binomial import probability
from logitkit.engine.kernels.many import Batch
from logitkit.engine.solvers.driver import Accuracy
from logitkit.engine.solvers.many import minimize_many, near
from logitkit.engine.source.parts import Whole
from logitkit.errors import ConvergenceError, DataError, collected_warnings, counted, warn
from logitkit.inference.metrics import areas_under_curves, calibration
from logitkit.model.fitted import Fitted
from logitkit.model.model import Model
from logitkit.model.prediction import linear_scores
from logitkit.model.records import UNSTATED_WEIGHTS, Selection
from logitkit.postestimation.evaluation import squared_errors, strata_sums
from logitkit.postestimation.evaluation_data import evaluation_data
from logitkit.postestimation.training_rows import require_clusters, training_of, training_rows, with_scope
from logitkit.threads import Workers

from .job import batch_of, on_all_rows, suits_batch
from .options import Options, require_count
from .rebinning import by_term
from .resampling import Population
from .routes import fit_training
from .selection import fit_by_search, without_penalty

if TYPE_CHECKING:
    import pandas as pd

MEASURES = "auc", "brier", "calibration_slope"
#: A thread takes resamples of so many rows at a time, whose scores then stay in the cache.
_CHUNK_ROWS = 1 << 15


def validate(model: Fitted, data: Any, y: Any, resamples: int, seed: int, given: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd

    require_count("resamples", resamples or 0)
    require_count("seed", seed or 0, least=0)
    if model.weight_type is None and "weights" in model.roles:
        raise DataError(UNSTATED_WEIGHTS)
    model.require_unabsorbed("validate")
    if "survey_strata" in model.roles:
        raise DataError("Resamples do not keep to a survey's strata. To draw PSUs, fit with cluster alone.")
    if "second_cluster" in model.roles:
        raise DataError("A resample draws one kind of cluster. Fit with the one whose new members you want to predict.")
    if not model.run.converged:
        raise DataError("Only a fit that reached its optimum can be repeated. Fit with solver='auto'.")
    with progress.bar():
        bootstrap = _Bootstrap(model, data, y, seed or 0, given)
        apparent, optimism = bootstrap.run(resamples)
    table = pd.DataFrame({"apparent": apparent, "optimism": optimism, "corrected": apparent - optimism}, MEASURES)
    table.attrs["loglik"] = model.loglik  # By this, the report knows whose table it is.
    return table


class _Bootstrap:
    def __init__(self, model: Fitted, data: Any, y: Any, seed: int, given: dict[str, Any]) -> None:
        self.model, self.options = model, _options_of(model, given.pop("threads", None))
        rows = training_rows(model, data, y, given)
        require_clusters(model, rows)
        if model.selection:
            wider = evaluation_data(scope := with_scope(model), data, y, given)
            training = training_of(scope, replace(rows, columns=wider.columns, frame=wider.frame))
        else:
            training = training_of(model, rows)
        self.n_observations = training.n_observations
        self.population = Population.of(training, rows.scores, seed, self.options.alpha == "cv")
        self.training, self.troubles = self.population.training, Counter[str]()
        if self.population.copies.size < 2:
            raise DataError("All the rows are in one cluster or stratum, so every resample would be the same.")

    def run(self, count: int) -> tuple[Array, Array]:
        """The apparent measures, and their optimism."""
        training, found = self.training, np.full((count, 2, len(MEASURES)), np.nan)
        progress.report("Resampling", 0)
        with Workers(self.options.threads) as self.workers, np.errstate(invalid="ignore", over="ignore"):
            apparent = self._measures(training, self.population.scores)
            if not (self.model.selection or training.encoder.learns_from_target) and suits_batch(
                training, self.options
            ):
                batch, step = batch_of(training), max(_CHUNK_ROWS // training.tally.n_rows, 1)
                chunks = [range(at, min(at + step, count)) for at in range(0, count, step)]
                for own, values in zip(chunks, self.workers.stream(lambda own: self._side_by_side(batch, own), chunks)):
                    found[own] = values
                    progress.advance(own.stop / count)
            for done, number in enumerate(left := np.flatnonzero(np.isnan(found[:, :, 0]).any(axis=1)).tolist()):
                with progress.stage(f"Resample {done + 1:,} of {len(left):,}", done / len(left)):
                    found[number] = self._alone(number)
        if np.isnan(found[:, 0, 1]).all():
            raise DataError(f"No resample could be fitted: each {next(iter(self.troubles))}")
        if self.troubles:
            warn(f"Of {counted(count, 'resample')}, " + " ".join(f"{n:,} {text}" for text, n in self.troubles.items()))
        # Where a resample's own scores separate its classes, their slope is that of any other maximum.
        found[:, 0, 2] = np.where(np.isnan(found[:, 0, 2]), 1, found[:, 0, 2])
        differences = found[:, 0] - found[:, 1]
        with np.errstate(invalid="ignore"):
            return apparent, np.nansum(differences, axis=0) / np.count_nonzero(~np.isnan(differences), axis=0)

    def _side_by_side(self, batch: Batch, numbers: range) -> Array:
        """By resample: the measures on itself and on the original rows, or NaN where no minimum was proved."""
        original, alone = batch.weights.prod(axis=0), self.workers.alone()
        weights = np.stack([*map(self.population.multipliers, numbers)]) * original
        problems = on_all_rows(batch, np.tile(batch.chosen, (len(numbers), 1)))._replace(weights=weights)
        found = minimize_many(problems, self.options.accuracy, alone, near(batch, self.population.scores))
        estimates = found.estimates * np.where(np.isnan(found.loss), np.nan, 1)[:, None]
        scores = estimates[:, 1:] @ batch.columns + estimates[:, :1] + (batch.offset if batch.offset.size else 0)
        return _binary_measures(scores, batch.labels, [weights, original[None]], alone)

    def _alone(self, number: int) -> Array:
        """By the general route."""
        resample, places = self.population.resample(self.population.multipliers(number))
        try:
            if not all(resample.outcome.counts):
                raise DataError("A class was missing.")
            with collected_warnings():
                model = self._fit(resample)
                scores = self._scores(model)
                measures = np.array([self._measures(resample, scores[places]), self._measures(self.training, scores)])
        except (DataError, ConvergenceError) as error:
            self.troubles[f"could not be fitted, and had no say. {error}"] += 1
            return np.array(np.nan)
        if model.separated:
            self.troubles["were separated, and were scored with the weak prior's values."] += 1
        if len(model.redundant) > len(self.model.redundant):
            self.troubles["did not determine some effect, as of a rare level, and scored its rows without it."] += 1
        return measures

    def _fit(self, resample: Training) -> Model:
        selection, rows = self.model.selection, resample.rows.whole
        if resample.encoder.learns_from_target:
            resample = rebinned(resample, rows.labels, rows.weights)
        if self.model.card:
            from .scorecard import fit_card

            return fit_card(resample, structs.replace(self.model.card, left_out={}), self.options)
        if selection and selection.search:
            return fit_by_search(resample, selection.search, self.options, self.n_observations)
        model = fit_training(resample, self.options)
        return without_penalty(model, resample, Options(cov=None, threads=self.options.threads)) if selection else model

    def _scores(self, model: Model) -> Array:
        """Of the original rows. A level that the resample lacked must not pass for the reference."""
        rows, encoder = self.training.rows.whole, model.encoder
        columns, balanced = rows.columns, model.estimability.reference_free
        model = model if balanced is None else structs.replace(model, estimates=balanced)
        if isinstance(encoder, TableEncoder) and (model.selection or encoder.learns_from_target):
            columns = encoder.encode(encoder.factor_values(rows.frame), rows.n_rows)
        elif isinstance(encoder, ArrayEncoder) and encoder.subset:
            columns = columns.subset(encoder.subset[1])
        return (linear_scores(columns, model.predictor_coefficients).T + rows.values.get("offset", 0)).T

    def _measures(self, training: Training, scores: Array) -> Array:
        """With several classes, the AUC is the mean of each class's against the rest; so is a multinomial slope."""
        rows, family = training.rows.whole, training.outcome.family
        labels, strata = rows.labels, rows.values.get("strata")
        weights = np.ones(labels.size) if rows.weights is None else rows.weights
        if training.outcome.family_name == "binomial":
            return np.asarray(_binary_measures(scores[None], labels, [weights[None]], self.workers)[0, 0])
        shares = family.probabilities(scores, strata)
        if strata is not None:
            sums = strata_sums(strata, scores, labels)
            is_used = np.isin(strata, sums.index)
            # A probability is that of being the one case, so it is set against each case's share.
            targets = labels[is_used] / sums.case.loc[strata[is_used]].to_numpy()
            auc, brier = sums.wins.sum() / sums.pairs.sum(), np.mean((shares[is_used] - targets) ** 2)
            return np.array([auc, brier, self._slope(training, scores)])
        brier = weights @ squared_errors(labels, shares) / weights.sum()
        logits = np.log(shares.clip(1e-300)) - np.log1p(-shares.clip(max=1 - 1e-16))
        by_class = [
            _binary_measures(own[None].copy(), (labels == at).view(np.uint8), [weights[None]], self.workers)[0, 0]
            for at, own in enumerate(logits.T)
        ]
        auc, _, slope = np.mean(by_class, axis=0)
        return np.array([auc, brier, slope if training.outcome.is_multinomial else self._slope(training, scores[:, 0])])

    def _slope(self, training: Training, scores: Array) -> float:
        """Of the family's own fit to the scores."""
        rows = training.rows.whole
        values = {role: own for role, own in rows.values.items() if role != "offset"}
        rows = rows._replace(values=values, columns=Columns(np.ascontiguousarray(scores)[:, None], None))
        roles = {role: name for role, name in training.roles.items() if role != "offset"}
        training = training._replace(rows=Whole(rows), encoder=ArrayEncoder(1), roles=roles, crossed=None)
        with collected_warnings():
            model = fit_training(training, Options(cov=None, threads=self.options.threads))
        return np.nan if model.separated or model.redundant else float(model.estimates[1])


def _binary_measures(scores: Array, labels: Array, sides: list[Array], workers: Workers) -> Array:
    """By line of `scores`, by side and by measure. Each side has weights: one line, or one for each."""
    result, squares = np.empty((len(scores), len(sides), len(MEASURES))), (probability(scores) - labels) ** 2
    # Equal rows tie, though a product of matrices may round their scores apart.
    result[..., 0] = areas_under_curves(np.round(scores, 10), labels, sides)
    batch = Batch(scores, labels, sides[0], EMPTY, EMPTY, EMPTY.astype(np.int32), np.array([[0, labels.size]]))
    batch = on_all_rows(batch, np.arange(len(scores))[:, None])
    for side, weights in enumerate(sides):
        result[:, side, 1] = np.vecdot(squares, weights) / weights.sum(axis=1)
        found = minimize_many(batch._replace(weights=weights), Accuracy(1e-12), workers)
        result[:, side, 2] = np.where(np.ptp(scores, axis=1) > 1e-9, found.theta[:, 1], np.nan)
        for line in np.flatnonzero(np.isnan(found.loss) & np.isfinite(result[:, side, 1])):
            own = weights[line % len(weights)]
            result[line, side, 2] = calibration(scores[line], labels, own, workers)["calibration_slope"]
    return np.where(np.isnan(result[..., 1:2]), np.nan, result)


def _options_of(model: Fitted, threads: int | None) -> Options:
    """Those that repeat the fit, or for a refit the penalised fit before it."""
    source: Fitted | Selection = model.selection if model.selection and model.selection.penalty else model
    settings: dict[str, Any] = {"firth": model.method == "firth", "bounds": source.bounds or None}
    if penalty := source.penalty:
        settings |= {"alpha": penalty.alpha, "l1_ratio": penalty.l1_ratio, "standardize": penalty.standardize}
        settings["penalty_factors"] = (penalty.factors or None) if penalty.alpha or source.validation else None
    if tuning := source.validation:
        if not tuning.is_whole:
            raise DataError(
                "This model was tuned by a scorer or over several l1_ratios, which resamples cannot repeat. Put the "
                "estimator in scikit-learn's cross_validate, or tune with lk.fit(alpha='cv')."
            )
        settings |= {"alpha": "cv", "alphas": tuning.trace.alphas, "cv": max(tuning.n_folds, 2), "cv_rule": tuning.rule}
    return by_term(
        Options(cov=None, threads=threads, **settings), (model.selection.scope if model.selection else model.encoder)
    )
