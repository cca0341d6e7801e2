"""`precondition`: fitting the sampler's coordinates to the likelihood."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesspline.arrays import Floats
from bayesspline.pymc import tensors
from bayesspline.pymc.blocks import Block, registry
from bayesspline.pymc.laplace import Laplace
from bayesspline.solvers.mixed.conditionals import times


def precondition() -> None:
    """Fit the coordinates of every `Spline` in the model to its likelihood.

    Call it inside the model, after the likelihood. Each coefficient is then sampled as its
    conditional mean plus its conditional sd times z, where both follow the current amplitude and
    noise. That is a change of variables: priors, posterior and names stay as they are. Call it
    again after giving the model new data to fit.
    """
    model = tensors.current_model("precondition").root
    splines = registry(model)
    if not (model.observed_RVs or model.potentials):
        raise ValueError(
            "precondition() fits the model's likelihood, so call it after adding that."
        )
    blocks = [block for spline in splines for block in spline]
    if not blocks:
        return
    try:
        for block in blocks:
            block.move(np.zeros(block.shape), np.ones(block.shape), np.eye(block.shape[-1]))
        with np.errstate(all="ignore"):
            laplace = Laplace(model, splines)
            laplace.converge()
            conditionals = laplace.conditionals()
            sensitivities = laplace.sensitivities(conditionals)
    except (FloatingPointError, np.linalg.LinAlgError) as error:
        warnings.warn(f"precondition() left the model as it was: {error}.", stacklevel=2)
        return
    finally:
        for block in blocks:
            block.reset()
    for block in laplace.blocks:
        conditional, rotation = conditionals[block], conditionals[block].rotation
        changes = (
            _dot(slopes, model, part, centre) for part, centre, slopes in sensitivities[block]
        )
        curvature_factor = pt.exp(sum(changes, pt.as_tensor(np.float64(0))))
        if block.common_sd is None:
            prior = times(rotation.mT**2, laplace.priors[block] if block.heavy else block.sd**-2)
        else:
            prior = (rotation**2).sum(axis=-2) / block.common_sd**2
        precision, pull = curvature_factor * conditional.curvature + prior, conditional.pull
        for part, centre, matrix, matters in laplace.couplings(block, conditionals):
            pull = pull - times(matrix, _value(model, part) if matters else centre)
        block.move(curvature_factor * pull / precision, precision**-0.5, rotation)


def _dot(slopes: Floats, model: pm.Model, part: Any, centre: Floats) -> Any:
    """slopes @ (part - centre), with no matrix product for a scalar: each costs time to compile."""
    if isinstance(part, Block) or part.ndim:
        return slopes @ (_value(model, part) - centre)
    # A Gaussian sigma has the same slope for every coefficient that the data see.
    seen = slopes[slopes != 0]
    slope = np.median(seen) if np.ptp(seen) < 0.1 else slopes[:, 0]
    return slope * (_value(model, part, flat=False) - centre[0])


def _value(model: pm.Model, part: Any, flat: bool = True) -> Any:
    """A block's coefficients, or a variable as the flat vector that the sampler sees."""
    if isinstance(part, Block):
        return part.coef
    transform = model.rvs_to_transforms[part]
    value = part if transform is None else transform.forward(part, *part.owner.inputs)
    return value.ravel() if flat else value
