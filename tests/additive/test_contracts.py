"""What every family and every term must do, on every route.

`Exponential` and `Steps` are the examples of the architecture page. They are no part of the
package, so they show that one class and one entry in a registry are enough.
"""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayesspline as bsp
from bayesspline.additive.inference import nuts
from bayesspline.additive.inference.refinement import approximate
from bayesspline.families import FAMILIES
from bayesspline.terms import TERMS
from tests.additive.samples import D, coverage
from tests.pymc.helpers import MODE, random_point

PAGE = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
exec("\n".join(re.findall(r"```py\n(.*?)```", PAGE, re.S)), globals())
Exponential, Steps = globals()["Exponential"], globals()["Steps"]
CUTS = np.array([-np.inf, -0.8, 0.2, 0.6, np.inf])


class Twin:
    """A distribution with the calls of SciPy's, from its distribution function and its draws."""

    def __init__(self, **calls):
        vars(self).update(calls)


def compound(eta):
    """A Poisson number of gamma parts, with a power of 1.25 and a dispersion of 0.64."""
    parts, j = np.exp(0.75 * eta) / 0.48, np.arange(1, 80)[:, None, None]
    scale = np.exp(eta) / (3 * parts)
    shares, gamma = (
        stats.poisson.pmf(j, np.reshape(parts, (-1, 1))),
        stats.gamma(3 * j, 0, np.reshape(scale, (-1, 1))),
    )
    return Twin(
        logpdf=lambda y: np.where(
            y > 0, np.log(np.sum(shares * gamma.pdf(y + (y == 0)), 0)), -parts
        ),
        cdf=lambda y: np.exp(-parts) + np.sum(shares * gamma.cdf(y), 0),
        rvs=lambda random_state: random_state.gamma(3 * random_state.poisson(parts), scale),
        mean=lambda: np.exp(eta),
        std=lambda: 0.8 * np.exp(0.625 * eta),
    )


def graded(eta):
    eta = np.asarray(eta)
    shares = np.diff(expit(CUTS - eta[..., None]))
    mean = shares @ np.arange(4)
    return Twin(
        logpmf=lambda y: np.log(np.take_along_axis(shares, y.astype(int)[..., None], -1)[..., 0]),
        cdf=lambda y: expit(CUTS[y.astype(int) + 1] - eta),
        rvs=lambda random_state: np.digitize(random_state.logistic(eta), CUTS) - 1,
        mean=lambda: mean,
        std=lambda: np.sqrt(shares @ np.arange(4) ** 2 - mean**2),
    )


# For each family: its other parameters, its rows' size, and the same distribution in SciPy.
SCIPY = {
    "gaussian": ([0.7], 4.0, lambda eta: stats.norm(eta, 0.35)),
    "poisson": ([], 1.0, lambda eta: stats.poisson(np.exp(eta))),
    "negative_binomial": ([3.0], 1.0, lambda eta: stats.nbinom(3, 3 / (3 + np.exp(eta)))),
    "binomial": ([], 9.0, lambda eta: stats.binom(9, expit(eta))),
    "bernoulli": ([], 1.0, lambda eta: stats.binom(1, expit(eta))),
    "gamma": ([3.0], 1.0, lambda eta: stats.gamma(3, scale=np.exp(eta) / 3)),
    "beta": ([8.0], 1.0, lambda eta: stats.beta(8 * expit(eta), 8 * expit(-eta))),
    "student_t": ([0.4, 9.0], 1.0, lambda eta: stats.t(9, eta, 0.4)),
    "tweedie": ([0.8, 1.25], 1.0, compound),
    "ordinal": ([1.0, 0.4], 1.0, graded),
    "exponential": ([], 1.0, lambda eta: stats.expon(scale=np.exp(eta))),
}
TERM_FORMULAS = [
    "z + f",
    "s(x, n_basis=8)",
    "s(x, n_basis=8, lam=2)",
    "s(x, period=6.3, n_basis=6)",
    "s(x, by=z, n_basis=6)",
    "s(x, n_basis=6) + s(x, by=f, n_basis=6)",
    "s(x, groups=g, n_basis=5)",
    "s(x, by=z, groups=g, n_basis=4)",
    "re(g) + re(f)",
    "re(g/f)",
    "re(g, by=z)",
    "z + offset(x / 10)",
    "re(g, slopes=x)",
    "s(x, df=4) + s(z, select=True, n_basis=5)",
    "s(x, z, n_basis=9)",
    "s(x, z, groups=f, n_basis=5)",
    "te(x, z, n_basis=[5, 4], period=[6.3, None], by=f)",
    "s(x, n_basis=5) + ti(x, z, I(x % 1), n_basis=4)",
    "te(x, z, n_basis=4, groups=f)",
    "steps(x)",
    "steps(x, by=f, count=3)",
    "steps(x, groups=g, count=3)",
]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "exponential", Exponential())
    monkeypatch.setitem(TERMS, "steps", Steps)


