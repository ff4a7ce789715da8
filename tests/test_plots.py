import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import expit

import logitkit as lk

from .support import D_COEF, D, simulate, simulate_classes

mpl.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def test_loss_curves_and_minimum():
    exact, slow = lk.fit(D, "y"), lk.fit(D, "y", solver="gd", learning_rate=0.05, max_iter=50)
    ax = lk.plot_loss({"_exact": exact, "slow": slow})
    assert ax.get_yscale() == "log"
    assert_allclose(ax.lines[1].get_ydata(), slow.history.loss)
    assert_allclose(ax.lines[2].get_ydata(), -exact.loglik / 10)
    assert [text.get_text() for text in ax.get_legend().texts] == [
        "_exact",
        "slow",
        f"minimum, {-exact.loglik / 10:.6g}",
    ]


def test_sigmoid_with_a_name_that_looks_like_a_formula(tmp_path):
    data = D.rename(columns={"x": r"$\nonsense$"})
    model = lk.fit(data, "y")
    x, probability = model.plot_sigmoid(data, path=tmp_path / "fit.png").lines[0].get_data()
    assert_allclose(probability, expit(model.coef.iloc[0] + model.coef.iloc[1] * x))
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_boundary_lies_at_a_half():
    X, y = simulate(200, 2, spread=3)
    model = lk.fit(X, y)
    line = np.vstack(model.plot_boundary(X, y).collections[-1].allsegs[0])
    assert_allclose(model.predict_proba(line), 0.5, atol=1e-3)
    with pytest.raises(lk.DataError, match="one numeric column"):
        model.plot_sigmoid(X, y)


def test_boundaries_of_classes_lie_where_the_best_two_tie():
    X, y = simulate_classes(300, 2, 3, seed=3)
    model = lk.fit(X, y)
    lines = [
        own
        for each in model.plot_boundary(X, y).collections
        if not getattr(each, "filled", True)
        for own in each.allsegs[0]
    ]
    ranked = np.sort(model.predict_proba(np.vstack(lines)))
    assert_allclose(ranked[:, -1], ranked[:, -2], atol=0.01)


def test_paths_over_the_contours():
    slow = lk.fit(D, "y", solver="gd", learning_rate=0.1, start=[1, -0.5], max_iter=30)
    descent, newton, best = lk.plot_descent({"gd": slow, "Newton": lk.fit(D, "y")}, D).lines
    assert_allclose(descent.get_xydata()[[0, -1]], [[1, -0.5], slow.coef])
    assert_allclose(newton.get_xydata()[[0, -1]], [[1, -0.5], D_COEF], rtol=1e-5)
    assert_allclose(best.get_xydata(), [D_COEF], rtol=1e-5)
    with pytest.raises(lk.DataError, match="same two coefficients"):
        lk.plot_descent([lk.fit(D, "y ~ poly(x, 2)")], D)
