"""Between NumPy and PyTensor: evaluating a pp-form, and reading values out of models and traces."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors

from bayesspline.arrays import Floats
from bayesspline.basis.ppform import PPForm
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, read_numbers
from bayesspline.smoothing.noise import check_scale

if TYPE_CHECKING:
    import xarray as xr

# For graphs that run a few times, where compiling would cost more than it saves.
INTERPRETED = "FAST_COMPILE"


def is_tensor(value: Any) -> bool:
    """Whether a value is symbolic."""
    return isinstance(value, pytensor.graph.Variable)


def is_random(value: Any) -> bool:
    """Whether a value depends on a random variable."""
    return is_tensor(value) and bool(rvs_in_graph(value))


def current_model(what: str, *names: Any) -> pm.Model:
    """The model in context, which must not yet have a component with one of `names`."""
    model = pm.Model.get_context(error_if_none=False)
    if model is None:
        raise TypeError(f"{what} needs a model. Call it inside a `with pm.Model():` block.")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f'{what} takes its name first, as in {what}("f", x, ...).')
        for taken in name, f"{name}_coef", f"{name}_signature":
            if model.name_for(taken) in model.named_vars:
                raise ValueError(
                    f"The model already has something named {taken!r}. Give the {what} another "
                    "name."
                )
    return model


def real(name: str, value: Any, vector: bool = False) -> Any:
    """A number or a variable, as a tensor. With `vector` it may have several values."""
    if not is_tensor(value):
        numbers = read_numbers(value, name)
        if np.isnan(numbers).all():
            raise ValueError(f"{name} must be a number or a variable, not {value!r}.")
        value = numbers if np.ndim(value) else numbers[0]
    tensor = pt.as_tensor(plain(value), dtype=None if is_tensor(value) else "float64").astype(
        "float64"
    )
    if tensor.ndim > vector:
        raise ValueError(
            f"{name} must be one number{' or one per row' if vector else ''}, but has "
            f"{tensor.ndim} dimensions."
        )
    return tensor


def positive(name: str, value: Any, power: int = 2, vector: bool = False) -> Any:
    """`real`, for a value that must be positive, and that will be raised to a power."""
    if not is_tensor(value):
        if not (vector and np.ndim(value)):
            arguments.positive(name, value)
        elif (read_numbers(value, name) <= 0).any():
            raise ValueError(f"{name} must be positive and finite.")
        check_scale(name, read_numbers(value, name), power)
    return real(name, value, vector)


def polynomial_scale(tensor: Any, terms: int) -> Any:
    """Check that a polynomial's prior has one sd, or one for each of its terms."""
    if tensor.ndim and tensor.type.shape[0] not in (None, 1, terms):
        raise ValueError(f"polynomial_scale must be one number, or one for each of {terms} terms.")
    return tensor


def present_value(value: Any, model: pm.Model) -> Any:
    """Data as they are, or a variable's value at the model's starting point."""
    if not is_tensor(value):
        return value
    value = plain(value)
    if not is_random(value):
        return value.eval(mode=INTERPRETED)
    (value,) = model.replace_rvs_by_values([value])
    return model.compile_fn(
        value, inputs=model.value_vars, on_unused_input="ignore", mode=INTERPRETED
    )(initial_point(model))


def initial_point(model: pm.Model) -> dict[str, Floats]:
    """`Model.initial_point`, without compiling."""
    from pymc.initial_point import make_initial_point_expression

    values = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    arrays = pm.compile([], values, mode=INTERPRETED, random_seed=0)()
    return {variable.name: array for variable, array in zip(model.value_vars, arrays, strict=True)}


def as_trace(result: Any, group: str = "posterior") -> "xr.DataTree":
    """A trace whose posterior is a group of `result`, or the one draw of a MAP point."""
    import xarray as xr
    from arviz_base import dict_to_dataset

    if isinstance(result, dict) and result:
        point = {name: np.asarray(value)[None, None] for name, value in result.items()}
        return xr.DataTree.from_dict({"posterior": dict_to_dataset(point)})
    if group not in getattr(result, "children", ()):
        source = (
            "pm.sample or pm.find_MAP" if group == "posterior" else "pm.sample_prior_predictive"
        )
        raise TypeError(f"idata must be the result of {source}, but it has no {group} group.")
    if group == "posterior":
        return result
    kept = {"posterior": group, "constant_data": "constant_data"}
    return xr.DataTree.from_dict(
        {new: result[old].to_dataset() for new, old in kept.items() if old in result.children}
    )


def plain(value: Any) -> Any:
    """A variable of `pymc.dims` as an ordinary tensor, and anything else as it is."""
    return value.values if has_dims(value) else value


def has_dims(value: Any) -> bool:
    """Whether a value is a variable of `pymc.dims`."""
    return is_tensor(value) and hasattr(value.type, "dims")


def draws_of(idata: Any, name: Any) -> Floats:
    """A variable of a trace's posterior, with chains and draws as one leading axis."""
    posterior = idata.posterior
    if name not in posterior:
        raise ValueError(
            f"The trace has no variable {name!r}. Pass the result of sampling this model, with "
            "all its variables."
        )
    values = posterior[name].transpose("chain", "draw", ...).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def over_draws(outputs: Sequence[Any], model: pm.Model, idata: Any) -> list[Floats]:
    """Tensors at each draw of a trace. One that the draws do not affect has a leading axis of 1."""
    parents = [
        parent for parent in ancestors(outputs, blockers=model.free_RVs) if parent in model.free_RVs
    ]
    batched = vectorize_graph(
        list(outputs), {parent: pt.as_tensor(draws_of(idata, parent.name)) for parent in parents}
    )
    values = pytensor.function([], batched, mode=INTERPRETED)()
    return [
        value if value.ndim > output.ndim else value[None]
        for value, output in zip(values, outputs, strict=True)
    ]


def local(ppform: PPForm, x: Any, deriv: int) -> tuple[Any, Any]:
    """`PPForm.local` for a tensor, with a gradient in x."""
    if ppform.period is not None:
        x = pt.minimum(ppform.breaks[0] + (x - ppform.breaks[0]) % ppform.period, ppform.breaks[-1])
    piece = pt.searchsorted(ppform.edges, pytensor.gradient.disconnected_grad(x), side="right")
    u = ((x - pt.as_tensor(ppform.origins)[piece]) / pt.as_tensor(ppform.widths)[piece])[:, None]
    *lower, values = (
        pt.as_tensor(np.ascontiguousarray(coefs))[piece]
        for coefs in np.moveaxis(ppform.derivative(deriv), -1, 0)
    )
    for coefs in reversed(lower):
        values = values * u + coefs
    return pt.as_tensor(ppform.columns)[piece], values


def local_at(ppform: PPForm, axis: Axis, x: Any, deriv: int) -> tuple[Any, Any]:
    """`PPForm.local` for values on an axis, or for a tensor of them."""
    if is_tensor(x):
        # Large integers are exact only until they become floats.
        large = "int" in x.dtype and isinstance(axis.origin, int)
        x = x - np.array(axis.origin, x.dtype) if large else x.astype("float64") - axis.epoch_offset
        return local(ppform, x.ravel().astype("float64"), deriv)
    numbers = axis.read(x, "x")[1]
    if np.isnan(numbers).any():
        raise ValueError("x has missing values. Leave those rows out of the model.")
    return ppform.local(numbers, deriv)
