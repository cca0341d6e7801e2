"""Calls on many curves, made on whole batches where they can be and else on each `Posterior`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.curves.distribution import NewRows
from bayesspline.data import arguments
from bayesspline.data.columns import Column
from bayesspline.data.query import Query
from bayesspline.many.fitted import ALL, Batch, FittedPanel
from bayesspline.many.panels import Panel, sorted_places
from bayesspline.single.posterior import Posterior
from bayesspline.smoothing.lam import Smoothing
from bayesspline.solvers.base import CHUNK
from bayesspline.solvers.statespace.batch import LONGEST

_PARAMETERS = ("lam", "df", "sigma")
_ENDS = ("", "_lower", "_upper")


class Call(ABC):
    """A call and its arguments, whose result has one shape for every curve. Dask pickles it."""

    dtype: ClassVar[np.dtype] = np.dtype(float)

    @property
    def at_rows(self) -> bool:
        """Whether the result's last axis runs along each curve's own rows."""
        return False

    def shape(self, rows: int) -> tuple[int, ...]:
        """The shape of the result for a curve with so many rows."""
        return ()

    @abstractmethod
    def __call__(self, fitted: FittedPanel) -> np.ndarray:
        """The results, with the curves leading and NaN for those that have none."""


@dataclass(frozen=True, eq=False)
class AtPoints(Call):
    """A method of `CurveDistribution` at the points of a query, or with none at a curve's rows."""

    method: str
    query: Query | None
    deriv: int

    @property
    def at_rows(self) -> bool:
        return self.query is None

    def shape(self, rows: int) -> tuple[int, ...]:
        return (rows if self.query is None else len(self.query),)

    def __call__(self, fitted: FittedPanel) -> Floats:
        out = np.full((len(fitted.panel), *self.shape(fitted.panel.y.shape[1])), np.nan)
        if not out.size:
            return out
        # A curve whose sigma is undetermined still has a mean.
        alone = [c for c in fitted.alone if fitted.reasons[c] is None or self.method == "mean"]
        for batch in fitted.batches:
            if self._serves(batch, fitted):
                out[batch.curves] = self._in_order(batch, fitted.panel)
            else:
                alone.extend(curve for curve in batch.curves if curve not in fitted.alone)
        for curve in alone:
            out[curve] = self._alone(fitted.posterior(curve), fitted.panel.numbers[curve])
        return out

    def _in_order(self, batch: Batch, panel: Panel) -> Floats:
        """`_together`, with the curves leading and the points in the user's order."""
        x, weights = panel.x_and_weights(batch.curves)
        if self.query is not None:
            x = self.query.in_order(self.query.points)[None]
        points, order = sorted_places(x)
        weights = np.broadcast_to(self._weights(weights), (len(batch.curves), x.shape[1]))
        if order is not None:
            weights = np.take_along_axis(weights, order, axis=1)
        pieces = []
        for part in self._parts(batch, x.shape[1]):
            own = points[part].T if len(points) > 1 else points[0]
            pieces.append(self._together(batch, part, own, weights[part].T))
        values = np.moveaxis(np.concatenate(pieces, -1) if len(pieces) > 1 else pieces[0], -1, 0)
        if order is None:
            return values
        back = np.expand_dims(np.argsort(order, axis=1), tuple(range(1, values.ndim - 1)))
        return np.take_along_axis(values, back, axis=-1)

    def _serves(self, batch: Batch, fitted: FittedPanel) -> bool:
        """Whether `_together` can make this call."""
        return self.deriv <= batch.distribution().smoothness

    def _parts(self, batch: Batch, points: int) -> list[slice]:
        # Unlike the other moments, a mean is not held for each lam, so it needs no cutting up.
        return [ALL] if self.method == "mean" else batch.parts(points)

    def _weights(self, fitted: Floats) -> Floats:
        """The weights of new observations at the points."""
        return np.ones(1)

    def _together(self, batch: Batch, part: slice, points: Floats, weights: Floats) -> Floats:
        """The results for part of a batch at sorted points, with the curves last."""
        return getattr(batch.distribution(part), self.method)(points, self.deriv)

    def _alone(self, post: Posterior, number: int) -> Any:
        """The result for the curve of this number."""
        return post._at(self.query, self.method, self.deriv)


