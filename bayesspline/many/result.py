"""The result of `fit_many`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayesspline.arrays import Floats
from bayesspline.curves import bands
from bayesspline.curves.curve import Seed, needs_weights
from bayesspline.data import arguments
from bayesspline.data.observations import read_weights
from bayesspline.data.query import Query
from bayesspline.many import calls
from bayesspline.many.sources import Source
from bayesspline.single.posterior import Posterior
from bayesspline.single.report import counted

if TYPE_CHECKING:
    import pandas as pd


class Marginals:
    """The posterior of one number for each of many curves, such as `many.df`."""

    def __init__(self, source: Source, name: str) -> None:
        self._source, self._name = source, name

    def _evaluate(self, *probs: float) -> Any:
        return self._source.evaluate(calls.Parameter(self._name, probs))

    def _label(self, values: Any, **axes: Any) -> Any:
        return self._source.label(values, self._name, axes)

    def mean(self) -> Any:
        """Return each curve's posterior mean."""
        return self._label(self._evaluate()[..., 0])

    def sd(self) -> Any:
        """Return each curve's posterior standard deviation."""
        return self._label(self._evaluate()[..., 1])

    def median(self) -> Any:
        """Return each curve's posterior median."""
        return self.quantile(0.5)

    def quantile(self, prob: ArrayLike) -> Any:
        """Return each curve's posterior quantiles.

        Parameters
        ----------
        prob
            One probability, or several for a last axis, strictly between 0 and 1.
        """
        probs = arguments.probabilities(prob)
        values = self._evaluate(*probs)
        return self._label(values, quantile=probs) if np.ndim(prob) else self._label(values[..., 0])

    def interval(self, prob: float = 0.95) -> tuple[Any, Any]:
        """Return the lower ends and the upper ends of the equal-tailed intervals.

        Parameters
        ----------
        prob
            The probability inside each.
        """
        tail = arguments.tail(prob)
        values = self._evaluate(tail, 1 - tail)
        return self._label(values[..., 0]), self._label(values[..., 1])

    def __repr__(self) -> str:
        return f"<Marginals: {self._name} of {counted(math.prod(self._source.shape), 'curve')}>"


