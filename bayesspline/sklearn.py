"""`gam` as scikit-learn estimators. This module needs the extra ``bayesspline[sklearn]``."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from bayesspline.additive.fitting import gam
from bayesspline.additive.frames import read_frame
from bayesspline.additive.result import AdditiveModel
from bayesspline.arrays import Floats

__all__ = ["SplineClassifier", "SplineRegressor"]

# Whole weights repeat the rows, up to so many in all.
_MOST_REPEATS = 10**6
# The functions of a default smooth: at most so many each, and about so many in all.
_EACH, _IN_ALL = 12, 160
# With fewer distinct rows than this for each function, curves could separate any classes.
_ROWS_EACH = 3
_Y = "_y_"


class _Additive(BaseEstimator):
    """What the two estimators share."""

    formula: str | None
    ess: int
    random_state: Any

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """X as a table. Columns with no names are x0, x1, and so on."""
        if hasattr(X, "columns"):
            names = list(map(str, X.columns))
            frame = read_frame(X, names).reset_index(drop=True).infer_objects()
            used = frame[[name for name in names if self.formula is None or name in self.formula]]
            if len(numbers := used.select_dtypes("number").columns):
                check_array(used[numbers], estimator=self)
            if used.isna().any(axis=None):
                raise ValueError("X has missing values. Impute them, or leave those rows out.")
        else:
            X = check_array(X, dtype=float, estimator=self)
            frame = pd.DataFrame(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        default = [f"x{k}" for k in range(frame.shape[1])]
        return frame.set_axis(list(getattr(self, "feature_names_in_", default)), axis=1)

    def _rows(self, X: Any, y: Any, weights: Any) -> tuple[pd.DataFrame, np.ndarray, Any]:
        """The rows in one fixed order, with those of whole weights repeated."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        frame, y = self._frame(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(frame, check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        weights = _check_sample_weight(weights, frame, ensure_non_negative=True)
        keys = [pd.factorize(column, sort=True)[0] for column in (y, *(frame[k] for k in frame))]
        rows = np.lexsort(keys)
        if repeats := (weights == weights.round()).all() and weights.sum() <= _MOST_REPEATS:
            rows = rows.repeat(weights[rows].astype(np.intp))
        if len(rows) < 2:
            raise ValueError(
                f"A model needs two rows that have weight, and has {len(rows)} sample."
            )
        return frame.iloc[rows].reset_index(drop=True), y[rows], None if repeats else weights[rows]

    def _gam(self, frame: pd.DataFrame, y: np.ndarray, weights: Any, family: str) -> AdditiveModel:
        given = self.formula
        if given and "(" in given.rpartition("~")[0]:
            raise ValueError(
                "y is taken as it is. To transform it, use TransformedTargetRegressor."
            )
        terms, priors = _default_terms(frame) if given is None else (given.rpartition("~")[2], {})
        seed = self.random_state
        return gam(
            f"{_Y} ~ {terms}",
            frame.assign(**{_Y: y}),
            family,
            weights=weights,
            priors=priors,
            ess=self.ess,
            rng=seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed,
        )


