"""The prior of a spline's coefficients: blocks of independent modes, mapped to a basis."""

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

    def draw(self, sd: Any, lead: tuple[int, ...]) -> Any:
        """A random variable of the modes."""
        shape = (*lead, self.width)
        return sd * (
            pm.StudentT.dist(NU, shape=shape) if self.heavy else pm.Normal.dist(shape=shape)
        )

    def precision(self, sd: Floats, modes: Floats) -> Floats:
        """That of the normal which touches the prior at some modes."""
        return (NU + 1) / (NU * sd**2 + modes**2) if self.heavy else sd**-2.0

    def is_spherical(self, sd: Any) -> bool:
        """Whether a rotation of the modes leaves the prior as it is."""
        return not self.heavy and (sd.ndim == 0 or sd.type.shape[-1] == 1)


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
