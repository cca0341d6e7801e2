"""The prior of a spline's coefficients: blocks of modes, mapped to a basis."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesspline.arrays import Floats
from bayesspline.curves import student
from bayesspline.pymc.constraints import Constraint, Unconstrained
from bayesspline.solvers.mixed.conditionals import times
from bayesspline.terms.priors import Triangle, cholesky, inverse, times_lower

# The degrees of freedom of every heavy-tailed prior.
NU = 4


@dataclass(frozen=True)
class Block:
    """Independent zero-mean modes, which are Student-t if `heavy` and else normal."""

    width: int
    heavy: bool = False

    def log_density(self, modes: Any, sd: Any) -> Any:
        """The sum over the modes."""
        squares = (modes / sd) ** 2
        kernel = (NU + 1) * pt.log1p(squares / NU) if self.heavy else squares
        constant = student.log_density(np.zeros(()), NU if self.heavy else np.inf)
        return (constant - pt.log(sd) - kernel / 2).sum()

    def scaled(self, sd: Any, standard: Any) -> Any:
        """The modes that some standard ones give, as arrays or tensors."""
        return sd * standard

    def draw(self, sd: Any, lead: tuple[int, ...]) -> Any:
        """A random variable of the modes."""
        shape = (*lead, self.width)
        return self.scaled(
            sd, pm.StudentT.dist(NU, shape=shape) if self.heavy else pm.Normal.dist(shape=shape)
        )

    def marginal_sd(self, sd: Any) -> Any:
        """Each mode's scale."""
        return sd

    def root(self, sd: Floats, modes: Floats) -> Floats:
        """The Cholesky factor of the normal that touches the prior at some modes."""
        variance = (NU * sd**2 + modes**2) / (NU + 1) if self.heavy else sd**2 + 0 * modes
        return np.sqrt(variance)[..., None] * np.eye(self.width)

    def precision_along(self, rotation: Floats | None, sd: Any) -> Any:
        """The normal prior's precision along each column of a rotation."""
        if rotation is None or self.is_spherical(sd):
            return sd**-2
        return times(rotation.mT**2, sd**-2)

    def is_spherical(self, sd: Any) -> bool:
        """Whether a rotation of the modes leaves the prior as it is."""
        return not self.heavy and (sd.ndim == 0 or sd.type.shape[-1] == 1)


class Correlated(Block):
    """Normal modes, whose `sd` holds their sds and then their partial correlations."""

    def _cholesky(self, sd: Any) -> Triangle:
        values = [sd[..., k] for k in range(self.width * (self.width + 1) // 2)]
        return cholesky(values[: self.width], values[self.width :])

    def _apart(self, modes: Any) -> list[Any]:
        return [modes[..., k] for k in range(self.width)]

    def log_density(self, modes: Any, sd: Any) -> Any:
        whitening = inverse(self._cholesky(sd))
        squares: Any = sum(white**2 for white in times_lower(whitening, self._apart(modes)))
        constant = sum(pt.log(row[-1] / np.sqrt(2 * np.pi)) for row in whitening)
        return (constant - squares / 2).sum()

    def scaled(self, sd: Any, standard: Any) -> Any:
        modes = times_lower(self._cholesky(sd), self._apart(standard))
        return sum(
            own[..., None] * unit for own, unit in zip(modes, np.eye(self.width), strict=True)
        )

    def marginal_sd(self, sd: Any) -> Any:
        return sd[: self.width]

    def root(self, sd: Floats, modes: Floats) -> Floats:
        return np.broadcast_to(self.scaled(sd, np.eye(self.width)).T, (*modes.shape, self.width))

    def precision_along(self, rotation: Floats | None, sd: Any) -> Any:
        directions = np.eye(self.width) if rotation is None else rotation.mT
        whitened = times_lower(inverse(self._cholesky(sd)), self._apart(directions))
        return sum(white**2 for white in whitened)

    def is_spherical(self, sd: Any) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class CoefficientPrior:
    """Coefficients that are `columns` times the blocks' modes, put through a constraint.

    Its methods take an sd for each block, which broadcasts to that block's modes.

    Attributes
    ----------
    lead
        (), or (groups,) for a row of coefficients per group.
    columns
        Of full column rank. None makes the modes the coefficients.
    """

    blocks: tuple[Block, ...]
    lead: tuple[int, ...] = ()
    columns: Floats | None = None
    constraint: Constraint | Unconstrained = Unconstrained()  # noqa: RUF009 (it has no state)

    @cached_property
    def places(self) -> list[slice]:
        """Where each block lies along the modes' last axis."""
        ends = accumulate((block.width for block in self.blocks), initial=0)
        return [slice(*own) for own in pairwise(ends)]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of all the modes."""
        return *self.lead, self.places[-1].stop

    def split(self, values: Any) -> list[Any]:
        """Each block's part of something that has the modes' shape."""
        return [values[..., own] for own in self.places] if len(self.blocks) > 1 else [values]

    def coefficients(self, modes: list[Any]) -> Any:
        """Those that the blocks' modes give."""
        if self.columns is None:
            return pt.concatenate(modes, axis=-1)
        products = (own @ self.columns[:, at].T for own, at in zip(modes, self.places, strict=True))
        return self.constraint.apply(sum(products))

    def modes(self, coef: Any) -> list[Any]:
        """The inverse of `coefficients`."""
        if self.columns is None:
            return self.split(coef)
        return self.split(self.constraint.undo(coef) @ np.linalg.pinv(self.columns).T)

    def log_density(self, coef: Any, sds: list[Any]) -> Any:
        """The density of the coefficients, in the space that the columns span."""
        terms = zip(self.blocks, self.modes(coef), sds, strict=True)
        total = sum(block.log_density(modes, sd) for block, modes, sd in terms)
        if self.columns is None:
            return total
        log_volume = np.log(np.linalg.svd(self.columns, compute_uv=False)).sum()
        return total - log_volume * np.prod(self.lead) - self.constraint.log_jacobian(coef)

    def draw(self, sds: list[Any]) -> Any:
        """A random variable of the coefficients."""
        pairs = zip(self.blocks, sds, strict=True)
        return self.coefficients([block.draw(sd, self.lead) for block, sd in pairs])
