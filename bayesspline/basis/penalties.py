"""The difference penalty, and the reproducing kernel of the derivative penalties."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, read_numbers


@dataclass(frozen=True)
class Difference:
    """The P-spline penalty: the sum of squared differences of neighbouring coefficients.

    It goes with `BSpline` or `PeriodicSpline`, on evenly spaced knots. Its lam has no units.

    Parameters
    ----------
    order
        The order of the differences, from 1 to 5.
    """

    order: int = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", arguments.whole("order", self.order, 1, 5))


type Penalty = int | Difference


def wiener_covariance(s: Any, t: Any, penalty: int, xp: Any = np) -> Any:
    """The covariance of an integrated Wiener process that leaves 0 in both directions.

    `s` and `t` broadcast. `xp` is NumPy, or `pytensor.tensor`.
    """
    m = penalty
    near = xp.maximum(xp.minimum(s, t), 0) - xp.minimum(xp.maximum(s, t), 0)
    apart = abs(s - t)
    terms = (
        math.comb(m - 1, k) / (2 * m - 1 - k) * near ** (2 * m - 1 - k) * (apart**k if k else 1)
        for k in range(m)
    )
    return sum(terms) / math.factorial(m - 1) ** 2


def reproducing_kernel(s: Any, t: Any = None, *, penalty: int = 2, origin: float = 0.0) -> Floats:
    """Return the reproducing kernel of the penalty, the integral of (f^(m))^2.

    It is the kernel of the functions whose first m - 1 derivatives and value vanish at `origin`,
    and the covariance of an (m - 1)-fold integrated Wiener process that starts there. Times
    sigma^2 / lam, and with a flat prior on polynomials of degree below m, it is `fit`'s prior,
    whatever the origin.

    Parameters
    ----------
    s, t
        The points of the rows and of the columns. `t` defaults to `s`.
    penalty
        The derivative that is penalised, m.
    origin
        Where the process starts. One near the points keeps the matrix well scaled.

    Returns
    -------
    numpy.ndarray
        Of shape (len(s), len(t)).

    Examples
    --------
    >>> reproducing_kernel([1, 2], penalty=1)
    array([[1., 1.],
           [1., 2.]])
    """
    origin = Axis().number(origin, "origin")
    rows = read_numbers(s, "s") - origin
    columns = rows if t is None else read_numbers(t, "t") - origin
    arguments.refuse_large_matrix(len(rows), len(columns), "The kernel matrix")
    return wiener_covariance(rows[:, None], columns, arguments.whole("penalty", penalty, 1, 20))