def test_the_contracts_cover_the_registries():
    assert SCIPY.keys() == FAMILIES.keys()
    # The noise's term has its own file.
    assert all(any(f"{name}(" in one for one in TERM_FORMULAS) for name in TERMS.keys() - {"ar"})


@pytest.mark.parametrize("name", SCIPY)
def test_a_family_is_its_distribution(name):
    family, rng = FAMILIES[name], np.random.default_rng(0)
    parameters, size, twin = SCIPY[name]
    if name == "ordinal":
        family = family.for_response(np.arange(4), "y")
        family._weights = [1 / 3] * 3
    parameters, size = [np.array([value]) for value in parameters], np.full((50, 1), size)
    eta = np.linspace(-1, 2, 50)[:, None]
    y = twin(eta).rvs(random_state=rng) * 1.0
    exact = twin(eta).logpmf if family.dtype is int else twin(eta).logpdf
    below, here, above = (
        family.log_density(y, size, eta + h, *parameters) for h in (-1e-4, 0, 1e-4)
    )
    assert_allclose(here + family.log_constant(y, size, *parameters), exact(y))
    slope, curvature = family.derivatives(y, size, eta, *parameters)
    assert_allclose(slope, (above - below) / 2e-4, rtol=0, atol=1e-6)
    assert_allclose(family.slope(y, size, eta, *parameters), slope)
    second = (2 * here - above - below) / 1e-8
    if name in ("beta", "student_t"):  # These are not log-concave, so theirs is a stand-in.
        assert curvature.min() > 0
        assert np.median(np.abs(curvature / second - 1)) < 0.05
    else:
        assert_allclose(curvature, second, rtol=0, atol=1e-4)
    assert_allclose(
        family.expected(size, family.link_given(*parameters).inverse(eta)), twin(eta).mean()
    )
    assert_allclose(family.cdf(y, size, eta, *parameters), twin(eta).cdf(y))
    assert (
        family.log_density(y, size, family.best_eta(y, size, *parameters), *parameters)
        > here - 1e-4
    ).all()
    distribution, given = family.pymc(pm, size, eta, *parameters)
    assert_allclose(pm.logp(distribution.dist(**given), y).eval(mode=MODE), exact(y))
    draws = family.draw(rng, size, eta.repeat(20_000, axis=1), *parameters)
    assert draws.dtype.kind == np.dtype(family.dtype).kind
    scores = (draws - twin(eta).mean()) / twin(eta).std()
    assert_allclose([scores.mean(), scores.std()], [0, 1], rtol=0, atol=0.005)


def family_model(name, seed=1, **options):
    # Seed 0 made the table, and would tie y to x.
    rng, (_, size, twin) = np.random.default_rng(seed), SCIPY[name]
    eta = 0.5 + np.sin(D.x / 2) + 0.3 * D.z
    options |= {"trials": size} if name == "binomial" else {}
    table = D.assign(y=twin(eta).rvs(random_state=rng), w=1 + D.g % 2)
    return bsp.gam("y ~ z + s(x, n_basis=6)", table, name, **options), eta


def assert_routes_agree(fast, slow):
    assert "NUTS" not in fast.route
    assert slow.route == "NUTS"
    ours, theirs = fast.band(scale="link"), slow.band(scale="link")
    sd = slow.draws(scale="link", rng=0).std(axis=0)
    assert_allclose((ours.mean - theirs.mean) / sd, 0, atol=0.1)
    for limit in "lower", "upper":
        assert_allclose((getattr(ours, limit) - getattr(theirs, limit)) / sd, 0, atol=0.3)
    ours, theirs = fast.summary().table, slow.summary().table
    # At a fixed lam, df has no interval.
    width = (theirs["upper"] - theirs["lower"]).where(lambda w: w > 1e-9, 1.0)
    assert_allclose((ours["median"] - theirs["median"]) / width, 0, atol=0.06)


