"""The scikit-learn estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesspline as bsp
from bayesspline.sklearn import SplineClassifier, SplineRegressor
from tests.additive.samples import D


@parametrize_with_checks([SplineRegressor(), SplineClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_formula_gives_gams_predictions():
    estimator = SplineRegressor("z + s(x, by=f) + re(g)", ess=4000).fit(
        D[["x", "z", "f", "g"]], D.y
    )
    mean, sd = estimator.predict(D[["x", "z", "f", "g"]], return_std=True)
    band = bsp.gam("y ~ z + s(x, by=f) + re(g)", D, ess=4000).band(kind="predictive")
    assert_allclose(mean, band.mean, rtol=0, atol=0.005)
    assert_allclose(sd, (band.upper - band.lower) / 3.92, rtol=0.06)


def test_labels_are_factors_and_new_ones_are_typical():
    X = D[["x", "z"]].assign(site=D.g.astype(str))
    estimator = SplineClassifier().fit(X, np.where(D.y > 0, "up", "down"))
    assert estimator.score(X, np.where(D.y > 0, "up", "down")) > 0.8
    assert 0.2 < estimator.predict_proba(X.assign(site="new"))[:, 1].mean() < 0.8


def test_a_pipeline_cross_validates_in_two_processes():
    pipeline, X, y = (
        make_pipeline(StandardScaler(), SplineRegressor()),
        D[["x", "z"]],
        np.sin(D.x) + D.z / 4 + D.y / 10,
    )
    scores = [cross_val_score(pipeline, X, y, cv=KFold(2), n_jobs=jobs) for jobs in (1, 2)]
    assert scores[1] == pytest.approx(scores[0])
    assert scores[0].min() > 0.9


def test_neither_equal_weights_nor_the_object_type_change_a_prediction():
    X = D[["x", "z"]]
    expected = SplineRegressor(ess=2000).fit(X, D.y).predict(X, return_std=True)
    found = SplineRegressor(ess=2000).fit(X.astype(object), D.y, np.full(240, 4))
    assert_allclose(found.predict(X, return_std=True), expected, rtol=0, atol=0.02)
