"""A compiled type for `LANES` numbers that are worked on at once, in one of the CPU's registers.

The compiler vectorises a plain loop, but will not hold a tile of running sums in registers, which
makes a Cholesky factor several times quicker. Values of this type add, subtract, multiply and
divide. The functions here work only in compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)

type Lanes = Any


class _LanesType(types.Type):
    pass


_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda a, b: _TYPE if a == b == _TYPE else None

    @lower_builtin(operation, _TYPE, _TYPE)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def _load(typing_context: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _TYPE(array, types.intp), generate


@intrinsic
def _store(typing_context: Any, array: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(array, types.intp, _TYPE), generate


@intrinsic
def _repeated(typing_context: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            lanes = builder.insert_element(lanes, arguments[0], ir.IntType(32)(lane))
        return lanes

    return _TYPE(types.float64), generate


def _function(name: str) -> Callable[[Lanes], Lanes]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        callee = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return builder.call(callee, arguments)

    function: Any = intrinsic(lambda typing_context, lanes: (_TYPE(_TYPE), generate))
    return function


# load(array, k) is the k-th run of LANES numbers in a contiguous array of float64, of any shape.
load: Callable[[Any, int], Lanes] = _load  # type: ignore[assignment]
store: Callable[[Any, int, Lanes], None] = _store  # type: ignore[assignment]
repeated: Callable[[float], Lanes] = _repeated  # type: ignore[assignment]
sqrt, log = _function("sqrt"), _function("log")
