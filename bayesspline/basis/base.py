"""What every basis shares: its knots, and the design and penalty matrices that follow."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.penalties import Difference, Penalty
from bayesspline.basis.ppform import PPForm
from bayesspline.basis.spaces import FunctionSpace
from bayesspline.basis.tails import Tails
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, Column, read_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_SIZE = 30
# Beyond this degree, rounding in the powers reaches 1e-9.
MAX_DEGREE = 20
# The most functions that a fit diagonalises.
MAX_SIZE = 2000
# The widest range of scales in the root of Omega at which a fit keeps four digits.
_STEEPEST = 3e12


class Basis(ABC):
    """A set of functions of x, in which a curve is a linear combination.

    A basis never changes. Given only `n_basis`, it has no knots yet: `fit` places them and
    returns the complete basis as ``post.basis``, and `with_knots` does the same by hand.

    Parameters
    ----------
    degree
        The degree of the pieces: 3 is cubic.
    n_basis
        The number of functions. The default is about 30.
    knots
        Instead of `n_basis`, all the breakpoints, both ends included. Intervals are [a, b), and
        the last one is closed.
    spacing
        Where `n_basis` puts the knots: "quantile" (of the distinct x) or "uniform". The default
        is "quantile", but "uniform" for periodic splines and for a `Difference` penalty.

    Attributes
    ----------
    penalty
        That of the fit which placed the knots, or None.
    axis
        How values of x map to numbers.
    """

    # Whether each function is zero on most intervals, so that the matrices are sparse.
    _local = True
    _takes_differences: ClassVar[bool] = False

    def __init__(
        self,
        *,
        degree: int = 3,
        n_basis: int | None = None,
        knots: Any = None,
        spacing: str | None = None,
    ) -> None:
        self._degree = arguments.whole("degree", degree, 0, MAX_DEGREE)
        self._spacing = (
            None
            if spacing is None
            else arguments.one_of("spacing", spacing, ["quantile", "uniform"])
        )
        self._knots: Column | None = None
        self.penalty: Penalty | None = None
        self.axis = Axis()
        if knots is None:
            each = self._count(2) - self._count(1)
            extra = 2 * self._count(1) - self._count(2)
            size = (
                DEFAULT_SIZE
                if n_basis is None
                else arguments.whole("n_basis", n_basis, each + extra)
            )
            self._intervals = max((size - extra) // each, 1) if each else 1
            if n_basis is not None and self.n_basis != size:
                raise ValueError(
                    f"{type(self).__name__} of degree {degree} cannot have n_basis={size}. Use "
                    f"{self.n_basis}, or another degree."
                )
            return
        if n_basis is not None or spacing is not None:
            raise ValueError(
                "knots fixes the size and the spacing. Give it without n_basis and spacing."
            )
        column = read_column(knots, "knots")
        self._set_knots(column, Axis.of(column))

    def _set_knots(self, column: Column, axis: Axis, breaks: Floats | None = None) -> None:
        breaks = axis.numbers(column) if breaks is None else breaks
        if len(breaks) < 2 or not (np.diff(breaks) > 0).all():
            raise ValueError(
                "knots must be two or more increasing breakpoints, both ends included and none "
                "repeated. For a number of functions, use n_basis=."
            )
        self._knots = column
        self.axis = axis
        self._numbers = breaks
        self._intervals = len(breaks) - 1

    @abstractmethod
    def _count(self, intervals: int) -> int:
        """The number of functions on so many intervals."""

    @abstractmethod
    def _make_space(self) -> FunctionSpace:
        """The span of the functions, in a well-conditioned basis."""

    @cached_property
    def space(self) -> FunctionSpace:
        """The span of the functions in a well-conditioned basis, in which fits are computed."""
        return self._make_space()

    @property
    def ppform(self) -> PPForm:
        """The piecewise polynomials of which `space` holds combinations."""
        return self.space.ppform

    @property
    def tails(self) -> Tails | None:
        """What the prior of the fit which placed the knots adds to a curve beyond them."""
        return self.space.tails(self.penalty)

    @property
    def period(self) -> float | None:
        """The length of a cycle, in days for dates, or None if the functions do not repeat."""
        return None

    @property
    def _functions(self) -> FunctionSpace:
        """The functions themselves."""
        return self.space

    def from_stable(self, stable: Floats) -> Floats:
        """Restate coefficients in `space` as those of the functions themselves."""
        return stable

    @property
    def breaks(self) -> Floats:
        """The knots as numbers on `axis`."""
        if self._knots is None:
            raise ValueError(
                "This basis has no knots yet. Give it knots=, call with_knots(x), or use "
                "post.basis."
            )
        return self._numbers

    @property
    def degree(self) -> int:
        """The degree of the pieces."""
        return self._degree

    @property
    def n_basis(self) -> int:
        """The number of functions."""
        return self._count(self._intervals)

    @property
    def knots(self) -> Any:
        """All the breakpoints, or None if they are not yet placed."""
        return None if self._knots is None else self._knots.given().copy()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(degree={self.degree}, n_basis={self.n_basis})"

    def with_knots(self, x: Any) -> Self:
        """Return this basis with its knots placed for x. Knots that it has already are kept.

        Parameters
        ----------
        x
            Numbers, dates or durations. Missing values are ignored.
        """
        column = read_column(x, "x")
        axis = Axis.of(column)
        points = np.unique(axis.numbers(column))
        return self.for_fit(points[~np.isnan(points)], axis, None)

    def for_fit(self, x: Floats, axis: Axis, penalty: Penalty | None) -> Self:
        """The basis for a fit to sorted distinct x. The penalty sets its tails and end knots."""
        bound = copy.copy(self)
        for name in "space", "_functions":
            bound.__dict__.pop(name, None)
        bound.penalty, even = penalty, isinstance(penalty, Difference)
        if self._knots is not None:
            same = axis == self.axis
            bound._set_knots(
                self._knots, axis, self._numbers if same else axis.read(self.knots, "knots")[1]
            )
            bound._check_covers(x)
        elif len(x) < 2:
            raise ValueError("x needs at least two distinct values to place knots.")
        else:
            breaks = bound._place(x, self._spacing or ("uniform" if even else None))
            column = (
                Column(breaks)
                if axis.origin is None
                else read_column(axis.restore(breaks), "knots")
            )
            bound._set_knots(column, axis, breaks)
        if even:
            bound._check_penalty(penalty)
        return bound

    def _place(self, x: Floats, spacing: str | None) -> Floats:
        if spacing == "uniform":
            return np.linspace(x[0], x[-1], self._intervals + 1)
        place = np.arange(self._intervals + 1) * (len(x) - 1) / self._intervals
        below = place.astype(np.intp)
        return x[below] + (place - below) * (x[np.minimum(below + 1, len(x) - 1)] - x[below])

    def _check_covers(self, x: Floats) -> None:
        breaks = self.breaks
        # Knots that went through dates, or through arithmetic, may miss the ends by rounding.
        margin = 1e-9 * (breaks[-1] - breaks[0])
        if len(x) and (x[0] < breaks[0] - margin or x[-1] > breaks[-1] + margin):
            (a, b), (low, high) = (self.axis.restore(ends[[0, -1]]) for ends in (breaks, x))
            raise ValueError(
                f"knots run from {a} to {b}, and do not span x, which runs from {low} to {high}. "
                "Give all the breakpoints with both ends, not just the interior ones that R takes."
            )

    def check_steepness(self) -> None:
        """Refuse knots so uneven that a fit with this penalty would keep few digits."""
        gaps = np.diff(self.breaks)
        ratio = gaps.max() / gaps.min()
        if isinstance(self.penalty, int) and ratio ** (self.penalty - 0.5) > _STEEPEST:
            raise ValueError(
                f"The intervals of {self!r} differ in length by a factor of {ratio:.0e}, too much "
                f"for a right answer with penalty={self.penalty}. Use no basis, a lower penalty, "
                "or a transformation of x that makes it more even."
            )

    def _default_penalty(self) -> int | None:
        return min(2, (self.degree + 1) // 2) or None

    def _check_penalty(self, penalty: Any) -> Penalty:
        """Resolve the argument `penalty`."""
        if isinstance(penalty, Difference):
            if not self._takes_differences:
                raise ValueError(
                    f"A Difference penalty needs a BSpline or PeriodicSpline, not {self!r}."
                )
            if (
                self._knots is not None
                and np.ptp(gaps := np.diff(self.breaks)) > 1e-4 * gaps.mean()
            ):
                raise ValueError(
                    'A Difference penalty needs evenly spaced knots. Use spacing="uniform".'
                )
            return penalty
        if self.degree == 0:
            raise ValueError(
                f"{self!r} has no derivative to penalise. Fit it with lam=0, or use a higher "
                "degree."
            )
        penalty = self._default_penalty() if penalty is None else penalty
        return arguments.whole(
            f"For a basis of degree {self.degree}, penalty", penalty, 1, self.degree
        )

    def _matrix(self, rows: Any) -> Any:
        return rows if self._local else rows.toarray()

    def design(self, x: Any, deriv: int = 0) -> Any:
        """Return N, the value of each function at each x.

        Parameters
        ----------
        x
            The points, inside the knots or beyond them.
        deriv
            The order of the derivative.

        Returns
        -------
        scipy.sparse.csr_array or numpy.ndarray
            Of shape (len(x), n_basis): sparse where each function covers a few intervals.
        """
        space, x = self._functions, self.axis.read(x, "x")[1]
        arguments.refuse_large_matrix(len(x), space.ppform.columns.shape[1], "The design matrix")
        rows = space.ppform.local(x, arguments.whole("deriv", deriv, 0))
        return self._matrix(space.sparse(*rows))

    def omega(self, penalty: Penalty | None = None) -> Any:
        """Return Omega, the exact integral over the knots' range of products of derivatives.

        Parameters
        ----------
        penalty
            The order of the derivative, or a `Difference`. The default is that of the fit which
            made this basis, or else `fit`'s default.

        Returns
        -------
        scipy.sparse.csr_array or numpy.ndarray
            Of shape (n_basis, n_basis), and of the same type as `design`.
        """
        from scipy.sparse import csr_array

        penalty = self._check_penalty(self.penalty if penalty is None else penalty)
        space = self._functions
        if isinstance(penalty, Difference):
            root = csr_array(space.root(penalty))
        else:
            self.breaks  # noqa: B018 (a Polynomial has functions before it has a range)
            root = space.sparse(*space.ppform.roughness(penalty))
        return self._matrix(csr_array(root.T @ root))

    def null_space(self, penalty: Penalty | None = None) -> Floats:
        """Return columns that span the coefficients for which the penalty is zero.

        Parameters
        ----------
        penalty
            As for `omega`.
        """
        penalty = self._check_penalty(self.penalty if penalty is None else penalty)
        null = self.space.null(penalty)
        return null if self._local else np.eye(self.n_basis, null.shape[1])

    def plot(self, ax: "Axes | None" = None, *, deriv: int = 0) -> "Axes":
        """Plot the functions over the range of the knots, which are marked below.

        Parameters
        ----------
        ax
            The axes to draw on. The default is a new figure.
        deriv
            The order of the derivative.
        """
        from bayesspline import plotting

        breaks = self.breaks
        if self.n_basis > 500:
            raise ValueError(
                f"{self.n_basis:,} functions are too many to tell apart. The limit is 500."
            )
        x = np.unique(
            np.linspace(breaks[:-1], np.nextafter(breaks[1:], -np.inf), 4 + 400 // len(breaks))
        )
        ax = plotting.new_axes(ax)
        values = self._functions.design(x, arguments.whole("deriv", deriv, 0))
        ax.plot(plotting.places(self.axis, x), values, lw=1.4)
        ax.plot(
            plotting.places(self.axis, breaks),
            0 * breaks,
            "|",
            color="0.2",
            ms=12,
            transform=ax.get_xaxis_transform(),
        )
        plotting.label_axes(ax, self.axis, "x", f"derivative {deriv}" if deriv else "value")
        ax.set_title(repr(self), fontsize="medium")
        return ax


def check_basis(basis: Any, penalty: Any, least_squares: bool) -> Any:
    """Check the arguments `basis` and `penalty` of a fit. Returns the penalty."""
    if not isinstance(basis, Basis):
        given = "a fit: pass its .basis" if hasattr(type(basis), "basis") else repr(basis)
        raise TypeError(f"basis must be a basis, such as BSpline(n_basis=20), not {given}.")
    if basis.n_basis > MAX_SIZE:
        raise ValueError(
            f"{basis!r} is past the limit of {MAX_SIZE:,} functions. With no basis, fit puts a "
            "knot at every x."
        )
    if penalty is not None or not least_squares:
        penalty = basis._check_penalty(basis.penalty if penalty is None else penalty)
    return penalty


def bind(basis: Any, x: Floats, axis: Axis, penalty: Any, least_squares: bool = False) -> Basis:
    """Join the arguments `basis` and `penalty` of a fit to sorted distinct x."""
    penalty = check_basis(basis, penalty, least_squares)
    if len(x) > 1:
        order = penalty if isinstance(penalty, int) else 0
        arguments.check_span("x", x[0], x[-1], max(basis.degree, 2 * order - 1))
    bound: Basis = basis.for_fit(x, axis, None if least_squares else penalty)
    bound.check_steepness()
    return bound
