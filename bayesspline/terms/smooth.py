"""A curve in a basis, with Omega as its prior precision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.base import DEFAULT_SIZE, Basis, bind
from bayesspline.basis.evened import EvenedSpline
from bayesspline.basis.penalties import Difference
from bayesspline.basis.powers import Polynomial
from bayesspline.basis.splines import BSpline, PeriodicSpline
from bayesspline.curves.sampled import SampledSpline
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, read_column
from bayesspline.solvers.spectral.modes import Modes
from bayesspline.terms.base import Flexible, Input, Inputs, Setting, Values
from bayesspline.terms.priors import Prior, Scale

_GROUP_SIZE, _REFINABLE_SIZE = 10, 20
# The sd of the weak prior on an unpenalised function with a mean square of 1.
_WEAK_SD = 1.0


def _default_size(setting: Setting) -> int:
    if setting.grouped:
        return _GROUP_SIZE
    if setting.refinable:
        return _REFINABLE_SIZE
    # At this rate the basis's bias stays below the error of a cubic spline as n grows.
    return max(DEFAULT_SIZE, round(10 * len(setting.weights) ** (2 / 9)))


def _distinct(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The sorted distinct x, and the sum of the weights at each."""
    if weights.min() == weights.max():
        points, counts = np.unique(x, return_counts=True)
        return points, counts * weights[0]
    points, place = np.unique(x, return_inverse=True)
    return points, np.bincount(place, weights)


def on_axis(axis: Axis, given: Input, label: str) -> Floats:
    """An input of the term `label`, as numbers."""
    x = axis.read(given.values, given.text)[1]
    if np.isnan(x).any():
        raise ValueError(f"In {label}, {given.text} is undefined in some rows.")
    return x


