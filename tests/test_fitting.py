"""Invariances of the fit, and data that break other spline fitters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import bayesspline as bsp
from tests.samples import GRID, TEXTBOOK, base, described

X, Y = base()


@st.composite
def problems(draw):
    """Unsorted rows with ties and weights, and a penalty."""
    rng, n = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(12, 80))
    x = rng.uniform(0, 10, n).round(draw(st.sampled_from([1, 6])))
    y = np.sin(x) + draw(st.sampled_from([0.01, 0.3, 3])) * rng.normal(size=n)
    return x, y, {"weights": rng.integers(1, 4, n), "penalty": draw(st.integers(1, 3))}


@given(problems())
def test_order_and_mirror(problem):
    x, y, options = problem
    post, order = bsp.fit(x, y, **options), np.random.default_rng(0).permutation(len(x))
    other = bsp.fit(-x[order], y[order], **options | {"weights": options["weights"][order]})
    assert_allclose(described(other, -GRID), described(post), rtol=0, atol=1e-7)
    for method in "mean", "sd", "loo", "leverages", "residuals":
        assert_allclose(getattr(other, method)(), getattr(post, method)()[order], rtol=0, atol=1e-7)


@given(problems(), *[st.sampled_from([1e-9, 0.01, 365, 1e9])] * 3)
def test_units(problem, a, b, c):
    x, y, options = problem
    post = bsp.fit(x, y, **options)
    other = bsp.fit(a * x, b * y, **options | {"weights": c * options["weights"]})
    assert_allclose(described(other, a * GRID)[:-1] / b, described(post)[:-1], rtol=0, atol=1e-7)
    assert_allclose(other.df.median(), post.df.median(), rtol=1e-7)
    assert_allclose(
        other.lam.median(), post.lam.median() * c * a ** (2 * options["penalty"] - 1), rtol=1e-7
    )
    assert_allclose(other.sigma.median(), post.sigma.median() * b * c**0.5, rtol=1e-7)
    assert_allclose(other.loo() + np.log(b), post.loo(), rtol=0, atol=1e-7)


@given(problems(), st.floats(0.001, 0.999))
def test_df_to_lam_and_back(problem, share):
    x, y, options = problem
    df = options["penalty"] + share * (len(set(x)) - options["penalty"])
    post = bsp.fit(x, y, df=df, **options)
    again = bsp.fit(x, y, lam=post.lam.mean(), **options)
    assert_allclose(again.df.mean(), df, rtol=1e-10)
    assert_allclose(again.mean(GRID), post.mean(GRID), rtol=0, atol=1e-9)


def test_origins():
    x, y = X + 1.7e9, Y + 1e9
    shifted, post = bsp.fit(x, y), bsp.fit(x - 1.7e9, y - 1e9)
    assert_allclose(shifted.band().upper - 1e9, post.band().upper, rtol=0, atol=2e-7)
    assert_allclose(shifted.lam.median(), post.lam.median(), rtol=1e-8)


@pytest.mark.parametrize("gap", [1e-6, 1e-12])
def test_near_ties_tend_to_ties(gap):
    x = np.repeat(X[::2], 2)
    assert_allclose(
        described(bsp.fit(x + np.tile([0, gap], 30), Y)),
        described(bsp.fit(x, Y)),
        rtol=0,
        atol=10 * gap + 1e-5,
    )


@pytest.mark.parametrize(
    "rows",
    [np.r_[:60, :60:6], np.random.default_rng(0).integers(60, size=60)],
    ids=["ten twice", "bootstrap"],
)
def test_duplicated_rows_count_once(rows):
    post, (kept, counts) = bsp.fit(X[rows], Y[rows]), np.unique(rows, return_counts=True)
    assert_allclose(described(post), described(bsp.fit(X[kept], Y[kept], weights=counts)))
    assert abs(post.df.median() - bsp.fit(X, Y).df.median()) < 2
    assert "duplicates" in repr(post)


def test_weightless_and_incomplete_rows_are_left_out():
    x, y = np.append(X, [3, 50, np.nan, 4.5, 6]), np.append(Y, [1e30, -1e6, 0, np.nan, 9])
    post, clean = bsp.fit(x, y, weights=np.append(np.ones(60), [0, 0, 1, 1, np.nan])), bsp.fit(X, Y)
    assert_allclose(post.summary().table, clean.summary().table)
    assert_allclose(post.mean(), clean.mean(x))
    assert_allclose(post.loo(), np.append(clean.loo(), [np.nan] * 5))
    assert post.summary().notes == [
        "Left out: 3 rows with a missing value.",
        "Left out: 2 rows with a weight of zero.",
    ]


def test_noise_free_y_is_interpolated():
    x, y = base(noise=0)
    post = bsp.fit(x, y)
    assert_allclose(post.mean(), y, rtol=0, atol=1e-5)
    assert (post.sd((x[1:] + x[:-1]) / 2) > 1e-5).all()


@pytest.mark.parametrize("lam", [None, 1.0])
@pytest.mark.parametrize("line", [(0, 0), (0, 0.1), (-0.3, 7), (1e-3, 1e9)], ids=str)
def test_exactly_linear_y(line, lam):
    post, expected = bsp.fit(X, np.polyval(line, X), lam=lam), np.polyval(line, GRID)
    band = post.band(GRID, simultaneous=True)
    assert_allclose(
        [band.lower, band.mean, band.upper, post.draws(GRID, 1)[0]],
        [expected] * 4,
        rtol=1e-14,
        atol=1e-13,
    )
    assert post.sigma.mean() == 0
    assert post.sd(3.0) <= np.spacing(abs(expected).max())
    assert post.prob_rising(3.0) == pytest.approx(float(line[0] > 0))
    assert lam or "lam is not identified" in repr(post)


def test_line_plus_noise_stays_near_the_line():
    y = X + np.random.default_rng(1).normal(size=60)
    assert_allclose(bsp.fit(X, y).mean(), np.polyval(np.polyfit(X, y, 1), X), rtol=0, atol=0.3)


@pytest.mark.parametrize("m", [1, 2, 3])
@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_few_points(n, m):
    x, y = base(n)
    if n == m:
        with pytest.raises(ValueError, match="sigma="):
            bsp.fit(x, y, penalty=m)
        assert_allclose(
            bsp.fit(x, y, penalty=m, sigma=0.1).band().upper, y + 0.1959964, rtol=0, atol=1e-6
        )
    elif n > m:
        post = bsp.fit(x, y, penalty=m)
        band = post.band(GRID)
        assert ((band.lower < band.mean) & (band.mean < band.upper) & np.isfinite(band.upper)).all()
        assert np.isfinite(post.summary().table).all(axis=None)


@pytest.mark.parametrize("x", [X + 1e7 * (X > 5), np.logspace(-4, 4, 60)], ids=["gap", "decades"])
def test_uneven_x_mirrors(x):
    assert_allclose(
        described(bsp.fit(-x, Y, **TEXTBOOK), None),
        described(bsp.fit(x, Y, **TEXTBOOK), None),
        rtol=0,
        atol=1e-8,
    )


@pytest.mark.parametrize("options", [{"lam": 0}, {"lam": 1e-20}, {"df": 60}], ids=str)
def test_no_smoothing_is_the_natural_interpolant(options):
    post, spline = bsp.fit(X, Y, **options), CubicSpline(X, Y, bc_type="natural")
    for deriv in range(4):
        assert_allclose(post.mean(GRID, deriv), spline(GRID, deriv), rtol=0, atol=1e-9)
    assert "sigma is not determined" in repr(post)
    with pytest.raises(ValueError, match="sigma="):
        post.band()


def test_lam_zero_says_nothing_between_the_points():
    post = bsp.fit(X, Y, lam=0, sigma=0.2)
    assert_allclose(post.sd([X[3], 5.0]), [0.2, np.inf])


@pytest.mark.parametrize(
    "options", [{"lam": 1e12}, {"lam": 1e20}, {"lam": np.inf}, {"df": 2}], ids=str
)
def test_full_smoothing_is_least_squares(options):
    coef, cov = np.polyfit(X, Y, 1, cov=True)
    post, design = bsp.fit(X, Y, **options), np.vander(GRID, 2)
    assert_allclose(post.mean(GRID), design @ coef, rtol=0, atol=1e-9)
    assert_allclose(post.sd(GRID) ** 2, np.diag(design @ cov @ design.T) * 58 / 56, rtol=1e-8)


@pytest.mark.parametrize(
    "copy",
    [
        lambda x, y: (x + 1e-12, y),
        lambda x, y: (x.astype("f4"), y.astype("f4")),
        lambda x, y: (x, y.astype("f4")),
    ],
)
def test_copies_that_differ_by_rounding_are_duplicates(copy):
    x, y = copy(X[:10], Y[:10])
    post, exact = bsp.fit(np.r_[X, x], np.r_[Y, y]), bsp.fit(np.r_[X, X[:10]], np.r_[Y, Y[:10]])
    assert_allclose(described(post), described(exact), rtol=0, atol=1e-5)
    assert_allclose(post.mean(), post.mean(np.r_[X, x]), rtol=0, atol=1e-12)


def test_lam_zero_leaves_no_trace_of_a_cutoff():
    post = bsp.fit(X, Y, lam=0, sigma=0.2)
    assert post.log_evidence == post.loo().max() == -np.inf
    assert post.difference(X[3], X[9]).sd() == pytest.approx(0.2 * 2**0.5)
    with pytest.raises(ValueError, match="positive lam"):
        post.draws([5.0])
    assert len(bsp.fit(X, Y, lam=0).plot().lines) == 2