@pytest.mark.parametrize("name", SCIPY)
def test_a_family_is_calibrated(name):
    distance = 0
    for model, eta in (family_model(name, seed) for seed in range(1, 6)):
        errors = model.draws(scale="link", rng=0) - eta.to_numpy()
        if name == "ordinal":  # Its cutpoints are centred in their own way.
            errors -= errors.mean(axis=1, keepdims=True)
        # The truth's Mahalanobis distance, in the span of the seven coefficients.
        precision = np.linalg.pinv(np.cov(errors.T), rcond=1e-9, hermitian=True)
        distance += errors.mean(axis=0) @ precision @ errors.mean(axis=0)
    assert 0.001 < stats.chi2(5 * 7).cdf(distance) < 0.999


@pytest.mark.parametrize("name", SCIPY)
def test_a_family_fits_predicts_and_exports(name):
    model = family_model(name)[0]
    family = model._model.specification.family
    assert stats.kstest(model.residuals("quantile"), "norm").pvalue > 0.01
    assert all("basis" in note for note in model.summary().notes)
    tree = model.to_arviz()
    y = tree.observed_data["y"].values
    assert y.dtype == tree.posterior_predictive["y"].dtype == np.dtype(family.dtype)
    assert coverage(model.band(kind="predictive"), y) > 0.92
    assert_allclose(model.residuals(), y - model.mean(scale="observation"), rtol=0, atol=1e-10)
    assert all(name in tree.posterior for name in family.reported(model._model.parameters))
    assert_allclose(pickle.loads(pickle.dumps(model)).mean(), model.mean())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gaussian", "negative_binomial", "binomial"])
def test_a_family_has_one_posterior_on_both_routes(name):
    fast = family_model(name, weights="w", ess=10_000)[0]
    slow = family_model(name, weights="w", ess=2500, route="nuts")[0]
    assert_routes_agree(fast, slow)


@pytest.mark.parametrize("sigma", [None, "~ z"])
@pytest.mark.parametrize("name", sorted(SCIPY.keys() - {"gaussian"}))
def test_a_family_has_the_same_density_in_pymc(name, sigma, monkeypatch):
    """With its weights, parameters and their priors, but for a constant."""
    if sigma and not FAMILIES[name].has_dispersion:
        with pytest.raises(ValueError, match="no dispersion"):
            family_model(name, sigma=sigma)
        return
    monkeypatch.setattr("bayesspline.additive.inference.nuts.precondition", lambda: None)
    model = family_model(name, weights="w", sigma=sigma, select=True, ess=100)[0]
    built, specification = model.to_pymc(), model._model.specification
    ours = approximate(specification, model._model.covariates)
    scales = [built[name] for name in nuts._names(specification)]
    coefs = [built[name] for name in ("coef", "sigma_coef")[: len(specification.designs)]]
    total = built.logp(scales + built.observed_RVs + built.potentials)
    run = built.compile_fn(
        [total, *built.replace_rvs_by_values(scales + coefs)], inputs=built.value_vars, mode=MODE
    )
    gaps = []
    for seed in range(3):
        total, *values = run(random_point(built, seed))
        pairs = zip(specification.hyperparameters, values, strict=False)
        theta, coefs = np.array([[one.theta(v)] for one, v in pairs]), values[len(scales) :]
        found = ours._likelihood(theta, [coef[:, None] for coef in coefs], np.float64)[0]
        gaps.append(total - found[0] - ours.log_prior(theta)[0])
    assert_allclose(gaps, gaps[0], rtol=0, atol=1e-4)


