"""What can be asked of each curve: of those fitted together, and of one `Posterior` alone."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.curves.distribution import NewRows
from bayesspline.curves.marginals import Marginal
from bayesspline.data import arguments
from bayesspline.data.query import Query
from bayesspline.many.fitted import Fitted, Together
from bayesspline.many.panels import Panel, sorted_places
from bayesspline.single.posterior import Posterior
from bayesspline.smoothing.lam import Smoothing

PARAMETERS = ("lam", "df", "sigma")
_ENDS = ("", "_lower", "_upper")


class Question(ABC):
    """A request that has one answer of a fixed shape for each curve."""

    dtype: ClassVar[np.dtype] = np.dtype(float)
    # Whether the answer's last axis runs along each curve's own rows.
    at_rows = False

    @abstractmethod
    def shape(self, rows: int) -> tuple[int, ...]:
        """The shape of the answer for a curve with so many rows."""

    @abstractmethod
    def answer(self, block: Fitted) -> np.ndarray:
        """The answers, with the curves leading and NaN for those that have none."""


@dataclass(frozen=True, eq=False)
class AtPoints(Question):
    """A question about a derivative at the points of a query, or with none at each curve's rows."""

    query: Query | None
    deriv: int

    @property
    def at_rows(self) -> bool:  # type: ignore[override]
        return self.query is None

    def shape(self, rows: int) -> tuple[int, ...]:
        return (rows if self.query is None else len(self.query),)

    def answer(self, block: Fitted) -> Floats:
        out = np.full((len(block.panel), *self.shape(block.panel.y.shape[1])), np.nan)
        if not out.size:
            return out
        single = [
            curve for curve in block.alone if block.reasons[curve] is None or not self._needs_sigma
        ]
        for group in block.together:
            if self._stacks(group):
                out[group.curves] = self._in_order(group, block.panel)
            else:
                single.extend(group.curves)
        for curve in single:
            out[curve] = self._alone(block.posterior(curve), block.panel.numbers[curve])
        return out

    def _in_order(self, group: Together, panel: Panel) -> Floats:
        """`_together`, with the curves leading and the points in the user's order."""
        x, weights = (
            part[group.curves] if len(part) > 1 else part for part in (panel.x, panel.weights)
        )
        if self.query is not None:
            x = self.query.in_order(self.query.points)[None]
        points, order = sorted_places(x)
        weights = np.broadcast_to(self._weights(weights), (len(group.curves), x.shape[1]))
        if order is not None:
            weights = np.take_along_axis(weights, order, axis=1)
        values = self._together(group, points.T if len(points) > 1 else points[0], weights.T)
        values = np.moveaxis(values, -1, 0)
        if order is None:
            return values
        back = np.expand_dims(np.argsort(order, axis=1), tuple(range(1, values.ndim - 1)))
        return np.take_along_axis(values, back, axis=-1)

    _needs_sigma: ClassVar[bool] = True

    def _stacks(self, group: Together) -> bool:
        """Whether `_together` can answer."""
        return True

    def _weights(self, fitted: Floats) -> Floats:
        """The weights of new observations at the points."""
        return np.ones(1)

    def _together(self, group: Together, points: Floats, weights: Floats) -> Floats:
        """The answers at sorted points, with the curves last. Needed only where `_stacks`."""
        raise NotImplementedError

    @abstractmethod
    def _alone(self, post: Posterior, number: int) -> Any:
        """One curve's answer."""


def _own(points: Floats, curves: slice) -> Floats:
    return points if points.ndim == 1 else points[:, curves]


class Mean(AtPoints):
    """`Curve.mean`."""

    _needs_sigma = False

    def _stacks(self, group: Together) -> bool:
        return self.deriv <= group.distribution().smoothness

    def _together(self, group: Together, points: Floats, weights: Floats) -> Floats:
        return group.distribution().mean(points, self.deriv)

    def _alone(self, post: Posterior, number: int) -> Floats:
        return post.mean(self.query, self.deriv)


