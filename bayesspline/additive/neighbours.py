"""Serially correlated noise at new rows, given the residuals of the fitted rows beside them."""

import numpy as np

from bayesspline.additive.sampled import SampledModel
from bayesspline.arrays import Floats, Ints
from bayesspline.terms.base import Values
from bayesspline.terms.serial import gaps_between, keys


class Neighbours:
    """The fitted rows just before and after each new one. One at its very time is passed over.

    All noise here is in units of its sd.
    """

    def __init__(self, model: SampledModel, new: Values) -> None:
        mean = model.predictors[0]
        self._model, self._correlation = model, mean.design.correlation(mean.theta)
        self._fitted, self._new = keys(model.covariates[0][mean.design.serial]), keys(new)
        order = np.argsort(self._fitted)
        before = np.searchsorted(self._fitted[order], self._new) - 1
        after = np.searchsorted(self._fitted[order], self._new, side="right")
        self._places = order.take([before, after], mode="clip")
        before, after = self._fitted[self._places]
        self._gaps = np.array([gaps_between(before, self._new), gaps_between(self._new, after)])

    def _residuals(self, places: Ints) -> Floats:
        y, size, eta, *parameters = self._model.at_cases(places)
        return (y - eta) / self._model.specification.family.normal_sd(size, *parameters)

    def _regression(self, rows: slice | Ints) -> tuple[Floats, Floats]:
        """The weights of the two neighbours, and the variance that they leave."""
        carried = self._correlation ** self._gaps[:, rows, None]
        left, joint = 1 - carried**2, 1 - carried.prod(axis=0) ** 2
        return carried * left[::-1] / joint, left.prod(axis=0) / joint

    def moments(self, rows: slice | Ints) -> tuple[Floats, Floats]:
        """The mean and sd of the noise at some new rows, for each draw."""
        weights, variance = self._regression(rows)
        residuals = [self._residuals(places) for places in self._places[:, rows]]
        return np.sum(weights * residuals, axis=0), np.sqrt(variance)

    def paths(self, chosen: Ints, rng: np.random.Generator) -> Floats:
        """Free paths of the noise for some draws, at the new rows and at their two neighbours."""
        times, place = np.unique([self._new, *self._fitted[self._places]], return_inverse=True)
        noise = rng.standard_normal((len(times), len(chosen)))
        for k, gap in enumerate(gaps_between(times[:-1], times[1:]), 1):
            carried = self._correlation[chosen] ** gap
            noise[k] = carried * noise[k - 1] + np.sqrt(1 - carried**2) * noise[k]
        return np.asarray(noise[place.reshape(3, -1)])

    def conditioned(self, rows: slice, chosen: Ints, paths: Floats) -> Floats:
        """Those paths at some new rows, moved to pass through the residuals."""
        weights, mean = self._regression(rows)[0][..., chosen], self.moments(rows)[0][:, chosen]
        return np.asarray(paths[0, rows] + mean - np.sum(weights * paths[1:, rows], axis=0))
