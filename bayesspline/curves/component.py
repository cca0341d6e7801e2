"""The result for one curve of a larger model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.base import Basis
from bayesspline.curves import export
from bayesspline.curves.curve import Curve, Seed
from bayesspline.curves.distribution import Batch, CurveDistribution
from bayesspline.curves.marginals import Marginal, Sampled
from bayesspline.curves.sampled import choose_draws
from bayesspline.curves.summary import Summary, tabulate
from bayesspline.data.columns import Axis
from bayesspline.data.query import Query

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Domain:
    """Where a curve lives: its rows, their axis, the names of x and the curve, and its basis."""

    rows: Query
    axis: Axis
    labels: tuple[str, str]
    basis: Basis | None


class SampledCurve(Curve):
    """The posterior of one curve in a PyMC or additive model, with all the calls of `Curve`."""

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

    @property
    def _rows(self) -> Query:
        return self._domain.rows

    def _scatter(self) -> tuple[Floats, Floats] | None:
        return self._points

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

    def _scalar(self, name: str) -> Marginal:
        if name not in self._scalars:
            raise AttributeError(
                f"This curve has no single {name}. It has: {', '.join(self._scalars)}."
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
