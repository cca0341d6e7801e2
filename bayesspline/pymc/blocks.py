"""Coefficients with a fixed prior, sampled in coordinates that can be changed afterwards."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

from bayesspline.arrays import Floats
from bayesspline.curves import student
from bayesspline.solvers.mixed.conditionals import times

# The degrees of freedom of every heavy-tailed prior.
NU = 4


class Block:
    """Independent zero-mean coefficients, equal to ``rotation @ (shift + scale * z)``.

    The model's variable is z, whose distribution is whatever gives the coefficients their prior.
    It starts in the non-centred form.

    Parameters
    ----------
    name
        The name of z.
    sd
        The prior's scale, which broadcasts to `shape`.
    shape
        (coefficients,) or (groups, coefficients).
    heavy
        Whether the prior is Student-t, and not normal.
    """

    def __init__(self, name: str, sd: Any, shape: tuple[int, ...], heavy: bool = False) -> None:
        self.shape, self.heavy, self.moved = shape, heavy, False
        sd = pt.as_tensor(sd)
        self.sd = sd * np.ones(shape)
        # The one sd, where a rotation leaves the prior as it is. That keeps the graph small.
        self.common_sd = sd if not heavy and (sd.ndim == 0 or sd.type.shape[-1] == 1) else None
        # Each is the output of a copy. Changing that copy's input rewires every use of it.
        self._slots = [
            slot.copy() for slot in self._fitted(np.zeros(shape), self.sd, np.eye(shape[-1]))
        ]
        core = "g,k" if len(shape) > 1 else "k"
        self.z = pm.CustomDist(
            name,
            self.sd,
            *self._slots,
            dist=self._draw,
            logp=self._log_density,
            support_point=self._start,
            signature=f"({core}),({core}),({core}),({core},k),({core},k)->({core})",
        )
        self.coef = self._coefficients(self.z, *self._slots[:3]).copy()

    def _fitted(self, shift: Any, scale: Any, rotation: Floats) -> list[Any]:
        rotation = np.broadcast_to(rotation, (*self.shape, self.shape[-1]))
        vectors = [pt.specify_shape(pt.as_tensor(vector), self.shape) for vector in (shift, scale)]
        return [*vectors, pt.as_tensor(rotation.copy()), pt.as_tensor(np.linalg.inv(rotation))]

    def move(self, shift: Any, scale: Any, rotation: Floats) -> None:
        """Change the coordinates, in every graph that is already built on them."""
        self.moved = True
        # Unit columns, scaled to a determinant of 1, leave the Jacobian to `scale` alone.
        lengths = np.linalg.norm(rotation, axis=-2)
        volume = np.exp(np.linalg.slogdet(rotation / lengths[..., None, :])[1] / self.shape[-1])
        lengths *= volume[..., None]
        shift, scale, rotation = shift * lengths, scale * lengths, rotation / lengths[..., None, :]
        for slot, value in zip(self._slots, self._fitted(shift, scale, rotation), strict=True):
            slot.owner.inputs[0] = value
        self.coef.owner.inputs[0] = self._coefficients(self.z, *self._slots[:3])

    def reset(self) -> None:
        """Return to the non-centred form."""
        self.move(np.zeros(self.shape), self.sd, np.eye(self.shape[-1]))
        self.moved = False

    def prior_precision(self, sd: Floats, coef: Floats) -> Floats:
        """The precision of the normal that touches the prior at `coef`."""
        return (NU + 1) / (NU * sd**2 + coef**2) if self.heavy else sd**-2.0

    @staticmethod
    def _coefficients(z: Any, shift: Any, scale: Any, rotation: Any) -> Any:
        sources = [node.data for node in ancestors([rotation]) if isinstance(node, Constant)]
        plain = (
            len(sources) == 1
            and sources[0].ndim > 1
            and (sources[0] == np.eye(sources[0].shape[-1])).all()
        )
        return shift + scale * z if plain else times(rotation, shift + scale * z)

    def _draw(self, sd: Any, shift: Any, scale: Any, rotation: Any, inverse: Any, size: Any) -> Any:
        standard = (
            pm.StudentT.dist(NU, shape=sd.shape) if self.heavy else pm.Normal.dist(shape=sd.shape)
        )
        return (times(inverse, sd * standard) - shift) / scale

    def _log_density(
        self, z: Any, sd: Any, shift: Any, scale: Any, rotation: Any, inverse: Any
    ) -> Any:
        rotated = self.common_sd is None
        squares = (
            (self._coefficients(z, shift, scale, rotation) if rotated else shift + scale * z) / sd
        ) ** 2
        kernel = (NU + 1) * pt.log1p(squares / NU) if self.heavy else squares
        constant = student.log_density(np.zeros(()), NU if self.heavy else np.inf)
        return (pt.log(scale / sd) - kernel / 2 + constant).sum()

    @staticmethod
    def _start(z: Any, size: Any, sd: Any, *slots: Any) -> Any:
        return pt.zeros_like(sd)


def registry(model: pm.Model) -> list[list[Block]]:
    """The blocks of each spline in a model, penalised first."""
    return vars(model.root).setdefault("_spline_blocks", [])
