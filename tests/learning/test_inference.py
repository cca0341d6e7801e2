"""The hyperparameters' posterior, against closed forms and quadrature."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import logsumexp, softmax

import bayesspline as bsp
from bayesspline.learning import variational
from bayesspline.learning.parts import Correlation, Level, NoiseWalk, RoughnessWalk
from bayesspline.learning.structure import Structure, learn


def serial_fit():
    rng, x = np.random.default_rng(0), np.linspace(0, 6, 200)
    y = np.sin(x) + lfilter([0.2], [1, -0.5], rng.normal(size=200))
    return bsp.fit(x, y, noise="correlated")


def structure_of(post, *kinds):
    series, level = post._learnt.process.series, Level(post._smoothing.prior, -9, 0)
    return Structure(series, [level, *(kind(series) for kind in kinds)])


def test_a_normal_density_is_found():
    rng = np.random.default_rng(0)
    mean, root = rng.normal(0, 3, 6), rng.normal(size=(6, 9))
    precision = root @ root.T
    found = variational.approximate(
        lambda values: precision @ (mean[:, None] - values), lambda _: None, np.zeros(6), 32
    )
    assert_allclose(np.linalg.solve(found.root, found.mean - mean), 0, atol=0.02)
    assert_allclose(found.root.T @ precision @ found.root, np.eye(6), atol=0.04)


def test_the_slopes_are_those_of_the_log_posterior():
    structure = structure_of(serial_fit(), NoiseWalk, Correlation, RoughnessWalk)
    rng = np.random.default_rng(1)
    values, move = rng.normal(size=(2, sum(part.size for part in structure.parts), 5))
    values[0] -= 6
    above, below = (structure.log_posterior(values + k * move)[0] for k in (1e-5, -1e-5))
    assert_allclose((above - below) / 2e-5, (structure.slopes(values) * move).sum(axis=0), 1e-5)


def test_with_no_part_added_the_evidence_is_the_textbook_models():
    textbook = serial_fit()._smoothing
    assert abs(learn(textbook, ()).log_total - textbook.log_total()) < 0.02


def test_correlation_and_evidence_match_quadrature():
    post = serial_fit()
    values = np.mgrid[-20:2:0.2, -8:3:0.2].reshape(2, -1)
    log_density = structure_of(post, Correlation).log_posterior(values)[0]
    weights, correlation = softmax(log_density), Correlation.of(values[1:])
    mean = weights @ correlation
    sd = np.sqrt(weights @ (correlation - mean) ** 2)
    assert abs(post.correlation.mean() - mean) < 0.1 * sd
    assert abs(post.correlation.sd() / sd - 1) < 0.15
    assert abs(post._learnt.log_total - logsumexp(log_density, b=0.04)) < 0.1
