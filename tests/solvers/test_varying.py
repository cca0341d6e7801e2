"""The solver whose noise and roughness vary, against a dense Gaussian process."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesspline.solvers.statespace.solver import StateSpace
from bayesspline.solvers.varying import process, series, smoother
from bayesspline.solvers.varying.noise import NewNoise
from bayesspline.solvers.varying.process import VaryingProcess
from bayesspline.solvers.varying.series import Hyperparameters, Series

every_penalty = pytest.mark.parametrize("m", [1, 2, 3])
POINTS = np.array([-1.0, -0.2, 0.4, 1.3, 1.31, 1.32, 3.3, 4.9, 5.5, 7.0])


def problem(m, n=30):
    """A series, its process and its rho, with independent noise in the first component."""
    rng = np.random.default_rng(m)
    x = np.sort(np.append([0, 3.3, 5], rng.uniform(0, 5, n - 3)))
    rows = Series.of(x, np.sin(2 * x) + rng.normal(0, 0.3, n), rng.uniform(0.5, 2, n), m)
    log_sd, log_diffusion = rng.normal(0, 0.15, (2, 65, 3)).cumsum(axis=1)
    shapes = Hyperparameters(log_sd, 2 * log_diffusion, np.array([np.inf, 40.0, 15.0]))
    return rows, VaryingProcess(rows, shapes), -2.0 * m + np.array([0, 1, -1])


class Dense:
    """Universal kriging, with the curve's covariance by Gauss quadrature of its white noise."""

    def __init__(self, rows, sets, k, points=POINTS):
        self.m, self.x, self.y = rows.penalty, rows.x / 5, rows.y
        self.rows, self.log_sd, self.decay = rows, sets.log_sd[:, k], sets.decay[k]
        place = np.interp(rows.x, rows.nodes, np.arange(65))
        middle = np.append(0, (place[1:] + place[:-1]) / 2)
        own = np.exp(np.interp(middle, np.arange(65), sets.log_diffusion[:, k]))
        edges = np.union1d(self.x, np.append(points / 5, -0.5))
        nodes, shares = np.polynomial.legendre.leggauss(5)
        self.t = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
        diffusion = own[np.searchsorted(self.x, self.t).clip(max=len(own) - 1)]
        self.root = np.sqrt(np.outer(np.diff(edges), shares / 2).ravel() * diffusion)
        self.sd = self.noise_sd(rows.x) / np.sqrt(rows.weights)
        self.F, self.X = self.loadings(rows.x, 0)
        self.V = self.F @ self.F.T + np.outer(self.sd, self.sd) * self.correlation(self.x, self.x)
        self.system = np.block([[self.V, self.X], [self.X.T, np.zeros((self.m, self.m))]])

    def noise_sd(self, x):
        return np.exp(np.interp(x, self.rows.nodes, self.log_sd))

    def correlation(self, s, t):
        # The noise runs on a clock by which no gap is shorter than 0.75 of the median one.
        gaps = np.diff(self.x)
        clock = np.append(0, np.maximum(gaps, 0.75 * np.median(gaps)).cumsum())
        s, t = (v + np.interp(v, self.x, clock - self.x) for v in (s, t))
        return np.exp(-min(self.decay, 1e99) * np.abs(s[:, None] - t))

    def loadings(self, x, deriv):
        def ramp(values, power):
            return values**power / math.factorial(power) if power >= 0 else 0 * values

        ahead = x[:, None] / 5 - self.t
        noise = ramp(ahead, self.m - 1 - deriv) * (ahead > 0) * self.root
        powers = np.column_stack([ramp(x / 5, k - deriv) for k in range(self.m)])
        return noise / 5.0**deriv, powers / 5.0**deriv

    def krige(self, noise, powers, cross=0.0, own=0.0):
        """The weights of y in some quantities' means, and their covariance."""
        sides = np.hstack([noise @ self.F.T + cross, powers])
        solved = np.linalg.solve(self.system, sides.T).T
        return solved[:, : len(self.x)], noise @ noise.T + own - solved @ sides.T


def gathered(chunks, size):
    out = np.full((2, size, 3), np.nan)
    for where, mean, *variances in chunks:
        out[:, where] = mean, sum(variances)
    return out


