"""Order, units, mirror, and weights as repeats, for `fit`, `fit_many` and `gam`."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesspline as bsp

SCALES = st.sampled_from([1e-9, 0.01, 365.0, 1e9])


@dataclass(frozen=True)
class Problem:
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    grid: np.ndarray
    penalty: int


@st.composite
def problems(draw):
    """Unsorted rows with ties and a gap in y, and whole weights."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    x = np.round(rng.uniform(0, 10, draw(st.integers(16, 40))), draw(st.sampled_from([1, 9])))
    y = np.sin(draw(st.floats(0, 1)) * x) + draw(st.floats(0.1, 1)) * rng.normal(size=len(x))
    y[3] = np.nan
    return Problem(
        x, y, rng.integers(1, 4, len(x)), np.linspace(-1, 11, 9), draw(st.integers(1, 3))
    )


def by_fit(p, lam):
    return bsp.fit(p.x, p.y, weights=p.weights, penalty=p.penalty, lam=lam).band(p.grid)


def by_fit_many(p, lam, alone):
    """The problem among copies of itself, or among curves that all have other gaps."""
    y = np.tile(p.y, (130, 1))
    if alone:
        y[np.arange(1, 130), np.arange(1, 130) % len(p.x)] = np.nan
    band = bsp.fit_many(p.x, y, weights=p.weights, penalty=p.penalty, lam=lam).band(p.grid)
    return replace(band, mean=band.mean[0], lower=band.lower[0], upper=band.upper[0])


def by_gam(p, lam):
    formula = f"y ~ s(x, n_basis=8, penalty={p.penalty}, lam={lam})"
    return bsp.gam(formula, {"x": p.x, "y": p.y}, weights=p.weights, ess=4000).band({"x": p.grid})


# Each way in, with its tolerance as a share of the band's width. gam's is Monte Carlo error.
WAYS = pytest.mark.parametrize(
    ("way", "tolerance"),
    [
        (by_fit, 1e-7),
        (lambda p, lam: by_fit_many(p, lam, False), 1e-7),
        (lambda p, lam: by_fit_many(p, lam, True), 1e-7),
        (by_gam, 0.1),
    ],
    ids=["fit", "fit_many, shared", "fit_many, own gaps", "gam"],
)


def assert_same(band, other, tolerance, shift=0.0, scale=1.0):
    width = band.upper - band.lower
    for name in "mean", "lower", "upper":
        gap = (getattr(other, name) - shift) / scale - getattr(band, name)
        assert_allclose(gap / width, 0, atol=tolerance)


@WAYS
@given(problems())
def test_order(way, tolerance, p):
    order = np.random.default_rng(0).permutation(len(p.x))
    other = replace(p, x=p.x[order], y=p.y[order], weights=p.weights[order])
    assert_same(way(p, None), way(other, None), tolerance)


@WAYS
@given(problems())
def test_mirror(way, tolerance, p):
    assert_same(way(p, None), way(replace(p, x=-p.x, grid=-p.grid), None), tolerance)


@WAYS
@given(problems(), SCALES, SCALES, SCALES)
def test_units(way, tolerance, p, a, b, c):
    other = Problem(a * (p.x + 100), b * (p.y + 100), c * p.weights, a * (p.grid + 100), p.penalty)
    assert_same(way(p, None), way(other, None), tolerance, 100 * b, b)


@WAYS
@given(problems(), st.floats(-2, 4))
def test_at_fixed_lam_weights_are_repeats(way, tolerance, p, log_lam):
    x, y = np.repeat(p.x, p.weights), np.repeat(p.y, p.weights)
    repeated = replace(p, x=x, y=y, weights=np.ones(len(x)))
    assert_allclose(way(repeated, 10**log_lam).mean, way(p, 10**log_lam).mean, 1e-7, 1e-7)
