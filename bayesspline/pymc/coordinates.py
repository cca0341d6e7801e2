"""A spline's coefficients as a PyMC variable, and the coordinates in which a sampler moves them.

The variable has its true prior, and is what a trace holds. The coordinates are only its value
transform, so nothing but an inference algorithm sees them.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transform_value import TransformedValue
from pymc.logprob.transforms import Transform
from scipy.linalg import helmert

from bayesspline.arrays import Floats
from bayesspline.pymc.prior import CoefficientPrior
from bayesspline.solvers.mixed.conditionals import times

_START = "the start of a spline"


class Affine(NamedTuple):
    """A block's modes are ``rotation @ (shift + scale * z)``. A rotation has a determinant of 1."""

    shift: Any
    scale: Any
    rotation: Floats | None = None


class Coordinates(Transform):
    """The non-centred coordinates, and the base of the others."""

    name = "z"

    def __init__(self, prior: CoefficientPrior) -> None:
        self.prior = prior
        self.ndim_supp = len(prior.shape)

    def sds(self, inputs: Sequence[Any]) -> list[Any]:
        """The blocks' sds, among the inputs of the variable. Its size comes first."""
        return list(inputs[1 : 1 + len(self.prior.blocks)])

    def _affine(self, number: int, sd: Any, earlier: list[Any]) -> Affine:
        """That of one block, given the modes of the blocks before it."""
        return Affine(0.0, self.prior.blocks[number].marginal_sd(sd))

    def resolved(self, value: Any, inputs: Sequence[Any]) -> Coordinates:
        """These coordinates, as the graph that a value belongs to can have them."""
        return self

    def _walk(self, z: Any, sds: list[Any]) -> Iterator[tuple[Any, Any]]:
        """Each block's modes, and the log density of its part of z."""
        earlier: list[Any] = []
        for block, own, sd in zip(self.prior.blocks, self.prior.split(z), sds, strict=True):
            shift, scale, rotation = self._affine(len(earlier), sd, earlier)
            rotated = shift + scale * own
            earlier.append(rotated if rotation is None else times(rotation, rotated))
            density = block.log_density(rotated if block.is_spherical(sd) else earlier[-1], sd)
            yield earlier[-1], density + pt.log(scale * pt.ones_like(own)).sum()

    def modes(self, z: Any, sds: list[Any]) -> list[Any]:
        """Each block's modes."""
        return [modes for modes, _ in self._walk(z, sds)]

    def log_density(self, z: Any, sds: list[Any]) -> Any:
        """The prior density of z."""
        if type(self) is Coordinates:
            warnings.warn(
                "This model has a Spline that is not preconditioned, which can give divergences "
                "and chains that do not mix. Call bayesspline.pymc.precondition() inside the "
                "model, after the likelihood.",
                stacklevel=2,
            )
        return sum(density for _, density in self._walk(z, sds))

    def backward(self, value: Any, *inputs: Any) -> Any:
        value = pt.as_tensor(value)
        own = self.resolved(value, inputs)
        coef = self.prior.coefficients(own.modes(value, self.sds(inputs))).astype(value.dtype)
        coef.tag.coordinates = own
        return coef

    def forward(self, value: Any, *inputs: Any) -> Any:
        if value.name == _START:
            return pt.zeros(self.prior.shape, value.dtype)
        own, modes, parts = self.resolved(value, inputs), self.prior.modes(value), []
        for number, sd in enumerate(self.sds(inputs)):
            shift, scale, rotation = own._affine(number, sd, modes[:number])
            rotated = (
                modes[number] if rotation is None else times(pt.linalg.inv(rotation), modes[number])
            )
            parts.append((rotated - shift) / scale)
        return pt.specify_shape(pt.concatenate(parts, axis=-1), self.prior.shape).astype(
            value.dtype
        )

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        # The Jacobian is in `log_density`, where find_MAP cannot drop it. Without it, the greatest
        # density is at an amplitude of 0, whatever the data.
        return pt.zeros((), value.dtype)


class Centred(Coordinates):
    """The modes themselves."""

    def _affine(self, number: int, sd: Any, earlier: list[Any]) -> Affine:
        return Affine(0.0, 1.0)


def add_coefficients(
    name: str, prior: CoefficientPrior, sds: Sequence[Any], dims: Any = None
) -> Any:
    """Add the variable to the model in context."""
    sds, dtype = [pt.as_tensor(sd) for sd in sds], pytensor.config.floatX
    size = prior.shape[-1] if prior.columns is None else len(prior.columns)

    def draw(*arguments: Any) -> Any:
        return prior.draw(list(arguments[:-1])).astype(dtype)

    def log_density(value: Any, *given: Any) -> Any:
        if value.owner is not None and isinstance(value.owner.op, TransformedValue):
            coef, z = value.owner.inputs
            if hasattr(coef.tag, "coordinates"):
                return coef.tag.coordinates.log_density(z, list(given)).astype(dtype)
        return prior.log_density(value, list(given)).astype(dtype)

    def start(*_: Any) -> Any:
        point = pt.zeros((*prior.lead, size), dtype)
        point.name = _START
        return point

    cores = [
        ",".join(f"{letter}{axis}" for axis in range(sd.ndim))
        for letter, sd in zip("abc", sds, strict=False)
    ]
    signature = f"({'),('.join(cores)})->({'g,k' if prior.lead else 'k'})"
    return pm.CustomDist(
        name,
        *sds,
        dist=draw,
        logp=log_density,
        support_point=start,
        signature=signature,
        default_transform=Coordinates(prior),
        dims=dims,
    )


class RotatedLogs(Transform):
    """For several sds: the mean of their logs, and contrasts between those.

    Where curves fan out from one point, the data fix the ratio of two sds far better than either.
    """

    name, ndim_supp = "rotated", 1

    def __init__(self, count: int) -> None:
        self._rotation = helmert(count, full=True)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (self._rotation * pt.log(value)[..., None, :]).sum(axis=-1).astype(value.dtype)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.exp((self._rotation.T * value[..., None, :]).sum(axis=-1)).astype(value.dtype)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return len(self._rotation) ** 0.5 * value[..., 0]