@dataclass(frozen=True, repr=False, eq=False)
class Bands(bands.Band):
    """A `Band` for each of many curves. `mean`, `lower` and `upper` have the curves leading."""

    _source: Source
    _at_rows: bool

    def to_frame(self) -> "pd.DataFrame":
        """Return a long table, indexed by curve, with the columns x, mean, lower and upper.

        If the curves have a dimension named x, the first column is "x (points)".
        """
        import pandas as pd

        mean, lower, upper = self._source.computed(self.mean, self.lower, self.upper)
        places = np.broadcast_to(np.arange(self.x.size).reshape(self.x.shape), mean.shape)
        index = self._source.row_labels(mean.shape[-1], self._at_rows)
        columns = {
            "x (points)" if "x" in index.names else "x": self.x.ravel()[places.ravel()],
            "mean": mean,
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    def __repr__(self) -> str:
        return f"<Bands: {self.label}s of shape {self.mean.shape}>"


class Posteriors:
    """The posteriors of many curves. `fit_many` makes it.

    Its methods mirror those of `Curve`, with the curves leading, and NaN for a curve that could not
    be fitted. A DataArray gives DataArrays, and a Dask array gives lazy results. For a long table,
    ``x=None`` gives a last axis of the table's rows, in place of the curves and the points.

    For any other call, ``many[key]`` is one curve's `Posterior`, and `items` gives them all. The
    key is a position, or a label in a table. For a DataArray it may also be a dict of coordinates.
    """

    def __init__(self, source: Source, probe: Posterior) -> None:
        self._source = source
        # A fit with the same arguments, which checks those of each call before any curve gets it.
        self._probe = probe

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes of the results."""
        return self._source.shape

    @property
    def labels(self) -> "pd.Index":
        """The curves' labels, in the order of the results."""
        return self._source.index()

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, key: Any) -> Posterior:
        return self._posterior(self._source.locate(key))

    def __contains__(self, label: Any) -> bool:
        return label in self.labels

    def __iter__(self) -> Iterator[Posterior]:
        return map(self._posterior, np.ndindex(self.shape))

    def items(self) -> Iterator[tuple[Any, Posterior]]:
        """Yield the label and the `Posterior` of each curve that can be fitted."""
        for label, place in zip(self.labels, np.ndindex(self.shape), strict=True):
            try:
                post = self._source.fit(place)
            except ValueError:
                continue
            yield label, post

    def _posterior(self, place: tuple[int, ...]) -> Posterior:
        try:
            return self._source.fit(place)
        except ValueError as error:
            label = self.labels[np.ravel_multi_index(place, self.shape, "wrap")]
            raise ValueError(f"Curve {label}: {error} items() skips such curves.") from None

    def __repr__(self) -> str:
        x, y = self._source.plan.labels
        lam = self._probe._smoothing.description
        return f"<Posteriors: {counted(len(self), 'curve')} of {y} on {x}; lam {lam}>"

    def _query(self, x: Any) -> Query | None:
        return None if x is None else self._probe._query(x)

    def _evaluate(self, call: calls.AtPoints, x: Any, name: str, **axes: Any) -> Any:
        values = self._source.evaluate(call)
        if x is not None and np.ndim(x) == 0 and not axes:
            return self._source.label(values[..., 0], name, {})
        return self._source.label(values, name, axes | {"point": call.query})

    def mean(self, x: Any = None, deriv: int = 0) -> Any:
        """Return the posterior means, of shape (curves, points).

        Parameters
        ----------
        x
            The points, for all curves. The default is each curve's own rows, gaps included.
        deriv
            The order of the derivative.
        """
        call = calls.AtPoints("mean", self._query(x), arguments.whole("deriv", deriv, 0))
        return self._evaluate(call, x, self._source.plan.labels[1])

    def sd(self, x: Any = None, deriv: int = 0) -> Any:
        """Return the posterior standard deviations, of shape (curves, points).

        Parameters
        ----------
        x, deriv
            As for `mean`.
        """
        call = calls.AtPoints("sd", self._query(x), self._probe._random_deriv(deriv))
        return self._evaluate(call, x, "sd")

    def prob_rising(self, x: Any = None) -> Any:
        """Return the probabilities that the slope is positive, of shape (curves, points).

        Parameters
        ----------
        x
            As for `mean`.
        """
        call = calls.AtPoints("prob_positive", self._query(x), self._probe._random_deriv(1))
        return self._evaluate(call, x, "prob_rising")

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
    ) -> Bands:
        """Return each curve's mean with equal-tailed limits.

        Parameters
        ----------
        x, prob, kind, simultaneous, deriv, rng
            As for `Curve.band`. A simultaneous band holds for one curve at a time.
        weights
            For a predictive band, the weight of new observations: one, or one per point of x.

        Returns
        -------
        Bands
        """
        source, query = self._source, self._query(x)
        prob, deriv = self._probe._check_band(prob, kind, deriv, weights)
        if kind == "predictive":
            weights = self._new_weights(weights, query)
        if arguments.flag("simultaneous", simultaneous) and query is not None:
            bands.simultaneous_size(prob, len(query.points))
        seed = int(rng) if isinstance(rng, int | np.integer) else _seed(rng)
        options = {"prob": prob, "kind": kind, "simultaneous": simultaneous, "weights": weights}
        values = source.evaluate(calls.Limits("limits", query, deriv, options | {"rng": seed}))
        mean, lower, upper = (
            source.label(values[..., row, :], name, {"point": query})
            for row, name in enumerate(["mean", "lower", "upper"])
        )
        points = source.column.given().copy() if query is None else query.given()
        return Bands(points, mean, lower, upper, prob, kind, bool(simultaneous), source, x is None)

    def _new_weights(self, weights: Any, query: Query | None) -> Floats | None:
        if weights is None:
            if query is not None and self._source.common_weight is None:
                raise needs_weights()
            return None if query is None else np.array([self._source.common_weight])
        weights = read_weights(weights)
        if len(weights) not in (1, 1 if query is None else len(query)):
            raise ValueError(
                f"weights has length {len(weights)}. Give one weight, or x and one for each point."
            )
        return weights

    def draws(self, x: Any = None, size: int = 1000, deriv: int = 0, rng: Seed = None) -> Any:
        """Return joint draws of each curve, of shape (curves, size, points).

        Parameters
        ----------
        x, deriv
            As for `mean`.
        size
            The number of draws of each curve.
        rng
            A seed or a generator.
        """
        size = arguments.whole("size", size, 1)
        deriv = self._probe._random_deriv(deriv)
        call = calls.Draws("sample", self._query(x), deriv, size, _seed(rng))
        return self._evaluate(call, x, self._source.plan.labels[1], draw=None)

    @property
    def lam(self) -> Marginals:
        """The posteriors of lam."""
        return Marginals(self._source, "lam")

    @property
    def df(self) -> Marginals:
        """The posteriors of the effective degrees of freedom."""
        return Marginals(self._source, "df")

    @property
    def sigma(self) -> Marginals:
        """The posteriors of the noise's sd, for a row of weight 1."""
        return Marginals(self._source, "sigma")

    def summary(self, prob: float = 0.95) -> "pd.DataFrame":
        """Return a table with a row for each curve. With Dask, this computes.

        Parameters
        ----------
        prob
            The probability of the intervals.

        Returns
        -------
        pandas.DataFrame
            The number of usable `rows`; the medians `lam`, `df` and `sigma`; their intervals, as
            in `df_lower` and `df_upper`; and the `reason` for a curve's NaN, or else nothing.
        """
        import pandas as pd

        call = calls.SummaryRow(arguments.tail(prob))
        (rows,) = self._source.computed(self._source.evaluate(call))
        return pd.DataFrame(rows.ravel(), self.labels).astype({"reason": "string"})


def _seed(rng: Seed) -> int:
    return int(np.random.default_rng(rng).integers(2**63))
