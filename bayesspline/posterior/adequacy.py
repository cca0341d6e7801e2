"""Whether a basis is large enough for the data."""

import numpy as np
from scipy.special import fdtrc

from bayesspline.arrays import Floats
from bayesspline.basis.spaces import Space
from bayesspline.basis.table import Table, centres
from bayesspline.solvers.triangles import piece_triangles

_LEVEL = 5e-4


def too_small(
    table: Table,
    rank: int,
    x: Floats,
    residuals: Floats,
    weights: Floats,
    scatter: float,
    count: int,
) -> bool:
    """Whether freer curves explain more of the least-squares residuals than chance would.

    The freer curves are separate polynomials on the basis's intervals, and then on their halves.
    `x` is sorted, `rank` is the basis's dimension on it, and `scatter` is the sum of squares
    within ties of the `count` cases.
    """
    x, total = table.wrap(x), weights @ residuals**2 + scatter
    order = np.argsort(x, kind="stable")
    for breaks in table.breaks, np.union1d(table.breaks, centres(table.breaks)):
        pieces = Space.of_pieces(breaks, table.degree).table
        triangles, _ = piece_triangles(pieces, x[order], residuals[order], weights[order])
        diagonal = np.diagonal(triangles, axis1=1, axis2=2)[:, :-1]
        seen = diagonal > 1e-9 * diagonal[:, :1]
        explained, freer = np.sum(triangles[:, :-1, -1][seen] ** 2), np.count_nonzero(seen)
        if rank < freer < count and explained > 1e-24 * count:
            ratio = explained / (freer - rank) / max((total - explained) / (count - freer), 1e-300)
            if fdtrc(freer - rank, count - freer, ratio) < _LEVEL:
                return True
    return False
