"""`noise="student_t"`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.signal import lfilter

import bayesspline as bsp
from bayesspline.learning.noises import StudentNoise

X = np.linspace(0, 1, 400)
TRUTH = np.sin(8 * X)


def covered(band, truth):
    return np.mean((band.lower <= truth) & (truth <= band.upper))


@pytest.mark.parametrize("size", [15, 1e6])
def test_outliers_cost_little_and_get_little_weight(size):
    rng, errors = np.random.default_rng(0), []
    spoilt = np.arange(400) % 20 == 7
    for y in rng.normal(TRUTH, 0.2, (8, 400)):
        post = bsp.fit(X, y + 0.2 * size * spoilt, noise="student_t")
        errors.append([np.std(fit.mean() - TRUTH) for fit in (post, bsp.fit(X, y))])
    assert np.divide(*np.mean(errors, axis=0)) < 1.2
    assert ((post.robustness_weights() < 0.1) == spoilt).all()
    assert_allclose(post.residuals()[spoilt], 0.2 * size, atol=1)
    assert "20 rows" in post.summary().notes[0]


def test_student_noise_is_recovered_and_predicted():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 5000)
    y, new = np.sin(8 * x) + 0.2 * rng.standard_t(4, (2, 5000))
    post, normal = bsp.fit(x, y, noise="student_t"), bsp.fit(x, y)
    assert post._learnt.noise.nu == pytest.approx(4, abs=0.6)
    assert post.sigma.median() == pytest.approx(0.2, rel=0.05)
    for prob in 0.5, 0.99:
        assert covered(post.band(kind="predictive", prob=prob), new) == pytest.approx(
            prob, abs=0.05 * (1 - prob) + 0.003
        )
    gain = np.sum(
        stats.t(4, np.sin(8 * x), 0.2).logpdf(y)
        - stats.norm(np.sin(8 * x), normal.sigma.median()).logpdf(y)
    )
    assert post.loo().sum() - normal.loo().sum() == pytest.approx(gain, abs=8)
    # The evidence also pays for the curve, which costs more where the noise is less.
    assert gain - post.df.mean() < post.log_evidence - normal.log_evidence < gain


def test_a_line_has_the_variance_of_the_maximum_likelihood_estimate():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 4000)
    post = bsp.fit(x, x + rng.standard_t(3, 4000), noise="student_t")
    # The information of a Student-t for its centre is (nu + 1) / (nu + 3).
    assert post.integral().sd() == pytest.approx(np.sqrt(6 / 4 / 4000), rel=0.06)


def test_it_combines_with_a_varying_sd_and_correlation():
    rng, sd, hits, sds, correlations = np.random.default_rng(0), 0.05 * 8**X, [], [], []
    for shocks in rng.normal(size=(6, 400)):
        y = TRUTH + sd * (lfilter([0.8], [1, -0.6], shocks) + 25 * (rng.random(400) < 0.03))
        post = bsp.fit(X, y, noise=["student_t", "varying", "correlated"], adaptive=False)
        hits.append(covered(post.band(), TRUTH))
        sds.append(post.noise.mean([0.1, 0.9]))
        correlations.append(post.correlation.mean())
    assert np.mean(hits) > 0.9
    assert np.divide(*np.mean(sds, axis=0)) == pytest.approx(8**-0.8, rel=0.25)
    assert np.mean(correlations) == pytest.approx(0.6, abs=0.12)


def test_units_order_ties_and_weights_do_not_matter():
    rng = np.random.default_rng(0)
    x, weights, order = rng.integers(40, size=90), rng.uniform(1, 2, 90), rng.permutation(90)
    y = np.sin(x / 6) + 0.2 * rng.standard_t(2, 90)
    y[5] = np.nan
    plain = bsp.fit(x, y, weights=weights, noise="student_t")
    other = bsp.fit(7 * x[order], 5 - 100 * y[order], weights=3 * weights[order], noise="student_t")
    assert_allclose((5 - other.band().lower) / 100, plain.band().upper[order], rtol=0, atol=1e-5)
    assert_allclose(other.robustness_weights(), plain.robustness_weights()[order], rtol=1e-4)
    with pytest.raises(ValueError, match="not linear in y"):
        plain.smoother_matrix()


@pytest.mark.parametrize("nu", [2.5, 8, 100])
def test_the_mixture_of_normals_is_a_student_t(nu):
    noise, errors = StudentNoise(nu, np.ones(1), np.zeros(1), 0.25), np.array([0.0, 1, 4])

    def convolved(error):
        return integrate.quad(
            lambda f: stats.t.pdf(error - f, nu, 0, 0.5) * stats.norm.pdf(f, 0, 0.3), -4, 4
        )[0]

    found = noise.log_density(errors, np.ones(1), np.array([0.09]), np.inf)
    assert_allclose(found, np.log([convolved(error) for error in errors]), rtol=0, atol=2e-3)


@pytest.mark.parametrize(("rows", "value"), [([398, 399], 50), ([0, 1, 2], -50), ([150], 9.97e36)])
def test_outliers_at_an_end_and_fill_values_are_resisted(rows, value):
    y = np.random.default_rng(0).normal(TRUTH, 0.2)
    y[rows] = value
    post = bsp.fit(X, y, noise="student_t")
    assert np.abs(post.mean() - TRUTH).max() < 0.25
    assert_allclose(post.residuals()[rows], value, rtol=0.03)


def test_the_summary_says_when_the_sd_varies_too():
    y = np.random.default_rng(0).normal(TRUTH, 0.05 + X)
    for noise, told in ("student_t", True), (["student_t", "varying"], False):
        assert ("sd changes" in " ".join(bsp.fit(X, y, noise=noise).summary().notes)) == told
