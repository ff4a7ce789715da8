"""Many fits in one call, from a table to errors. The peers need fastlr, plink2 and R."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import logitkit as lk
from logitkit.threads import usable_cores

from .timing import best_times, print_header, print_row
from .workloads import Draws


def table(random, rows, slopes):
    X = random.standard_normal((rows, len(slopes)))
    y = (random.random(rows) < expit(X @ slopes - 0.3)).astype(int)
    return pd.DataFrame({f"x{at}": own for at, own in enumerate(X.T)} | {"y": y})


def in_r(job, rows, folder):
    rows.to_csv(path := Path(folder, "rows.csv"), index=False)
    seconds, *terms = subprocess.check_output(
        ["Rscript", Path(__file__).with_suffix(".R"), job, path], text=True
    ).split()
    return float(seconds), terms


def groups(draws, _):
    from fastlr import fastlr

    count, random = draws.about(10_000), draws.random
    rows = table(random, 200 * count, random.normal(0, 0.5, 5)).assign(group=random.permutation(200 * count) % count)
    values = rows.sort_values("group").drop(columns="group").to_numpy().reshape(count, 200, 6)
    ready = [(np.column_stack([np.ones(200), own[:, :5]]), own[:, 5].copy()) for own in values]

    def peer():
        return [fastlr(*own).coefficients for own in ready]

    np.testing.assert_allclose(lk.fit_each(rows, "y", "group").coef, peer(), atol=1e-4)
    ours, theirs = best_times(lambda: lk.fit_each(rows, "y", "group").se, peer)
    return f"{count:,} groups of 200 x 5, shuffled", ours, "a loop over fastlr, on ready arrays", theirs


def markers(draws, folder):
    count, random, stem = draws.about(20_000), draws.random, f"{folder}/study"
    rows = table(random, 5000, random.normal(0, 0.3, 5))
    doses = random.binomial(2, random.uniform(0.05, 0.5, count), (5000, count)).astype(np.int8)
    codes = np.array([3, 2, 0], np.uint8)[doses.T].reshape(count, -1, 4)
    Path(f"{stem}.bed").write_bytes(b"\x6c\x1b\x01" + (codes @ np.array([1, 4, 16, 64], np.uint8)).tobytes())
    Path(f"{stem}.bim").write_text("".join(f"1 m{at} 0 {at + 1} A C\n" for at in range(count)))
    Path(f"{stem}.fam").write_text("".join(f"0 p{at} 0 0 0 {y + 1}\n" for at, y in enumerate(rows.y)))
    rows.drop(columns="y").rename("p{}".format).rename_axis("#IID").to_csv(f"{stem}.cov", sep="\t")
    command = f"--bfile {stem} --covar {stem}.cov --glm hide-covar no-firth omit-ref --out {stem}".split()
    peer = partial(
        subprocess.run, ["plink2", *command, "--threads", str(usable_cores())], check=True, capture_output=True
    )
    ours, theirs = best_times(scan := partial(lk.screen, rows, "y ~ .", doses), peer)
    np.testing.assert_allclose(scan().odds_ratio, pd.read_table(f"{stem}.PHENO1.glm.logistic").OR, 1e-3)
    return f"{count:,} candidates on 5,000 rows, beside 5 covariates", ours, "plink2, in single precision", theirs


def stepwise(draws, folder):
    rows = table(draws.random, draws.about(50_000), draws.random.normal(0, 0.3, 40) * (np.arange(40) % 2))
    theirs, terms = in_r("step", rows, folder)
    if set(lk.select(rows, "y").names[1:]) != set(terms):
        raise RuntimeError("R chose other terms.")
    return (
        f"stepwise among 40 terms on {len(rows):,} rows",
        *best_times(partial(lk.select, rows, "y")),
        "R's step",
        theirs,
    )


def bootstrap(draws, folder):
    rows = table(draws.random, draws.about(2000), draws.random.normal(0, 0.3, 15))
    (ours,) = best_times(lambda: lk.fit(rows, "y").validate(rows))
    return f"200 resamples of {len(rows):,} x 15", ours, "a loop over R's glm.fit", in_r("loop", rows, folder)[0]


def run(arguments):
    print_header("job", "logitkit (s)", "peer", "peer (s)", "speed-up")
    for job in groups, markers, stepwise, bootstrap:
        if job.__name__ in (arguments.only or [job.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                name, ours, peer, theirs = job(Draws(arguments.seed), folder)
            print_row(name, f"{ours:.3g}", peer, f"{theirs:.3g}", f"{theirs / ours:.1f}x")
