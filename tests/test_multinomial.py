import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import approx_fprime, linprog
from scipy.special import softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression as Peer

import logitkit as lk

from .support import T, dataset, kernels, optimality_violation, quiet_fit, simulate, simulate_classes, with_ones

SCHOOL, FORMULA = dataset("openintro", "hsb2"), "prog ~ ses + write + math"


@pytest.mark.usefixtures("either_engine")
def test_weights():
    data = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1], "y": [*"abcabc"], "w": [10, 20, 30, 30, 20, 10]})
    model = lk.fit(data, "y", weights="w", weight_type="frequency")
    assert_allclose(model.coef, [[0.693147, 1.098612], [-1.098612, -2.197225]], atol=1e-6)
    assert_allclose(model.se.loc["Intercept"], np.sqrt([1 / 10 + 1 / 20, 1 / 10 + 1 / 30]))
    assert list(lk.fit(data, "y", weights="w", reference={"y": "c"}).coef.columns) == ["a", "b"]


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": np.arange(300) % 30}])
def test_two_classes_give_the_binomial_fit(options):
    X, y = simulate(300, 3)
    several, two = lk.fit(X, y, multinomial=True, **options), lk.fit(X, y, **options)
    for name in ("coef", "se", "pvalues"):
        assert_allclose(getattr(several, name)[1], getattr(two, name), rtol=1e-7)
    assert_allclose(several.margins(X, y).loc[1], two.margins(X, y), rtol=1e-6)


def test_robust_errors_are_the_sandwich():
    X, y = simulate_classes(400, 2, 3)
    clusters, plain = np.arange(400) % 40, lk.fit(X, y)
    residuals = (np.eye(3)[y] - plain.predict_proba(X))[:, 1:]
    scores, bread = (residuals[:, :, None] * with_ones(X)[:, None]).reshape(400, -1), plain.covariance().to_numpy()
    assert_allclose(lk.fit(X, y, cov="HC0").covariance(), bread @ scores.T @ scores @ bread, rtol=1e-6)
    sums = np.eye(40)[clusters].T @ scores
    assert_allclose(lk.fit(X, y, cluster=clusters).covariance(), bread @ sums.T @ sums @ bread * 40 / 39, rtol=1e-6)


def test_tests_and_intervals():
    model, smaller = lk.fit(SCHOOL, FORMULA), lk.fit(SCHOOL, "prog ~ write + math")
    ratio = model.lr_tests(SCHOOL).loc["ses"]
    assert (ratio.chisq, ratio.df) == (pytest.approx(smaller.deviance - model.deviance), 4)
    assert model.lr_test(smaller, SCHOOL).chisq == pytest.approx(ratio.chisq)
    assert model.wald_test("general:math = 0").p == pytest.approx(model.pvalues.general.math)
    assert model.wald_test("general:math = vocational:math").estimate == pytest.approx(
        -np.diff(model.coef.loc["math"])[0]
    )
    limits = model.profile_intervals(SCHOOL, columns=["math"])
    assert_allclose(limits, model.conf_int().loc[limits.index], atol=0.005)
    assert "Class 'general' against 'academic'" in model.summary()
    assert "vocational: ses" in model.table()


def test_margins_are_slopes_of_the_probabilities():
    X, y = simulate_classes(300, 2, 3)
    model = lk.fit(X, y)

    def effects(flat):
        coef = np.vstack([np.zeros(3), flat.reshape(2, 3)]).T
        return (
            softmax(with_ones(X + np.array([1e-4, 0])) @ coef, 1)
            - softmax(with_ones(X - np.array([1e-4, 0])) @ coef, 1)
        ).mean(0) / 2e-4

    flat, table = model.coef.to_numpy().T.ravel(), model.margins(X, y).xs("x0", level=1)
    jacobian = approx_fprime(flat, effects, 1e-5)
    assert_allclose(table.effect, effects(flat), rtol=1e-6)
    assert_allclose(table.se**2, np.diag(jacobian @ model.covariance().to_numpy() @ jacobian.T), rtol=1e-3)


@pytest.mark.parametrize(
    ("rows", "columns", "density"), [(200, 5, 1), (60_000, 8, 1), (40_000, 60, 0.1), (300, 3000, 0.02)]
)
def test_ridge_is_scikit_learns(rows, columns, density):
    X, y = simulate_classes(rows, columns, 4)
    if density < 1:
        X = sparse.csr_array(X * (np.random.default_rng(1).random(X.shape) < density))
    ours, peer = lk.LogisticRegression().fit(X, y), Peer(solver="newton-cg", tol=1e-11).fit(X, y)
    assert_allclose(ours.coef_, peer.coef_, atol=2e-5)
    assert_allclose(ours.intercept_, peer.intercept_, atol=2e-5)
    assert ours.model_.coef.shape == (columns + 1, 4)


def test_large_data_with_a_rare_class():
    X, y = simulate_classes(80_000, 5, 4)
    y[(y == 3) & (np.arange(y.size) % 400 > 0)] = 0
    assert optimality_violation(X + 100, y, lk.fit(X + 100, y, cov=None).estimates) < 1e-6


def test_prediction_evaluation_and_saving(tmp_path):
    lk.fit(SCHOOL, FORMULA).save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    shares, results = model.predict_proba(SCHOOL), model.evaluate(SCHOOL)
    assert_allclose(shares.mean(axis=0), SCHOOL.prog.value_counts(normalize=True)[model.classes])
    assert results["log_loss"] == pytest.approx(metrics.log_loss(SCHOOL.prog, shares))
    assert results["auc"] == pytest.approx(metrics.roc_auc_score(SCHOOL.prog, shares, multi_class="ovr"))
    assert_array_equal(results["confusion"], metrics.confusion_matrix(SCHOOL.prog, model.predict(SCHOOL)))
    with pytest.warns(lk.DataWarning, match="1 of 2 rows"):
        assert np.isnan(model.predict_proba(SCHOOL[:2].assign(ses=["low", "new"]))).sum(axis=1).tolist() == [0, 3]


