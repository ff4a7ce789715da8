"""A million simulated clicks with 26 hashed columns, from a text file to a model, beside Vowpal Wabbit."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import logitkit as lk

from . import processes
from .timing import print_header, print_row
from .workloads import Draws

#: About the numbers of values that the columns of Criteo's data have in a million rows.
LEVELS = [1300, 550, 400_000, 150_000, 280, 16, 11_000, 570, 3, 32_000, 5000, 330_000, 3100]
LEVELS += [26, 9500, 250_000, 10, 4000, 1900, 4, 300_000, 16, 15, 46_000, 70, 33_000]
ALPHA = 2e-5
_VOWPAL_WABBIT = "import sys, vowpalwabbit; vowpalwabbit.Workspace(arg_list=['--quiet', *sys.argv[1:]]).finish()"


def clicks(draws, rows):
    table, scores = {}, np.full(rows, -1.2)
    for number, levels in enumerate(LEVELS):
        codes, names = draws.zipf(levels, rows, 1.05), draws.random.integers(1 << 32, size=levels)
        table[f"c{number}"] = np.array([f"{name:08x}" for name in names], object)[codes]
        scores += draws.random.normal(0, 0.25, levels)[codes]
    return pd.DataFrame(table).assign(y=(draws.random.random(rows) < expit(scores)).astype(int))


def write_for_vowpal_wabbit(table, path):
    """Each column is a namespace, so that equal values of two columns stay apart."""
    cells = [
        (2 * table.y - 1).astype(str),
        *(f"|{at:x} " + table[name].astype(str) for at, name in enumerate(table.columns[:-1])),
    ]
    path.write_text("\n".join(cells[0].str.cat(cells[1:], sep=" ")) + "\n")


def run(arguments):
    draws = Draws(arguments.seed)
    table = clicks(draws, draws.about(1_000_000) + 100_000)
    train, test = table[100_000:], table[:100_000]

    def log_loss(scores):
        return np.mean(np.logaddexp(0, scores) - test.y.to_numpy() * scores)

    print_header("job", "seconds", "held-out log loss")
    with tempfile.TemporaryDirectory() as folder:
        csv, model, rows, held, scores = (
            Path(folder, name) for name in ("rows.csv", "model", "rows", "held", "scores")
        )
        train.to_csv(csv, index=False)
        formula = "y ~ " + " + ".join(f"hash({name})" for name in table.columns[:-1])
        for tol in 1e-10, 1e-3:
            usage = processes.logitkit("fit", csv, formula, "--alpha", ALPHA, "--tol", tol, "--save", model)
            loss = log_loss(lk.load(model).decision_function(test))
            print_row(f"logitkit, tol={tol:g}", f"{usage.seconds:.3g}", f"{loss:.5f}")
        write_for_vowpal_wabbit(train, rows)
        write_for_vowpal_wabbit(test, held)
        for passes in 1, 3:
            results = []
            for rate in 0.05, 0.1, 0.2, 0.5:
                more = ["-c", "-k", "--holdout_off", "--passes", passes] * (passes > 1)
                settings = "-d", rows, "-b", 22, "--loss_function", "logistic", "-l", rate, "-f", model, *more
                seconds = processes.peer("-c", _VOWPAL_WABBIT, *settings).seconds
                processes.peer("-c", _VOWPAL_WABBIT, "-t", "-d", held, "-i", model, "-p", scores)
                results.append((seconds, log_loss(np.loadtxt(scores))))
            seconds, loss = map(min, zip(*results))
            print_row(f"Vowpal Wabbit, passes={passes}, at its best rate", f"{seconds:.3g}", f"{loss:.5f}")
