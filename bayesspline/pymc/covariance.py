"""The spline's covariance function, for PyMC's Gaussian processes."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesspline.basis.penalties import wiener_covariance
from bayesspline.data import arguments
from bayesspline.data.columns import read_numbers
from bayesspline.pymc import tensors
from bayesspline.smoothing.noise import check_scale


class SplineCov(pm.gp.cov.Covariance):
    """The covariance sigma^2 / lam * K(s, t) of a smoothing spline, plus that of its polynomial.

    K is `bayesspline.reproducing_kernel`. As `polynomial_scale` grows, regression with this
    covariance tends to `bayesspline.fit` at the same lam and sigma.

    Parameters
    ----------
    input_dim
        The number of columns of X.
    polynomial_scale
        The prior sd of the curve's value, and of each derivative below `penalty`, at `origin`:
        one number, or one for each. Zero pins them, for use in a sum with other terms.
    lam, sigma
        Numbers or variables.
    penalty
        m, the derivative that is penalised.
    origin
        Where the process starts. Put it near the data.
    active_dims
        The one column of X to use, in a list.
    """

    def __init__(
        self,
        input_dim: int = 1,
        *,
        polynomial_scale: Any,
        lam: Any = 1.0,
        sigma: Any = 1.0,
        penalty: int = 2,
        origin: float = 0.0,
        active_dims: Any = None,
    ) -> None:
        input_dim = arguments.whole("input_dim", input_dim, 1, 10_000)
        columns = np.arange(input_dim) if active_dims is None else np.ravel(active_dims)
        if len(columns) != 1:
            raise ValueError(
                "A spline is over one column of X. Choose it with active_dims=[column]."
            )
        super().__init__(input_dim, [arguments.whole("active_dims", columns[0], 0, input_dim - 1)])
        self.penalty = arguments.whole("penalty", penalty, 1, 20)
        self.origin = tensors.real("origin", origin)
        self.variance = tensors.positive("sigma", sigma) ** 2 / tensors.positive(
            "lam", lam, power=1
        )
        scale = tensors.real("polynomial_scale", polynomial_scale, vector=True)
        if not tensors.is_tensor(polynomial_scale):
            sds = read_numbers(polynomial_scale, "polynomial_scale")
            if not (sds >= 0).all():
                raise ValueError(f"polynomial_scale must be 0 or more, not {polynomial_scale!r}.")
            check_scale("polynomial_scale", sds)
        scale = tensors.polynomial_scale(scale, self.penalty)
        self.polynomial_scale = pt.broadcast_to(scale, (self.penalty,))

    def _between(self, s: Any, t: Any) -> Any:
        s = s.astype("float64") - self.origin
        t = t.astype("float64") - self.origin
        total = (
            self.variance * wiener_covariance(s, t, self.penalty, pt)
            + self.polynomial_scale[0] ** 2
        )
        for k in range(1, self.penalty):
            total += (self.polynomial_scale[k] / math.factorial(k)) ** 2 * (s * t) ** k
        return total

    def full(self, X: Any, Xs: Any = None) -> Any:
        """Return the covariance between the rows of X and those of Xs, or of X itself."""
        X, Xs = self._slice(X, Xs)
        return self._between(X[:, 0][:, None], (X if Xs is None else Xs)[:, 0][None, :])

    def diag(self, X: Any) -> Any:
        """Return the variance at each row of X."""
        X, _ = self._slice(X, None)
        return self._between(X[:, 0], X[:, 0])
