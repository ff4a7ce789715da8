"""A survey's design: its strata and PSUs come from all the rows, and the fit has only those of its domain.

With n PSUs in a stratum, whose summed scores are z, the stratum adds to the scores' variance

    n / (n - 1) (sum z z' - (sum z)(sum z)' / n).

A PSU without a row in the fit has z = 0, and so counts through n alone.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.source.parts import Parts
from logitkit.errors import DataError, listing

from .rows import Rows


class Survey(NamedTuple):
    """Of the strata that have a row in the fit."""

    n_psus: int
    n_strata: int


class Design(NamedTuple):
    #: By stratum.
    n_psus: Array
    names: list[Any]

    @classmethod
    def of(cls, parts: Parts[Rows]) -> Design:
        names = parts.first(lambda rows: rows.second_clusters.levels if rows.second_clusters else ["all"]) or []
        if parts.first(lambda rows: rows.clusters is None):
            return cls(parts.fold(partial(_by_stratum, count=len(names))), names)
        return cls(np.bincount(parts.fold(_psus, np.union1d) >> 31, minlength=len(names)), names)

    def applied(self, parts: Parts[Rows]) -> tuple[Parts[Rows], Survey]:
        """To the rows of the fit, whose scores get the scales that `inference.robust` uses."""
        is_used = parts.fold(partial(_by_stratum, count=len(self.names))) > 0
        if lonely := [self.names[at] for at in np.flatnonzero(is_used & (self.n_psus == 1))]:
            raise DataError(
                f"A stratum needs two PSUs to show any variance, and these have one: {listing(lonely)}. Merge each "
                "with a similar stratum. If you left rows out, put them back, and mark those to fit in a column for "
                "domain (--domain)."
            )
        survey = Survey(int(self.n_psus[is_used].sum()), int(is_used.sum()))
        return parts.map(partial(_with_scales, n_psus=self.n_psus.clip(2))), survey


def in_domain(rows: Rows) -> Rows:
    return rows.take(np.flatnonzero(rows.values["domain"] == 1)) if "domain" in rows.values else rows


def _strata(rows: Rows) -> Array:
    return (
        np.zeros(rows.n_rows, np.intp) if rows.second_clusters is None else rows.second_clusters.codes.astype(np.intp)
    )


def _by_stratum(rows: Rows, count: int) -> Array:
    return np.bincount(_strata(rows) + 1, minlength=count + 1)[1:]


def _psus(rows: Rows) -> Array:
    """One name in two strata is two PSUs."""
    assert rows.clusters is not None
    strata, clusters = _strata(rows), rows.clusters.codes
    return np.unique((strata << 31 | clusters)[(strata >= 0) & (clusters >= 0)])


def _with_scales(rows: Rows, n_psus: Array) -> Rows:
    strata = _strata(rows)
    scales = {"psu_scale": np.sqrt(n_psus / (n_psus - 1))[strata], "stratum_scale": np.sqrt(1 / (n_psus - 1))[strata]}
    return rows._replace(values=rows.values | scales | {"second_cluster": strata * 1.0})
