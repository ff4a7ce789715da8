"""Compare a case's outputs with those after a change, leaving out only what the promises except."""

import tempfile

import numpy as np
import pandas as pd

from . import changes
from .cases import draw
from .outputs import observe

BY_COEFFICIENT = {"coef", "se", "p", "limits", "profile", "wald"}
#: These change what some coefficients mean, so only the others are compared.
RECODING = {changes.reference_levels, changes.level_names, changes.term_order, changes.units_and_origins}


def differences(seed, n_changes=None):
    """A line for each output that moved."""
    case, random, found = draw(seed), np.random.default_rng([seed, 1]), []
    with tempfile.TemporaryDirectory() as folder:
        model, before = observe(case, folder)
        for index in random.permutation(len(changes.CHANGES))[:n_changes]:
            change = changes.CHANGES[index]
            if (changed := change(case, np.random.default_rng([seed, 2, index]))) is None:
                continue
            other, after = observe(changed, folder)
            skipped = _excepted(change, case, model, other) if model and other else set()
            for name in sorted(before.keys() | after.keys()):
                if name.split(":")[0] in skipped:
                    continue
                one, two = before.get(name), after.get(name)
                if isinstance(one, pd.Series) and isinstance(two, pd.Series):
                    one, two = _comparable(name, one, two, change, model, other)
                if text := _difference(one, two, 1e-4 if "alpha" in case.options else 2e-6):
                    found.append(f"{change.__name__}: {name}: {text}")
    return found


def _excepted(change, case, model, other):
    skipped = set()
    is_dependent = any(own.redundant or own.findings.repeated for own in (model, other))
    if change in RECODING and (is_dependent or _has_products(model) or model.classes != other.classes):
        skipped |= {"wald"}
    if change in RECODING:
        skipped |= {"thresholds"}  # They are the intercepts.
    if change in RECODING and model.classes != other.classes:
        skipped |= BY_COEFFICIENT | {"table"}
    if change is changes.term_order and is_dependent:
        skipped |= {"contributions"}  # A term that others determine is dropped whole, and contributes nothing.
    if change in RECODING and is_dependent and (case.has_strata or case.absorbed):
        skipped |= {"contributions"}  # A column that strata or absorbed factors determine has no share of its own.
    if change is changes.term_order and is_dependent and case.has_strata and model.separated:
        skipped |= {
            "evaluation",
            "probabilities",
            "averaged",
            "validation",
            "by group",
            "refit",
            "recalibrated",
        }  # The prior cannot use a dropped term.
    if change in RECODING and _has_products(model):
        skipped |= {"vif"}  # As in car::vif, that of a term in an interaction follows the coding.
    if change is changes.weights and case.options["weight_type"] is None:
        skipped |= {"goodness"}  # The deviance is a weighted sum.
    return skipped


def _has_products(model):
    return any(len(factors) > 1 for factors, _ in model.terms)


def _comparable(name, one, two, change, model, other):
    if name in BY_COEFFICIENT - {"wald"} and change in RECODING:
        crossed = {factor for factors, _ in model.terms if len(factors) > 1 for factor in factors}
        unsure = {column for own in (model, other) for column in [*own.redundant, *own.aliased, *own.separated]}
        plain = {term for (term, *rest), _ in model.terms if not rest and term.isidentifier()} - crossed - unsure
        plain -= {"x"} if "I(x ** 2)" in model.names and change is changes.term_order else set()
        labels = [label for label in one.index if plain.intersection(label.split("|"))]
        return one[labels], two.reindex(labels)
    if name == "margins" and change in (changes.reference_levels, changes.level_names):
        shared = one.index.intersection(two.index)
        return one[shared], two[shared]
    if name == "influence" and change is changes.weights:
        return one, two.reindex(one.index)
    return one, two


def _difference(one, two, slack):
    if not (isinstance(one, pd.Series) and isinstance(two, pd.Series)):
        return "" if type(one) is type(two) and one == two else f"{str(one)[:60]} became {str(two)[:60]}"
    if set(one.index) != set(two.index):
        return f"labels {sorted(set(one.index) ^ set(two.index))[:4]}"
    one, two = one.astype(float), two[one.index].astype(float)
    moved = ~np.isclose(one, two, rtol=2e-4, atol=slack, equal_nan=True)
    return "; ".join(f"{label} {one[label]:.8g} became {two[label]:.8g}" for label in one.index[moved][:2])
