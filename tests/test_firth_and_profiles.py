"""Firth's estimate and profile-likelihood intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize
from scipy.special import expit
from scipy.stats import chi2

import logitkit as lk

from .support import R_FITS, D, dataset, fit_r_case, newton_fit, quiet_fit, simulate, with_ones
from .test_separation import QUASI, small_table

CHISQ = chi2.ppf(0.95, 1)


def firth_loss(design, y, beta):
    z = design @ beta
    information = (design.T * (expit(z) * expit(-z))) @ design
    return np.sum(np.logaddexp(0, z) - y * z) - np.linalg.slogdet(information)[1] / 2


def firth_step(design, y, beta):
    """The length, in standard errors, of the step that the penalised score asks for."""
    p = expit(design @ beta)
    q, r = np.linalg.qr(design * np.sqrt(p * (1 - p))[:, None])
    return np.linalg.norm(np.linalg.solve(r.T, design.T @ (y - p + (q**2).sum(axis=1) * (0.5 - p))))


@pytest.mark.parametrize("name", ["complete_separation_iris", "quasi_separation_email"])
def test_firth_on_separated_data(name):
    data, model = fit_r_case(R_FITS[name], firth=True)
    expected = pd.DataFrame(
        {key: value for key, value in R_FITS[name]["expected"]["firth"].items() if isinstance(value, dict)}
    )
    assert model.method == "firth"
    assert_allclose([model.coef, model.se], [expected.coef, expected.se], rtol=2e-6)
    limits = expected[["ci_lower_refined", "ci_upper_refined"]]
    assert_allclose(model.profile_intervals(data), limits, rtol=1e-5)
    assert_allclose(model.lr_tests(data).p, expected.p_refined[1:], rtol=1e-4)
    assert_allclose(model.conf_int().loc[model.separated], limits.loc[model.separated], rtol=1e-5)
    assert_allclose(model.pvalues[model.separated], expected.p_refined[model.separated], rtol=1e-4)


def test_firth_adds_a_half_to_each_cell():
    assert_allclose(quiet_fit(QUASI, "y", firth=True).coef, [-0.367725, 2.765620], atol=1e-6)


@pytest.mark.parametrize(
    ("source", "target", "event"), [(("AER", "CreditCard"), "card", "yes"), (("MASS", "crabs"), "sp", "O")]
)
@pytest.mark.long
def test_firth_converges_on_hard_data(source, target, event):
    data = dataset(*source)
    model = quiet_fit(data, target, event=event, firth=True)
    columns = pd.get_dummies(data.drop(columns=target), drop_first=True, prefix_sep="[T.")
    design = with_ones(columns[[name.rstrip("]") for name in model.coef.index[1:]]].to_numpy(float))
    assert firth_step(design, (data[target] == event).to_numpy(), model.coef.to_numpy()) < 1e-6


@pytest.mark.long
def test_firth_converges_on_small_tables_of_every_kind():
    for seed in range(150):
        X, y, _ = small_table(seed)
        if y.min() < y.max() and np.linalg.matrix_rank(with_ones(X)) > X.shape[1]:
            assert firth_step(with_ones(X), y, quiet_fit(X, y, firth=True, cov=None).coef.to_numpy()) < 1e-6, seed


def test_firth_flags_a_sign_that_opposes_the_data():
    with pytest.warns(lk.SeparationWarning, match="sign for 'x0' opposes"):
        model = lk.fit([[1], [0]], [0, 1], trials=[2, 1000], firth=True)
    assert model.odds_ratios().odds_ratio["x0"] == pytest.approx(133.27, abs=0.01)
    assert "sign opposes the data" in model.summary()


@pytest.mark.usefixtures("either_engine")
def test_profile_intervals_match_r():
    case = R_FITS["profile_ci_birthwt"]
    data, model = fit_r_case(case)
    expected = pd.DataFrame({side: case["expected"][f"ci_{side}"] for side in ("lower", "upper")})
    pd.testing.assert_frame_equal(model.profile_intervals(data), expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize("rows", [25, 3000])
def test_each_limit_costs_the_right_likelihood(rows, firth):
    X, y = simulate(rows, 2, seed=2)
    design, model = with_ones(X + 3), lk.fit(X + 3, y, firth=firth)

    def loss(beta):
        return firth_loss(design, y, beta) if firth else np.sum(np.logaddexp(0, (1 - 2 * y) * (design @ beta)))

    for column, limits in enumerate(model.profile_intervals(X + 3, y, level=0.9).to_numpy()):
        for limit in limits:
            start = np.delete(model.coef, column)
            held = minimize(lambda rest, at=column, value=limit: loss(np.insert(rest, at, value)), start, tol=1e-9)
            assert 2 * (held.fun - loss(model.coef.to_numpy())) == pytest.approx(chi2.ppf(0.9, 1), abs=1e-5)


def test_profiles_ignore_origins_and_share_among_copies():
    X = np.column_stack([1.7e9 + 86400 * D.x] * 2 + [D.x])
    limits = lk.fit(X, D.y).profile_intervals(X, D.y)
    assert_allclose(limits.loc["x1"] * 2 * 86400, lk.fit(D, "y").profile_intervals(D).loc["x"], rtol=1e-6)
    assert limits.loc["x2"].isna().all()


@pytest.mark.usefixtures("either_engine")
def test_separated_column_gets_a_one_sided_interval(tmp_path):
    x, y = QUASI.x.to_numpy(), QUASI.y.to_numpy()
    least = -(4 * np.log(0.4) + 6 * np.log(0.6))

    def chisq(slope):
        scores = newton_fit(np.ones((15, 1)), y, offset=slope * x)[0] + slope * x
        return 2 * (np.sum(np.logaddexp(0, scores) - y * scores) - least)

    quiet_fit(QUASI, "y").save(tmp_path / "model.json")
    model, expected = lk.load(tmp_path / "model.json"), [brentq(lambda slope: chisq(slope) - CHISQ, 0, 5), np.inf]
    assert_allclose([model.conf_int().loc["x"], model.profile_intervals(QUASI).loc["x"]], [expected] * 2, rtol=1e-6)
    assert model.lr_tests(QUASI).chisq["x"] == pytest.approx(chisq(0))
    assert f"{chi2.sf(chisq(0), 1):.2g}" in model.summary()


def test_a_column_beside_a_perfect_predictor_is_unbounded_both_ways():
    X, _ = simulate(40, 2)
    limits = quiet_fit(X, X[:, 0] > 0).conf_int()
    assert 0 < limits.lower["x0"] < limits.upper["x0"] == np.inf
    flagged = np.column_stack([X[:, 0] > 0, X[:, 1]])
    assert quiet_fit(flagged, X[:, 0] > 0).conf_int().loc["x1"].tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize(("seed", "firth"), [(286, False), (321, False), (611, False), (540, True), (810, True)])
def test_profiles_of_nearly_flat_likelihoods(seed, firth):
    X, y, _ = small_table(seed)
    limits = quiet_fit(X, y, firth=firth).profile_intervals(X, y)
    assert (limits.upper - limits.lower > 1).all()


@pytest.mark.parametrize("options", [{"alpha": 0.1}, {"weights": D.x, "weight_type": "sampling"}])
def test_no_profile_without_a_true_likelihood(options):
    with pytest.raises(lk.DataError, match=r"penalty|Sampling"):
        lk.fit(D, "y", **options).profile_intervals(D)


def test_a_limit_lies_on_the_best_maximum():
    """A lesser one gives 354.29, where the best has a chi-square of only 3.54."""
    data = dataset("datasets", "mtcars")
    limits = quiet_fit(data, "am ~ hp + wt + qsec", firth=True).profile_intervals(data, columns=["Intercept"])
    assert limits.upper.Intercept == pytest.approx(392.878, rel=1e-4)


@pytest.mark.parametrize("copies", [1, 400])
def test_a_far_row_can_carry_the_best_maximum(copies):
    x, y = np.array([0, 0, 1, 1, 1, 1, 400.0]), np.array([0, 1, 1, 1, 1, 0, 1])
    x, y = np.append(x, np.zeros(2 * copies)), np.append(y, [0, 1] * copies)
    design = with_ones(x)
    starts = [[0, slope] for slope in (0, 0.003, 0.01, 1)]
    best = min(minimize(lambda beta: firth_loss(design, y, beta), start, method="Nelder-Mead").fun for start in starts)
    assert firth_loss(design, y, lk.fit(x, y, firth=True).coef.to_numpy()) <= best + 1e-6