def _default_terms(frame: pd.DataFrame) -> tuple[str, dict[str, float]]:
    """A smooth of each column of numbers or dates, a pooled effect of each other, and any priors.

    A column that the others add up to has its straight line shrunk. With fewer than three rows
    for each column of numbers, those get no curves, but a ridge regression.
    """
    varying = frame.loc[:, frame.nunique() > 1]
    numbers = varying.select_dtypes("number").astype(float)
    curved = varying.select_dtypes(["number", "datetime", "datetimetz", "timedelta"]).columns
    total = min(_IN_ALL, len(varying.drop_duplicates()) // _ROWS_EACH)
    size = int(np.clip(total // max(len(curved), 1), 4, _EACH))
    options = dict.fromkeys(curved, f", n_basis={size}" if len(curved) > 3 or size < _EACH else "")
    priors = {}
    if len(frame) < 3 * numbers.shape[1]:
        priors = {f"`{k}`": 2 / (sd * numbers.shape[1] ** 0.5) for k, sd in numbers.std().items()}
    elif numbers.shape[1]:
        standard = (numbers - numbers.mean()) / (numbers.std() * len(frame) ** 0.5)
        top, order = linalg.qr(standard.to_numpy(), mode="raw", pivoting=True)[1:]
        for name in numbers.columns[order[np.abs(top.diagonal()) < 1e-4]]:
            options[name] += ", select=True"
    others = (name for name in varying if f"`{name}`" not in priors)
    terms = (f"s(`{k}`{options[k]})" if k in options else f"re(`{k}`)" for k in others)
    return " + ".join(["1", *priors, *terms]), priors


class SplineRegressor(RegressorMixin, _Additive):
    """An additive regression, with every smoothing parameter integrated out.

    Parameters
    ----------
    formula
        The terms, as for `gam`, such as ``"s(age) + te(lon, lat)"``. A name before a ``~`` is
        ignored. An array's columns are x0, x1, and so on. The default is a smooth of each column
        of numbers or dates, and random intercepts for each other.
    family, ess
        As for `gam`.
    random_state
        The seed.

    Attributes
    ----------
    model_
        The fitted `AdditiveModel`.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "gaussian",
        ess: int = 100,
        random_state: Any = 0,
    ) -> None:
        self.formula, self.family, self.ess, self.random_state = formula, family, ess, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, and return the estimator.

        Parameters
        ----------
        X
            A table or an array.
        y
            The response.
        sample_weight
            Whole numbers repeat the rows. Others are `gam`'s `weights`.
        """
        frame, y, weights = self._rows(X, y, sample_weight)
        self.model_ = self._gam(frame, y.astype(float), weights, self.family)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Return the posterior mean of y.

        Parameters
        ----------
        X
            The rows.
        return_std
            Whether to return too the sd of a new observation, as `BayesianRidge` does.
        """
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        mean = self.model_.mean(frame)
        if not return_std:
            return mean
        parts = np.array_split(np.arange(len(frame)), len(frame) // 10_000 + 1)
        return mean, np.concatenate([self._sds(frame.iloc[rows]) for rows in parts])

    def _sds(self, frame: pd.DataFrame) -> Floats:
        model, specification = self.model_, self.model_._model.specification
        if not specification.family.conjugate:
            return np.asarray(model.draws(frame, 2000, scale="observation", rng=0).std(axis=0))
        # Repeated rows count as one that is more precise, and a new row is like those.
        noise = np.mean(model.draws(frame, scale="sigma") ** 2, axis=0) / specification.mean_weight
        return np.asarray(np.sqrt(model.draws(frame).var(axis=0) + noise))


class SplineClassifier(ClassifierMixin, _Additive):
    """An additive logistic regression. With more than two classes, each is set against the rest.

    Parameters
    ----------
    formula, ess, random_state
        As for `SplineRegressor`.

    Attributes
    ----------
    classes_
        The labels.
    models_
        The fitted `AdditiveModel` of the second class or, with more than two, of each.
    """

    def __init__(
        self, formula: str | None = None, *, ess: int = 100, random_state: Any = 0
    ) -> None:
        self.formula, self.ess, self.random_state = formula, ess, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, and return the estimator.

        Parameters
        ----------
        X
            A table or an array.
        y
            The labels.
        sample_weight
            The number of times that each row counts.
        """
        frame, y, weights = self._rows(X, y, sample_weight)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class.")
        modelled = self.classes_[int(len(self.classes_) == 2) :]
        self.models_ = [self._gam(frame, y == label, weights, "bernoulli") for label in modelled]
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the posterior probability of each class, of shape (rows, classes).

        Parameters
        ----------
        X
            The rows.
        """
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        shares = np.column_stack([model.mean(frame) for model in self.models_])
        if len(self.classes_) == 2:
            return np.hstack([1 - shares, shares])
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class.

        Parameters
        ----------
        X
            The rows.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
