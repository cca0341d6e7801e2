"""Draws, as the DataTree that ArviZ reads."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logsumexp, ndtri

from bayesspline.arrays import Floats
from bayesspline.data.arguments import whole
from bayesspline.storage import FORMAT_VERSION

if TYPE_CHECKING:
    import xarray as xr

# Independent draws need no chains, but ArviZ's diagnostics do.
CHAINS = 4
# Importance sampling can leave a row out if its log likelihood has a smaller variance than this.
STEADY_VARIANCE = 0.25


def leading_to(log_likelihood: Floats, left_out: Floats) -> Floats:
    """A log likelihood, of shape (draws, rows), from which ArviZ finds the densities `left_out`.

    Rows at which its importance sampling would fail are shrunk, and then shifted. The others are
    shifted only if their small errors add up.
    """

    def estimate(values: Floats) -> Floats:
        return np.asarray(np.log(len(values)) - logsumexp(-values, axis=0))

    with np.errstate(all="ignore"):
        variance = log_likelihood.var(axis=0)
        error = estimate(log_likelihood) - left_out
    failing = ((variance > STEADY_VARIANCE) | (np.abs(error) > 0.1)) & np.isfinite(
        variance + left_out
    )
    own = log_likelihood[:, failing]
    # Normal scores keep the order of the draws, and have no long tail.
    own = ndtri((own.argsort(axis=0).argsort(axis=0) + 0.5) / len(own))
    own *= np.sqrt(np.minimum(variance[failing], STEADY_VARIANCE / 4))
    log_likelihood[:, failing] = own - estimate(own) + left_out[failing]
    steady = ~failing & np.isfinite(error)
    if abs(error[steady].sum()) > 0.5:
        log_likelihood[:, steady] -= error[steady]
    return log_likelihood


def whole_chains(size: int) -> int:
    """Check a number of draws, and round it up to fill the chains."""
    return -(-whole("size", size, 1) // CHAINS) * CHAINS


def data_tree(
    draws: dict[str, dict[str, Floats]],
    constants: dict[str, dict[str, Any]],
    along: str,
    coords: dict[str, Any],
    attrs: dict[str, str],
    dims: Mapping[str, list[str]] | None = None,
) -> "xr.DataTree":
    """Assemble groups of draws, whose first axis is split into chains, and of constants.

    Vectors run `along` one dimension, but for the draws that `dims` names.
    """
    import xarray as xr
    from arviz_base import dict_to_dataset

    groups = {}
    own: dict[Any, Any]
    for group, variables in draws.items():
        chains = {
            name: v.reshape(CHAINS, len(v) // CHAINS, *v.shape[1:]) for name, v in variables.items()
        }
        own = {name: (dims or {}).get(name, [along]) for name, v in chains.items() if v.ndim > 2}
        groups[group] = dict_to_dataset(
            chains, dims=own, coords=coords, sample_dims=["chain", "draw"], check_conventions=False
        )
    for group, variables in constants.items():
        own = {name: [along] for name in variables}
        groups[group] = dict_to_dataset(variables, dims=own, coords=coords, sample_dims=[])
    tree = xr.DataTree.from_dict(groups)
    tree.attrs.update(inference_library="bayesspline", format_version=FORMAT_VERSION, **attrs)
    return tree
