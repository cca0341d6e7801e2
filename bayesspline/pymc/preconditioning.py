"""`precondition`: fitting the sampler's coordinates to the likelihood."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesspline.pymc import tensors
from bayesspline.pymc.blocks import Block, registry
from bayesspline.pymc.laplace import Laplace
from bayesspline.solvers.gaussian import times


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
        conditional, earlier = conditionals[block], laplace.earlier(block)
        changes = (
            slopes @ (_value(model, part) - centre) for part, centre, slopes in sensitivities[block]
        )
        sharpness = pt.exp(sum(changes, pt.as_tensor(np.float64(0))))
        prior = laplace.priors[block] if block.heavy else block.sd**-2
        precision = sharpness * conditional.curvature + times(conditional.rotation.mT**2, prior)
        couplings = np.split(
            conditional.coupling, np.cumsum(laplace.widths(earlier), dtype=int), axis=-1
        )[:-1]
        pull = conditional.pull - sum(
            times(np.ascontiguousarray(matrix), _value(model, part))
            for matrix, part in zip(couplings, earlier, strict=True)
        )
        block.move(sharpness * pull / precision, precision**-0.5, conditional.rotation)


def _value(model: pm.Model, part: Any) -> Any:
    """A block's coefficients, or a variable as the flat vector that the sampler sees."""
    if isinstance(part, Block):
        return part.coef
    transform = model.rvs_to_transforms[part]
    return (part if transform is None else transform.forward(part, *part.owner.inputs)).ravel()
