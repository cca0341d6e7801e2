"""Coordinates that are fitted to a likelihood, and that follow the model's other variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.raise_op import CheckAndRaise

from bayesspline.arrays import Floats
from bayesspline.pymc.coordinates import Affine, Coordinates
from bayesspline.pymc.prior import CoefficientPrior
from bayesspline.solvers.mixed.conditionals import times

_NO_PRIOR_DRAWS = CheckAndRaise(
    ValueError,
    "A preconditioned model cannot start from prior draws, as SMC does. Leave out precondition().",
)


class Source(NamedTuple):
    """Something that coordinates follow: in the sampler's values, in the variables, and at rest."""

    value: Any
    variable: Any
    centre: Floats


@dataclass(frozen=True, eq=False)
class Move:
    """How one block's conditional mean and sd are found, as in `Conditional`.

    Attributes
    ----------
    prior
        The precision of each rotated mode, if the block's prior is heavy-tailed.
    inner, outer
        Couplings to the earlier blocks of this variable, and to sources, by their numbers.
    slopes
        Those of the log of the curvature in some sources.
    """

    rotation: Floats
    curvature: Floats
    pull: Floats
    prior: Floats
    inner: dict[int, Floats]
    outer: dict[int, Floats]
    slopes: dict[int, Floats]


class Following(Coordinates):
    """The conditional mean plus the conditional sd times z, given each source's present change."""

    def __init__(
        self, prior: CoefficientPrior, moves: Sequence[Move], changes: Sequence[Any] = ()
    ) -> None:
        super().__init__(prior)
        self._moves, self._changes = moves, changes

    def _affine(self, number: int, sd: Any, earlier: list[Any]) -> Affine:
        move, block = self._moves[number], self.prior.blocks[number]
        pull, factor = move.pull, 1.0
        for other, matrix in move.inner.items():
            pull = pull - times(matrix, earlier[other])
        if self._changes:
            for source, matrix in move.outer.items():
                pull = pull - _product(matrix, self._changes[source])
            if move.slopes:
                factor = pt.exp(
                    sum(_product(slopes, self._changes[k]) for k, slopes in move.slopes.items())
                )
        plain = (move.rotation == np.eye(block.width)).all()
        if block.heavy:
            prior = move.prior
        elif plain or block.is_spherical(sd):
            prior = sd**-2
        else:
            prior = times(move.rotation.mT**2, sd**-2)
        precision = factor * move.curvature + prior
        return Affine(factor * pull / precision, precision**-0.5, None if plain else move.rotation)


def _product(matrix: Floats, change: Any) -> Any:
    """matrix @ change, with no matrix product for one number: each costs time to compile."""
    if change.ndim:
        return times(matrix, change)
    return (matrix[..., 0] if np.ptp(matrix) else matrix.flat[0]) * change


class Fitted(Following):
    """`Following`, in whatever form of the sources a graph has.

    A transform is handed only its own variable's inputs. So in a model derived from this one, whose
    variables are copies, the sources stay at rest. That is still a change of variables.

    Parameters
    ----------
    variable, value
        The model's variable, and its value.
    """

    def __init__(
        self,
        prior: CoefficientPrior,
        moves: Sequence[Move],
        sources: Sequence[Source],
        variable: Any,
        value: Any,
    ) -> None:
        super().__init__(prior, moves)
        self._sources, self._variable, self._value = sources, variable, value

    def _in_own_model(self, inputs: Sequence[Any]) -> bool:
        # The last input is a generator, which a derived model has a copy of.
        return inputs[-1] is self._variable.owner.inputs[-1]

    def _resolved(self, value: Any, inputs: Sequence[Any]) -> Coordinates:
        if value is self._value:
            # PyMC rewrites in place the graph that it is given.
            now = clone_replace([source.value for source in self._sources]) if self._sources else []
        elif (
            value.owner is None
            and not isinstance(value, pt.TensorConstant)
            and self._in_own_model(inputs)
        ):
            now = [source.variable for source in self._sources]
        else:
            return self
        changes = [one - source.centre for one, source in zip(now, self._sources, strict=True)]
        return Following(self.prior, self._moves, changes)

    def forward(self, value: Any, *inputs: Any) -> Any:
        z = super().forward(value, *inputs)
        drawn = value.owner is not None and type(value.owner.op) is type(self._variable.owner.op)
        if drawn and self._sources and self._in_own_model(inputs) and value is not self._variable:
            # The sources' own draws cannot be reached from here.
            return _NO_PRIOR_DRAWS(z, pt.isnan(z).all())
        return z
