"""B-splines, and the natural and periodic splines made of them."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis import powers
from bayesspline.basis.base import Basis
from bayesspline.basis.penalties import Difference
from bayesspline.basis.ppform import PPForm, centres, phases
from bayesspline.basis.spaces import FunctionSpace, SplineSpace
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, read_column

if TYPE_CHECKING:
    from scipy.interpolate import PPoly


class BSpline(Basis):
    """B-splines of any degree r, with the end knots repeated: K intervals give K + r functions.

    Beyond the knots they continue their end pieces. In a penalised fit they continue as a
    polynomial with no penalty, and a `Difference` penalty extends the knots evenly instead of
    repeating them. The parameters are those of `Basis`.

    Examples
    --------
    >>> BSpline(degree=1, knots=[0, 1, 2]).design([0.25, 2]).toarray()
    array([[0.75, 0.25, 0.  ],
           [0.  , 0.  , 1.  ]])
    """

    _takes_differences = True

    def _count(self, intervals: int) -> int:
        return intervals + self.degree

    def _make_space(self) -> FunctionSpace:
        penalty = self.penalty
        if isinstance(penalty, Difference):
            return SplineSpace.free(self.breaks, self.degree, penalty.order - 1, extended=True)
        return SplineSpace.free(self.breaks, self.degree, None if penalty is None else penalty - 1)


class NaturalSpline(Basis):
    """Splines of degree r whose tails have degree (r - 1) / 2: K knots give K functions.

    Parameters
    ----------
    degree
        1, 3 or 5.
    n_basis, knots, spacing
        As for `Basis`.
    textbook
        For the cubic, use 1, x and d_k - d_(K-1) for k = 1, ..., K - 2, where d_k(x) is
        ((x - knot_k)_+^3 - (x - knot_K)_+^3) / (knot_K - knot_k). The default functions are
        B-splines, combined at the ends. Both give the same fit.
    """

    def __init__(
        self,
        *,
        degree: int = 3,
        n_basis: int | None = None,
        knots: Any = None,
        spacing: str | None = None,
        textbook: bool = False,
    ) -> None:
        if degree not in ((3,) if arguments.flag("textbook", textbook) else (1, 3, 5)):
            raise ValueError(
                "A natural spline's degree is 1, 3 or 5, and 3 in the textbook form, not "
                f"{degree!r}."
            )
        super().__init__(degree=degree, n_basis=n_basis, knots=knots, spacing=spacing)
        self._local = not textbook
        if degree == 5 and self.n_basis < 3:
            raise ValueError("A natural spline of degree 5 needs at least 3 knots.")

    def _count(self, intervals: int) -> int:
        return intervals + 1

    def _make_space(self) -> FunctionSpace:
        return SplineSpace.natural(self.breaks, self.degree)

    @cached_property
    def _functions(self) -> FunctionSpace:
        if self._local:
            return self.space
        breaks = self.breaks

        def derivative(x: Floats, k: int) -> Floats:
            terms = powers.truncated_powers(x, breaks[:-1], 3, k)
            d = terms[:, 4:] / (breaks[-1] - breaks[:-1])
            return np.hstack([terms[:, :2], d[:, :-1] - d[:, -1:]])

        return FunctionSpace(
            PPForm.of(breaks, powers.everywhere(breaks, self.n_basis), derivative, 3, tail=1)
        )

    def from_stable(self, stable: Floats) -> Floats:
        if self._local:
            return stable
        coef = powers.truncated_coefficients(self.space, stable)
        return np.append(coef[:2], coef[4:-1] * (self.breaks[-1] - self.breaks[:-2]))

    def represent(self, spline: "PPoly") -> Floats:
        """The coefficients of a natural spline on these knots, each read from its widest piece."""
        space, gaps = self.space, np.diff(self.breaks)
        assert isinstance(space, SplineSpace)
        options = (np.arange(space.ppform.size)[:, None] - np.arange(self.degree + 1)).clip(
            0, len(gaps) - 1
        )
        origins = centres(self.breaks)[
            options[np.arange(len(options)), gaps[options].argmax(axis=1)]
        ]
        factorials = np.cumprod([1, *range(1, self.degree + 1)])
        return space.from_taylor(
            np.column_stack([spline(origins, k) for k in range(self.degree + 1)]) / factorials,
            origins,
        )


class PeriodicSpline(Basis):
    """Splines that repeat smoothly: K intervals in a period give K functions.

    Parameters
    ----------
    period
        The length of a cycle. For dates it is a duration, or a number of days.
    degree, n_basis, spacing
        As for `Basis`. The cycle starts at the least x.
    knots
        The breakpoints of one cycle, both ends included. They imply `period`.
    """

    _takes_differences = True

    def __init__(
        self,
        period: Any = None,
        *,
        degree: int = 3,
        n_basis: int | None = None,
        knots: Any = None,
        spacing: str | None = None,
    ) -> None:
        super().__init__(degree=degree, n_basis=n_basis, knots=knots, spacing=spacing)
        if period is not None and not arguments.is_number(period) and not isinstance(period, str):
            period = Axis.of(read_column(period, "period")).number(period, "period")
        cycle = None if knots is None else float(np.ptp(self.breaks))
        self._period = arguments.positive("period", cycle if period is None else period)
        if cycle is not None and not np.isclose(cycle, self._period, rtol=1e-9, atol=0):
            raise ValueError(
                f"knots must cover one period of {self._period:g}, both ends included, but cover "
                f"{cycle:g}."
            )

    @property
    def period(self) -> float:
        """The length of a cycle, in days for dates."""
        return self._period

    def __repr__(self) -> str:
        return super().__repr__().replace("(", f"(period={self.period:g}, ")

    def _count(self, intervals: int) -> int:
        return intervals

    def _make_space(self) -> FunctionSpace:
        return SplineSpace.periodic(self.breaks, self.degree)

    def _place(self, x: Floats, spacing: str | None) -> Floats:
        seen = phases(x, self.period) if spacing == "quantile" else np.zeros(1)
        return x[0] + self.period * super()._place(np.append(seen, 1.0), spacing or "uniform")

    def _check_covers(self, x: Floats) -> None:
        """Every x wraps into the knots."""
