"""The one pass over the rows that a fit in a basis needs."""

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.ppform import PPForm
from bayesspline.compiling import compiled_sums
from bayesspline.solvers.spectral.spectrum import triangle

_CHUNK = 256


@compiled_sums
def _triangles(
    x: Floats, y: Floats, w: Floats, starts: Ints, origins: Floats, widths: Floats, degree: int
) -> Floats:
    """For each run of rows, the R of the QR factors of sqrt(w) [1, u, ..., u^degree, y].

    Modified Gram-Schmidt on R stacked over a chunk of rows, which is backward stable for R.
    """
    size = degree + 2
    out = np.zeros((len(origins), size, size))
    work = np.empty((size, size + _CHUNK))
    for piece in range(len(origins)):
        R, origin, inverse = out[piece], origins[piece], 1.0 / widths[piece]
        for first in range(starts[piece], starts[piece + 1], _CHUNK):
            rows = min(_CHUNK, starts[piece + 1] - first)
            xs, ys, ws = x[first : first + rows], y[first : first + rows], w[first : first + rows]
            for i in range(rows):
                work[0, i] = np.sqrt(ws[i])
            for i in range(rows):
                work[size - 1, i] = work[0, i] * ys[i]
            for k in range(1, size - 1):
                for i in range(rows):
                    work[k, i] = work[k - 1, i] * ((xs[i] - origin) * inverse)
            for k in range(size):
                for i in range(size):
                    work[k, rows + i] = R[i, k]
            for k in range(size):
                square = 0.0
                for i in range(rows + size):
                    square += work[k, i] * work[k, i]
                R[k, k] = np.sqrt(square)
                for j in range(k + 1, size):
                    share = 0.0
                    for i in range(rows + size):
                        share += work[k, i] * work[j, i]
                    share /= max(square, 1e-300)
                    R[k, j] = share * R[k, k]
                    for i in range(rows + size):
                        work[j, i] -= share * work[k, i]
    return out


def piece_triangles(ppform: PPForm, x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Ints]:
    """A triangle that stands for the rows in each interval, and their number. x is sorted."""
    if ppform.period is not None:
        order = np.argsort(x := ppform.wrap(x))
        x, y, weights = x[order], y[order], weights[order]
    starts = np.searchsorted(x, ppform.breaks)
    starts[0], starts[-1] = 0, len(x)
    return _triangles(
        x, y, weights, starts, ppform.origins[1:-1], ppform.widths[1:-1], ppform.degree
    ), np.diff(starts)


def reduce_rows(ppform: PPForm, triangles: Floats) -> Floats:
    """Rows [R, z] over the pp-form's functions, with R'R = N'WN, R'z = N'Wy and z'z = y'Wy."""
    size = ppform.degree + 2
    values = (triangles[..., :-1] @ ppform.coefs[1:-1].mT).reshape(-1, ppform.columns.shape[1])
    rows = np.column_stack(
        [
            ppform.dense(np.repeat(ppform.columns[1:-1], size, axis=0), values),
            triangles[..., -1].ravel(),
        ]
    )
    return triangle(rows[rows.any(axis=1)])