@pytest.mark.parametrize("place", ["gaussian", "counts", "sigma"])
@pytest.mark.parametrize("terms", TERM_FORMULAS)
def test_a_term_fits_predicts_and_exports(terms, place, tmp_path):
    model = {
        "gaussian": lambda: bsp.gam(f"y ~ {terms}", D, ess=200),
        "counts": lambda: bsp.gam(f"count ~ {terms}", D, "negative_binomial", ess=200),
        "sigma": lambda: bsp.gam("y ~ z", D, sigma=f"~ {terms}", ess=200),
    }[place]()
    assert "NUTS" not in model.route
    scale = "sigma" if place == "sigma" else "response"
    new = pd.concat([D[:30], D[:6].assign(x=D.x[:6] * 5 - 20, g=[90, 90, 91, 92, 93, 2])])
    whole = model.band(new, scale=scale).to_frame().drop(columns="x")
    for rows in [3], [31], [35, 30, 7]:
        assert_allclose(
            model.band(new.iloc[rows], scale=scale).to_frame().drop(columns="x"), whole.iloc[rows]
        )
        assert_allclose(model.draws(new.iloc[rows], 50), model.draws(new, 50)[:, rows])
    assert_allclose(model.mean(scale=scale)[:30], whole["mean"][:30])
    assert_allclose(pickle.loads(pickle.dumps(model)).mean(new), model.mean(new))
    if "steps" not in terms:
        model.save(tmp_path / "model.nc", rows=False)
        assert_allclose(
            bsp.load(tmp_path / "model.nc").band(new, scale=scale).upper, whole["upper"], 1e-12
        )
    assert np.isfinite(model.summary().table).all(axis=None)
    exported = model.to_arviz(D).posterior["mean_of_y"]
    assert_allclose(exported.mean(["chain", "draw"]), model.mean())


@pytest.mark.parametrize("terms", TERM_FORMULAS)
def test_a_term_has_the_same_density_in_pymc(terms, monkeypatch):
    """At given scales, PyMC's log density is the dense one but for a constant."""
    monkeypatch.setattr("bayesspline.additive.inference.nuts.precondition", lambda: None)
    model = bsp.gam(f"count ~ {terms}", D, "poisson", ess=100)
    built, sampled = model.to_pymc(), model._model
    specification, (covariates,) = sampled.specification, sampled.covariates
    (design,) = specification.designs
    X = design.matrix(covariates, slice(None)) @ np.eye(design.size)
    outputs = [*built.replace_rvs_by_values([built["coef"]]), built.logp()]
    run, rng = built.compile_fn(outputs, mode=MODE), np.random.default_rng(0)
    theta = rng.normal(-1, 0.5, (len(design.hyperparameters), 1))
    # PyMC's value for a correlation is twice Fisher's z.
    values = theta[:, 0] * np.where(np.arange(len(theta)) < len(design.scales), 1, 2)
    names = [value.name for value in built.value_vars if "relative" in value.name]
    prior, pattern, gaps = design.precision(theta), design.pattern(covariates), []
    for _ in range(3):
        point = {value.name: rng.normal(0, 0.1, value.type.shape) for value in built.value_vars}
        coef, total = run(point | dict(zip(names, values, strict=True)))
        eta = specification.centre + X @ coef + design.offset(covariates)
        penalty = coef @ prior.times(coef[:, None], pattern)[:, 0]
        gaps.append(total - stats.poisson.logpmf(D["count"], np.exp(eta)).sum() + penalty / 2)
    assert_allclose(gaps, gaps[0], rtol=0, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ z + s(x, n_basis=6) + s(x, groups=g, n_basis=5)"},
        {"formula": "y ~ ti(x, z, n_basis=4) + s(x, by=f, n_basis=5, lam=1) + ar(x, groups=g)"},
        {"formula": "count ~ z + steps(x) + re(g)", "family": "poisson"},
        {"formula": "y ~ s(x, n_basis=8, lam=1)", "sigma": "~ s(z, n_basis=6) + offset(x / 20)"},
    ],
    ids=["groups", "a surface and serial noise", "a new term", "varying noise"],
)
def test_terms_have_one_posterior_on_both_routes(options):
    fast, slow = (
        bsp.gam(data=D, **options, ess=10_000),
        bsp.gam(data=D, **options, ess=2500, route="nuts"),
    )
    assert_routes_agree(fast, slow)


@pytest.mark.parametrize("parts", [0.01, 5, 199, 201, 3000])
@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
def test_the_tweedie_density_is_a_poisson_sum_of_gammas(parts, power):
    # At a mean of 1, the number of gammas averages `parts`.
    count, shape = np.arange(1, 5000), (2 - power) / (power - 1)
    terms = stats.poisson.pmf(count, parts) * stats.gamma.pdf(
        1, count * shape, 0, 1 / parts / shape
    )
    one, sigma = np.ones((1, 1)), np.array([parts * (2 - power)]) ** -0.5
    ours = FAMILIES["tweedie"].log_likelihood(one, one, 0 * one, sigma, np.array([power]))
    assert_allclose(ours, np.log(terms.sum()), rtol=0, atol=1e-6)
