"""Fixed effects for people, firms and years, from a shuffled table to errors, beside fereg."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import logitkit as lk

from .processes import apart
from .timing import best_times, print_header, print_row
from .workloads import Draws

FORMULA = "y ~ x0 + x1 + x2 + x3 | person + firm + year"


def panel(random, n_people, is_local):
    """Ten years of each person. Firms are drawn anew each year, or one in twenty moves to one of the nearest."""
    n_firms, shape = n_people // 20, (n_people, 10)
    firm = random.integers(0, n_firms, shape)
    if is_local:
        firm = (firm[:, :1] + (random.integers(-5, 6, shape) * (random.random(shape) < 0.05)).cumsum(axis=1)) % n_firms
    (person, year), firm = np.divmod(np.arange(firm.size), 10), firm.ravel()
    effects = sum(random.normal(0, 0.5, own.max() + 1)[own] for own in (person, firm, year))
    X = random.standard_normal((4, firm.size)) + 0.3 * effects
    y = (random.random(firm.size) < expit([0.5, -0.3, 0.2, 0.1] @ X + effects)).astype(int)
    table = pd.DataFrame(
        {f"x{at}": own for at, own in enumerate(X)} | {"y": y, "person": person, "firm": firm, "year": year}
    )
    return table.sample(frac=1, random_state=0, ignore_index=True)


def run(arguments):
    warnings.simplefilter("ignore")
    print_header("firms", "rows", "logitkit (s)", "fereg (s)", "speed-up")
    for n_people, is_local in (100_000, False), (100_000, True), (1_000_000, False), (1_000_000, True):
        table = panel((draws := Draws(arguments.seed)).random, draws.about(n_people), is_local)
        ours, peer = partial(lk.fit, table, FORMULA), apart("fereg", table, FORMULA)
        np.testing.assert_allclose(ours().coef, peer(), rtol=1e-4)
        seconds = best_times(ours, peer, rounds=3 if n_people < 10**6 else 1)
        kind = "seldom changed, for near ones" if is_local else "drawn at random"
        print_row(kind, f"{len(table):,}", *(f"{own:.3g}" for own in seconds), f"{seconds[1] / seconds[0]:.1f}x")
