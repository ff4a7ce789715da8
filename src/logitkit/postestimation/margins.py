"""The table of margins: each variable's effects, by class, by group and at given values."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit import progress
from logitkit.design.encoder import TableEncoder
from logitkit.errors import OptionError, listing, warn
from logitkit.model import wald
from logitkit.model.fitted import Fitted

from .counterfactual import require_variables
from .effects import Effect, Scale, Setting, effects_of
from .population import Population, index_of, population

if TYPE_CHECKING:
    import pandas as pd

_AT_LIMIT = "it takes rows to or from a probability of exactly 0 or 1, where Wald errors fail, so use lr_tests"
_NO_COVARIANCE = "the model is too large to keep the covariance that it needs, and these rows cannot give it"
_TITLES = {"difference": None, "ratio": "risk ratio", "odds_ratio": "conditional odds ratio"}
#: By class and variable; by effect; and by cell.
_Found = dict[tuple[int, str], dict[str, dict[tuple[Any, ...], Effect]]]


def margins(
    model: Fitted,
    data: Any,
    variables: Any,
    at: Mapping[str, Any] | None,
    by: Any,
    scale: Scale,
    level: float,
    given: dict[str, Any],
) -> pd.DataFrame:
    import pandas as pd

    if scale not in _TITLES:
        raise OptionError(f"scale cannot be {scale!r}. Choose from {listing(_TITLES)}.")
    model.family.require(*["margins"] * (scale != "odds_ratio"))
    pairs, found = _pairs(model, variables), _Found()
    # Grades share one odds ratio, and other classes have theirs against the first.
    has_classes = model.outcome.is_multinomial or (model.outcome.has_classes and scale != "odds_ratio")
    classes = range(scale == "odds_ratio", len(model.classes)) if has_classes else [0]
    with population(model, data, given.pop("y", None), by, given) as people:
        places = {name: index for index, name in enumerate(people.model.encoder.variable_names())}
        for key, rows in people.cells(at):
            for index in classes:
                setting = Setting(people.averages(rows, index), scale, people.rows)
                for done, (name, pair) in enumerate(pairs.items()):
                    progress.report("Averaging effects", done / len(pairs))
                    for effect in effects_of(setting, name, places[name], pair):
                        found.setdefault((index, name), {}).setdefault(effect.name, {})[key] = effect
    # A step in two variables is an effect of each, and is shown once.
    lines = {
        (*[model.classes[index]] * has_classes, name, *key): (effect, (index, variable))
        for (index, variable), by_name in found.items()
        for name, cells in by_name.items()
        for key, effect in cells.items()
    }
    effects = [effect for effect, _ in lines.values()]
    _warn_of_gaps(people, effects)
    value, se = np.reshape([(own.value, own.se) for own in effects], (-1, 2)).T
    shown, df = np.asarray if scale == "difference" else np.exp, model.design_df
    columns = {"effect": shown(value), "se": se, "p": wald.two_sided_p(value / se, df)}
    columns |= {side: shown(own) for side, own in wald.interval(value, se, level, df).items()}
    if len(people.groups) > 1 or any(np.size(own) > 1 for own in (at or {}).values()):
        tests = {owner: _interaction_p(people.model, by_name) for owner, by_name in found.items()}
        columns["p_interaction"] = np.array([tests[owner] for _, owner in lines.values()])
    index = index_of(list(lines), [*["class"] * has_classes, None, *people.by, *(at or ())])
    return pd.DataFrame(np.transpose(list(columns.values())), index, pd.Index(list(columns), name=_TITLES[scale]))


def _pairs(model: Fitted, variables: Any) -> dict[str, Any]:
    """The two values to compare for each variable, or `None` for its usual effects."""
    names = _with_covariance(model) if variables is None else [variables] if isinstance(variables, str) else variables
    pairs = dict(names) if isinstance(names, Mapping) else dict.fromkeys(names)
    require_variables(model, pairs)
    for name, pair in pairs.items():
        if pair is not None and (np.ndim(pair) != 1 or len(pair) != 2):
            raise OptionError(f"Give {name!r} two values, the base first, as in (40, 60); not {pair!r}.")
    return pairs


def _with_covariance(model: Fitted) -> list[str]:
    """The variables, but for those that are absorbed, or only in terms of too many levels to keep their covariance."""
    encoder, errors = model.encoder, model.errors
    if model.absorbed:
        absorbed = {name for factor in model.absorbed.factors.values() for name in factor.expression.variables}
        return [name for name in encoder.variable_names() if name not in absorbed]
    if isinstance(errors, str) or not errors.kept or not isinstance(encoder, TableEncoder):
        return encoder.variable_names()
    kept = set(errors.kept)
    terms = [factors for factors, own in model.terms if not own or own[0] * model.family.n_outputs in kept]
    used = {name for factors in terms for factor in factors for name in encoder.factors[factor].expression.variables}
    return [name for name in encoder.variable_names() if name in used]


def _interaction_p(model: Fitted, by_name: dict[str, dict[tuple[Any, ...], Effect]]) -> float:
    """Wald's test that each of a variable's effects is the same in all the cells."""
    lists = [list(cells.values()) for cells in by_name.values()]
    if isinstance(model.errors, str) or any(
        own.gradient is None or not np.isfinite(own.value) for cells in lists for own in cells
    ):
        return np.nan
    values = np.array([own.value - cells[0].value for cells in lists for own in cells[1:]])
    gradients, to_parameters = [], model.family.parameter_gradient
    for first, other in ((cells[0].gradient, own.gradient) for cells in lists for own in cells[1:]):
        # Without any interaction, equal gradients differ by their rounding alone.
        gradients.append(
            to_parameters(np.where(np.abs(other - first) > 1e-10 * (np.abs(other) + np.abs(first)), other - first, 0))
        )
    if not gradients or not model.has_covariance_of(np.array(gradients)):
        return np.nan
    return wald.chi_squared_test(
        *wald.quadratic_form(values, model.combined_root(np.array(gradients))), model.design_df
    )["p"]


def _warn_of_gaps(people: Population, effects: list[Effect]) -> None:
    lacking: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for effect in effects:
        if effect.reason:
            lacking["margin", effect.reason][effect.name] = None
        elif np.isnan(effect.se) and not isinstance(people.model.errors, str) and (people.limits or people.variance):
            lacking["standard error", _AT_LIMIT if people.limits else _NO_COVARIANCE][effect.name] = None
    if lacking:
        warn(" ".join(f"There is no {what} for {listing(names)}: {why}." for (what, why), names in lacking.items()))
