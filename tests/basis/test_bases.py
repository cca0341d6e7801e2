"""One contract for every basis, and each basis against its definition."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.integrate import quad_vec
from scipy.linalg import null_space

import bayesspline as bsp
from tests.samples import GRID, base

KNOTS = np.array([0, 1.5, 2, 4.5, 7, 8.2, 10])
X, Y = base()
BASES = [
    *(bsp.BSpline(degree=r, knots=KNOTS) for r in range(6)),
    *(bsp.NaturalSpline(degree=r, knots=KNOTS) for r in (1, 3, 5)),
    bsp.NaturalSpline(knots=KNOTS, textbook=True),
    bsp.NaturalSpline(knots=[0, 10]),
    bsp.NaturalSpline(degree=5, knots=[0, 4, 10]),
    *(bsp.PeriodicSpline(degree=r, knots=KNOTS) for r in (0, 1, 3)),
    bsp.PeriodicSpline(knots=[0, 3, 7]),
    *(bsp.TruncatedPower(degree=r, knots=KNOTS) for r in (0, 1, 3)),
    *(bsp.PiecewisePolynomial(degree=r, knots=KNOTS) for r in (0, 2)),
    *(bsp.Polynomial(r, knots=[0, 10]) for r in (0, 4)),
]
every_basis = pytest.mark.parametrize("basis", BASES, ids=repr)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def design(basis, x, deriv=0):
    return dense(basis.design(x, deriv))


@every_basis
def test_derivatives_are_slopes(basis):
    x = np.linspace(-2.03, 12.03, 40)
    assert design(basis, x).shape == (40, basis.n_basis)
    for deriv in range(basis.degree + 1):
        slope = (design(basis, x + 1e-5, deriv) - design(basis, x - 1e-5, deriv)) / 2e-5
        assert_allclose(design(basis, x, deriv + 1), slope, atol=1e-6, rtol=1e-6)


@every_basis
def test_omega_is_the_integral_and_its_null_space_is_right(basis):
    for m in range(1, basis.degree + 1):
        knots, omega, null = basis.knots, dense(basis.omega(m)), basis.null_space(m)

        def products(t, m=m):
            return design(basis, t, m).T @ design(basis, t, m)

        expected = quad_vec(
            products, knots[0], knots[-1], points=knots, quadrature="gk15", epsabs=1e-13
        )[0]
        assert_allclose(omega, expected, rtol=0, atol=1e-11 * max(abs(expected).max(), 1))
        assert_allclose(omega @ null, 0, atol=1e-10)
        rank = np.linalg.matrix_rank(omega, tol=1e-10)
        assert np.linalg.matrix_rank(null) == null.shape[1] == basis.n_basis - rank


def tail_variance(basis, x, order, lam):
    """That of an integrated Wiener process which leaves the knots, in the bases that have one."""
    if not lam or type(basis) not in (bsp.BSpline, bsp.NaturalSpline):
        return 0 * x
    distance = np.abs(x - np.clip(x, basis.knots[0], basis.knots[-1]))
    return distance ** (2 * order - 1) / (2 * order - 1) / math.factorial(order - 1) ** 2 / lam


@every_basis
def test_fit_is_the_formula(basis):
    weights, at = np.linspace(0.5, 3, 60), np.linspace(-3, 13, 30)
    for penalty, lam in [(None, 0), *((m, 0.7) for m in range(1, min(basis.degree, 3) + 1))]:
        post = bsp.fit(X, Y + 5, weights=weights, basis=basis, penalty=penalty, lam=lam, sigma=0.3)
        N, new = design(post.basis, X), design(post.basis, at)
        inverse = np.linalg.inv(N.T * weights @ N + (lam and lam * dense(post.basis.omega())))
        coef = inverse @ N.T @ (weights * (Y + 5))
        assert_allclose(post.coef, coef, rtol=1e-6, atol=1e-7)
        assert_allclose(
            [post.mean(at), post.to_scipy()(at)], [new @ post.coef] * 2, rtol=1e-10, atol=1e-9
        )
        variance = np.diag(new @ inverse @ new.T) + tail_variance(post.basis, at, penalty, lam)
        assert_allclose(post.sd(at), 0.3 * np.sqrt(variance), rtol=1e-6)
        kernel = new @ inverse @ N.T * weights
        assert_allclose(post.equivalent_kernel(at), kernel, atol=1e-6, rtol=1e-5)
        band = post.band(at, kind="confidence")
        assert_allclose(
            band.upper - band.mean, 1.959964 * 0.3 * np.sqrt(kernel**2 @ (1 / weights)), rtol=1e-6
        )
        assert_allclose(post.leverages(), np.diag(N @ inverse @ N.T) * weights, rtol=1e-6)
    fine = np.linspace(-4, 24, 280_001)
    loadings = design(post.basis, (fine[1:] + fine[:-1]) / 2).sum(axis=0) * 1e-4
    area = post.integral(-4, 24)
    beyond = tail_variance(post.basis, np.array([-4, 24]), penalty and penalty + 1, lam).sum()
    assert_allclose(
        [area.mean(), area.sd()],
        [loadings @ coef, 0.3 * np.sqrt(loadings @ inverse @ loadings + beyond)],
        rtol=1e-6,
    )


@every_basis
def test_plots_and_pickles(basis):
    assert len(basis.plot().lines) == basis.n_basis + 1
    assert_array_equal(design(pickle.loads(pickle.dumps(basis)), GRID), design(basis, GRID))


def cox_de_boor(knots, i, degree, x):
    if degree == 0:
        closed = knots[i] < knots[i + 1] == knots[-1]
        return 1.0 * ((knots[i] <= x) & ((x < knots[i + 1]) | (closed & (x == knots[-1]))))
    total = 0.0
    if knots[i + degree] > knots[i]:
        total += (
            (x - knots[i]) / (knots[i + degree] - knots[i]) * cox_de_boor(knots, i, degree - 1, x)
        )
    if knots[i + degree + 1] > knots[i + 1]:
        share = (knots[i + degree + 1] - x) / (knots[i + degree + 1] - knots[i + 1])
        total += share * cox_de_boor(knots, i + 1, degree - 1, x)
    return total


@pytest.mark.parametrize("degree", range(6))
def test_b_splines_follow_the_recursion(degree):
    x, knots = np.append(KNOTS, GRID), np.pad(KNOTS, degree, mode="edge")
    expected = np.column_stack([cox_de_boor(knots, i, degree, x) for i in range(6 + degree)])
    assert_allclose(
        design(bsp.BSpline(degree=degree, knots=KNOTS), x), expected, rtol=0, atol=1e-14
    )


def test_power_bases_are_their_formulas():
    x = np.append(KNOTS, np.linspace(-2, 12, 20))[:, None]
    cubes = np.maximum(x - KNOTS, 0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (10 - KNOTS[:-1])
    for basis, expected in [
        (bsp.Polynomial(5), x ** np.arange(6)),
        (bsp.TruncatedPower(knots=KNOTS), np.hstack([x ** np.arange(4), cubes[:, 1:-1]])),
        (bsp.TruncatedPower(degree=0, knots=KNOTS), np.hstack([x**0, x >= KNOTS[1:-1]])),
        (
            bsp.NaturalSpline(knots=KNOTS, textbook=True),
            np.hstack([x**0, x, d[:, :-1] - d[:, -1:]]),
        ),
    ]:
        assert_allclose(basis.design(x), expected, rtol=0, atol=1e-10)


def test_bin_means():
    post = bsp.fit(X, Y, basis=bsp.PiecewisePolynomial(degree=0, knots=KNOTS), lam=0)
    assert_allclose(post.coef, pd.Series(Y).groupby(np.digitize(X, KNOTS)).mean())


@pytest.mark.parametrize("degree", [1, 3, 5])
def test_natural_splines_are_smooth_with_low_tails(degree):
    basis = bsp.NaturalSpline(degree=degree, knots=KNOTS)
    assert_allclose(design(basis, [-1, 11], (degree + 1) // 2), 0)
    for deriv in range(degree):
        assert_allclose(
            design(basis, KNOTS - 1e-9, deriv), design(basis, KNOTS + 1e-9, deriv), atol=1e-6
        )
    assert null_space(design(basis, GRID)).size == 0


def test_periodic_splines_wrap_smoothly():
    basis = bsp.PeriodicSpline(period=3, n_basis=5).with_knots(X)
    for deriv in range(3):
        assert_allclose(
            design(basis, basis.knots[0] - 1e-9, deriv),
            design(basis, basis.knots[0] + 30 + 1e-9, deriv),
            atol=1e-6,
        )


@pytest.mark.parametrize(("penalty", "tail"), [(None, 2), (1, 1), (3, 3), (bsp.Difference(2), 2)])
def test_penalised_b_splines_continue_with_no_penalty(penalty, tail):
    post = bsp.fit(X, Y, basis=bsp.BSpline(n_basis=12), penalty=penalty)
    assert_allclose(post.mean([-1, 11], tail), 0)
    assert abs(post.mean([-1, 11], tail - 1)).min() > 1e-3


def test_p_splines_have_extended_even_knots_and_a_lam_without_units():
    post, other = (
        bsp.fit(a * X, Y, basis=bsp.BSpline(n_basis=12), penalty=bsp.Difference(2))
        for a in (1, 1e6)
    )
    step = np.ptp(X) / 9
    knots = X[0] + step * np.arange(-3, 13)
    assert_allclose(
        design(post.basis, GRID),
        np.column_stack([cox_de_boor(knots, i, 3, GRID) for i in range(12)]),
        rtol=0,
        atol=1e-13,
    )
    differences = np.diff(np.eye(12), 2, axis=0)
    assert_array_equal(dense(post.basis.omega()), differences.T @ differences)
    assert_allclose(post.lam.median(), other.lam.median(), rtol=1e-8)


def test_knots_are_quantiles_and_never_move():
    basis = bsp.BSpline(n_basis=8)
    placed = bsp.fit(X, Y, basis=basis).basis
    assert basis.knots is None
    assert_allclose(placed.knots, np.quantile(X, np.linspace(0, 1, 6)))
    placed.knots[:] = 0
    assert_array_equal(
        bsp.fit(X[9:50], Y[9:50], basis=placed).basis.knots, basis.with_knots(X).knots
    )


def test_dates_as_knots_and_periods():
    start = pd.Timestamp("2021-01-01", tz="Europe/Oslo")
    x = np.round(X * 8, 2)
    dates, knots = (start + pd.to_timedelta(days, "D") for days in (x, 8 * KNOTS))
    for dated, plain in [
        (bsp.NaturalSpline(knots=knots), bsp.NaturalSpline(knots=8 * KNOTS)),
        (bsp.BSpline(n_basis=9), bsp.BSpline(n_basis=9)),
        (bsp.PeriodicSpline(pd.Timedelta(weeks=1), n_basis=6), bsp.PeriodicSpline(7, n_basis=6)),
    ]:
        post = bsp.fit(dates, Y, basis=dated)
        assert_allclose(
            [post.mean(), post.basis.design(dates) @ post.coef],
            [bsp.fit(x, Y, basis=plain).mean()] * 2,
            rtol=0,
            atol=1e-9,
        )
        assert post.basis.knots.tz == start.tz


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bsp.fit(X, Y, basis=bsp.BSpline(knots=[3, 5, 7])), "do not span x.*interior"),
        (lambda: bsp.BSpline(knots=[1, 1, 2]), "increasing"),
        (lambda: bsp.BSpline(knots=10), "use n_basis="),
        (lambda: bsp.BSpline(n_basis=3), "at least 4"),
        (lambda: bsp.BSpline(n_basis=5, knots=KNOTS), "without n_basis"),
        (lambda: bsp.BSpline(nbasis=5), "unexpected keyword argument 'nbasis'"),
        (lambda: bsp.BSpline().design(X), "no knots yet"),
        (lambda: bsp.PiecewisePolynomial(n_basis=10), "cannot have n_basis=10. Use 8"),
        (lambda: bsp.NaturalSpline(degree=2), "1, 3 or 5"),
        (lambda: bsp.PeriodicSpline(), "period must be"),
        (lambda: bsp.PeriodicSpline(7, knots=KNOTS), "one period"),
        (lambda: bsp.fit(X, Y, basis=bsp.BSpline), "basis must be a basis"),
        (lambda: bsp.fit(X, Y, basis=bsp.BSpline(n_basis=10**6)), "limit of 2,000"),
        (lambda: bsp.fit(X, Y, basis=bsp.BSpline(degree=0)), "lam=0"),
        (lambda: bsp.fit(X, Y, basis=bsp.BSpline(degree=1), penalty=2), "degree 1, penalty"),
        (lambda: bsp.fit(X, Y, basis=bsp.BSpline(degree=1)).band(deriv=2), "no derivative 2"),
        (lambda: bsp.fit(X, Y, penalty=bsp.Difference(2)), "needs a basis"),
        (lambda: bsp.fit(X, Y, basis=BASES[3], penalty=bsp.Difference()), "evenly spaced"),
        (
            lambda: bsp.fit(X, Y, basis=bsp.Polynomial(), penalty=bsp.Difference()),
            "needs a BSpline",
        ),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
