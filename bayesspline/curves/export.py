"""Draws, as the DataTree that ArviZ reads."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bayesspline.arrays import Floats
from bayesspline.data.arguments import whole

if TYPE_CHECKING:
    import xarray as xr

# Independent draws need no chains, but ArviZ's diagnostics do.
CHAINS = 4
# That of the stored trees. One that states none is of version 1.
FORMAT_VERSION = 2


def whole_chains(size: int) -> int:
    """Check a number of draws, and round it up to fill the chains."""
    return -(-whole("size", size, 1) // CHAINS) * CHAINS


def data_tree(
    draws: dict[str, dict[str, Floats]],
    constants: dict[str, dict[str, Any]],
    along: str,
    coords: dict[str, Any],
    attrs: dict[str, str],
    dims: Mapping[str, str] | None = None,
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
        own = {name: [(dims or {}).get(name, along)] for name, v in chains.items() if v.ndim > 2}
        groups[group] = dict_to_dataset(
            chains, dims=own, coords=coords, sample_dims=["chain", "draw"]
        )
    for group, variables in constants.items():
        own = {name: [along] for name in variables}
        groups[group] = dict_to_dataset(variables, dims=own, coords=coords, sample_dims=[])
    tree = xr.DataTree.from_dict(groups)
    tree.attrs.update(inference_library="bayesspline", format_version=FORMAT_VERSION, **attrs)
    return tree