@dataclass(frozen=True, eq=False)
class Limits(AtPoints):
    """The mean and the two limits of `Curve.band`, whose other arguments are `options`."""

    options: dict[str, Any]

    def shape(self, rows: int) -> tuple[int, ...]:
        return (3, *super().shape(rows))

    def _serves(self, batch: Batch, fitted: FittedPanel) -> bool:
        return not self.options["simultaneous"] and self.options["kind"] != "confidence"

    def _weights(self, fitted: Floats) -> Floats:
        if self.options["kind"] != "predictive":
            return np.ones(1)
        return fitted if self.options["weights"] is None else self.options["weights"]

    def _together(self, batch: Batch, part: slice, points: Floats, weights: Floats) -> Floats:
        distribution, tail = batch.distribution(part), arguments.tail(self.options["prob"])
        if self.options["kind"] != "predictive":
            return distribution.limits(points, self.deriv, tail, None)
        with np.errstate(divide="ignore"):
            variance = batch.smoothing.model.observations.weight_unit[part] / weights
        limits = distribution.limits(points, 0, tail, NewRows(np.arange(len(points)), variance))
        limits[:, np.isnan(variance)] = np.nan
        return limits

    def _alone(self, post: Posterior, number: int) -> Any:
        band = post.band(self.query, deriv=self.deriv, **self.options)
        return band.mean, band.lower, band.upper


@dataclass(frozen=True, eq=False)
class Draws(AtPoints):
    """`Curve.draws`. Each curve has its own stream, however the curves are divided."""

    size: int
    seed: int

    def shape(self, rows: int) -> tuple[int, ...]:
        return (self.size, *super().shape(rows))

    def _serves(self, batch: Batch, fitted: FittedPanel) -> bool:
        x = fitted.panel.x
        points = x.shape[1] if self.query is None else len(self.query)
        # With more values than this, the draws themselves take the time.
        few = points <= LONGEST and points * self.size <= CHUNK
        return few and fitted.plan.basis is None and (self.query is not None or len(x) == 1)

    def _together(self, batch: Batch, part: slice, points: Floats, weights: Floats) -> Floats:
        query = Query.of(Column(points), points)
        seeds = [[self.seed, number] for number in batch.numbers[part].tolist()]
        if not len(query.points):
            return np.full((self.size, len(points), len(seeds)), np.nan)
        draws = batch.draws(part, query.points, self.deriv, self.size, seeds)
        return query.in_order(draws.swapaxes(0, 1)).swapaxes(0, 1)

    def _parts(self, batch: Batch, points: int) -> list[slice]:
        return batch.parts(points * max(4, self.size // len(batch.smoothing.rho)))

    def _alone(self, post: Posterior, number: int) -> Floats:
        rng = np.random.default_rng([self.seed, number])
        return post.draws(self.query, self.size, self.deriv, rng)


@dataclass(frozen=True)
class Parameter(Call):
    """Quantiles of lam, df or sigma. With no `probs`, its mean and sd."""

    name: str
    probs: tuple[float, ...] = ()

    def shape(self, rows: int) -> tuple[int, ...]:
        return (len(self.probs) or 2,)

    def __call__(self, fitted: FittedPanel) -> Floats:
        out = np.full((len(fitted.panel), *self.shape(0)), np.nan)
        for batch in fitted.batches:
            out[batch.curves] = self._of(batch.smoothing).T
        for curve, post in fitted.alone.items():
            if self.name != "sigma" or fitted.reasons[curve] is None:
                out[curve] = self._of(post)
        return out

    def _of(self, fit: Smoothing | Posterior) -> Floats:
        marginal = getattr(fit, self.name)
        if self.probs:
            return marginal._quantiles(np.array(self.probs))
        return np.array(np.broadcast_arrays(*marginal._moments()))


@dataclass(frozen=True)
class SummaryRow(Call):
    """The number of usable rows, each parameter's median and interval, and what is wrong."""

    tail: float
    dtype = np.dtype(
        [
            ("rows", np.intp),
            *((name + end, float) for end in _ENDS for name in _PARAMETERS),
            ("reason", object),
        ]
    )

    def __call__(self, fitted: FittedPanel) -> np.ndarray:
        out = np.empty(len(fitted.panel), self.dtype)
        out["rows"], out["reason"] = fitted.n_rows, fitted.reasons
        for name in _PARAMETERS:
            quantiles = Parameter(name, (0.5, self.tail, 1 - self.tail))(fitted)
            for end, values in zip(_ENDS, quantiles.T, strict=True):
                out[name + end] = values
        return out
