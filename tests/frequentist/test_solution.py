"""`solve`, and the four routes to one curve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import bayesspline as bsp
from tests import twins
from tests.samples import GRID, base, scattered

X, Y = base()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_ridge(form):
    rng = np.random.default_rng(0)
    N, y, w = rng.normal(size=(30, 8)), rng.normal(size=30), rng.uniform(1, 3, 30)
    inverse = np.linalg.inv(N.T * w @ N + 2 * np.eye(8))
    coef, df = inverse @ N.T @ (w * y), 8 - 2 * np.trace(inverse)
    scale = inverse * (w @ (y - N @ coef) ** 2) / (30 - df)
    solution = bsp.solve(form(np.vstack([N, N[:1]])), form(np.eye(8)), [*y, None], 2, [*w, 1])
    assert_allclose(solution.coef, coef)
    assert_allclose(solution.df.mean(), df)
    assert_allclose(solution.cov(), scale * stats.t.var(30 - df))
    assert_allclose(
        solution.interval(0.9), stats.t.interval(0.9, 30 - df, coef, np.sqrt(np.diag(scale)))
    )
    assert_allclose(
        np.cov(solution.draws(200_000, rng=0).T), solution.cov(), rtol=0, atol=0.02 * scale.max()
    )


@pytest.mark.parametrize("m", [1, 2, 3])
def test_the_formula_reproduces_the_all_knots_fit(m):
    post = bsp.fit(X, Y, lam=0.1, penalty=m)
    solution = bsp.solve(post.basis.design(X), post.basis.omega(), Y, 0.1)
    assert_allclose(solution.coef, post.coef, rtol=0, atol=1e-8)
    assert_allclose(solution.sigma.interval(), post.sigma.interval())


def test_ill_conditioned_matrices_are_refused():
    x, y = scattered(20_000)
    basis = bsp.fit(x, y, lam=1e-3).basis
    with pytest.raises(ValueError, match=r"ill-conditioned.*bsp\.fit"):
        bsp.solve(basis.design(x), basis.omega(), y, 1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"N": np.ones((3, 2)), "lam": 0}, "singular"),
        ({"omega": -9 * np.eye(2)}, "negative eigenvalue"),
        ({"omega": np.eye(3)}, "each of N's 2 columns"),
        ({"omega": [[1, 1], [0, 1]]}, "symmetric"),
        ({"y": [1, 2]}, "N has 3 rows, y has 2"),
        ({"N": [1, 2, 3]}, "must be a matrix"),
        ({"N": np.full((3, 2), np.inf)}, "infinite in row 0"),
        ({"lam": "gcv"}, "finite number"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        bsp.solve(**{"N": np.eye(3, 2), "omega": np.eye(2), "y": [1, 2, 3], "lam": 1} | change)


@pytest.mark.parametrize("m", [1, 2, 3])
def test_four_routes_to_one_curve(m):
    lam, post = 0.5, bsp.fit(X, Y, lam=0.5, penalty=m)
    basis = bsp.NaturalSpline(degree=2 * m - 1, knots=X)
    penalised = basis.design(GRID) @ bsp.solve(basis.design(X), basis.omega(m), Y, lam).coef
    K, cross = (bsp.reproducing_kernel(at, X, penalty=m, origin=4) for at in (X, GRID))
    T, new = np.vander(X, m), np.vander(GRID, m)
    system = np.block([[K + lam * np.eye(60), T], [T.T, np.zeros((m, m))]])
    representer = np.hstack([cross, new]) @ np.linalg.solve(system, np.append(Y, np.zeros(m)))
    process = (cross / lam + 1e6 * new @ T.T) @ np.linalg.solve(
        K / lam + 1e6 * T @ T.T + np.eye(60), Y
    )
    assert_allclose([penalised, representer], [post.mean(GRID)] * 2, rtol=0, atol=1e-8)
    assert_allclose(process, post.mean(GRID), rtol=0, atol=1e-4)
    assert_allclose(bsp.reproducing_kernel(X, penalty=m), twins.wiener_kernel(X, X, m))


def test_the_hat_matrix_projects_and_the_smoother_shrinks():
    hat = bsp.fit(X, Y, basis=bsp.NaturalSpline(n_basis=7), lam=0).smoother_matrix()
    assert_allclose(hat @ hat, hat, rtol=0, atol=1e-12)
    assert_allclose(np.trace(hat), 7)
    smoothers = [bsp.fit(X, Y, lam=lam).smoother_matrix() for lam in (0, 1e-3, 1, 1e3, np.inf)]
    traces = np.trace(smoothers, axis1=1, axis2=2)
    assert_allclose(traces[[0, -1]], [60, 2])
    assert (np.diff(traces) < 0).all()
    values = np.linalg.eigvalsh(smoothers[2])
    assert_allclose(values[-2:], 1)
    assert 0 < values[0] < values[-3] < 1


@pytest.mark.parametrize("lam", [0, 1e-12, 0.3, np.inf])
@pytest.mark.parametrize("deriv", [0, 1])
def test_confidence_bands_use_the_sampling_variance(lam, deriv):
    x, w, at = X.round(1), np.linspace(1, 4, 60), np.append(GRID, 12)
    post = bsp.fit(x, Y, weights=w, lam=lam, sigma=0.2)
    kernel = np.column_stack(
        [bsp.fit(x, unit, weights=w, lam=lam).mean(at, deriv) for unit in np.eye(60)]
    )
    assert_allclose(post.equivalent_kernel(at, deriv), kernel, rtol=0, atol=1e-8)
    band = post.band(at, kind="confidence", deriv=deriv)
    assert_allclose(
        band.upper - band.mean,
        stats.norm.ppf(0.975) * 0.2 * np.sqrt(kernel**2 @ (1 / w)),
        rtol=1e-6,
    )
    band = post.band(at, kind="confidence", deriv=deriv, simultaneous=True)
    errors = 0.2 * np.random.default_rng(1).normal(size=(20_000, 60)) / np.sqrt(w) @ kernel.T
    assert (abs(errors) < band.upper - band.mean).all(axis=1).mean() == pytest.approx(
        0.95, abs=0.008
    )


def test_a_confidence_band_needs_one_lam():
    post = bsp.fit(X, Y)
    assert post.df_at(post.lam_at(5.5)) == pytest.approx(5.5)
    with pytest.raises(ValueError, match="needs one lam"):
        post.band(kind="confidence")
