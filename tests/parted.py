"""Models that must come out the same from any source."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit


def customers(n_rows=3000):
    """Simulated. Some levels, gaps and values first show late, and the last rows are all events."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "age": random.uniform(18, 90, n_rows).round(1),
            "time": 1.7e9 + random.integers(0, 10**6, n_rows),
            "debt": random.lognormal(size=n_rows).round(3),
            "town": random.choice(["Ås", "Bø", "Hol, øvre", 'say "hi"'], n_rows),
            "rooms": random.integers(1, 5, n_rows),
            "w": random.integers(0, 4, n_rows),
            "firm": random.integers(0, 60, n_rows),
        }
    )
    data.loc[n_rows - 400 : n_rows - 250, "town"] = "Aa late"
    data.loc[n_rows - 900 :: 7, "debt"] = np.nan
    scores = (data.age - 50) / 30 + (data.town == "Bø") - data.rooms / 3
    data["y"] = np.where((random.random(n_rows) < expit(scores)) | (data.index >= n_rows - 200), "yes", "no")
    data["grade"] = np.digitize(scores + random.logistic(size=n_rows), [-1, 0.5])
    return data.assign(rare=((data.index % 500 == 499) & (data.y == "yes")).astype(int))


PLAIN = "y ~ age + time + debt + town"
MODELS = {
    "numbers": ("y ~ age + time + rooms", {}),
    "categories": ("y ~ town * C(rooms) + debt", {"reference": "most_frequent", "cov": "HC3"}),
    "bases": (
        "y ~ bs(age, df=5) + poly(time, 2) + scale(debt) + cr(firm, df=3)",
        {"missing": "indicator", "weights": "w", "weight_type": "frequency"},
    ),
    "clusters": (PLAIN, {"cluster": "firm", "weights": "w", "weight_type": "sampling"}),
    "offset": ("age > 50 ~ town", {"offset": "debt"}),
    "separated": (PLAIN + " + rare + I(2 * age)", {}),
    "firth": ("y ~ age + rare", {"firth": True}),
    "ridge": (PLAIN + " + hash(firm, 9)", {"alpha": 0.01}),
    "lasso": (PLAIN + " + hash(firm, 9)", {"alpha": 0.001, "l1_ratio": 1}),
    "validated": ("y ~ age + town", {"alpha": "cv", "alphas": 3, "cv": 2, "l1_ratio": 1}),
    "classes": ("grade ~ age + town", {"cluster": "firm"}),
    "descent": (PLAIN, {"solver": "gd", "learning_rate": 1e-19, "max_iter": 3}),
}


def assert_same_model(found, expected):
    assert (found.names, found.n_rows, found.separated, found.redundant) == (
        expected.names,
        expected.n_rows,
        expected.separated,
        expected.redundant,
    )
    assert_allclose(found.coef, expected.coef, rtol=1e-5, atol=1e-6 * bool(found.penalty))
    assert_allclose(
        [found.deviance, found.null_deviance, found.alpha],
        [expected.deviance, expected.null_deviance, expected.alpha],
        rtol=1e-7,
    )
    if not isinstance(expected.errors, str):
        assert_allclose(found.se, expected.se, rtol=1e-5)
    if expected.validation:
        assert_allclose(found.cv_results, expected.cv_results, rtol=1e-4)
    assert found.findings.dropped == expected.findings.dropped
