"""The numba settings that every compiled loop shares."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import cgutils
from numba.extending import intrinsic

# Fused multiply-adds are the only liberty taken with arithmetic. Naming the flag also stops
# a caller compiled with full fastmath from passing its own flags down.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
# Without _nrt=False, each array passed to a step is reference-counted, which doubles its cost.
_INLINE: dict[str, Any] = {
    "forceinline": True,
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def compiled[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile a loop on first use, and cache it on disk where a folder can be written."""
    try:
        loop = numba.njit(cache=True, **_OPTIONS | options)(function)
    except RuntimeError:
        loop = numba.njit(**_OPTIONS | options)(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return loop(*args, **kwargs)
        except SystemError as error:
            # Ctrl-C is raised while numba builds the result. If that is a tuple of arrays, numba
            # carries on, and Python buries the interrupt under a SystemError for each of them.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    # Compiled callers see the loop itself. With NUMBA_DISABLE_JIT it is a plain function.
    vars(call)["_numba_type_"] = getattr(loop, "_numba_type_", None)
    return cast(F, call)


def compiled_sums[F: Callable[..., Any]](function: F) -> F:
    """Compile a loop whose sums may be taken in any order, so that they can be vectorised."""
    return compiled(function, fastmath={"contract", "reassoc"})


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a scalar step into its callers, so that their loops can be vectorised.

    Numba's cache misses edits to a callee in another file: keep a step beside its callers.
    """
    return cast(F, numba.njit(**_OPTIONS, **_INLINE)(function))


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """Compile a step that is too long to be `inlined`, and that allocates nothing."""
    options: dict[str, Any] = _OPTIONS | _INLINE | {"forceinline": False}
    return cast(F, numba.njit(**options)(function))


@intrinsic
def _stack_memory(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(numba.float64), size=48)

    return numba.types.CPointer(numba.float64)(), generate


# In compiled code: room for 48 numbers, which can stay in registers where an array's could not.
stack_memory = cast(Callable[[], Any], _stack_memory)
