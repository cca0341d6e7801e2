"""`TensorSpline`: a surface with the prior of `gam`'s ``te``, for any likelihood."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesspline.basis.base import Basis
from bayesspline.curves.surface import SampledSurface
from bayesspline.data import arguments
from bayesspline.pymc import tensors, traces
from bayesspline.pymc.coordinates import add_coefficients
from bayesspline.pymc.prior import NU, Block, CoefficientPrior
from bayesspline.terms.base import Input, Setting
from bayesspline.terms.tensor import Tensor, row_products


class TensorSpline:
    """A tensor-product surface, with an amplitude for each margin. Calling it gives a tensor.

    ``Spline(name, [x, z], ...)`` makes one.

    Parameters
    ----------
    name
        The prefix of its variables.
    x
        Two or three columns. Their present values fix the knots.
    prior_scale, amplitude
        One of these, as for `Spline`. An amplitude may have a value for each margin.
    polynomial_scale, center
        As for `Spline`.
    basis, penalty
        As for `bayesspline.fit`: one for all the margins, or a list. The default is 8 cubic
        B-splines in each of two, or 5 in each of three.

    Attributes
    ----------
    coef
        The variable ``{name}_coef``: the coefficients of the products of the margins' functions.
    """

    def __init__(
        self,
        name: str,
        x: Sequence[Any],
        *,
        prior_scale: float | None = None,
        amplitude: Any = None,
        polynomial_scale: Any = None,
        center: bool = False,
        basis: Basis | Sequence[Basis] | None = None,
        penalty: Any = None,
    ) -> None:
        model = tensors.current_model("Spline", name)
        if (prior_scale is None) == (amplitude is None):
            raise ValueError("Give a surface exactly one of prior_scale= and amplitude=.")
        labels = [getattr(column, "name", None) for column in x]
        named = len({label for label in labels if isinstance(label, str)}) == len(x)
        columns = [tensors.present_value(column, model) for column in x]
        if {np.shape(column) for column in columns} != {(len(columns[0]),)}:
            raise ValueError(
                "A list of columns makes a surface, so they must be vectors of one length. For a "
                "curve at x of two dimensions, pass an array."
            )
        parts = zip(Tensor.positional, labels, columns, strict=False)
        inputs = {key: Input(str(label) if named else key, own) for key, label, own in parts}
        ones, center = np.ones(len(columns[0])), arguments.flag("center", center)
        setting = Setting(name, inputs, ones, center=center, refinable=False)
        self._term = term = Tensor.learn(setting, basis=basis, penalty=penalty)
        self._rows, free = term.read(inputs).x, term.prior.unpenalised
        count = len(term.prior.scales)
        if prior_scale is not None:
            scale = 2 * arguments.positive("prior_scale", prior_scale)
            self._amplitude = pm.HalfStudentT(
                f"{name}_amplitude", nu=NU, sigma=scale / 2, shape=count
            )
        else:
            amplitude = tensors.positive("amplitude", amplitude, vector=True) * pt.ones(count)
            scale = 10 * float(np.max(tensors.present_value(amplitude, model)))
            self._amplitude = pm.Deterministic(f"{name}_amplitude", amplitude)
        sds = [
            (term.prior.loadings[~free] * self._amplitude**-2).sum(axis=1) ** -0.5,
            np.float64(scale),
        ]
        if polynomial_scale is not None:
            sds[1] = tensors.positive("polynomial_scale", polynomial_scale)
        blocks = Block(int(np.sum(~free))), Block(int(free.sum()), heavy=polynomial_scale is None)
        used = [k for k, block in enumerate(blocks) if block.width]
        stable = np.hstack([term.stable[:, ~free], term.stable[:, free]])
        prior = CoefficientPrior(tuple(blocks[k] for k in used), (), stable)
        self.coef = add_coefficients(f"{name}_coef", prior, [sds[k] for k in used])
        mark = np.hstack([traces.signature(margin.basis) for margin in term.margins])
        self._checked_coef = traces.guarded(self.coef, f"{name}_checksum", mark)
        self._signature = pm.Data(f"{name}_signature", mark)

    def __call__(self, *x: Any) -> Any:
        """Return the surface at some rows, as a tensor.

        Parameters
        ----------
        x
            A vector or a tensor for each margin, as in ``f(x, z)`` or ``f([x, z])``.
        """
        columns, designs = x[0] if len(x) == 1 else x, []
        if len(columns) != len(self._term.margins):
            raise ValueError(f"Call this surface with {len(self._term.margins)} columns.")
        for margin, column in zip(self._term.margins, columns, strict=True):
            space = margin.basis.space
            places, values = tensors.local_at(space.ppform, margin.basis.axis, column, 0)
            functions: Any = space.expand(np.eye(space.size))
            functions = pt.as_tensor(functions) if tensors.is_tensor(column) else functions
            design = (values[:, :, None] * functions[places]).sum(axis=1)
            designs.append(design)
        if any(map(tensors.is_tensor, designs)):
            designs = list(map(pt.as_tensor, designs))
        return reduce(row_products, designs) @ self._checked_coef

    def posterior(self, idata: Any) -> SampledSurface:
        """Return the surface's posterior.

        Parameters
        ----------
        idata
            The result of `pm.sample`, or a point from `pm.find_MAP`.
        """
        return self._surface(tensors.as_trace(idata))

    def prior(self, idata: Any) -> SampledSurface:
        """Return the surface's prior.

        Parameters
        ----------
        idata
            The result of `pm.sample_prior_predictive`.
        """
        return self._surface(tensors.as_trace(idata, "prior"))

    def _surface(self, trace: Any) -> SampledSurface:
        term, stable = self._term, tensors.draws_of(trace, self.coef.name)
        traces.check(trace, self.coef, self._signature, None)
        names = (scale.name.removeprefix(f"{term.label} ") for scale in term.prior.scales)
        scalars = dict(zip(names, tensors.draws_of(trace, self._amplitude.name).T, strict=True))
        coef = np.linalg.lstsq(term.stable, stable.T)[0]
        margins = term.x_labels, term.axes, self._rows
        return SampledSurface(term.label, *margins, term.at, coef, scalars, traces.identity(trace))