@pytest.fixture(params=["whole", "in pieces"])
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(series, "_SPAN", 7)
        monkeypatch.setattr(smoother, "_LEAST_KNOTS", 4)
        for module in smoother, process:
            monkeypatch.setattr(module, "CHUNK", 1)


@every_penalty
@pytest.mark.usefixtures("pieces")
def test_the_posterior_and_the_likelihood_are_the_dense_ones(m):
    rows, ours, rho = problem(m)
    sets = ours.sets(rho)
    log_det, squares = rows.evidence(sets)
    influence = ours.influence(rho)
    for k in range(3):
        dense = Dense(rows, sets, k)
        inverse = np.linalg.inv(dense.system)[:30, :30]
        assert_allclose(squares[k], rows.y @ inverse @ rows.y, rtol=1e-8)
        expected = np.linalg.slogdet(dense.system)[1] + np.log(rows.weights).sum()
        assert_allclose(log_det[k], expected, rtol=0, atol=1e-8)
        for deriv in range(m):
            kernel, covariance = dense.krige(*dense.loadings(POINTS, deriv))
            mean, variance = gathered(ours.moments(POINTS, rho, deriv), len(POINTS))[..., k]
            assert_allclose(mean, kernel @ rows.y, rtol=0, atol=1e-8)
            assert_allclose(variance, np.diag(covariance), rtol=1e-8)
            found = ours.equivalent_kernel(POINTS, rho, np.eye(3)[k], deriv)
            assert_allclose(found, kernel, rtol=0, atol=1e-8)
        assert_allclose(influence.score[:, k], inverse @ rows.y, rtol=0, atol=1e-8)
        assert_allclose(influence.precision[:, k], np.diag(inverse), rtol=1e-8)
        assert_allclose(influence.leverage[:, k], np.diag(dense.krige(dense.F, dense.X)[0]), 1e-8)
        assert_allclose(rows.df(sets)[k], influence.leverage[:, k].sum(), rtol=1e-8)
        for a, b in (0, -1), (3, 5), (2, 6), (0, 1), (-2, -1):
            for deriv, method in (-1, ours.integral), (0, ours.difference):
                ends = (np.diff(part, axis=0) for part in dense.loadings(POINTS[[a, b]], deriv))
                kernel, covariance = dense.krige(*ends)
                mean, variance = method(POINTS[a], POINTS[b], rho)
                assert_allclose(mean[k], (kernel @ rows.y)[0], rtol=0, atol=1e-8)
                assert_allclose(variance[k], covariance[0, 0], rtol=1e-7)


def new_noise(dense):
    """The correlations of new rows at POINTS with the old, and with each other.

    Within 0.375 of the median gap from a fitted x, part of a row's noise is its own.
    """
    nearest = np.abs(POINTS[:, None] - dense.rows.x).min(axis=1)
    share = np.minimum(nearest / (0.375 * np.median(np.diff(dense.rows.x))), 1)
    own = np.outer(share, share) * dense.correlation(POINTS / 5, POINTS / 5)
    return share[:, None] * dense.correlation(POINTS / 5, dense.x), own + np.diag(1 - share**2)


def dense_predictions(dense, variances):
    sd, (cross, own) = dense.noise_sd(POINTS) * np.sqrt(variances), new_noise(dense)
    return dense.krige(
        *dense.loadings(POINTS, 0), np.outer(sd, dense.sd) * cross, np.outer(sd, sd) * own
    )


@every_penalty
def test_new_rows_use_their_neighbours(m):
    (rows, ours, rho), variances = problem(m), np.linspace(0.5, 2, len(POINTS))
    mean, variance = gathered(ours.predictions(POINTS, variances, rho), len(POINTS))
    for k in range(3):
        kernel, covariance = dense_predictions(Dense(rows, ours.sets(rho), k), variances)
        assert_allclose(mean[:, k], kernel @ rows.y, rtol=0, atol=1e-8)
        assert_allclose(variance[:, k], np.diag(covariance), rtol=1e-8)


