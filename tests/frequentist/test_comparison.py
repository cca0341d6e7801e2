"""Cross-validation and `compare`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesspline as bsp
from tests.samples import base

X, Y = base(40)
X, W = X.round(), np.linspace(1, 3, 40)


def held_out_error(fold, **options):
    errors = np.empty(40)
    for k in set(fold):
        errors[fold == k] = (Y - bsp.fit(X, Y, weights=W * (fold != k), **options).mean())[
            fold == k
        ]
    return np.average(errors**2, weights=W)


@pytest.mark.parametrize("folds", [None, 5])
def test_scores_are_those_of_refitting(folds):
    bases = [bsp.Polynomial(degree) for degree in range(7)]
    result = bsp.cross_validate(X, Y, [*bases, bsp.Polynomial(15)], weights=W, folds=folds)
    fold = np.lexsort((Y, X)).argsort() % (folds or 40)
    expected = [held_out_error(fold, basis=basis, lam=0) for basis in bases]
    assert_allclose(result.table["score"], [*expected, np.inf])
    assert result.best.basis.degree == np.argmin(expected)
    assert_allclose(result.plot().lines[0].get_ydata()[:7], expected)


def test_compare():
    mine = bsp.fit(X, Y, weights=W, df=4)
    result = bsp.compare(X, Y, weights=W, fits={"<b>$x_$": mine, "line": bsp.fit(X, Y, df=2)})
    table = result.table
    assert list(table.index[:5]) == ["posterior", "GCV", "LOOCV", "REML", "regression spline"]
    assert table.loc["GCV", "lam"] == bsp.fit(X, Y, weights=W, lam="gcv").lam.mean()
    assert table["loo_error"][1:4].idxmin() == "LOOCV"
    band = mine.band()
    error = held_out_error(np.arange(40), lam=mine.lam.mean())
    assert_allclose(
        table.iloc[5],
        [mine.lam.mean(), 4, mine.sigma.median(), error, np.mean(band.upper - band.lower)],
    )
    assert "<b>" not in result._repr_html_()
    curves, lams = result.plot()
    curves.figure.canvas.draw()
    assert lams.lines[2].get_xdata()[0] == table.loc["GCV", "lam"]
    with pytest.raises(ValueError, match="other rows"):
        bsp.compare(X, -Y, fits={"mine": mine})


def test_the_posteriors_leave_one_out_error_lets_lam_move():
    prior = stats.lognorm(3)
    table = bsp.compare(X, Y, weights=W, fits={"prior": bsp.fit(X, Y, weights=W, lam=prior)}).table
    assert_allclose(
        table.loc["prior", "loo_error"], held_out_error(np.arange(40), lam=prior), rtol=1e-5
    )
