"""`precondition`: fitting the sampler's coordinates to the likelihood."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm

from bayesspline.arrays import Floats
from bayesspline.pymc import tensors
from bayesspline.pymc.coordinates import Centred, Coordinates
from bayesspline.pymc.fitted import Fitted, Move
from bayesspline.pymc.laplace import Laplace, Part
from bayesspline.solvers.mixed.conditionals import Conditional, times


def precondition() -> None:
    """Fit the sampler's coordinates for every `Spline` in the model to its likelihood.

    Call it inside the model, after the likelihood. Each coefficient is then sampled as its
    conditional mean plus its conditional sd times z, where both follow the current amplitude and
    noise. Only the sampler sees that: the model's variables and graph stay as they are. Call it
    again after giving the model new data to fit, and in a model that you derive from it to sample.
    """
    model = tensors.current_model("precondition").root
    if not (model.observed_RVs or model.potentials):
        raise ValueError(
            "precondition() fits the model's likelihood, so call it after adding that."
        )
    variables = [
        rv for rv in model.free_RVs if isinstance(model.rvs_to_transforms[rv], Coordinates)
    ]
    if not variables:
        return
    try:
        with _centred(model, variables) as splines, np.errstate(all="ignore"):
            laplace = Laplace(model, splines)
            laplace.converge()
            conditionals = laplace.conditionals()
            sensitivities = laplace.sensitivities(conditionals)
    except (FloatingPointError, np.linalg.LinAlgError) as error:
        warnings.warn(f"precondition() left the model as it was: {error}.", stacklevel=2)
        return
    # Each spline follows only those before it, whose coordinates are by then in place.
    for spline in laplace.splines:
        rv, sources = spline[0].variable, _Sources(model, laplace)
        moves = [
            _move(laplace, part, conditionals, sensitivities[part], sources) for part in spline
        ]
        prior = model.rvs_to_transforms[rv].prior
        model.rvs_to_transforms[rv] = Fitted(
            prior, moves, sources.changes, rv, model.rvs_to_values[rv]
        )


@contextmanager
def _centred(model: pm.Model, variables: list[Any]) -> Iterator[list[list[Part]]]:
    """Each variable's blocks, for as long as the model's values are their modes."""
    before = {rv: model.rvs_to_transforms[rv] for rv in variables}
    try:
        for rv, coordinates in before.items():
            model.rvs_to_transforms[rv] = Centred(coordinates.prior)
        yield [
            [Part(rv, number, own.prior, sd) for number, sd in enumerate(own.sds(rv.owner.inputs))]
            for rv, own in before.items()
        ]
    finally:
        for rv, coordinates in before.items():
            model.rvs_to_transforms[rv] = coordinates


class _Sources:
    """The blocks and other variables that one spline follows."""

    def __init__(self, model: pm.Model, laplace: Laplace) -> None:
        self._model, self._laplace = model, laplace
        self._parts: list[Any] = []
        self.changes: list[Any] = []

    def number(self, part: Any) -> int:
        """The place of a block or a variable in `changes`, to which it is added if it is new."""
        if part not in self._parts:
            value, centre = self._value(part), self._laplace.centre(part)
            self._parts.append(part)
            self.changes.append(value - (centre if value.ndim else centre[0]))
        return self._parts.index(part)

    def _value(self, part: Any) -> Any:
        """A block's modes, or what the sampler has for a variable, as one number or a vector."""
        model = self._model
        if not isinstance(part, Part):
            value = tensors.plain(model.rvs_to_values[part])
            return value.ravel() if value.ndim else value
        rv = part.variable
        coordinates, z = model.rvs_to_transforms[rv], model.rvs_to_values[rv]
        sds = model.replace_rvs_by_values(coordinates.sds(rv.owner.inputs))
        return coordinates.resolved(z, rv.owner.inputs).modes(z, sds)[part.number]


def _move(
    laplace: Laplace,
    part: Part,
    conditionals: dict[Any, Conditional],
    slopes: dict[Any, Floats],
    sources: _Sources,
) -> Move:
    conditional = conditionals[part]
    # Unit columns, scaled to a determinant of 1, leave the Jacobian to the scale alone.
    lengths = np.linalg.norm(conditional.rotation, axis=-2)
    log_volume = np.linalg.slogdet(conditional.rotation / lengths[..., None, :])[1]
    lengths = lengths * np.exp(log_volume / part.shape[-1])[..., None]
    rotation, pull = conditional.rotation / lengths[..., None, :], conditional.pull / lengths
    inner, outer = {}, {}
    for other, matrix, matters in laplace.couplings(part, conditionals):
        matrix = matrix / lengths[..., None]
        if matters and isinstance(other, Part) and other.variable is part.variable:
            inner[other.number] = matrix
            continue
        pull = pull - times(matrix, laplace.centre(other))
        if matters:
            outer[sources.number(other)] = matrix
    prior = times(rotation.mT**2, laplace.prior_sds(part) ** -2)
    numbered = {sources.number(other): own for other, own in slopes.items()}
    return Move(rotation, conditional.curvature / lengths**2, pull, prior, inner, outer, numbered)
