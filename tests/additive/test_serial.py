"""``ar(t)``, against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesspline as bsp
from bayesspline.additive.inference.refinement import approximate
from tests.additive.samples import D


def correlation(table, rho, series=True):
    steps = table.sort_values("x").groupby("g" if series else lambda _: 0).x.diff()
    x, g = table.x.to_numpy(), table.g.to_numpy() * series
    return rho ** (np.abs(x[:, None] - x) / steps.median()) * (g[:, None] == g)


def noisy(rho=0.7):
    noise = np.linalg.cholesky(correlation(D, rho)) @ np.random.default_rng(1).normal(size=len(D))
    return D.assign(y=D.z + noise, w=1 + D.x)


@pytest.mark.parametrize("series", [False, True])
@pytest.mark.parametrize("terms", ["z + s(x, n_basis=6)", "re(f) + re(g, slopes=z)"])
def test_the_marginal_likelihood_is_the_dense_one(terms, series):
    table = noisy()
    formula = f"y ~ {terms} + ar(x{', groups=g' * series})"
    sampled = bsp.gam(formula, table, weights="w", ess=100)._model
    (design,), (covariates,) = sampled.specification.designs, sampled.covariates
    ours = approximate(sampled.specification, sampled.covariates)
    theta = np.random.default_rng(0).normal(size=(len(design.hyperparameters), 4))
    X = design.matrix(covariates, slice(None)) @ np.eye(design.size)
    expected = []
    for one in theta.T[..., None]:
        sd = table.w.to_numpy() ** -0.5 * table.w.mean() ** 0.5
        V = correlation(table, design.correlation(one)[0], series) * np.outer(sd, sd)
        prior = design.precision(one.repeat(design.size, 1))
        Q, W = prior.times(np.eye(design.size), ours.mean.pattern), np.linalg.inv(V)
        A, b = X.T @ W @ X + Q, X.T @ W @ table.y
        squares = table.y @ W @ table.y - b @ np.linalg.solve(A, b)
        logs = np.linalg.slogdet(V)[1] + np.linalg.slogdet(A)[1] - prior.log_det[0]
        log_prior = sum(h.log_prior(v) for h, v in zip(design.hyperparameters, one, strict=True))
        expected.append(log_prior[0] - (logs + (240 - design.n_unpenalised) * np.log(squares)) / 2)
    assert_allclose(np.diff(ours.log_marginal(theta)), np.diff(expected), rtol=0, atol=1e-3)


def test_a_varying_sd_has_the_dense_likelihood_and_its_gradient():
    table = noisy()
    sampled = bsp.gam("y ~ z + ar(x, groups=g)", table, sigma="~ z", ess=100)._model
    ours, X = approximate(sampled.specification, sampled.covariates), sampled.covariates[0][0].x
    theta, coef = np.array([[0.3, 0.3, 0.3]]), np.array([[0.1, 0.1, 0.1], [0.2, -0.3, 0.2 + 1e-6]])
    y, expected = stats.zscore(table.y), []
    for own in coef.T:
        sd = np.exp(X @ own)
        V = correlation(table, ours.correlation(theta)[0]) * np.outer(sd, sd)
        A, b = X.T @ np.linalg.solve(V, X), X.T @ np.linalg.solve(V, y)
        squares = y @ np.linalg.solve(V, y) - b @ np.linalg.solve(A, b)
        expected.append(-(np.linalg.slogdet(V)[1] + np.linalg.slogdet(A)[1] + squares) / 2)
    factors, found = ours._given_noise(theta, coef)
    assert found[1] - found[0] == pytest.approx(expected[1] - expected[0], abs=1e-3)
    probes = factors.coefficients(np.eye(2, 3)[..., None].repeat(3, axis=2))
    probes[:, :2] -= probes[:, 2:]
    slope = ours._noise_gradient(theta, coef, probes)[1, 0]
    assert slope == pytest.approx((found[2] - found[0]) / 1e-6, rel=1e-4)


def test_predictions_are_those_of_kriging():
    table = noisy()
    model = bsp.gam("y ~ z + ar(x, groups=g)", table, ess=5000)
    new = pd.DataFrame({"x": [3.0, 3.05, 10.1, 30, 3.0, 3.1], "z": 0.0, "g": [2, 2, 2, 2, 99, 99]})
    found = model.summary().table["median"]
    both = pd.concat([table, new])
    x, g = both.x.to_numpy(), both.g.to_numpy()
    gap = table.sort_values("x").groupby("g").x.diff().median()
    R = found.filter(like="correlation").iloc[0] ** (np.abs(x[:, None] - x) / gap) * (
        g[:, None] == g
    )
    weights = np.linalg.solve(R[:240, :240], R[:240, 240:]).T
    mean = model.mean(new) + weights @ model.residuals()
    covariance = found["sigma"] ** 2 * (R[240:, 240:] - weights @ R[:240, 240:])
    band, sd = model.band(new, kind="predictive"), np.sqrt(covariance.diagonal())
    assert_allclose([band.mean, model.mean(new, scale="observation")], [mean, mean], 0, 0.02)
    assert_allclose((band.upper - band.lower) / 3.92, sd, rtol=0.04)
    draws = model.draws(new, 10_000, scale="observation", rng=0)
    assert_allclose(draws.mean(axis=0), mean, rtol=0, atol=0.04)
    assert_allclose(np.corrcoef(draws.T), covariance / np.outer(sd, sd), rtol=0, atol=0.05)
    assert np.isfinite(model.mean({"z": [0.0]})).all()


def test_dates_and_order_change_nothing():
    table = noisy()
    model = bsp.gam("y ~ z + ar(x, groups=g)", table)
    dated = table.assign(x=pd.Timestamp("2020") + pd.to_timedelta(table.x, "D"))[::-1]
    other = bsp.gam("y ~ z + ar(x, groups=g)", dated)
    assert_allclose(other.summary().table, model.summary().table, rtol=1e-5)
    assert "days" in repr(other)


def test_innovations_are_the_noise_whitened_by_its_cholesky_factor():
    table = noisy().sort_values("x")
    sampled = bsp.gam("y ~ z + ar(x, groups=g)", table, ess=100)._model
    series = sampled.specification.designs[0].series(sampled.covariates[0])
    noise = table[["y"]].to_numpy()
    expected = np.linalg.solve(np.linalg.cholesky(correlation(table, 0.6)), noise)
    assert_allclose(series.innovations(noise, np.array([0.6])), expected, atol=1e-6)
