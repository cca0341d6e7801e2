"""Fits in a basis, against the all-knots solver, high precision and invariances."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayesspline as bsp
from tests.samples import GRID, TEXTBOOK, base, described, mcycle, scattered

X, Y = base()


def designs():
    yield "base", X, None
    yield "ties and weights", X.round(), np.linspace(0.1, 5, 60)
    yield "wild weights", X, 10 ** np.random.default_rng(0).uniform(-6, 6, 60)
    yield "pairs 1e-6 apart", np.repeat(X[::2], 2) + np.tile([0, 1e-6], 30), None
    yield "huge gap", X + 1e7 * (X > 5), None
    yield "eight decades", np.logspace(-4, 4, 60), None
    yield "Unix seconds", X + 1.7e9, None


@pytest.mark.parametrize("m", [1, 2, 3])
@pytest.mark.parametrize("lam", [None, 1e-6, 1.0, 1e12, np.inf, "gcv", "loocv", "reml"])
@pytest.mark.parametrize("design", list(designs()), ids=lambda design: design[0])
def test_a_natural_basis_on_all_x_is_the_all_knots_fit_at_the_data(design, lam, m):
    name, x, weights = design
    basis = bsp.NaturalSpline(degree=2 * m - 1, knots=np.unique(x))
    if m == 3 and name in ("pairs 1e-6 apart", "huge gap", "eight decades"):
        with pytest.raises(ValueError, match="too much for a right answer"):
            bsp.fit(x, Y, lam=lam, penalty=m, basis=basis)
        return
    post, exact = (
        bsp.fit(x, Y, weights=weights, lam=lam, penalty=m, basis=b, sigma=0.2)
        for b in (basis, None)
    )
    # Eight decades is at the edge of the knots that fit accepts, where it promises four digits.
    tolerance = 1e-4 if name == "eight decades" else 1e-5
    assert_allclose(described(post, None), described(exact, None), atol=tolerance, rtol=1e-6)
    if not isinstance(lam, str):  # On a plateau, criteria may stop at different lam.
        assert_allclose(post.log_evidence, exact.log_evidence, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("m", [1, 2, 3])
def test_the_all_knots_coefficients_reproduce_the_mean(m):
    x, y = scattered(20_000)
    post, at = bsp.fit(x, y, penalty=m), np.linspace(-0.1, 1.1, 500)
    assert_allclose(
        post.basis.design(at) @ post.coef, post.mean(at), rtol=0, atol=1e-5 if m == 3 else 1e-9
    )


def test_the_all_knots_basis_allows_near_ties_at_its_ends():
    post = bsp.fit(np.repeat(X[::2], 2) + np.tile([0, 1e-6], 30), Y, penalty=3)
    assert_allclose(post.basis.design(X[1:-1]) @ post.coef, post.mean(X[1:-1]), rtol=0, atol=1e-8)


def test_everything_agrees_with_the_all_knots_result():
    x = X.round(1)
    post, exact = bsp.fit(x, Y, basis=bsp.NaturalSpline(knots=np.unique(x))), bsp.fit(x, Y)
    for method in "loo", "leverages", "smoother_matrix":
        assert_allclose(getattr(post, method)(), getattr(exact, method)(), atol=1e-6)
    assert_allclose(post.summary().table, exact.summary().table, rtol=1e-5)
    assert_allclose(
        post.difference(x[3], x[30]).interval(), exact.difference(x[3], x[30]).interval(), atol=1e-6
    )
    assert_allclose(post.draws(x, 20_000, rng=0).std(0), exact.sd(), rtol=0.03)
    assert_allclose(post.peak().place.interval(), exact.peak().place.interval(), atol=0.05)
    assert_allclose(post.to_arviz().posterior["df"].mean(), exact.df.mean(), rtol=0.01)


def test_more_functions_than_points_and_empty_intervals():
    x, y = mcycle()[["times", "accel"]].to_numpy().T
    post = bsp.fit(x, y, basis=bsp.BSpline(n_basis=400, spacing="uniform"))
    assert_allclose(
        described(post, GRID * 5 + 5),
        described(bsp.fit(x, y, **TEXTBOOK), GRID * 5 + 5),
        atol=0.003,
    )


def test_a_polynomial_of_high_degree_far_from_zero():
    x = X + 2000
    with mpmath.workdps(150):
        N = mpmath.matrix([[mpmath.mpf(v) ** k for k in range(16)] for v in x])
        coef = mpmath.lu_solve(N.T * N, N.T * mpmath.matrix(Y))
        fitted = np.array(list(N * coef), dtype=float)
    post = bsp.fit(x, Y, basis=bsp.Polynomial(15), lam=0)
    assert_allclose(post.mean(), fitted, rtol=0, atol=1e-10)
    assert_allclose(post.coef, np.array(list(coef), dtype=float), rtol=1e-8)


def test_least_squares_has_the_classical_t_intervals():
    post = bsp.fit(X, Y, basis=bsp.Polynomial(3), lam=0)
    (coef, cov), new = np.polyfit(X, Y, 3, cov=True), np.vander(GRID, 4)
    upper = stats.t.ppf(0.975, 56, new @ coef, np.sqrt(np.diag(new @ cov @ new.T)))
    assert_allclose([post.band(GRID).upper, post.band(GRID, kind="confidence").upper], [upper] * 2)


@pytest.mark.parametrize("basis", [bsp.BSpline, bsp.TruncatedPower, bsp.PiecewisePolynomial])
def test_an_undetermined_fit_names_the_empty_interval(basis):
    keep = (X < 4) | (X > 8)
    with pytest.raises(ValueError, match=r"the interval \[[4-7], [5-8]\) is empty"):
        bsp.fit(X[keep], Y[keep], basis=basis(degree=1, knots=np.arange(11)), lam=0)
    with pytest.raises(ValueError, match="has only"):
        bsp.fit(X[:5], Y[:5], basis=basis(n_basis=8), lam=0)


@pytest.mark.parametrize(("size", "small"), [(7, True), (12, True), (60, False)])
def test_the_summary_says_when_the_basis_is_too_small(size, small):
    assert (
        "too small" in repr(bsp.fit(*scattered(5000), basis=bsp.BSpline(n_basis=size)))
    ) == small


def test_that_note_sees_fast_waves_and_ignores_uneven_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 2000)
    assert "too small" in repr(
        bsp.fit(x, np.sin(80 * x) + 0.1 * rng.normal(size=2000), basis=bsp.BSpline(n_basis=10))
    )
    for _ in range(20):
        y = np.sin(x) + np.where(x > 9, 1, 0.1) * rng.normal(size=2000)
        assert "too small" not in repr(bsp.fit(x, y, basis=bsp.BSpline(n_basis=40)))


@given(
    st.sampled_from(
        [
            bsp.BSpline(n_basis=90),
            bsp.NaturalSpline(n_basis=9),
            bsp.TruncatedPower(),
            bsp.Polynomial(6),
        ]
    ),
    st.sampled_from([1e-9, -1, 365, -1e9]),
    st.sampled_from([None, "gcv", "loocv", "reml"]),
)
def test_order_units_and_mirror(basis, factor, lam):
    order = np.random.default_rng(0).permutation(60)
    other = bsp.fit(factor * X[order], Y[order], weights=np.full(60, 1e6), basis=basis, lam=lam)
    assert_allclose(
        described(other, factor * GRID), described(bsp.fit(X, Y, basis=basis, lam=lam)), atol=1e-6
    )


@pytest.mark.parametrize("lam", [None, 0, "gcv"])
def test_exactly_linear_y(lam):
    post = bsp.fit(X, 3 * X + 1, basis=bsp.BSpline(n_basis=10), lam=lam)
    assert_allclose(post.band(GRID).upper, 3 * GRID + 1)
    assert post.sigma.mean() == 0
    assert "too small" not in repr(post)
