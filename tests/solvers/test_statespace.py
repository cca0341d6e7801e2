"""The fit at one lam, against high-precision and dense twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import simpson

import bayesspline as bsp
from bayesspline.solvers.statespace import passes
from bayesspline.solvers.statespace import solver as statespace
from tests import twins
from tests.samples import TEXTBOOK, base, scattered

PENALTIES = pytest.mark.parametrize("m", [1, 2, 3])


@pytest.mark.parametrize("lam", [1e-8, 0.1, 1e6])
def test_mean_is_the_penalised_least_squares_formula(lam):
    x, y = base(25)
    weights = np.random.default_rng(1).uniform(0.2, 5, 25)
    expected = twins.textbook_spline(x, y, lam, weights)
    assert_allclose(
        bsp.fit(x, y, weights=weights, lam=lam).mean(), expected, rtol=0, atol=1e-12 * y.std()
    )


def assert_precise(x, y, lam, m, weights=None, at=(), tolerance=1e-9):
    twin = twins.precise(x, y, lam, m, weights, at)
    post = bsp.fit(x, y, lam=lam, penalty=m, weights=weights, sigma=1.0)
    assert_allclose(post.mean(), twin.mean[: len(x), 0], rtol=0, atol=tolerance * y.std())
    assert_allclose(post.sd() ** 2, twin.variance[: len(x), 0], rtol=tolerance)
    assert_allclose(post.df.mean(), twin.df, rtol=tolerance)
    assert_allclose(post.log_evidence, twin.log_evidence, rtol=1e-13, atol=tolerance)
    for deriv in range(m if len(at) else 0):
        mean = twin.mean[len(x) :, deriv]
        assert_allclose(
            post.mean(at, deriv), mean, rtol=tolerance, atol=tolerance * np.median(abs(mean))
        )
        assert_allclose(post.sd(at, deriv) ** 2, twin.variance[len(x) :, deriv], rtol=tolerance)


@pytest.mark.parametrize(("m", "lam"), [(1, 1.0), (2, 1e-3), (3, 1e-7), (2, 1e-14), (2, 1e14)])
def test_20000_random_points(m, lam):
    assert_precise(*scattered(20_000), lam, m, at=np.linspace(-0.1, 1.1, 7))


def hard_designs():
    x, y = base()
    rng = np.random.default_rng(2)
    yield "pairs 1e-6 apart", np.repeat(x[::2], 2) + np.tile([0, 1e-6], 30), y, None
    yield "pairs 1e-12 apart", np.repeat(x[::2], 2) + np.tile([0, 1e-12], 30), y, None
    yield "triples 1e-12 apart", np.repeat(x[::3], 3) + np.tile([0, 1e-12, 2e-12], 20), y, None
    yield "48 equal", np.where(np.arange(60) % 5, 5.0, x), y, rng.uniform(0.5, 2, 60)
    yield "wild weights", x, y, 10 ** rng.uniform(-6, 6, 60)
    yield "huge gap", x + 1e7 * (x > 5), y, None
    yield "eight decades", np.logspace(-4, 4, 60), y, None


@PENALTIES
@pytest.mark.parametrize("lam", [1e-20, 1e-6, 1.0, 1e12, 1e20])
@pytest.mark.parametrize("design", list(hard_designs()), ids=lambda design: design[0])
def test_hard_designs(design, lam, m):
    _, x, y, weights = design
    twin = twins.precise(x, y, lam, m, weights)
    post = bsp.fit(x, y, lam=lam, penalty=m, weights=weights, sigma=1.0)
    assert_allclose(post.mean(), twin.mean[:, 0], rtol=0, atol=1e-9 * y.std())
    assert_allclose(post.sd() ** 2, twin.variance[:, 0], rtol=1e-9)
    assert_allclose(post.log_evidence, twin.log_evidence, rtol=1e-10)


@PENALTIES
def test_mean_and_covariance_off_the_data_are_a_dense_gps(m):
    x, y = base(30)
    at, lam = np.array([-2.0, -0.5, 0.7, 0.71, x[10], 6.3, 12.0]), 0.3
    post = bsp.fit(x, y, lam=lam, penalty=m, sigma=1.0)
    for deriv in range(m):
        mean, cov = twins.DenseGP(x, y, m, origin=-2.0).predict(at, lam, deriv)
        assert_allclose(post.mean(at, deriv), mean, rtol=0, atol=1e-8)
        assert_allclose(post.sd(at, deriv), np.sqrt(np.diag(cov)), rtol=1e-7)
        white = np.linalg.solve(
            np.linalg.cholesky(cov), (post.draws(at, 100_000, deriv, rng=0) - mean).T
        )
        assert_allclose(white @ white.T / 100_000, np.eye(len(at)), rtol=0, atol=0.02)
    mean, cov = twins.DenseGP(x, y, m, origin=-2.0).predict(at, lam)
    for i, j in zip(*np.triu_indices(len(at), 1), strict=True):
        change = post.difference(at[j], at[i])
        assert_allclose(change.mean(), mean[i] - mean[j], rtol=0, atol=1e-8)
        assert_allclose(
            change.sd() ** 2, cov[i, i] + cov[j, j] - 2 * cov[i, j], rtol=1e-7, atol=1e-10
        )


@PENALTIES
@pytest.mark.parametrize(("a", "b"), [(-1.0, 11.0), (2.0, 2.25), (3.0, 7.0)])
def test_integral_is_a_dense_gps(m, a, b):
    x, y = base(8)
    at = np.linspace(a, b, 601)
    mean, cov = twins.DenseGP(x, y, m, origin=-1.0).predict(at, 0.05)
    area = bsp.fit(x, y, lam=0.05, penalty=m, sigma=1.0).integral(a, b)
    tolerance = 3e-4 if m == 1 else 1e-6  # Simpson's rule meets corners when m = 1.
    assert_allclose(area.mean(), simpson(mean, x=at), rtol=tolerance)
    assert_allclose(area.sd() ** 2, simpson(simpson(cov, x=at), x=at), rtol=tolerance)


@PENALTIES
@pytest.mark.parametrize("lam", [None, 0, 1e-3, np.inf])
def test_polynomial_is_the_mean(m, lam):
    post, at = bsp.fit(*base(), penalty=m, lam=lam), np.linspace(-20, 30, 333)
    polynomial = post.to_scipy()
    for deriv in range(m):
        assert_allclose(polynomial(at, deriv), post.mean(at, deriv), rtol=1e-9, atol=1e-8)
    assert_allclose(post.mean([-5, 15], deriv=m), 0)


@PENALTIES
def test_stretches_and_checkpoints_change_nothing(m, monkeypatch):
    x, y = scattered(300)
    at = np.linspace(-0.2, 0.9, 150)

    def results():
        post = bsp.fit(x, y, penalty=m)
        area = post.integral(0.1, 0.6)
        draws = post.draws(at, 5, rng=0).ravel()
        return np.concatenate(
            [post.sd(), post.band(at).upper, [area.mean(), area.sd()], draws, post.loo()]
        )

    whole = results()
    for name, value in ("_WORK", 500), ("CHUNK", 200), ("_KEPT", 10):
        monkeypatch.setattr(passes, name, value)
    assert_allclose(results(), whole, rtol=1e-9, atol=1e-11)


@PENALTIES
def test_wiggle_is_the_trace_of_the_projected_kernel(m):
    x, y = base()
    weights = np.random.default_rng(0).uniform(0.1, 1.9, 60)
    solver = statespace.StateSpace(x, y, weights, m)
    expected = twins.DenseGP(x, y, m, weights).eigenvalues.sum()
    assert_allclose(solver.prior_trace * np.exp(solver.log_unit), expected, rtol=1e-9)


@PENALTIES
def test_wiggle_survives_a_huge_gap(m):
    x, y = base()
    x = x + 1e7 * (x > 5)
    solver = statespace.StateSpace(x, y, np.ones(60), m)
    lam = 1e7 * solver.prior_trace * np.exp(solver.log_unit)
    assert_allclose((twins.precise(x, y, lam, m).df - m) * 1e7, 1, rtol=1e-6)


def test_a_million_random_points_mirror():
    x, y = scattered(1_000_000)
    post, mirrored = bsp.fit(x, y, **TEXTBOOK), bsp.fit(-x, y, **TEXTBOOK)
    assert_allclose(mirrored.mean(-x[::5000]), post.mean(x[::5000]), rtol=0, atol=1e-9)
    assert_allclose(
        bsp.fit(-x, y, lam=1e-3).mean(), bsp.fit(x, y, lam=1e-3).mean(), rtol=0, atol=1e-10
    )


@PENALTIES
@pytest.mark.parametrize("lam", [0, 1e-20, 1e-6, 1.0])
@pytest.mark.parametrize("design", list(hard_designs()), ids=lambda design: design[0])
def test_joint_results_on_hard_designs(design, lam, m):
    _, x, y, weights = design
    post = bsp.fit(x, y, lam=lam, penalty=m, weights=weights, sigma=1.0)
    assert_allclose(post.draws(size=4000, rng=0).std(axis=0), post.sd(), rtol=0.06)
    smoother = post.smoother_matrix()
    assert_allclose(smoother @ y, post.mean(), rtol=0, atol=1e-7)
    assert_allclose(np.diag(smoother), post.leverages(), rtol=0, atol=1e-7)
