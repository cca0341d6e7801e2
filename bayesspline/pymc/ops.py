"""The all-knots deviance and its gradient, as PyTensor operations that numba compiles."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayesspline.compiling import compiled
from bayesspline.solvers.statespace import filtering

# PyTensor's cache cannot see into the filter's loops. Raise this whenever they change or move.
_VERSION = 3


class _Filter(Op):
    """An operation on sorted x, y, precisions, and q for each gap and the two tails."""

    __props__ = ("penalty",)

    def __init__(self, penalty: int) -> None:
        self.penalty = penalty

    def _inputs(self, inputs: Any) -> list[Any]:
        return [pt.as_tensor(value).astype("float64") for value in inputs]


class Deviance(_Filter):
    """`filtering.deviance`, with x scaled to a range of 1."""

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, self._inputs(inputs), [pt.dscalar()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.asarray(filtering.deviance((0,) * self.penalty, *_arguments(*inputs)))

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        slopes: Any = DevianceGradient(self.penalty)(*inputs)
        return [
            grad_not_implemented(self, 0, inputs[0]),
            *(cotangents[0] * slope for slope in slopes),
        ]


class DevianceGradient(_Filter):
    """`filtering.deviance_gradient`."""

    def make_node(self, *inputs: Any) -> Apply:
        tensors = self._inputs(inputs)
        return Apply(self, tensors, [tensor.type() for tensor in tensors[1:]])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        for output, slope in zip(
            outputs,
            filtering.deviance_gradient((0,) * self.penalty, *_arguments(*inputs)),
            strict=True,
        ):
            output[0] = slope

    def infer_shape(self, node: Apply, shapes: Any) -> Any:
        return shapes[1:]


@compiled
def _arguments(x: Any, y: Any, w: Any, diffusion: Any) -> tuple[filtering.Data, float]:
    """Copies, which have the one layout for which the filter is compiled."""
    return (x.copy(), y.copy(), w.copy(), diffusion.copy()), 1.0 / (x[-1] - x[0])


@register_funcify_default_op_cache_key(Deviance)
def _compile_deviance(op: Deviance, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    order = (0,) * op.penalty

    @numba_njit
    def run(x: Any, y: Any, w: Any, diffusion: Any) -> Any:
        data, scale = _arguments(x, y, w, diffusion)
        return np.asarray(filtering.deviance(order, data, scale))

    return run, _VERSION


@register_funcify_default_op_cache_key(DevianceGradient)
def _compile_gradient(op: DevianceGradient, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    order = (0,) * op.penalty

    @numba_njit
    def run(x: Any, y: Any, w: Any, diffusion: Any) -> Any:
        data, scale = _arguments(x, y, w, diffusion)
        return filtering.deviance_gradient(order, data, scale)

    return run, _VERSION
