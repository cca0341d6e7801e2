"""One view of the SciPy and PyMC distributions that users give as priors."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayesspline.arrays import Floats

_FAR = 700.0


def is_distribution(value: Any) -> bool:
    """Whether `value` looks like a SciPy distribution or a PyMC random variable."""
    return hasattr(value, "logpdf") or hasattr(value, "logpmf") or hasattr(value, "owner")


class Distribution:
    """A continuous distribution of one positive number, the argument `name`.

    Attributes
    ----------
    centre
        A typical value.
    """

    def __init__(self, source: Any, name: str) -> None:
        self._source = source
        self._from_pymc = hasattr(source, "owner")
        wanted = (
            f"A prior on {name} must be a proper, continuous distribution of one number with "
            "constant parameters, such as scipy.stats.lognorm(1) or pymc.LogNormal.dist(0, 1)"
        )
        try:
            if not (self._is_plain_variable() if self._from_pymc else hasattr(source, "support")):
                raise TypeError
            centre = self._median()
            if not np.ndim(centre) and self.log_density(np.array([centre])) == np.inf:
                raise TypeError
        except (TypeError, AttributeError, NotImplementedError) as error:
            raise TypeError(f"{wanted}, not {source!r}.") from error
        if np.ndim(centre) or np.isnan(centre):
            raise ValueError(f"{wanted}. This one's median is {centre}.")
        self.centre = float(centre)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_log_density"}

    def _is_plain_variable(self) -> bool:
        import pymc as pm
        from pymc.distributions.censored import CensoredRV
        from pymc.pytensorf import rvs_in_graph

        variable = self._source
        if variable.owner is None or variable.ndim or not variable.dtype.startswith("float"):
            return False
        return not isinstance(variable.owner.op, CensoredRV) and not rvs_in_graph(
            pm.logp(variable, 1.0)
        )

    def _median(self) -> Any:
        if not self._from_pymc:
            return self._source.median()
        import pymc as pm

        return np.median(pm.draw(self._source, 101, random_seed=0, mode="FAST_COMPILE"))

    @cached_property
    def _log_density(self) -> Callable[[Floats], Floats]:
        if not self._from_pymc:
            return self._source.logpdf
        import pymc as pm
        import pytensor.tensor as pt
        from pytensor.graph.replace import vectorize_graph

        one, many = pt.dscalar(), pt.dvector()
        log_density = vectorize_graph(pm.logp(self._source, one), {one: many})
        # The plain Python backend: compiling would take longer than the whole fit.
        return pm.compile([many], log_density, mode="FAST_COMPILE")

    def log_density(self, values: Floats) -> Floats:
        """The log density, with -inf outside the support."""
        with np.errstate(all="ignore"):
            return np.asarray(np.fmax(self._log_density(values), -np.inf), dtype=float)

    def support(self) -> tuple[float, float]:
        """The ends of the support, as far as it is positive."""
        if not self._from_pymc:
            low, high = self._source.support()
            return max(float(low), 0.0), float(high)
        grid = np.sort(np.append(np.arange(-_FAR, _FAR, 0.05), math.log(max(self.centre, 1e-300))))
        inside = grid[self.log_density(np.exp(grid)) > -np.inf]
        if not len(inside):
            return 0.0, 0.0
        return self._edge(inside[0], -0.05), self._edge(inside[-1], 0.05)

    def _edge(self, inside: float, reach: float) -> float:
        """Close in on the end of the support that lies within `reach` of a log value in it."""
        if abs(inside) > _FAR / 4:
            return 0.0 if reach < 0 else math.inf
        for _ in range(5):
            grid = inside + np.linspace(0, reach, 1001)
            inside = grid[self.log_density(np.exp(grid)) > -np.inf][-1]
            reach = reach / 1000
        return math.exp(inside)
