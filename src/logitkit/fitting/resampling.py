"""Bootstrap resamples of a model's training rows. They depend on the rows and the seed, and not on the rows' order."""

from typing import NamedTuple

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.data.tables.categories import Categories
from logitkit.design.rows import Rows
from logitkit.design.tally import Tally
from logitkit.design.training import Training
from logitkit.engine.source.parts import Whole
from logitkit.errors import DataError
from logitkit.model.prediction import linear_scores

#: Up to so many observations are drawn one by one, which is many times quicker than a multinomial draw.
_MOST_DRAWS = 1 << 22


class Population(NamedTuple):
    """Rows in an order of their own, each with one class, from which resamples draw."""

    training: Training
    #: The fitted model's linear predictors.
    scores: Array
    #: What is drawn: each row's unit, which is its cluster, its stratum or itself; and each unit's observations.
    units: Array
    copies: Array
    seed: int

    @classmethod
    def of(cls, training: Training, scores: Array, seed: int, needs_single_rows: bool) -> Population:
        """Folds need each observation in a row of its own, to keep its copies together and apart from the others."""
        rows, order = training.rows.whole, np.arange(len(scores))
        values, labels, copies = dict(rows.values), rows.labels, np.ones(len(scores))
        if "trials" in values:
            successes = values.pop("successes")
            copies, order = np.append(values.pop("trials") - successes, successes), np.tile(order, 2)
            labels = np.repeat(np.array([0, 1], np.uint8), len(scores))
        weights = values.pop("weights", np.ones(len(scores)))[order]
        copies, weights = (copies, weights) if training.is_sampled else (copies * weights, np.ones(order.size))
        # Unlike a column, the score has no unit. A blend of the columns then tells apart the rows that tie in it.
        blend = linear_scores(rows.columns, np.random.default_rng(0).normal(size=training.encoder.n_columns + 1))
        keys = np.round(scores.reshape(len(scores), -1)[:, -1], 7), blend, values.get("offset", blend)
        # Equal rows of different clusters or strata are told apart by the rest of those.
        marks = copies * (keys[0][order] + np.pi * labels)
        groups = (values[role][order].astype(np.intp) for role in ("strata", "cluster") if role in values)
        company = [np.bincount(own, marks)[own].round(4) for own in groups]
        # Rows that share all their bins may still part in a resample's own.
        raw = [_ranks(own)[order] for _, own in sorted(rows.frame.values.items()) if training.encoder.binned]
        kept = np.lexsort((*company, weights, *raw, *(key[order] for key in keys[::-1]), labels))
        kept, pieces = kept[copies[kept] > 0], np.ceil(copies).astype(np.intp)
        if needs_single_rows:
            if (count := int(pieces.sum())) > max(_MOST_DRAWS, kept.size):
                raise DataError(
                    f"To repeat the tuning, each of the {count:,} observations needs a row, and the limit is "
                    f"{_MOST_DRAWS:,}. With so many, tuning adds next to no optimism, so fit with the chosen alpha."
                )
            kept, copies = (
                np.random.default_rng(seed).permutation(np.repeat(kept, pieces[kept])),
                copies / pieces.clip(1),
            )
        labels, copies, weights = labels[kept], copies[kept], (copies * weights)[kept]
        rows = rows._replace(values=values, classes=None, clusters=None).picked(order[kept])
        units = np.arange(kept.size)
        for role in (role for role in ("strata", "cluster") if role in values):
            units = rows.values[role] = _numbered_as_met(rows.values[role])
            copies = np.ones(units.max() + 1)
        if (weights != 1).any():
            rows.values["weights"] = weights
        classes = Categories(labels, [*range(training.outcome.family.n_classes)])
        clusters = Categories(units, [*range(copies.size)]) if "cluster" in values else None
        roles = {role: name for role, name in training.roles.items() if role != "trials"}
        training = training._replace(roles=roles, weight_unit=None, weights_are_counts=True, dropped=None, strata=None)
        rows = rows._replace(classes=classes, clusters=clusters, labels=labels)
        return cls(_with_rows(training, rows), scores[order[kept]], units, copies, seed)

    def multipliers(self, number: int) -> Array:
        """What a resample makes of each row's weight."""
        random, copies = np.random.default_rng([self.seed, number]), self.copies
        if (count := max(round(total := float(copies.sum())), 1)) > _MOST_DRAWS and count > copies.size:
            return np.asarray(random.multinomial(count, copies / total) / copies)[self.units]
        draws = random.random(count) * total
        drawn = draws.astype(np.intp) if (copies == 1).all() else np.cumsum(copies).searchsorted(draws, "right")
        return np.asarray(np.bincount(drawn, minlength=copies.size)[: copies.size] / copies)[self.units]

    def resample(self, multipliers: Array) -> tuple[Training, Array]:
        """With the places of its rows. The copies of a row are one row with their weight, and so share a fold."""
        rows, places = self.training.rows.whole, np.flatnonzero(multipliers)
        if "strata" not in rows.values:
            rows = rows.picked(places)
            rows.values["weights"] = rows.values.get("weights", 1) * multipliers[places]
            return _with_rows(self.training, rows), places
        counts = multipliers[places].astype(np.intp)  # The copies of a stratum are strata of their own.
        copy = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        rows = rows.picked(places := np.repeat(places, counts))
        rows.values["strata"] = _numbered_as_met(rows.values["strata"] * counts.max() + copy)
        return _with_rows(self.training, rows), places


def _ranks(values: Array | Categories) -> Array:
    if not isinstance(values, Categories):
        return values
    return np.argsort(np.argsort([*map(str, values.levels), ""]))[values.codes]


def _numbered_as_met(codes: Array) -> Array:
    _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[places]


def _with_rows(training: Training, rows: Rows) -> Training:
    tally, outcome = Tally.of(rows), training.outcome
    event, counts = None if outcome.has_classes else 1, list(tally.counts.values())
    outcome = structs.replace(outcome, event=event, values=list(tally.counts), counts=counts, complete=True)
    training = training._replace(rows=Whole(rows), tally=tally, outcome=outcome, n_rows=rows.n_rows)
    return training.with_frames(Whole((rows.frame, rows.weights)))