@pytest.mark.usefixtures("either_engine")
def test_separation_is_named():
    with pytest.warns(lk.SeparationWarning, match="Complete separation: 'x0' alone"):
        model = lk.fit(np.arange(1, 10), np.repeat([0, 1, 2], 3))
    assert (model.separated, model.method) == (["x0"], "shrunk")
    assert np.abs(model.coef).max(axis=None) < 10
    data = SCHOOL.assign(rare=((SCHOOL.prog != "general") & (np.arange(200) % 7 == 0)).astype(int))
    with pytest.warns(lk.SeparationWarning, match="'rare' has none of 'general' in"):
        model = lk.fit(data, FORMULA + " + rare")
    assert model.se.isna().stack()[lambda lacking: lacking].index.tolist() == [("rare", "general")]


@pytest.mark.parametrize("seed", range(40))
def test_separation_agrees_with_a_linear_programme(seed):
    random = np.random.default_rng(seed)
    X, y = random.integers(0, 3, (14, 3)).astype(float), np.arange(14) % 3
    X[:, 2] = X[:, 2] == 2
    rows = [np.kron(x, np.eye(3)[own] - np.eye(3)[k]) for x, own in zip(with_ones(X), y) for k in range(3) if k != own]
    margins = np.delete(rows, np.s_[::3], axis=1)
    moves = [
        linprog(sign * unit, -margins, np.zeros(28), bounds=(-1, 1)).fun < -1e-7
        for unit in np.eye(8)
        for sign in (1, -1)
    ]
    with kernels(16) if seed % 2 else np.errstate():
        assert quiet_fit(X, y).separated == [f"x{j}" for j in np.flatnonzero(np.reshape(moves, (4, 4))[1:].any(axis=1))]


@pytest.mark.usefixtures("either_engine")
def test_repeated_and_redundant_columns():
    X, y = simulate_classes(200, 2, 3)
    model, plain = lk.fit(np.column_stack([X, X[:, 0], X.sum(axis=1)]), y), lk.fit(X, y)
    assert model.redundant == ["x3"]
    assert_allclose(model.coef.loc[["x0", "x2"]], [plain.coef.loc["x0"] / 2] * 2, rtol=1e-6)
    assert "x0 = x2" in model.summary()


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize(("solver", "excess"), [("gd", 1e-9), ("sgd", 3e-4)])
def test_descent_reaches_the_minimum(solver, excess, alpha):
    model, exact = (lk.fit(SCHOOL, FORMULA, alpha=alpha, solver=each) for each in (solver, "auto"))
    assert model.history.loss.iloc[-1] == pytest.approx(exact.history.loss.iloc[-1], rel=excess)
    assert_allclose(model.predict_proba(SCHOOL), exact.predict_proba(SCHOOL), atol=2 * excess**0.5)
    assert model.coef.shape == exact.coef.shape


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("batch", [None, 1, 7])
def test_a_learning_rate_gives_the_textbook_steps(batch, is_sparse):
    X, y = simulate_classes(30, 12, 3)
    X *= np.abs(X) > 1.3
    coef = np.zeros((13, 3))
    for rows in 3 * np.split(np.arange(30), np.arange(batch or 30, 30, batch or 30)):
        design = with_ones(X[rows])
        shrinkage = 0.1 * coef * (np.arange(13) > 0)[:, None]
        coef -= 0.5 * (design.T @ (softmax(design @ coef, 1) - np.eye(3)[y[rows]]) / rows.size + shrinkage)
    options = {"solver": "sgd", "batch_size": batch, "shuffle": False} if batch else {"solver": "gd"}
    with kernels():
        data = sparse.csr_array(X) if is_sparse else X
        model = lk.fit(data, y, alpha=0.1, standardize=False, learning_rate=0.5, max_iter=3, **options)
    assert_allclose(model.coef, coef, atol=1e-12)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.random.default_rng(0).normal(45, 12, 1000).round(), {}, "looks like a measurement"),
        (np.arange(1000) % 4 / 3, {}, "looks like a measurement"),
        (np.arange(1000).astype(str), {}, "looks like an ID"),
        (np.arange(1000) % 3, {"multinomial": False}, "name the event"),
        (np.arange(1000) % 3, {"multinomial": True, "event": 1}, "no event"),
        (np.arange(1000) % 3, {"firth": True}, "does not offer firth"),
        (np.arange(1000) % 3, {"offset": np.zeros(1000)}, "does not offer an offset"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(np.arange(1000) % 7, y, **options)


def test_a_rare_third_value_needs_a_word():
    data = pd.concat([T, pd.DataFrame({"x": [0, 1], "y": [9, 9]})])
    with pytest.raises(lk.DataError, match="multinomial=True"):
        lk.fit(data, "y")
    assert lk.fit(data, "y", multinomial=True).classes == [0, 1, 9]


@pytest.mark.parametrize("intercept", [True, False])
def test_many_classes_of_correlated_columns(intercept):
    X, y = simulate_classes(3000, 10, 60)
    X = X + 5 * X[:, :1]
    ours, peer = (
        kind(fit_intercept=intercept, solver="newton-cholesky", tol=1e-11).fit(X, y)
        for kind in (lk.LogisticRegression, Peer)
    )
    assert_allclose(ours.coef_, peer.coef_, atol=1e-4)