def test_the_noise_of_new_rows_is_joint():
    rows, ours, _ = problem(2)
    new = NewNoise(rows, POINTS)
    for k in range(3):
        dense = Dense(rows, ours.shapes, k)
        sd, old = dense.noise_sd(POINTS), dense.correlation(dense.x, dense.x)
        cross, own = new_noise(dense)
        # The draws are linear in the shocks, so unit shocks give a root of their covariance.
        sets, known = ours.shapes.take(np.full(20, k)), rows.y[new.neighbours, None]
        mean = new.draw(sets, known, np.zeros((2, 10, 20)))
        root = new.draw(sets, known, np.eye(20).reshape(2, 10, 20)) - mean
        slopes = np.linalg.solve(old, cross.T).T
        assert_allclose(mean[:, 0], sd * (slopes @ (rows.y / dense.sd)), rtol=0, atol=1e-10)
        assert_allclose(root @ root.T, np.outer(sd, sd) * (own - slopes @ cross.T), 0, 1e-10)


@every_penalty
def test_draws_are_joint(m):
    (rows, ours, rho), rng = problem(m), np.random.default_rng(0)
    for deriv in range(m):
        batches = list(ours.sample(POINTS, rho, np.array([3, 0, 40_000]), deriv, rng))
        node, mean, deviation = (
            np.concatenate(part, axis=-1) for part in zip(*batches, strict=True)
        )
        dense = Dense(rows, ours.sets(rho), 2)
        kernel, covariance = dense.krige(*dense.loadings(POINTS, deriv))
        assert_allclose(mean[:, -1], kernel @ rows.y, rtol=0, atol=1e-8)
        # Differences of neighbours show the bridges.
        steps = np.vstack([np.eye(10), np.diff(np.eye(10), axis=0)])
        expected = steps @ covariance @ steps.T
        sd = np.sqrt(np.diag(expected))
        found = np.cov(steps @ deviation[:, node == 2])
        assert_allclose(found / np.outer(sd, sd), expected / np.outer(sd, sd), rtol=0, atol=0.025)


@every_penalty
def test_the_polynomial_is_the_mean(m):
    _, ours, rho = problem(m)
    weights, points = np.array([0.2, 0.5, 0.3]), np.delete(POINTS, 6)
    for deriv in range(2 * m):
        expected = ours.mean(points, rho, weights, deriv)
        assert_allclose(ours.polynomial(rho, weights)(points, deriv), expected, 1e-8, 1e-8)


@every_penalty
def test_the_slopes_are_the_deviances(m):
    rows, ours, rho = problem(m)
    rng = np.random.default_rng(0)
    knot = np.sort(np.append(np.arange(30), rng.integers(30, size=20)))
    rows = rows.with_cases(knot, rng.normal(rows.y[knot], 0.2), rng.uniform(1, 2, 50))
    sets = ours.sets(rho)._replace(decay=np.array([500.0, 40, 15]))
    slopes = rows.deviance_slopes(sets)

    def deviance(sets):
        log_det, squares = rows.evidence(sets)
        return log_det + rows.contrasts * np.log(squares)

    for name, values in sets._asdict().items():
        move = rng.normal(0, 1e-5, values.shape)
        above, below = (deviance(sets._replace(**{name: values + k * move})) for k in (1, -1))
        expected = np.atleast_2d(getattr(slopes, name) * move).sum(axis=0)
        assert_allclose((above - below) / 2, expected, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(("m", "far"), [(1, 2.0), (2, 2.0), (3, 2.0), (1, 1e5), (2, 1e5), (3, 1e3)])
def test_near_ties_and_wide_gaps_are_as_in_the_textbook_solver(m, far):
    rng = np.random.default_rng(0)
    x = np.sort(np.concatenate([rng.random(200), 0.5 + 1e-13 * np.arange(5), [far]]))
    y, weights = rng.normal(np.sin(9 * x), 0.1), np.ones(len(x))
    rho = np.array([-10.0, -3, 5]) - (2 * m - 1) * np.log(far)
    flat = np.zeros((65, 3))
    rows, exact = Series.of(x, y, weights, m), StateSpace(x, y, weights, m)
    ours = VaryingProcess(rows, Hyperparameters(flat, flat, np.full(3, np.inf)))
    assert_allclose(rows.evidence(ours.sets(rho)), exact.evidence(rho), rtol=1e-6)
    points = np.union1d(x, [-1, 0.5 + 1.5e-13, 1.001, 1.5, far + 1])
    found, expected = (gathered(one.moments(points, rho, 0), len(points)) for one in (ours, exact))
    assert_allclose((found[0] - expected[0]) / np.sqrt(expected[1]), 0, atol=1e-5)
    assert_allclose(found[1], expected[1], rtol=1e-5)
