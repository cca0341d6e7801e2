"""The posterior of the state at chosen points, as a Markov chain that runs right to left."""

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.compiling import compiled


@compiled
def cholesky(lower: Floats) -> Floats:
    """Factor covariances that may be singular, given as lower triangles (points, lanes, m, m)."""
    factor, m = np.zeros(lower.shape), lower.shape[-1]
    for j in range(len(lower)):
        for k in range(lower.shape[1]):
            for col in range(m):
                for row in range(col, m):
                    rest = lower[j, k, row, col]
                    for done in range(col):
                        rest -= factor[j, k, row, done] * factor[j, k, col, done]
                    if row > col:
                        factor[j, k, row, col] = rest / factor[j, k, col, col]
                    elif rest > 1e-14 * lower[j, k, col, col]:
                        factor[j, k, col, col] = np.sqrt(rest)
                    else:
                        break
    return factor


@compiled
def simulate(
    order: tuple[int, ...], gains: Floats, factors: Floats, lane: Ints, normals: Floats, deriv: int
) -> Floats:
    """Draw one entry of d[j] = gains[j] d[j + 1] + factors[j] normals[j], for each j.

    `gains` and `factors` are (points, lanes, m, m), `lane` has the lane of each draw, and
    `normals` is (points, draws, m). Returns (points, draws).
    """
    m = len(order)
    paths = np.empty((len(gains), len(lane)))
    after, now = np.zeros((len(lane), m)), np.zeros((len(lane), m))
    for j in range(len(gains) - 1, -1, -1):
        for draw in range(len(lane)):
            k = np.uintp(lane[draw])
            for row in range(m):
                total = 0.0
                for col in range(m):
                    total += gains[j, k, row, col] * after[draw, col]
                    total += factors[j, k, row, col] * normals[j, draw, col]
                now[draw, row] = total
            paths[j, draw] = now[draw, deriv]
        after, now = now, after
    return paths


@compiled
def accumulate(gains: Floats, covariances: Floats, loadings: Floats, carry: Floats) -> Floats:
    """The variance that some links add to the sum of loadings[j] . d[j].

    `carry` (lanes, m) is that sum so far, as a loading on the next state. It is updated.
    """
    m = carry.shape[1]
    variance, through = np.zeros(len(carry)), np.empty(m)
    for j in range(len(gains)):
        for k in range(len(carry)):
            for row in range(m):
                through[row] = carry[k, row] + loadings[j, row]
            for col in range(m):
                total = 0.0
                for row in range(m):
                    total += through[row] * gains[j, k, row, col]
                    variance[k] += (
                        (1 + (row > col))
                        * through[row]
                        * covariances[j, k, row, col]
                        * through[col]
                    )
                carry[k, col] = total
    return variance


@compiled
def covariance(gains: Floats, covariances: Floats, rows: Ints, columns: Ints, deriv: int) -> Floats:
    """The covariance of d[rows][deriv] with d[columns][0], for links of shape (points, m, m)."""
    count, m = len(gains), gains.shape[1]
    marginal = np.zeros((count + 1, m, m))
    for j in range(count - 1, -1, -1):
        for a in range(m):
            for b in range(m):
                total = covariances[j, max(a, b), min(a, b)]
                for c in range(m * m):
                    total += (
                        gains[j, a, c // m] * marginal[j + 1, c // m, c % m] * gains[j, b, c % m]
                    )
                marginal[j, a, b] = total
    out, line = np.empty((len(rows), len(columns))), np.empty(count)
    now, then = np.empty(m), np.empty(m)
    for i, row in enumerate(rows):
        for a in range(m):
            now[a] = marginal[row, a, deriv]
        for j in range(row - 1, -1, -1):
            for a in range(m):
                then[a] = 0.0
                for b in range(m):
                    then[a] += gains[j, a, b] * now[b]
            now, then = then, now
            line[j] = now[0]
        for a in range(m):
            now[a] = a == deriv
        for j in range(row, count):
            line[j] = 0.0
            for a in range(m):
                line[j] += now[a] * marginal[j, a, 0]
                then[a] = 0.0
                for b in range(m):
                    then[a] += now[b] * gains[j, b, a]
            now, then = then, now
        for k, column in enumerate(columns):
            out[i, k] = line[column]
    return out
