"""Gaussian coefficients in several blocks, each with its own prior."""

from bayesspline.arrays import Floats
from bayesspline.solvers.mixed.arrow import Arrow
from bayesspline.solvers.mixed.dense import Dense
from bayesspline.solvers.mixed.system import GaussianSystem

# Up to this many shared coefficients, factoring many priors side by side beats LAPACK.
_SIDE_BY_SIDE = 90


def gaussian_system(shared: Floats, groups: Floats) -> GaussianSystem:
    """The quickest system for these sums of products."""
    small = groups.size or len(shared) <= _SIDE_BY_SIDE
    return (Arrow if small else Dense)(shared, groups)
