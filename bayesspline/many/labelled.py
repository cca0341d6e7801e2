"""Curves in a DataArray, whose other dimensions and coordinates come back on the results."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesspline.data.arguments import suggest
from bayesspline.data.columns import is_lazy
from bayesspline.data.observations import Observations
from bayesspline.many.calls import Call
from bayesspline.many.sources import Source, find_label


def curves_last(x: Any, y: xr.DataArray, dim: Any) -> xr.DataArray:
    """y, with the dimension along which the curves run moved to the end."""
    if dim is None and isinstance(x, xr.DataArray) and x.ndim == 1 and x.dims[0] in y.dims:
        dim = x.dims[0]
    if dim not in y.dims:
        raise ValueError(
            f"dim must name the dimension of y along which each curve runs, not {dim!r}. "
            + suggest(dim, y.dims)
        )
    return y.transpose(..., dim)


def unlabelled(values: Any, name: str, y: xr.DataArray, given: xr.DataArray) -> Any:
    """x or weights, with axes that broadcast against y's. `given` is y in the user's order."""
    if not isinstance(values, xr.DataArray):
        if y.dims == given.dims or np.ndim(values) != y.ndim:
            return values
        values = values if is_lazy(values) else np.asanyarray(values)
        if any(own not in (1, size) for own, size in zip(values.shape, given.shape, strict=True)):
            raise ValueError(f"{name} has the shape {values.shape}, but y has {given.shape}.")
        return np.moveaxis(values, given.dims.index(y.dims[-1]), -1)
    if y.dims[-1] not in values.dims or not set(values.dims) <= set(y.dims):
        raise ValueError(
            f"{name} has the dimensions {values.dims}. It needs {y.dims[-1]!r}, and may have "
            f"others of y's: {y.dims}."
        )
    for dim in values.dims:
        both = dim in values.indexes and dim in y.indexes
        if both and not values.indexes[dim].equals(y.indexes[dim]):
            raise ValueError(
                f"{name} and y have different coordinates for {dim!r}. Align them first."
            )
    if values.ndim > 1:
        return values.variable.set_dims(y.dims).data
    return values.data if values.chunks else values


class Labelled(Source):
    """Another source, whose curves are those of the DataArray `y`."""

    def __init__(self, inner: Source, y: xr.DataArray) -> None:
        self.plan, self.shape, self.column = inner.plan, inner.shape, inner.column
        self.common_weight, self._inner = inner.common_weight, inner
        self._dims, self._coords = y.dims, y.coords.copy()

    def evaluate(self, call: Call) -> Any:
        return self._inner.evaluate(call)

    def observe(self, place: tuple[int, ...]) -> Observations:
        return self._inner.observe(place)

    def _indexes(self) -> list[pd.Index]:
        return [
            self._coords.indexes.get(dim, pd.RangeIndex(size, name=dim))
            for dim, size in zip(self._dims, self.shape, strict=False)
        ]

    def index(self) -> pd.Index:
        indexes = self._indexes()
        if len(indexes) == 1:
            return indexes[0]
        return pd.MultiIndex.from_product(
            [index.to_flat_index() for index in indexes], names=self._dims[:-1]
        )

    def locate(self, key: Any) -> tuple[int, ...]:
        if not isinstance(key, dict):
            return self._inner.locate(key)
        if set(key) != set(self._dims[:-1]):
            raise KeyError(f"Give a coordinate for each of {self._dims[:-1]}, not {list(key)}.")
        indexes = zip(self._dims, self._indexes(), strict=False)
        return tuple(find_label(index, key[dim], str(dim)) for dim, index in indexes)

    def computed(self, *results: Any) -> tuple[Any, ...]:
        return self._inner.computed(*results)

    def label(self, values: Any, name: str, axes: dict[str, Any]) -> xr.DataArray:
        along, coords = self._dims[-1], self._coords.to_dataset()
        extra = {axis: places for axis, places in axes.items() if axis != "point"}
        if clashes := extra.keys() & self._dims:
            raise ValueError(f"The result needs a dimension named {clashes.pop()!r}. Rename y's.")
        if "point" not in axes or axes["point"] is not None:
            coords = coords.drop_dims([along], errors="ignore")
        if axes.get("point") is not None:
            x = self.plan.labels[0]
            named = x in self._coords and self._coords[x].dims == (along,)
            coords = coords.assign_coords({x if named else along: (along, axes["point"].given())})
        coords = coords.assign_coords({k: v for k, v in extra.items() if v is not None})
        dims = [*self._dims[:-1], *(along if axis == "point" else axis for axis in axes)]
        return xr.DataArray(values, coords.coords, dims, name)
