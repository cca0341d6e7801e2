"""Whether a basis is large enough for the data."""

import numpy as np
from scipy.special import fdtrc

from bayesspline.arrays import Floats
from bayesspline.basis.ppform import PPForm, centres
from bayesspline.basis.spaces import FunctionSpace
from bayesspline.solvers.spectral.triangles import piece_triangles

# A basis whose lack of fit has a p-value below this is too small.
LEVEL = 5e-4


def lack_of_fit(
    ppform: PPForm, rank: float, x: Floats, residuals: Floats, weights: Floats
) -> float:
    """The least p-value for freer curves explaining the residuals of a fit with `rank` df.

    The freer curves are separate polynomials on the basis's intervals, on their halves, and on
    short runs of x.
    """
    order = np.argsort(x := ppform.wrap(x))
    x, residuals, weights = x[order], residuals[order], weights[order]
    runs = np.union1d(ppform.breaks[[0, -1]], x[:: max(4 * (ppform.degree + 1), len(x) // 2000)])
    partitions = ppform.breaks, np.union1d(ppform.breaks, centres(ppform.breaks)), runs
    ppforms = (FunctionSpace.of_pieces(breaks, ppform.degree).ppform for breaks in partitions)
    return min(p_value(*piece_triangles(pieces, x, residuals, weights), rank) for pieces in ppforms)


def p_value(triangles: Floats, counts: Floats, rank: float) -> float:
    """An F test in which each interval has its own noise, with Satterthwaite's dof."""
    diagonal = np.abs(np.diagonal(triangles, 0, 1, 2)[:, :-1])
    squares = triangles[..., -1] ** 2
    seen = diagonal > 1e-9 * diagonal[:, :1]
    explained = (squares[:, :-1] * seen).sum(axis=1)
    used = seen.sum(axis=1)
    share, tested = 1 - rank / used.sum(), counts > used
    if share <= 0 or not tested.any() or explained.sum() < 1e-24 * counts.sum():
        return 1.0
    explained, used, unused = explained[tested], used[tested], (counts - used)[tested]
    expected = used * np.maximum((squares[tested].sum(axis=1) - explained) / unused, 1e-100)
    above, below = (expected.sum() ** 2 / np.sum(expected**2 / dof) for dof in (used, unused))
    return float(fdtrc(share * above, below, explained.sum() / (share * expected.sum())))
