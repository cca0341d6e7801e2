"""GCV, LOOCV and REML, against dense formulas on a fine grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesspline as bsp
from tests import twins
from tests.samples import GRID, base, described, two_scales

pytestmark = pytest.mark.parametrize("criterion", ["gcv", "loocv", "reml"])


def dense_score(criterion, gp, lam):
    if criterion == "reml":
        return np.log(gp.squares(lam)) + np.log1p(gp.eigenvalues / lam).mean()
    hat = gp.predict(gp.x, lam)[1] * gp.weights
    slack = 1 - (np.diag(hat) if criterion == "loocv" else np.diag(hat).mean())
    return np.log(gp.weights @ ((gp.y - hat @ gp.y) / slack) ** 2)


def problems():
    x, y = base()
    yield x, y, None
    yield x.round(), y, np.random.default_rng(0).uniform(0.1, 9, 60)
    yield *two_scales(0), None
    yield *two_scales(1, 0.3), None


@pytest.mark.parametrize("problem", list(problems()))
def test_the_optimum_is_global(criterion, problem):
    x, y, weights = problem
    gp = twins.DenseGP(x, y, weights=weights)
    lam = bsp.fit(x, y, weights=weights, lam=criterion).lam.mean()
    others = [*np.exp(np.arange(-11, 10, 0.2)), lam * 0.995, lam * 1.005]
    assert dense_score(criterion, gp, lam) < min(
        dense_score(criterion, gp, other) for other in others
    )


def test_units_and_the_reported_lam(criterion):
    x, y = base()
    post = bsp.fit(x, y, lam=criterion)
    other = bsp.fit(1e9 * x, y + 1e3, weights=np.full(60, 1e6), lam=criterion)
    assert_allclose(other.mean(1e9 * GRID) - 1e3, post.mean(GRID), rtol=0, atol=1e-8)
    assert_allclose(
        described(bsp.fit(x, y, lam=post.lam.mean())), described(post), rtol=0, atol=1e-12
    )


def test_a_line_gets_infinite_lam(criterion):
    x, _ = base()
    for y in 2 * x, 2 * x + 0.1 * (-1) ** np.arange(60):
        assert bsp.fit(x, y, lam=criterion).lam.mean() == np.inf


def test_noise_free_y_is_interpolated_with_a_band_between_the_points(criterion):
    x, y = base(noise=0)
    post = bsp.fit(x, y, lam=criterion)
    assert_allclose(post.mean(), y, rtol=0, atol=2e-4)
    assert 1e-6 < post.sd((x[1:] + x[:-1]) / 2).min() < 0.01
