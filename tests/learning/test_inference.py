"""The hyperparameters' posterior, against closed forms and quadrature."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import logsumexp, softmax

import bayesspline as bsp
from bayesspline.learning import search, variational
from bayesspline.learning.parts import Correlation, NoiseWalk, RoughnessWalk


def serial_fit():
    rng, x = np.random.default_rng(0), np.linspace(0, 6, 200)
    y = np.sin(x) + lfilter([0.2], [1, -0.5], rng.normal(size=200))
    return bsp.fit(x, y, noise="correlated", adaptive=False)


def search_of(post):
    return search.Search(post._smoothing)


def test_a_normal_density_is_found():
    rng = np.random.default_rng(0)
    mean, root = rng.normal(0, 3, 6), rng.normal(size=(6, 9))
    precision = root @ root.T
    start = variational.Normal(np.zeros(6), 0.1 * np.eye(6))
    found = variational.approximate(
        lambda values: precision @ (mean[:, None] - values), lambda _: None, start, 32
    ).normal
    assert_allclose(np.linalg.solve(found.root, found.mean - mean), 0, atol=0.02)
    assert_allclose(found.root.T @ precision @ found.root, np.eye(6), atol=0.04)


def test_the_slopes_are_those_of_the_log_posterior():
    models = search_of(serial_fit())
    structure, rows = models.structure([NoiseWalk, Correlation, RoughnessWalk]), models.series
    rng = np.random.default_rng(1)
    values, move = rng.normal(size=(2, sum(part.size for part in structure.parts.values()), 5))
    values[0] -= 6
    above, below = (structure.log_posterior(rows, values + k * move)[0] for k in (1e-5, -1e-5))
    assert_allclose(
        (above - below) / 2e-5, (structure.slopes(rows, values) * move).sum(axis=0), 1e-5
    )


def test_with_no_part_added_the_evidence_is_the_textbook_models():
    textbook = serial_fit()._smoothing
    assert abs(search.Search(textbook).best([], {}).log_total - textbook.log_total()) < 0.02


def test_correlation_and_evidence_match_quadrature():
    post = serial_fit()
    values = np.mgrid[-20:2:0.2, -8:3:0.2].reshape(2, -1)
    models = search_of(post)
    log_density = models.structure([Correlation]).log_posterior(models.series, values)[0]
    weights, correlation = softmax(log_density), Correlation.of(values[1:])
    mean = weights @ correlation
    sd = np.sqrt(weights @ (correlation - mean) ** 2)
    assert abs(post.correlation.mean() - mean) < 0.1 * sd
    assert abs(post.correlation.sd() / sd - 1) < 0.15
    assert abs(post._learnt.log_total - logsumexp(log_density, b=0.04)) < 0.1


def test_fixing_some_values_at_zero_is_conditioning():
    rng, known = np.random.default_rng(0), np.array([False, True, False, True, False])
    mean, root = rng.normal(size=5), np.tril(rng.normal(size=(5, 5))) + 3 * np.eye(5)
    precision = np.linalg.inv(root @ root.T)
    covariance = np.linalg.inv(precision[~known][:, ~known])
    found = variational.Normal(mean, root).given_zero(known)
    assert_allclose(found.root @ found.root.T, covariance)
    assert_allclose(found.mean, covariance @ (precision @ mean)[~known])


def test_a_walks_support_is_near_the_evidence_that_it_adds():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 400)
    post = bsp.fit(x, rng.normal(np.sin(6 * x), 0.2 * 2**x), noise="varying", adaptive=False)
    gain = post._learnt.log_total - post._smoothing.log_total()
    assert gain > 5
    # The search trusts the estimate only beyond a margin.
    assert abs(post._learnt.approximation.support(NoiseWalk) - gain) < search._SURE / 2
