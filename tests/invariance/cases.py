"""Simulated tables with the faults of real ones, and a formula and options for each."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

CATEGORIES = ["g", "h", "region", "service", "many"]
#: One alternative at most is drawn from each line, so that no two terms repeat each other by accident.
TERMS = [
    ["x", "x", "x + I(x**2)", "poly(x, 2)", "cr(x, df=3)", "bs(x, df=4)", "x + copy", "x + I(2 * x)", "x * b"],
    ["g", "g", "g * h", "g + h", "g * u", "g + region", "g + size", "g + service", "g / u", "many", "many + h"],
    ["z", "log(z)", "scale(z)", "I(z > 1)", "floor(minimum(z, 2))", "z + I(z > 1)"],
    ["days + I(days == 999)", "time", "rare", "gappy", "gappy_flag"],
]
_BESIDE_SURVEYS = {"cluster", "weights", "weight_type", "offset", "missing", "multinomial", "ordinal"}
_BESIDE_ABSORBED = {"cov", "cluster", "weights", "weight_type", "offset", "missing", "alpha", "penalty_factors"}


@dataclass(frozen=True)
class Case:
    data: pd.DataFrame
    terms: list[str]
    options: dict[str, Any]
    #: Rows to score, many of them combinations that the data lacks.
    new: pd.DataFrame
    #: What a change does to the way that the data is passed, and to the thresholds in the code.
    storage: str = "pandas"
    thresholds: dict[str, Any] = field(default_factory=dict)
    #: For each changed number, how many of its units make an original one.
    units: dict[str, float] = field(default_factory=dict)
    #: For each of the data's rows, the original one.
    origins: np.ndarray | None = None
    #: Whether the features that fit many times are tried, which takes long.
    has_many_fits: bool = False
    absorbed: tuple[str, ...] = ()

    @property
    def has_strata(self):
        return "strata(firm)" in self.terms

    @property
    def formula(self):
        return "y ~ " + " + ".join(self.terms) + " | " * bool(self.absorbed) + " + ".join(self.absorbed)


def draw(seed):
    random = np.random.default_rng(seed)
    data = _table(random)
    terms = [random.choice(line) for line, chance in zip(TERMS, [0.85, 0.85, 0.35, 0.4]) if random.random() < chance]
    terms = [str(term) for group in terms or ["x"] for term in group.split(" + ")]
    new = pd.DataFrame({name: random.choice(column.to_numpy(), 25) for name, column in data.items()})
    new["copy"] = new.x
    options = _options(random, data, terms)
    if "multinomial" in options and random.random() < 0.5:
        options = _without(options, "multinomial") | {"ordinal": True}
    elif "multinomial" not in options and "cv" not in options and random.random() < 0.2:
        terms, options = [*terms, "strata(firm)"], _without(options, "weights", "weight_type", "firth")
    absorbed = ()
    if (
        seed % 3 == 1
        and options.keys() <= _BESIDE_ABSORBED
        and options.get("cov") != "HC3"
        and "strata(firm)" not in terms
    ):
        absorbed = tuple(random.choice(["many", "many + h", "g + firm", "b:h + many", "region + g + b"]).split(" + "))
    if "cluster" in options and seed % 2 and "strata(firm)" not in terms:
        options["cluster"] = ["firm", "w"]
    if seed % 5 == 2:
        terms = [term.replace("cr(x, df=3)", "rcs(x, 3)").replace("poly(x, 2)", "ns(x, df=2)") for term in terms]
    is_survey = options.keys() <= _BESIDE_SURVEYS and options.get("weight_type", "sampling") == "sampling"
    if seed % 4 == 2 and is_survey and not absorbed and "strata(firm)" not in terms:
        data = data.assign(stratum=data.firm % 2, domain=data.u > 2)
        options |= {"survey_strata": "stratum", "domain": "domain"}
    if seed % 7 == 3 and data.y.max() == 1 and "cv" not in options:
        # A spreadsheet rounds the last digits, which would move a value across a cut.
        data, new = (own.assign(z=own.z.round(3)) for own in (data, new))
        terms = [term for term in terms if not re.search(r"\b(z|days|service)\b", term)]
        terms += ["woe(z)", "bin(days, special=[999])" if seed % 2 else "woe(service)"]
    new = pd.concat([data[:15], new], ignore_index=True)
    return Case(data, terms, options, new, has_many_fits=seed % 4 == 0, absorbed=absorbed)


def _without(options, *names):
    return {name: value for name, value in options.items() if name not in names and value != "HC3"}


def _table(random):
    n = int(random.choice([25, 60, 150, 400]))
    g = np.minimum(random.geometric(0.35, n), random.integers(2, 7)) - 1
    h = random.integers(0, random.integers(2, 4), n)
    h[(g == g.max()) & (random.random() < 0.4)] = 0  # Empty cells.
    x, many = random.normal(size=n).round(3), random.integers(0, n // 8, n)
    data = pd.DataFrame(
        {
            "x": x,
            "copy": x,
            "u": random.uniform(1, 9, n).round(2),
            "z": random.lognormal(size=n).round(3) + 0.001,
            "b": random.integers(0, 2, n),
            "rare": (random.random(n) < 4 / n).astype(int),
            "time": 1.7e9 + 3600 * random.integers(0, 5000, n),
            "days": np.where(random.random(n) < 0.4, 999, random.integers(1, 20, n)),
            "gappy": np.where(random.random(n) < 0.15, np.nan, random.normal(size=n).round(2)),
            "gappy_flag": np.where(random.random(n) < 0.15, np.nan, random.integers(0, 2, n)),
            "size": np.sqrt(g + 2),
            "offset": random.normal(0, 0.5, n).round(2),
            "w": random.integers(1, 4, n),
            "firm": random.integers(0, 30, n),
        }
    )
    service = np.where(g == 1, 1, 2 * random.integers(0, 2, n))  # One level is just another factor's.
    for name, codes in zip(CATEGORIES, (g, h, g // 2, service, many)):
        data[name] = [f"{name}_{code:02}" for code in codes]
    n_classes = int(random.choice([2, 2, 2, 3]))
    scores = np.column_stack([x, g % 2, h == 1, data.b]) @ random.normal(
        0, random.choice([0.7, 0.7, 2.5]), (4, n_classes)
    )
    y = np.argmax(scores + random.gumbel(size=scores.shape), axis=1)
    for group in (g == random.integers(g.max() + 1), h == 1, data.rare == 1):  # Separation.
        if random.random() < 0.3:
            absent = random.integers(n_classes)
            y[group & (y == absent)] = (absent + 1) % n_classes
    y[:n_classes] = np.arange(n_classes)
    return data.assign(y=y)


def _options(random, data, terms):
    is_binary, options = data.y.max() == 1, {"multinomial": True} if data.y.max() > 1 else {}
    free = {term: 0 for term in terms if term in ("g", "h", "rare")}
    kinds = [
        *[{}] * 4,
        {"cov": "HC1"},
        {"cluster": "firm"},
        {"firth": True} if is_binary and "many" not in terms else {"cov": "HC0"},
        {"alpha": 0.02, "penalty_factors": free},
        {"alpha": 0.005, "l1_ratio": 0.7, "penalty_factors": free},
        {"bounds": {"rare": ["positive", "negative", (-0.2, 0.2)][len(data) % 3]}}
        if "rare" in terms
        else {"cov": "HC3"},
        {"alpha": 0.01, "penalty_factors": free, "bounds": {name: (0, None) for name in free if name == "rare"}},
    ]
    options |= kinds[random.integers(len(kinds))]
    if not options.keys() - {"multinomial"} and len(data) > 60 and random.random() < 0.3:
        options |= {"alpha": "cv", "alphas": 4, "cv": 3} | ({"groups": "firm"} if len(terms) % 2 else {})
    if random.random() < 0.35:
        kind = "frequency" if "firth" in options else random.choice(["frequency", "frequency", "sampling", None])
        options |= {"weights": "w", "weight_type": kind}
    if is_binary and random.random() < 0.15:
        options["offset"] = "offset"
    return options | ({"missing": "indicator"} if random.random() < 0.5 else {})