@dataclass(frozen=True, eq=False)
class PerPoint(AtPoints):
    """A method of `CurveDistribution` that gives a number for each point."""

    method: str

    def _together(self, group: Together, points: Floats, weights: Floats) -> Floats:
        return np.hstack(
            [
                getattr(group.distribution(part), self.method)(_own(points, part), self.deriv)
                for part in group.parts(len(points))
            ]
        )

    def _alone(self, post: Posterior, number: int) -> Floats:
        return post._at(self.query, self.method, self.deriv)


@dataclass(frozen=True, eq=False)
class Limits(AtPoints):
    """`Curve.band`, as rows of the mean and the two limits. `seed` is the same for all curves."""

    prob: float
    kind: str
    simultaneous: bool
    weights: Floats | None
    seed: int

    def shape(self, rows: int) -> tuple[int, ...]:
        return (3, *super().shape(rows))

    def _stacks(self, group: Together) -> bool:
        return not self.simultaneous and self.kind != "confidence"

    def _weights(self, fitted: Floats) -> Floats:
        if self.kind != "predictive":
            return np.ones(1)
        return fitted if self.weights is None else self.weights

    def _together(self, group: Together, points: Floats, weights: Floats) -> Floats:
        limits, unit = [], group.smoothing.model.observations.weight_unit
        for part in group.parts(len(points)):
            new = None
            if self.kind == "predictive":
                with np.errstate(divide="ignore"):
                    new = NewRows(np.arange(len(points)), unit[part] / weights[:, part])
            tail = arguments.tail(self.prob)
            limits.append(
                group.distribution(part).limits(_own(points, part), self.deriv, tail, new)
            )
            if new is not None:
                limits[-1][:, np.isnan(new.variance)] = np.nan
        return np.concatenate(limits, axis=-1)

    def _alone(self, post: Posterior, number: int) -> Any:
        band = post.band(
            self.query,
            prob=self.prob,
            kind=self.kind,
            simultaneous=self.simultaneous,
            deriv=self.deriv,
            weights=self.weights,
            rng=self.seed,
        )
        return band.mean, band.lower, band.upper


@dataclass(frozen=True, eq=False)
class Sample(AtPoints):
    """`Curve.draws`. Each curve has its own stream, whatever block it is in."""

    size: int
    seed: int

    def shape(self, rows: int) -> tuple[int, ...]:
        return (self.size, *super().shape(rows))

    def _stacks(self, group: Together) -> bool:
        return False

    def _alone(self, post: Posterior, number: int) -> Floats:
        return post.draws(
            self.query, self.size, self.deriv, np.random.default_rng([self.seed, number])
        )


@dataclass(frozen=True)
class Parameter(Question):
    """Quantiles of lam, df or sigma. With no `probs`, its mean and sd."""

    name: str
    probs: tuple[float, ...] = ()

    def shape(self, rows: int) -> tuple[int, ...]:
        return (len(self.probs) or 2,)

    def answer(self, block: Fitted) -> Floats:
        out = np.full((len(block.panel), *self.shape(0)), np.nan)
        for group in block.together:
            out[group.curves] = self._of(group.smoothing).T
        for curve, post in block.alone.items():
            if self.name != "sigma" or block.reasons[curve] is None:
                out[curve] = self._of(post._smoothing)
        return out

    def _of(self, smoothing: Smoothing) -> Floats:
        marginal: Marginal = getattr(smoothing, self.name)
        if self.probs:
            return marginal._quantiles(np.array(self.probs))
        return np.array(np.broadcast_arrays(*marginal._moments()))


@dataclass(frozen=True)
class SummaryRow(Question):
    """The number of usable rows, each parameter's median and interval, and what is wrong."""

    prob: float
    dtype = np.dtype(
        [
            ("rows", np.intp),
            *((name + end, float) for end in _ENDS for name in PARAMETERS),
            ("reason", object),
        ]
    )

    def shape(self, rows: int) -> tuple[int, ...]:
        return ()

    def answer(self, block: Fitted) -> np.ndarray:
        out = np.empty(len(block.panel), self.dtype)
        tail = arguments.tail(self.prob)
        out["rows"], out["reason"] = block.n_rows, block.reasons
        for name in PARAMETERS:
            quantiles = Parameter(name, (0.5, tail, 1 - tail)).answer(block)
            for end, values in zip(_ENDS, quantiles.T, strict=True):
                out[name + end] = values
        return out
