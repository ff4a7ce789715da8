"""Every public output of a case, as numbers by label. A refusal or a warning is an output too."""

import io
import re
import warnings
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import logitkit as lk

from ..runtimes import RUNTIMES
from .cases import CATEGORIES
from .forms import stored


def observe(case, folder):
    """The model, or `None` if the fit is refused, and the outputs by name."""
    outputs = {}

    def record(name, compute):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error")
            warnings.simplefilter("always", UserWarning)
            try:
                result = compute()
            except lk.DataError as error:
                result, outputs[f"{name}: refusal"] = None, type(error).__name__
        outputs[f"{name}: warnings"] = sorted(each.category.__name__ for each in caught)
        return result

    with ExitStack() as patches:
        for name, value in case.thresholds.items():
            patches.enter_context(patch(f"logitkit.{name}", value))
        data, reading = stored(case, Path(folder))
        if (model := record("fit", lambda: lk.fit(data, case.formula, **case.options, **reading))) is None:
            return None, outputs
        model.save(Path(folder, "model.json"))
        model = lk.load(Path(folder, "model.json"))
        for name, compute in _outputs(model, case, case.data if reading else data).items():
            if (result := record(name, compute)) is not None:
                outputs[name] = result
    return model, outputs


def _outputs(model, case, rows):
    new, used = case.new, [name for name in CATEGORIES if name in model.encoder.variable_names()]
    unseen = new.assign(**dict.fromkeys(used[-1:], "unseen"))
    numbers = sorted(name for name in model.names if name in case.data)[:2]
    classes = [f"{value}:" for value in model.coef.columns[:1]] if model.outcome.is_multinomial else [""]
    varied = {"rare", "gappy_flag"}.intersection(model.encoder.variable_names())
    return {
        "goodness": lambda: pd.Series([model.deviance, model.null_deviance, model.aic, model.goodness.rank]),
        "findings": lambda: pd.Series({"separation": bool(model.separated), "converged": model.converged}),
        "separated rows": lambda: pd.Series(model.findings.separated_rows, dtype=float),
        "coef": lambda: _by_coefficient(model.coef, case),
        "se": lambda: _by_coefficient(model.se, case),
        "p": lambda: _p_values(model),
        "limits": lambda: _by_coefficient(model.conf_int(), case, is_stacked=True),
        "profile": lambda: _by_coefficient(model.profile_intervals(rows, columns=numbers[:1]), case, is_stacked=True),
        "thresholds": lambda: _flat(model.threshold_table()) if "ordinal" in case.options else None,
        "proportional odds": lambda: _flat(model.proportional_odds_test(rows)[["chisq", "df"]]),
        "wald": lambda: model.wald_test([f"{classes[0]}{name} = 0" for name in numbers] or "1")[["chisq", "df"]],
        "tests": lambda: _flat(model.lr_tests(rows)[["chisq", "df"]]),
        "vif": lambda: _flat(model.vif(rows)[["vif"]]),
        "influence": lambda: _by_row(model.influence(rows), case),
        "margins": lambda: _margins(model, rows, case),
        "risks": lambda: _flat(model.risks(rows, dict.fromkeys(varied, (0, 1)), "b")[["risk", "se"]]),
        "ratios": lambda: _ratios(model, rows, case),
        "term tests": lambda: _flat(model.wald_tests()[["chisq", "df"]]),
        "table": lambda: _table(model),
        "probabilities": lambda: _by_class(model, model.predict_proba(new)),
        "averaged": lambda: _by_class(model, model.predict_proba(unseen, unseen="average")),
        "intervals": lambda: _flat(model.predict_interval(new)),
        "evaluation": lambda: pd.Series(model.evaluate(rows)).filter(["log_loss", "brier"]).astype(float),
        "contributions": lambda: _contributions(model, new),
        "exports": lambda: _check_exports(
            model, new, model.decision_function if case.has_strata else model.predict_proba
        ),
        "validation": lambda: _validation(model, rows, case),
        "refit": lambda: _by_class(model, model.refit(rows).predict_proba(new)),
        "by group": lambda: _by_group(model, rows, case),
        "screen": lambda: _screen(rows, case),
        "selection": lambda: _selection(rows, case),
        "card": lambda: _card(rows, case),
        "stability": lambda: _flat(model.stability(new.drop(columns="w"), rows).filter(["x", "g", "h", "z"], axis=0)),
        "recalibrated": lambda: _by_class(model, model.recalibrate(0.1).predict_proba(new)),
        "effect": lambda: _effect(model, rows, case),
    }


def _label(label):
    """Without what `level_names` adds, and with a product's factors in one order."""
    text = ":".join(sorted(re.sub(r"[A-G]#", "", label).split(":"))) if isinstance(label, str) else label
    return "|".join(map(str, map(_label, label))) if isinstance(label, tuple) else str(text)


def _flat(table):
    series = table.stack() if table.ndim == 2 else table
    return series.set_axis(list(map(_label, series.index))).astype(float)


def _by_class(model, shares):
    return _flat(pd.DataFrame(shares, columns=model.classes if shares.ndim == 2 else None))


