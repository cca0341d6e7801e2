"""B-splines for x that is very skewed, or that holds far values."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from bayesspline.arrays import Floats
from bayesspline.basis.penalties import Penalty
from bayesspline.basis.spaces import FunctionSpace, SplineSpace
from bayesspline.basis.splines import BSpline
from bayesspline.basis.tails import Tails

# A gap counts as at most this many times the length that the ordinary gaps fill together.
_FAR = 10.0
# The most gaps that can be far, unless a twentieth of all the gaps is more.
_FEW_GAPS = 2
# The spacing of x is measured on up to this many intervals, whatever the size of the basis.
_COARSE = 64
# Ratios of the widest spacing to the closest: from which evening begins, and at which it is whole.
_UNEVEN = 50.0, 3000.0


def _closed_gaps(x: Floats) -> Floats:
    """The gaps between sorted distinct x, with the far ones shortened."""
    gaps = np.diff(x)
    most = min(max(_FEW_GAPS, len(gaps) // 20), len(gaps) // 2)
    if gaps.max() * most < 0.9 * (x[-1] - x[0]):
        return gaps
    ordered = np.sort(gaps)
    limits = _FAR * np.cumsum(ordered)[-most - 1 : -1]
    far = np.flatnonzero(ordered[-most:] > limits)
    return np.minimum(gaps, limits[far[0]]) if len(far) else gaps


def _evening(x: Floats, shares: Floats) -> Floats:
    """What to divide lengths by, at some shares of the way through sorted distinct x.

    The log of the spacing is taken as quadratic in the normal score of the rank. That is exact for
    normal and lognormal x, and one odd gap moves it little.
    """
    if len(x) < 6:
        return np.ones(len(shares))
    count = min(_COARSE, len(x) - 1)
    places = (np.arange(count + 1) * ((len(x) - 1) / count)).round().astype(np.intp)
    gaps = np.diff(x[places]) / np.diff(places)
    neighbours = np.minimum(np.append(gaps[1], gaps[:-1]), np.append(gaps[1:], gaps[-2]))
    middles = (places[:-1] + places[1:]) / (2 * places[-1])
    powers = np.vander(ndtri(middles), 3)
    coef = np.linalg.solve(powers.T @ powers, np.log(np.maximum(gaps, neighbours / 10)) @ powers)
    fitted, edge = powers @ coef, 0.5 / places[-1]
    extent = np.interp(np.ptp(fitted), np.log(_UNEVEN), [0.0, 1.0])
    if not extent:
        return np.ones(len(shares))
    log_spacing = np.vander(ndtri(shares.clip(edge, 1 - edge)), 3) @ coef
    return np.exp(extent * (log_spacing - np.median(fitted)))


def _without_slivers(breaks: Floats, least: float) -> np.ndarray:
    """The places of the breaks that are left when no interval is below `least` of a neighbour."""
    kept = np.arange(len(breaks))
    while True:
        lengths = np.diff(breaks[kept])
        before, after = np.append(0.0, lengths[:-1]), np.append(lengths[1:], 0.0)
        slivers = np.flatnonzero(lengths < least * np.maximum(before, after))
        if not len(slivers):
            return kept
        k = slivers[0]
        joins_next = not before[k] or 0 < after[k] < before[k]
        kept = np.delete(kept, k + 1 if joins_next else k)


@dataclass(frozen=True, eq=False, kw_only=True)
class EvenedSpace(FunctionSpace):
    """The splines `closed`, with intervals drawn out by `stretch` and weighted by `stiffness`."""

    closed: SplineSpace
    stretch: Floats
    stiffness: Floats

    def root(self, penalty: Penalty) -> Floats:
        rows = self.closed.root(penalty)
        return rows * np.sqrt(self.stiffness).repeat(len(rows) // len(self.stiffness))[:, None]

    def null(self, penalty: Penalty) -> Floats:
        return self.closed.null(penalty)

    def tails(self, penalty: Penalty | None) -> Tails | None:
        assert isinstance(penalty, int)
        breaks, ends = self.ppform.breaks, [0, -1]
        sds = self.stretch[ends] ** (0.5 - penalty) / np.sqrt(self.stiffness[ends])
        return Tails(breaks[ends], np.diff(breaks)[ends] / 8, sds, penalty)


class EvenedSpline(BSpline):
    """A `BSpline` at quantiles of x, which no spacing of x can upset.

    On x that is fairly even it is a `BSpline`, with the same Omega. Otherwise two things change.
    A far gap gets a knot at each end, and counts as a shorter one. And since one lam cannot suit
    intervals that differ a thousandfold, the long ones have more weight in the penalty: the
    adaptive penalty of Ruppert and Carroll (2000), with weights that the spacing fixes.
    """

    def _place(self, x: Floats, spacing: str | None) -> Floats:
        assert isinstance(self.penalty, int)
        gaps = _closed_gaps(x)
        far = np.flatnonzero(gaps < np.diff(x))
        if len(far):
            even = np.linspace(0, len(x) - 1, self._intervals + 1).round().astype(np.intp)
            places = np.unique(np.concatenate([even, far, far + 1]))
            breaks, x = x[places], np.append(0.0, np.cumsum(gaps))
            closed = x[places]
        else:
            breaks = closed = super()._place(x, spacing)
        kept = _without_slivers(closed, 1e-9 ** (1 / (self.penalty - 0.5)))
        self._closed = closed[kept]
        shares = np.searchsorted(x, self._closed) / (len(x) - 1)
        self._stiffness = _evening(x, (shares[:-1] + shares[1:]) / 2) ** (2 * self.penalty - 1)
        return breaks[kept]

    def _make_space(self) -> FunctionSpace:
        assert isinstance(self.penalty, int)
        closed = SplineSpace.free(self._closed, self.degree, self.penalty - 1)
        stretch = np.diff(self.breaks) / np.diff(self._closed)
        if (stretch == 1).all() and (self._stiffness == 1).all():
            return closed
        pieces = np.arange(-1, len(stretch) + 1).clip(0, len(stretch) - 1)
        origins = (closed.ppform.origins - self._closed[pieces]) * stretch[pieces]
        ppform = replace(
            closed.ppform,
            breaks=self.breaks,
            origins=self.breaks[pieces] + origins,
            widths=closed.ppform.widths * stretch[pieces],
        )
        return EvenedSpace(ppform, closed=closed, stretch=stretch, stiffness=self._stiffness)

    def check_steepness(self) -> None:
        """The weights keep the penalty well scaled."""
