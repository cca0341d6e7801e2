"""Coordinates that are fitted to a likelihood, and that follow the model's other variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
    """The conditional mean plus the conditional sd times z, given the change in each *source*.

    A source is another variable, or a block of another spline, that the coordinates follow.
    """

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
        rotation = None if (move.rotation == np.eye(block.width)).all() else move.rotation
        prior = move.prior if block.heavy else block.precision_along(rotation, sd)
        precision = factor * move.curvature + prior
        return Affine(factor * pull / precision, precision**-0.5, rotation)


def _product(matrix: Floats, change: Any) -> Any:
    """matrix @ change, with no matrix product for one number: each costs time to compile."""
    if change.ndim:
        return times(matrix, change)
    return (matrix[..., 0] if np.ptp(matrix) else matrix.flat[0]) * change


class Fitted(Following):
    """`Following`, wherever the sources can be reached.

    A transform is handed only its own variable's inputs. So in a model derived from this one, whose
    variables are copies, the sources stay at rest. That is still a change of variables.

    Parameters
    ----------
    changes
        Each source less its centre, in terms of the model's values.
    variable, value
        The model's variable, and its value.
    """

    def __init__(
        self,
        prior: CoefficientPrior,
        moves: Sequence[Move],
        changes: list[Any],
        variable: Any,
        value: Any,
    ) -> None:
        super().__init__(prior, moves)
        self._changes_in_values, self._variable, self._value = changes, variable, value

    def _in_own_model(self, inputs: Sequence[Any]) -> bool:
        # The last input is a generator, whose state a derived model has a copy of.
        own = self._variable.owner.inputs[-1].container
        return getattr(inputs[-1], "container", None) is own

    def resolved(self, value: Any, inputs: Sequence[Any]) -> Coordinates:
        if not self._changes_in_values:
            return self
        if value is self._value:
            # PyMC rewrites in place the graph that it is given.
            return Following(self.prior, self._moves, clone_replace(self._changes_in_values))
        free = value.owner is None and not isinstance(value, pt.TensorConstant)
        if free and self._in_own_model(inputs):
            raise ValueError(
                "A preconditioned spline's values depend on the model's other values, so they "
                "cannot be converted alone. Use draws, which hold the coefficients."
            )
        return self

    def forward(self, value: Any, *inputs: Any) -> Any:
        z = super().forward(value, *inputs)
        drawn = value.owner is not None and type(value.owner.op) is type(self._variable.owner.op)
        own = drawn and value is not self._variable and self._in_own_model(inputs)
        if own and self._changes_in_values:
            # The sources' own draws cannot be reached from here.
            return _NO_PRIOR_DRAWS(z, pt.isnan(z).all())
        return z
