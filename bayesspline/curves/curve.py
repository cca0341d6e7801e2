"""The calls that every fitted curve answers, exact or sampled."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.base import Basis
from bayesspline.curves import bands
from bayesspline.curves.bands import Band
from bayesspline.curves.distribution import Batch, CurveDistribution, NewRows, gather
from bayesspline.curves.marginals import Fixed, Marginal, Sampled
from bayesspline.curves.peak import Peak, one_cycle, sample_peaks
from bayesspline.curves.summary import Summary
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, check_aligned
from bayesspline.data.observations import read_weights
from bayesspline.data.query import Query

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from scipy.interpolate import PPoly

_FARTHEST = 1e20

type Seed = int | np.random.Generator | None


def needs_weights() -> ValueError:
    """The error for a weighted fit's predictive band at new x."""
    return ValueError(
        "This fit is weighted, so a predictive band at new x needs the weights of the new "
        "observations. Pass weights=, such as weights=1."
    )


class Curve(ABC):
    """The posterior of one curve.

    Wherever a method takes `x`, it may be unsorted, tied or missing in places, and results come
    back in its order, with NaN where it is missing. ``x=None`` means the rows that were fitted.
    Derivatives and integrals over dates are per day.
    """

    _distribution: CurveDistribution
    # None for a knot at every x.
    _basis: Basis | None
    _axis: Axis
    _labels: tuple[str, str]

    @property
    @abstractmethod
    def _rows(self) -> Query:
        """The x of the rows that were fitted."""

    @property
    def _knots(self) -> Floats:
        """The sorted distinct x that informed the curve."""
        return self._rows.points

    def _scatter(self) -> tuple[Floats, Floats] | None:
        """Points to draw behind the curve."""
        return None

    def _noise(self, weights: Floats | None, at_rows: bool) -> Floats:
        """The variance of new observations, in units of the distribution's sigma^2."""
        raise ValueError('This curve has no noise of its own, so it has no kind="predictive" band.')

    def _distribution_of(self, kind: str) -> CurveDistribution:
        """The distribution whose quantiles make a band of this kind."""
        if kind == "confidence":
            raise ValueError(
                'kind="confidence" needs one lam. Fit with a number or a criterion, such as '
                'lam="gcv".'
            )
        return self._distribution

    @abstractmethod
    def summary(self, prob: float = 0.95) -> Summary:
        """Summarise the fit, with intervals of probability `prob`."""

    @abstractmethod
    def to_arviz(self) -> "xr.DataTree":
        """Return draws in the form that ArviZ reads."""

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _query(self, x: Any) -> Query:
        if isinstance(x, Query):
            return x
        query = self._rows if x is None else Query.of(*self._axis.read(x, "x"))
        self._check_reach(query.points[[0, -1]] if len(query.points) else query.points)
        return query

    def _check_reach(self, points: Floats) -> None:
        if len(knots := self._knots) < 2:
            return
        reach = np.abs(points - knots[0]).max(initial=0) / (knots[-1] - knots[0])
        if reach > _FARTHEST:
            raise ValueError(
                f"x lies {reach:.0e} ranges from the data, and the limit is {_FARTHEST:.0e}."
            )

    def _random_deriv(self, deriv: Any) -> int:
        """Check a derivative whose uncertainty is asked for."""
        order = arguments.whole("deriv", deriv, 0)
        if order > self._distribution.smoothness:
            raise ValueError(self._why_rough(order))
        return order

    def _why_rough(self, order: int) -> str:
        if self._basis is None:
            remedy = (
                f"penalty={order + 1}" if order < 3 else f"a BSpline basis of degree {order + 2}"
            )
            fault = f"derivative {order} has a mean but no finite variance"
            return f"With penalty={self._distribution.smoothness + 1}, {fault}. Fit with {remedy}."
        return f"A basis of degree {self._basis.degree} has no derivative {order}. Raise `degree`."

    def _at(self, x: Any, method: str, deriv: int) -> Any:
        query = self._query(x)
        values = query.in_order(
            getattr(self._distribution, method)(query.points, deriv)
            if len(query.points)
            else np.empty(0)
        )
        return values[0] if len(values) == 1 and x is not None and np.ndim(x) == 0 else values

    def mean(self, x: Any = None, deriv: int = 0) -> Floats:
        """Return the posterior mean.

        Parameters
        ----------
        x
            The points. One number gives one number.
        deriv
            The order of the derivative.
        """
        return self._at(x, "mean", arguments.whole("deriv", deriv, 0))

    def sd(self, x: Any = None, deriv: int = 0) -> Floats:
        """Return the posterior standard deviation, which is ``inf`` where there is none.

        Parameters
        ----------
        x
            The points. One number gives one number.
        deriv
            The order of the derivative.
        """
        return self._at(x, "sd", self._random_deriv(deriv))

    def prob_rising(self, x: Any = None) -> Floats:
        """Return the probability that the slope is positive.

        Parameters
        ----------
        x
            The points. One number gives one number.
        """
        return self._at(x, "prob_positive", self._random_deriv(1))

    def band(
        self,
        x: Any = None,
        *,
        prob: float = 0.95,
        kind: str = "credible",
        simultaneous: bool = False,
        deriv: int = 0,
        weights: Any = None,
        rng: Seed = 0,
    ) -> Band:
        """Return the mean with equal-tailed limits.

        Parameters
        ----------
        x
            The points.
        prob
            The probability between the limits.
        kind
            "credible" for the curve, "predictive" for a new observation, or "confidence" for
            the sampling variance of the estimate at one lam.
        simultaneous
            Whether the band holds at all the points at once. It is then simulated.
        deriv
            The order of the derivative.
        weights
            For a predictive band, the weights of the new observations: one, or one per point.
            A weighted fit needs them at new x.
        rng
            The seed of a simultaneous band.

        Returns
        -------
        Band
        """
        prob, deriv = self._check_band(prob, kind, deriv, weights)
        distribution, query, new = self._distribution_of(kind), self._query(x), None
        if kind == "predictive":
            check_aligned({"x": x, "weights": weights})
            rows, new = self._new_rows(query, weights, x is None)
        if arguments.flag("simultaneous", simultaneous):
            size = bands.simultaneous_size(prob, len(query.points if new is None else new.place))
        limits = np.empty((3, 0))
        if len(query.points):
            limits = distribution.limits(query.points, deriv, arguments.tail(prob), new)
            if simultaneous:
                draws = self._simulate(distribution, query.points, deriv, new, size, rng)
                values_at = query.points if new is None and not deriv else None
                limits = self._widened(limits, draws, prob, values_at)
        if new is None:
            mean, lower, upper = map(query.in_order, limits)
        else:
            mean, lower, upper = out = np.full((3, len(query)), np.nan)
            out[:, rows] = limits
        return Band(query.given(), mean, lower, upper, prob, kind, bool(simultaneous))

    def _widened(
        self, limits: Floats, draws: Iterator[Floats], prob: float, values_at: Floats | None
    ) -> Floats:
        """Simultaneous limits. `values_at` has the points, but not for slopes or new rows."""
        return bands.widen(limits, draws, prob)

    def _simulate(
        self,
        distribution: CurveDistribution,
        points: Floats,
        deriv: int,
        new: NewRows | None,
        size: int,
        rng: Seed,
    ) -> Iterator[Floats]:
        """Stream the draws that a simultaneous band must hold."""
        rng = np.random.default_rng(rng)
        if new is None:
            return (batch.curves for batch in distribution.sample(points, deriv, size, rng))
        # A row of weight 0 has infinite limits, whatever is drawn for it.
        return self._sample_rows(
            points, new._replace(variance=np.nan_to_num(new.variance, posinf=0.0)), size, rng
        )

    def _sample_rows(
        self, points: Floats, new: NewRows, size: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        return bands.sample_rows(self._distribution, points, new, size, rng)

    def _check_band(self, prob: Any, kind: Any, deriv: Any, weights: Any) -> tuple[float, int]:
        """Check the arguments of `band` that do not depend on x. Returns prob and deriv."""
        prob = arguments.probability(prob)
        deriv = self._random_deriv(deriv)
        self._distribution_of(
            arguments.one_of("kind", kind, ["credible", "predictive", "confidence"])
        )
        if kind == "predictive" and deriv:
            raise ValueError('A derivative is never observed. Use kind="credible" with deriv.')
        if kind != "predictive" and weights is not None:
            raise ValueError(
                'weights are those of new observations, so they need kind="predictive".'
            )
        return prob, deriv

    def _new_rows(self, query: Query, weights: Any, at_rows: bool) -> tuple[np.ndarray, NewRows]:
        """The queried rows that can be predicted, in order of x, and their noise."""
        variance = self._noise(None if weights is None else read_weights(weights), at_rows)
        if len(variance) not in (1, len(query)):
            raise ValueError(
                f"weights has length {len(variance)}. Give one weight, or one for each of the "
                f"{len(query)} points."
            )
        variance = np.broadcast_to(variance, len(query))
        places = query.places
        rows = np.argsort(places, kind="stable")
        rows = rows[(places[rows] >= 0) & ~np.isnan(variance[rows])]
        return rows, NewRows(places[rows], variance[rows])

    def draws(self, x: Any = None, size: int = 1000, deriv: int = 0, rng: Seed = None) -> Floats:
        """Return joint draws of the curve, of shape (size, len(x)).

        Parameters
        ----------
        x
            The points.
        size
            The number of draws. The result may take up to 2 GB.
        deriv
            The order of the derivative.
        rng
            A seed or a generator. Curves of one model give joint draws for the same seed, and
            when neither has one.
        """
        return self._draws(self._query(x), size, self._random_deriv(deriv), rng)[0]

    def _draws(self, query: Query, size: Any, deriv: int, rng: Seed) -> tuple[Floats, Ints]:
        """Shuffled draws, and the node of the distribution from which each comes."""
        size = arguments.whole("size", size, 1)
        arguments.refuse_too_many(size, len(query), f"{len(query):,} points")
        if not len(query.points):
            return np.full((size, len(query)), np.nan), np.zeros(size, dtype=np.intp)
        batches, order = self._sample(query.points, deriv, size, rng)
        ordered = (batch._replace(curves=query.in_order(batch.curves)) for batch in batches)
        curves, _, nodes = gather(ordered, order, len(query))
        return curves, nodes

    def _sample(
        self, points: Floats, deriv: int, size: int, rng: Seed
    ) -> tuple[Iterator[Batch], Ints]:
        """A stream of draws, and the place of each in the result."""
        rng = np.random.default_rng(rng)
        order = rng.permutation(size)
        return self._distribution.sample(points, deriv, size, rng), order

    def _range(self, a: Any, b: Any) -> tuple[float, float]:
        """Two values of x, which default to the ends of the data."""
        return (
            self._knots[0] if a is None else self._axis.number(a, "a"),
            self._knots[-1] if b is None else self._axis.number(b, "b"),
        )

    def _grid(self, a: float, b: float) -> Floats:
        """Points from a to b that resolve the curve, also where the data are crowded."""
        inside = self._knots[slice(*np.searchsorted(self._knots, [a, b]))]
        return np.union1d(np.linspace(a, b, 401), inside[:: -(-len(inside) // self._detail) or 1])

    @property
    def _detail(self) -> int:
        """The number of points, spread as the data are, that show all of the curve's features."""
        return 400

    def integral(self, a: Any = None, b: Any = None) -> Marginal:
        """Return the posterior of the integral of the curve.

        Parameters
        ----------
        a, b
            The limits. The defaults are the ends of the data.
        """
        a, b = self._range(a, b)
        return (
            Fixed(0.0)
            if a == b
            else self._distribution.integral(min(a, b), max(a, b), np.sign(b - a))
        )

    def difference(self, a: Any, b: Any) -> Marginal:
        """Return the posterior of f(b) - f(a), the change from a to b.

        Parameters
        ----------
        a, b
            Two values of x.
        """
        a, b = self._range(a, b)
        return (
            Fixed(0.0)
            if a == b
            else self._distribution.difference(min(a, b), max(a, b), np.sign(b - a))
        )

    def peak(
        self, a: Any = None, b: Any = None, *, deriv: int = 0, size: int = 4000, rng: Seed = 0
    ) -> Peak:
        """Return the posteriors of the place and height of the curve's maximum, by simulation.

        Parameters
        ----------
        a, b
            The range in which to look. The defaults are the ends of the data. For a periodic
            curve, the default or a whole period means the one cycle around its first peak.
        deriv
            The order of the derivative: 1 finds the steepest rise.
        size
            The number of curves to simulate.
        rng
            The seed.
        """
        return self._extreme(1, a, b, deriv, size, rng)

    def trough(
        self, a: Any = None, b: Any = None, *, deriv: int = 0, size: int = 4000, rng: Seed = 0
    ) -> Peak:
        """Return the posteriors of the place and height of the curve's minimum, by simulation.

        Parameters
        ----------
        a, b, deriv, size, rng
            As for `peak`.
        """
        return self._extreme(-1, a, b, deriv, size, rng)

    def _extreme(self, sign: int, a: Any, b: Any, deriv: Any, size: Any, rng: Seed) -> Peak:
        low, high = self._range(a, b)
        if not low < high:
            raise ValueError("The range in which to look must have a < b.")
        deriv, size = self._random_deriv(deriv), arguments.whole("size", size, 1, 1_000_000)
        period = self._basis and self._basis.period
        if period and ((a is None and b is None) or high - low > period * (1 - 1e-9)):
            low, high = one_cycle(self._distribution, low, period, deriv, sign)
        grid, rng = self._grid(low, high), np.random.default_rng(rng)
        place, height = sample_peaks(self._distribution, grid, deriv, sign, size, rng)
        return Peak(Sampled(place, self._axis), Sampled(height))

    def to_scipy(self) -> "PPoly":
        """Return the posterior mean as a `scipy.interpolate.PPoly`. Dates are days since 1970."""
        polynomial = self._distribution.polynomial()
        polynomial.x = polynomial.x + self._axis.epoch_offset
        return polynomial

    def _plotted_range(self) -> tuple[float, float]:
        return self._range(None, None)

    def _plotted_band(self, x: Any, **options: Any) -> Band:
        return self.band(x, **options)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        x: Any = None,
        prob: float = 0.95,
        kind: str = "credible",
        simultaneous: bool = False,
        deriv: int = 0,
        data: bool = True,
        color: Any = None,
        label: str | None = None,
    ) -> "Axes":
        """Plot the data, the mean and a band.

        Parameters
        ----------
        ax
            The axes to draw on. The default is a new figure.
        x
            The points at which to draw the curve. The default covers the data.
        prob, kind, simultaneous, deriv
            As for `band`. A weighted fit's predictive band is for a row of the mean weight.
        data
            Whether to show the data. Beyond 20,000 rows they are shaded by density.
        color, label
            The colour of the curve and its data, and its name in the legend.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from bayesspline.curves import plots

        if x is None:
            x = self._axis.restore(self._grid(*self._plotted_range()))
        band = self._plotted_band(x, prob=prob, kind=kind, simultaneous=simultaneous, deriv=deriv)
        scatter = self._scatter() if arguments.flag("data", data) and not deriv else None
        return plots.curve(ax, band, scatter, self._axis, self._labels, deriv, color, label)
