"""Curves in a Dask array, each chunk fitted by the task that needs a result from it."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.data.columns import Column, read_numbers
from bayesspline.data.observations import common_weight, read_weights
from bayesspline.many.calls import Call
from bayesspline.many.panels import Panel, Plan
from bayesspline.many.sources import Grid, evaluate_grid
from bayesspline.many.workload import Workload

# Values in a chunk of y or of a result: 128 MB.
_CHUNK = 2**24


def _evaluate_chunk(
    plan: Plan, call: Call, workers: int, numbers: Ints, x: Floats, y: Any, weights: Any
) -> np.ndarray:
    y = read_numbers(y, "A chunk of y", grid=True)
    panel = Panel.of(x, y, read_weights(weights, grid=True), numbers)
    return evaluate_grid(Workload([panel], plan, workers, once=True), call, y.shape)


class Lazy(Grid):
    """A `Grid` whose y is a Dask array. Its results are Dask arrays too."""

    def __init__(self, plan: Plan, column: Column, y: da.Array, weights: Any, workers: int) -> None:
        super().__init__(plan, column, y, weights, None)
        self._workers = workers
        self.common_weight = None if isinstance(weights, da.Array) else common_weight(weights)

    def _chunks(self, each: int) -> tuple[Any, ...]:
        """y's chunks, with whole curves, and split where `each` values a curve are too many."""
        sizes = [max(chunks) for chunks in self._y.chunks[:-1]]
        while math.prod(sizes) * each > _CHUNK and max(sizes) > 1:
            sizes[int(np.argmax(sizes))] = -(-max(sizes) // 2)
        return (
            *(
                tuple(min(size, chunk - at) for chunk in chunks for at in range(0, chunk, size))
                for size, chunks in zip(sizes, self._y.chunks, strict=False)
            ),
            -1,
        )

    def evaluate(self, call: Call) -> da.Array:
        shape, rows = call.shape(self._y.shape[-1]), self._y.shape[-1]
        chunks = self._chunks(max(math.prod(shape), rows))
        numbers: Any = 0
        for size, own in zip(self.shape, chunks, strict=False):
            numbers = da.asarray(numbers)[..., None] * size + da.arange(size, chunks=(own,))

        def aligned(values: Any) -> da.Array:
            if values.ndim == 1:
                return da.asarray(values).rechunk(-1)
            return da.broadcast_to(da.asarray(values), self._y.shape).rechunk(chunks)

        weights = np.ones(rows) if self._weights is None else self._weights
        sizes = {f"axis{k}": size for k, size in enumerate(shape)}
        results: da.Array = da.apply_gufunc(
            partial(_evaluate_chunk, self.plan, call, self._workers),
            f"(),(n),(n),(n)->({','.join(sizes)})",
            numbers,
            *map(aligned, (self._x, self._y, weights)),
            output_sizes=sizes,
            meta=np.empty((0,) * (len(self.shape) + len(shape)), call.dtype),
        )
        return results

    def _rows(self, place: tuple[int, ...]) -> tuple[Floats, Floats | None]:
        y, weights = da.compute(*super()._rows(place))
        return read_numbers(y, "y"), None if weights is None else read_weights(weights)

    def computed(self, *results: Any) -> tuple[np.ndarray, ...]:
        return super().computed(*da.compute(*results))
