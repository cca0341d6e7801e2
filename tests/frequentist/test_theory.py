"""Exact sampling errors against simulation, and the rates that theory gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesspline as bsp
from tests.samples import GRID, base


@pytest.mark.parametrize("smoother", [{"df": 5}, {"basis": bsp.BSpline(n_basis=5), "lam": 0}])
def test_sampling_error_matches_simulation(smoother):
    x, weights, rng = base(30)[0], np.linspace(1, 3, 30), np.random.default_rng(0)
    table = bsp.sampling_error(x, np.sin, 0.8, at=GRID, weights=weights, **smoother)
    post = bsp.fit(x, np.sin(x), weights=weights, sigma=0.8, **smoother)
    errors = (
        np.sin(x) + 0.8 * rng.normal(size=(100_000, 30)) / weights**0.5
    ) @ post.equivalent_kernel(GRID).T - np.sin(GRID)
    assert_allclose(table["bias"], errors.mean(0), rtol=0, atol=0.007)
    assert_allclose(table[["variance", "mse"]].T, [errors.var(0), (errors**2).mean(0)], rtol=0.02)
    for kind in "credible", "confidence":
        band = post.band(GRID, kind=kind)
        assert_allclose(
            table[f"{kind}_coverage"],
            (abs(errors) < band.upper - band.mean).mean(0),
            rtol=0,
            atol=0.006,
        )


def slope(x, y):
    return np.polyfit(np.log(x), np.log(y), 1)[0]


@pytest.mark.parametrize("degree", range(4))
def test_design_diagnostics_have_their_orders(degree):
    x, sizes, beta = (np.arange(20_000) + 0.5) / 20_000, np.array([32, 64, 128]), degree + 1
    bases = [bsp.BSpline(degree=degree, knots=np.linspace(0, 1, K + 1)) for K in sizes]
    results = [bsp.design_diagnostics(x, basis, lambda t: np.exp(2 * t)) for basis in bases]
    for name, order in (
        ("smallest_eigenvalue", -1),
        ("largest_eigenvalue", -1),
        ("inverse_norm", 1),
        ("approximation_error", -beta),
    ):
        assert slope(sizes, [getattr(result, name) for result in results]) == pytest.approx(
            order, abs=0.1
        )
    assert all(
        r.projected_error <= 1.01 * r.approximation_error / K
        for r, K in zip(results, sizes, strict=True)
    )
    assert results[0].counts.tolist() == [625] * 32


def test_the_best_line_to_a_parabola_is_off_by_an_eighth():
    result = bsp.design_diagnostics(
        np.linspace(0, 1, 9), bsp.BSpline(degree=1, n_basis=2), np.square
    )
    assert result.approximation_error == pytest.approx(1 / 8, rel=2e-3)
    assert bsp.design_diagnostics([0, 1], bsp.BSpline()).inverse_norm == np.inf


@pytest.mark.parametrize("degree", range(4))
def test_rates_of_the_best_size_and_its_error(degree, monkeypatch):
    monkeypatch.syspath_prepend("examples")
    from rates import SIZES, best_fits

    intervals, mse = best_fits(degree)
    beta = degree + 1
    assert slope(SIZES, intervals) == pytest.approx(1 / (2 * beta + 1), abs=0.025)
    assert slope(SIZES, mse) == pytest.approx(-2 * beta / (2 * beta + 1), abs=0.025)
