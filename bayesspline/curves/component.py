"""The result for one curve of a larger model."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.base import Basis
from bayesspline.curves import bands, derived, export
from bayesspline.curves.curve import Curve, Seed
from bayesspline.curves.distribution import Batch, CurveDistribution
from bayesspline.curves.marginals import Marginal, Sampled
from bayesspline.curves.sampled import DrawnDistribution, choose_draws
from bayesspline.curves.summary import Summary, tabulate
from bayesspline.curves.support import Support
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, read_column
from bayesspline.data.query import Query

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Domain:
    """Where a curve lives: its rows, their axis, the names of x and the curve, and its basis.

    Curves with equal `draws` are known through the same draws of one model, along one x.
    """

    rows: Query
    axis: Axis
    labels: tuple[str, str]
    basis: Basis | None
    draws: Hashable = None


class SampledCurve(Curve):
    """The posterior of one curve in a PyMC or additive model, with all the calls of `Curve`.

    Curves of one model combine draw by draw: ``a + b``, ``a - b``, ``2 * a + 1``, `map` and
    `relative_to` each give another such curve.
    """

    # NumPy's numbers then leave arithmetic with a curve to the curve.
    __array_ufunc__ = None

    def __init__(
        self,
        distribution: CurveDistribution,
        domain: Domain,
        scalars: Mapping[str, Floats],
        notes: Sequence[str] = (),
        points: tuple[Floats, Floats] | None = None,
        predicts: bool = False,
    ) -> None:
        self._distribution, self._domain, self._scalars = distribution, domain, scalars
        self._axis, self._labels, self._basis = domain.axis, domain.labels, domain.basis
        self._notes, self._points, self._predicts = notes, points, predicts

    @classmethod
    def of_function(
        cls,
        function: Callable[[Floats], Floats],
        size: int,
        x: Floats,
        axis: Axis,
        labels: tuple[str, str],
        draws: Hashable,
        support: Support = Support(),
    ) -> SampledCurve:
        """The curve whose `size` draws a function gives, with rows at x.

        :meta private:
        """
        rows = Query.of(read_column(axis.restore(x), "x"), x)
        places = np.unique(np.quantile(rows.points, np.linspace(0, 1, 33)))
        domain = Domain(rows, axis, labels, None, (draws, labels[0]))
        return cls(derived.Evaluated(function, places, size, support), domain, {})

    @property
    def _rows(self) -> Query:
        return self._domain.rows

    def _scatter(self) -> tuple[Floats, Floats] | None:
        period = self._basis and self._basis.period
        if self._points is None or not period:
            return self._points
        (x, y), first = self._points, self._knots[0]
        return first + (x - first) % period, y

    def _noise(self, weights: Floats | None, at_rows: bool) -> Floats:
        if not self._predicts:
            return super()._noise(weights, at_rows)
        return np.ones(1) if weights is None else 1 / weights

    def _sample(
        self, points: Floats, deriv: int, size: int, rng: Seed
    ) -> tuple[Iterator[Batch], Ints]:
        held = self._distribution.size
        chosen = choose_draws(held, size, rng)
        counts = np.bincount(chosen, minlength=held)
        batches = self._distribution.sample_nodes(points, deriv, counts, np.random.default_rng(rng))
        return batches, np.argsort(chosen, kind="stable")

    def _widened(
        self, limits: Floats, draws: Iterator[Floats], prob: float, values_at: Floats | None
    ) -> Floats:
        own = self._distribution
        if values_at is None or not isinstance(own, DrawnDistribution) or own.support == Support():
            return super()._widened(limits, draws, prob, values_at)
        _, least, greatest = own.limits(values_at, 0, 0.0, None)
        return bands.widen_within(own.support, (least.min(), greatest.max()), limits, draws, prob)

    def _plotted_range(self) -> tuple[float, float]:
        low, high = super()._plotted_range()
        period = self._basis and self._basis.period
        return low, min(high, low + period) if period else high

    def _why_rough(self, order: int) -> str:
        if isinstance(self._distribution, derived.Derived):
            return derived.NO_DERIVATIVE.format(order)
        return super()._why_rough(order)

    @property
    def _drawn(self) -> DrawnDistribution:
        if not isinstance(self._distribution, DrawnDistribution):
            raise TypeError(
                "A curve that was integrated out has no fixed draws to combine. Work on its "
                "draws(), or use Spline."
            )
        return self._distribution

    def _derive(
        self, distribution: DrawnDistribution, label: str, domain: Domain | None = None
    ) -> SampledCurve:
        domain = replace(domain or self._domain, labels=(self._labels[0], label))
        return SampledCurve(distribution, domain, {})

    @property
    def _operand(self) -> str:
        """The label, in brackets if it is a sum."""
        label = self._labels[1]
        return f"({label})" if " + " in label or " - " in label else label

    def _plus(self, other: Any, sign: float) -> SampledCurve:
        start = f"{self._labels[1]} {'+' if sign > 0 else '-'}"
        if arguments.is_number(other):
            return self._derive(
                derived.Affine(self._drawn, shift=sign * other), f"{start} {other:g}"
            )
        if not isinstance(other, SampledCurve):
            return NotImplemented
        first, second = self._drawn, derived.Affine(other._drawn, sign)
        ours, theirs = self._domain, other._domain
        if ours.draws is None or (ours.draws, ours.axis.kind) != (theirs.draws, theirs.axis.kind):
            raise ValueError(
                "Curves combine only if they come from one fit or trace, and share their x."
            )
        total = derived.Sum(first, second, ours.axis.epoch_offset - theirs.axis.epoch_offset)
        # A sum repeats only if both its parts do, with one period.
        periods = [domain.basis and domain.basis.period for domain in (ours, theirs)]
        domain = ours if periods[0] == periods[1] else replace(ours, basis=None)
        return self._derive(total, f"{start} {other._operand}", domain)

    def __add__(self, other: Any) -> SampledCurve:
        return self._plus(other, 1.0)

    def __sub__(self, other: Any) -> SampledCurve:
        return self._plus(other, -1.0)

    def __rsub__(self, other: Any) -> SampledCurve:
        return (-self)._plus(other, 1.0)

    def __mul__(self, factor: Any) -> SampledCurve:
        if not arguments.is_number(factor):
            return NotImplemented
        return self._derive(derived.Affine(self._drawn, factor), f"{factor:g} * {self._operand}")

    def __truediv__(self, divisor: Any) -> SampledCurve:
        return self * (1 / divisor) if arguments.is_number(divisor) else NotImplemented

    def __neg__(self) -> SampledCurve:
        return self._derive(derived.Affine(self._drawn, -1.0), f"-{self._operand}")

    __radd__, __rmul__ = __add__, __mul__

    def map(self, function: Callable[[Floats], Floats]) -> SampledCurve:
        """Return the curve whose draws are a function of this one's, such as a rate from its log.

        Parameters
        ----------
        function
            It takes an array, and acts on each value alone, as `numpy.exp` does.
        """
        if not callable(function):
            raise TypeError(f"map needs a function, such as numpy.exp, not {function!r}.")
        name = getattr(function, "__name__", "")
        label = f"{name if name.isidentifier() else 'function'}({self._labels[1]})"
        return self._derive(derived.Mapped(self._drawn, function), label)

    def relative_to(self, x0: Any) -> SampledCurve:
        """Return f(x) - f(x0), whose band closes at x0. After `map` with exp it is a ratio.

        Parameters
        ----------
        x0
            The reference value of x.
        """
        (reference,) = self._drawn.at(np.array([self._axis.number(x0, "x0")]), 0)
        label = f"{self._operand} relative to {x0}"
        return self._derive(derived.Affine(self._drawn, shift=-reference), label)

    def _scalar(self, name: str) -> Marginal:
        if name not in self._scalars:
            raise AttributeError(
                f"This curve has no single {name}. It has: {', '.join(self._scalars) or 'none'}."
            )
        return Sampled(self._scalars[name])

    @property
    def amplitude(self) -> Marginal:
        """The posterior of the prior sd of the penalised part, root mean square over the rows."""
        return self._scalar("amplitude")

    @property
    def lam(self) -> Marginal:
        """The posterior of lam. Where there is no sigma, it is taken as 1."""
        return self._scalar("lam")

    @property
    def df(self) -> Marginal:
        """The posterior of the effective degrees of freedom, where they are defined."""
        return self._scalar("df")

    @property
    def sigma(self) -> Marginal:
        """The posterior of the noise's sd, where there is one."""
        return self._scalar("sigma")

    def summary(self, prob: float = 0.95) -> Summary:
        """Summarise the curve's hyperparameters.

        Parameters
        ----------
        prob
            The probability of the intervals.
        """
        facts = {"curve": "a knot at every x" if self._basis is None else repr(self._basis)}
        if isinstance(self._distribution, derived.Derived):
            facts = {"curve": f"made from others, in each of {self._distribution.size:,} draws"}
        marginals = {name: Sampled(draws) for name, draws in self._scalars.items()}
        return tabulate(f"Posterior of {self._labels[1]}", facts, marginals, prob, self._notes)

    def to_arviz(self, size: int = 4000, *, x: Any = None, rng: Seed = 0) -> "xr.DataTree":
        """Return draws of the curve, as `f`, in the form that ArviZ reads.

        They keep the order of the sampler's draws, and repeat beyond their number, so that ArviZ's
        diagnostics still apply.

        Parameters
        ----------
        size
            The number of draws, which is rounded up to fill four chains.
        x
            The points. The default is the rows.
        rng
            A seed or a generator.
        """
        query = self._query(x)
        curves, nodes = self._draws(query, export.whole_chains(size), 0, rng)
        draws = {"posterior": {"f": curves[np.argsort(nodes, kind="stable")]}}
        constants = {"constant_data": {"x": query.column.values}}
        return export.data_tree(draws, constants, "point", {}, {})
