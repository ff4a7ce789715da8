"""The three experiments of docs/tutorial.md, on simulated data.

Run `python examples/tutorial.py FOLDER` to print their figures and draw their plots into that folder.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import logitkit as lk


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def log_loss(z, y):
    return np.mean(np.logaddexp(0, z) - y * z)


def descend(X, y, rate, steps, blocks=1):
    """Gradient descent by hand. Returns the weights after each step, the intercept last."""
    parts = list(zip(np.array_split(with_ones(X), blocks), np.array_split(y, blocks)))
    path, w = [], np.zeros(X.shape[1] + 1)
    for _ in range(steps):
        w = w - rate * sum(rows.T @ (sigmoid(rows @ w) - labels) for rows, labels in parts) / len(y)
        path.append(w)
    return np.array(path)


def panels(count):
    figure = Figure((3.7 * count + 0.6, 3.4), layout="constrained")
    axes = figure.subplots(1, count)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def rising_loss(folder):
    X = np.random.default_rng(0).random((10, 5))
    total = X @ [1, 2, 3, 4, 5]
    y = (total > total.mean()).astype(int)
    figure, (losses, squares, sigmoids) = panels(3)
    models = {}
    for rate, steps, color in [(0.001, 10_000, "#0072B2"), (0.001, 30_000, "#D55E00"), (0.0001, 30_000, "#009E73")]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lk.SeparationWarning)
            model = lk.fit(X, y, solver="gd", learning_rate=rate, max_iter=steps)
        models[f"rate {rate}, {steps:,} steps"] = model
        squared_error = np.mean((descend(X, y, rate, steps) @ with_ones(X).T - y) ** 2, axis=1)
        squares.plot(squared_error, color=color, zorder=1 / steps)
        print(
            f"rate {rate}, {steps:,} steps: log loss {model.history.loss.iloc[-1]:.4f}, "
            f"falls at every step: {(np.diff(model.history.loss) < 0).all()}; squared error {squared_error[-1]:.4f}, "
            f"from {squared_error[0]:.4f}; separated: {bool(model.separated)}"
        )
    lk.plot_loss(models, ax=losses)
    losses.set_title("The log loss always falls", loc="left")
    squares.set(xlabel="iteration", ylabel="mean of (score - y)²")
    squares.set_title("The score's squared error rises", loc="left")
    z = np.linspace(-4, 1.3, 200)
    sigmoids.plot(z, np.exp(z) / (1 + np.exp(-z)), "k:", label="exp(z) / (1 + exp(-z))")
    sigmoids.plot(z := np.linspace(-4, 4, 200), sigmoid(z), "k", label="1 / (1 + exp(-z))")
    sigmoids.axhline(1, color="0.7", linewidth=1)
    sigmoids.set(xlabel="score z", ylim=(0, 2.6))
    sigmoids.set_title("A wrong sigmoid passes 1", loc="left")
    sigmoids.legend(frameon=False, loc="upper left", fontsize="small")
    figure.savefig(folder / "rising-loss.png", dpi=100)


def overlapping_classes(rows=210, columns=2):
    random = np.random.default_rng(1)
    X = random.standard_normal((rows, columns))
    return X, (random.random(rows) < sigmoid(X @ np.linspace(1.5, -1, columns) - 0.5)).astype(int)


def blocks_add_up(folder):
    X, y = overlapping_classes()
    model = lk.fit(X, y, solver="gd", learning_rate=1, max_iter=60)
    figure, (losses, boundary) = panels(2)
    model.plot_loss(ax=losses)
    for first, (blocks, marker) in enumerate([(1, "o"), (2, "s"), (7, "^")]):
        path = descend(X, y, 1, 60, blocks)
        shown = np.arange(first * 2, 60, 6)
        curve = [log_loss(with_ones(X) @ w, y) for w in path[shown]]
        losses.plot(shown + 1, curve, marker, markersize=5, label=f"{blocks} block{'s' * (blocks > 1)}, by hand")
        difference = np.abs(np.roll(path[-1], 1) - model.coef).max()
        print(f"{blocks} blocks: weights {path[-1].round(6)}, within 1e-12 of logitkit's: {difference < 1e-12}")
    losses.legend(frameon=False)
    model.plot_boundary(X, y, ax=boundary)
    boundary.get_legend().remove()
    figure.savefig(folder / "blocks.png", dpi=100)


def repeated_column(folder):
    X, y = overlapping_classes(columns=1)
    figure, (weights, curves) = panels(2)
    counts = np.arange(1, 11)
    for alpha, color in [(0, "#0072B2"), (0.1, "#D55E00")]:
        models = [lk.fit(np.tile(X, n), y, alpha=alpha, standardize=False) for n in counts]
        totals = np.array([model.coef.iloc[1:].sum() for model in models])
        weights.plot(counts, totals, "o-", color=color, label=f"alpha = {alpha}")
        print(f"alpha {alpha}: total weight of 1, 2 and 10 copies {totals[[0, 1, 9]].round(4)}")
        grid = np.linspace(-3, 3, 100)[:, None]
        for n, style in [(1, "-"), (10, ":")]:
            probabilities = models[n - 1].predict_proba(np.tile(grid, n))
            curves.plot(grid, probabilities, style, color=color, linewidth=1 + n / 7, label=f"alpha = {alpha}, n = {n}")
    single = lk.fit(X, y, alpha=0.1 / 10, standardize=False).coef.iloc[1]
    print(f"one copy at alpha 0.01: {single:.4f}")
    weights.set(xlabel="copies n", ylabel="the copies' total weight", ylim=(0, None))
    curves.set(xlabel="x", ylabel="probability")
    for ax in weights, curves:
        ax.legend(frameon=False, fontsize="small")
    figure.savefig(folder / "repeated.png", dpi=100)


if __name__ == "__main__":
    for experiment in rising_loss, blocks_add_up, repeated_column:
        experiment(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