@dataclass(frozen=True, eq=False)
class Smooth(Flexible):
    """``s(x)``. Its columns are the unpenalised functions of `modes`, and then the penalised ones.

    Attributes
    ----------
    unit
        What the columns are divided by, to allow for the size of what multiplies them.
    """

    x_label: str
    basis: Basis
    modes: Modes
    unit: float = 1.0

    @classmethod
    def learn(
        cls,
        setting: Setting,
        *,
        n_basis: int | None = None,
        basis: Any = None,
        penalty: Any = None,
        period: Any = None,
        lam: float | None = None,
        df: float | None = None,
    ) -> Self:
        if basis is not None and (n_basis is not None or period is not None):
            raise ValueError(
                "In s(), basis= fixes the size and the period. Give them to the basis."
            )
        lam = None if lam is None else arguments.positive("lam", lam)
        df = None if df is None else arguments.positive("df", df)
        if df and (lam or setting.grouped):
            raise ValueError("In s(), df= goes with neither lam= nor groups=.")
        options = {
            "df": df,
            "n_basis": n_basis,
            "basis": basis,
            "penalty": penalty,
            "period": period,
            "lam": lam,
        }
        x_label, given = setting.inputs["x"]
        axis = Axis.of(read_column(given, x_label))
        x = on_axis(axis, setting.inputs["x"], setting.label)
        size = max(_default_size(setting), round(3 * (df or 0)))
        return cls.at(x, x_label, axis, setting, options, size)

    @classmethod
    def at(
        cls, x: Floats, x_label: str, axis: Axis, setting: Setting, options: Any, size: int
    ) -> Self:
        """The curve for some numbers on an axis, with `size` functions unless `options` say."""
        options = dict.fromkeys(["n_basis", "basis", "penalty", "period", "lam", "df"]) | options
        points, weights = _distinct(x, setting.weights)
        seen = weights > 0
        if len(points) < 2:
            raise ValueError(f"In {setting.label}, {x_label} is constant, so it has no curve.")
        if np.count_nonzero(seen) <= 2 < len(points) or np.count_nonzero(seen) < 2:
            # So few places cannot say how large a curve's bends are, so all the rows do.
            seen, weights = np.full(len(points), True), weights + weights.mean()
        if options["basis"] is None and options["n_basis"] is None:
            points, weights, seen = points[seen], weights[seen], seen[seen]
        basis = _basis(points, axis, setting.refinable, size, **options)
        modes = Modes.of(basis, points[seen], weights[seen], setting.center)
        penalised = np.repeat([0.0, 1.0], [modes.unpenalised.shape[1], modes.penalised.shape[1]])
        prior = Prior.weak(np.full(len(penalised), _WEAK_SD))
        if options["lam"] is not None:
            prior = replace(prior, fixed=penalised * options["lam"] / modes.unit / setting.lam_unit)
        elif options["df"] is not None:
            least, most = np.sum(penalised == 0), min(len(penalised), seen.sum() - setting.center)
            if not least < options["df"] < most:
                raise ValueError(
                    f"In {setting.label}, df must lie between {least} and {most}. For a straight "
                    f"line, write {x_label} alone."
                )
            prior = replace(prior, fixed=penalised)
        elif penalised.any():
            amplitude = Scale(f"{setting.label} amplitude", setting.prior_scale)
            prior = prior.with_scale(amplitude, penalised)
        distinct = basis.ppform.distinct(points[seen])
        setting = replace(setting, inputs={}, weights=np.empty(0))
        return cls(setting.label, prior, distinct, setting, options, 1, x_label, basis, modes)

    @cached_property
    def functions(self) -> Floats:
        """The columns, as combinations of the functions of the basis's pp-form."""
        modes = np.hstack([self.modes.unpenalised, self.modes.penalised])
        return self.basis.space.expand(modes) / self.unit

    def read(self, inputs: Inputs) -> Values:
        return Values(on_axis(self.basis.axis, inputs["x"], self.label))

    def columns(self, values: Values) -> Floats:
        return self.basis.ppform.evaluate(values.x, self.functions)

    @property
    def column_names(self) -> Sequence[str]:
        powers = range(self.setting.center, self.setting.center + self.width)
        return [("level", "slope")[k] if k < 2 else f"power {k}" for k in powers]

    @property
    def smooth(self) -> Smooth:
        return self

    @property
    def n_basis(self) -> int:
        return self.basis.n_basis

    def positions(self, values: Values) -> Floats:
        basis = self.basis
        x = basis.ppform.wrap(values.x)
        return np.round((x - basis.breaks[0]) / basis.period, 6) % 1 if basis.period else x

    def tail_columns(self, values: Values) -> Floats | None:
        tails = self.basis.tails
        if tails is None or not tails.beyond(values.x).any():
            return None
        return tails.columns(values.x) / self._tail_unit

    @property
    def _tail_unit(self) -> float:
        return float(self.unit * self.modes.unit**0.5)

    def refined(self, values: Values, weights: Floats, factor: int) -> Smooth | None:
        if self.is_saturated or not self.has_default_size:
            return None
        setting, size = replace(self.setting, weights=weights), factor * self.basis.n_basis
        larger = self.at(values.x, self.x_label, self.basis.axis, setting, self.options, size)
        return replace(larger, growth=factor * self.growth)

    def sampled(self, stable: Floats, amplitude: Floats, seed: tuple[int, ...]) -> SampledSpline:
        """The curve, for draws of its pp-form's coefficients and of its amplitude."""
        basis = self.basis
        return SampledSpline(basis.ppform, stable, basis.tails, amplitude / self._tail_unit, seed)


def _basis(
    points: Floats,
    axis: Axis,
    refinable: bool,
    size: int,
    *,
    n_basis: int | None,
    basis: Any,
    penalty: Any,
    period: Any,
    lam: float | None,
    df: float | None,
) -> Basis:
    """The basis that the options of s() ask for, with its knots."""
    if basis is not None:
        return bind(basis, points, axis, penalty)
    # With knots at the points alone, the curve would be too sure of itself between them.
    enough = 2 * len(points) + 1 if refinable else len(points) + 2
    size = min(size, enough) if n_basis is None else n_basis
    if period is not None:
        basis = PeriodicSpline(period, n_basis=size)
    elif refinable and len(points) == 2:
        return bind(Polynomial(1), points, axis, None, least_squares=True)
    elif refinable and lam is None and not isinstance(penalty, Difference):
        basis = EvenedSpline(n_basis=size)
    else:
        basis = BSpline(n_basis=size)
    return bind(basis, points, axis, penalty)