def _by_coefficient(table, case, is_stacked=False):
    names = table.index.get_level_values(-1)
    table = table.mul([case.units.get(name, 1) for name in names], axis=0)
    return _flat(table.T if table.ndim == 2 and not is_stacked else table)


def _p_values(model):
    """The summary and the table must show the same ones."""
    shown = [line.split(",")[-2] for line in model.table("csv").splitlines()[1:] if not line.endswith("reference")]
    slopes = model.pvalues.drop("Intercept", errors="ignore").to_numpy().ravel(order="F")
    assert_allclose([float(text or "nan") for text in shown], slopes)
    summary = model.summary(max_rows=None)
    assert all(f"{p:.2g}" in summary for p in slopes[np.isfinite(slopes)])
    return _flat(model.pvalues.T)


def _by_row(table, case):
    table = table[["probability", "residual"] + ["leverage", "cooks_distance"] * ("weights" not in case.options)]
    return _flat(table if case.origins is None else table.groupby(case.origins).first())


def _margins(model, rows, case):
    """A category's effects are labelled by their two levels in sorted order, so that any reference gives the same."""
    table, found = model.margins(rows)[["effect", "se"]], {}
    for label, (effect, se) in table.iterrows():
        *outer, name = label if isinstance(label, tuple) else (label,)
        unit, sign = case.units.get(name, 1), 1
        if match := re.fullmatch(r"(\w+)\[T\.(.*)\]", name):
            factor = model.encoder.factors.get(match[1])
            levels = next(own.levels for own in model.encoder.variables if own.name == match[1])
            pair = _label(match[2]), _label(factor.levels[factor.reference] if factor else levels[0])
            name, sign = f"{min(pair)} to {max(pair)}", 1 if pair[0] > pair[1] else -1
        found |= {(*outer, name, "effect"): sign * effect * unit, (*outer, name, "se"): se * unit}
    return _flat(pd.Series(found))


def _ratios(model, rows, case):
    """Between two of the data's values, so that units do not matter."""
    if "x" not in model.encoder.variable_names() or model.outcome.is_multinomial:
        return None
    pair = case.new.x[:2].tolist()
    curve = model.odds_ratio_curve(rows, "x", pair[0], pair[1:]).set_axis(["curve"])
    scale = "odds_ratio" if case.has_strata else "ratio"
    table = model.margins(rows, {"x": pair}, by="b", scale=scale)
    return pd.concat([_flat(table.filter(["effect", "se", "p_interaction"])), _flat(curve[["odds_ratio", "se"]])])


def _table(model):
    table = (
        pd.read_csv(io.StringIO(lk.table(model, "csv")), dtype={"level": str})
        .dropna(subset="rows")
        .fillna({"level": ""})
    )
    return _flat(table.set_index(["term", "level"])[["rows", "events"]])


def _contributions(model, new):
    """They explain the likeliest class, so rows in which two tie are left out."""
    table = model.contributions(new)
    if model.outcome.is_multinomial:
        table = table[~(np.diff(np.sort(model.predict_proba(new))[:, -2:])[:, 0] < 1e-4)]
    return _flat(table.drop(columns=[] if model.intercept else "(baseline)"))  # Without one, its level is arbitrary.


def _check_exports(model, new, expected):
    with warnings.catch_warnings(action="ignore"):
        expected, table = expected(new), pa.Table.from_pandas(new, preserve_index=False)
    for name, run in RUNTIMES.items():
        if not name.startswith("shared"):
            assert_allclose(run(model, table).squeeze(), expected, rtol=1e-6, atol=1e-12, err_msg=name)


def _effect(model, rows, case):
    if "x" not in model.encoder.variable_names() or model.outcome.is_multinomial:
        return None
    axes = model.plot_effect(rows, "x", ax=Figure().subplots())
    return _flat(pd.Series(axes.lines[0].get_ydata()))


def _validation(model, rows, case):
    """Ranks are left out, since rounding decides the ties among different rows."""
    return _flat(model.validate(rows, resamples=2).loc[["brier"]]) if case.has_many_fits else None


def _by_group(model, rows, case):
    if not case.has_many_fits:
        return None
    shares = lk.fit_each(rows, case.formula.replace("x * b", "x"), "b", **case.options).predict_proba(case.new)
    return _by_class(model, shares)


def _screen(rows, case):
    if not case.has_many_fits:
        return None
    found = lk.screen(rows, case.formula, ["u", "gappy", "h"], **case.options)
    return _flat(found.groupby("term")[["df", "lr_p", "fdr"]].first())


def _selection(rows, case):
    return pd.Series([lk.select(rows, case.formula, **case.options).aic]) if case.has_many_fits else None


def _card(rows, case):
    if not case.has_many_fits:
        return None
    options = {name: case.options[name] for name in case.options.keys() & {"weights", "weight_type"}}
    card = lk.scorecard(rows, "y ~ x + u + gappy + b + g + many", 1, **options)
    _check_exports(card, case.new, card.predict_proba)
    return pd.concat([_flat(pd.Series(card.score(case.new))), _flat(card.compare({"own": rows}).measures[["ks"]])])
