"""`MarginalSpline`: a Gaussian likelihood with the curve integrated out."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters

from bayesspline.basis.base import Basis, bind
from bayesspline.basis.penalties import Penalty
from bayesspline.curves.component import Domain, SampledCurve
from bayesspline.curves.curve import Seed
from bayesspline.data import arguments
from bayesspline.data.columns import read_numbers
from bayesspline.data.observations import Observations, Rows
from bayesspline.pymc import tensors, traces
from bayesspline.pymc.integrated import AllKnots, InBasis
from bayesspline.single.fitting import state_order
from bayesspline.smoothing import loo
from bayesspline.smoothing.noise import check_scale
from bayesspline.solvers.statespace.varying import Parameters

if TYPE_CHECKING:
    import xarray as xr


class MarginalSpline:
    """Observations y = mu + f(x) + normal noise, with the spline f integrated out.

    The sampler then sees only the variables behind `lam`, `sigma` and `mu`. The curve's
    polynomial has a flat prior, so `mu` needs no intercept, and the log density is the
    `log_evidence` of `bayesspline.fit` at the same lam and sigma.

    Parameters
    ----------
    name
        The name of the observed variable.
    x, observed
        The data, as for `bayesspline.fit`. `pm.Data` is read once, now.
    sigma
        The noise's sd: a number or a variable, or one for each row.
    lam
        The same for lam. The curve's precision is lam * Omega / sigma^2, with sigma's geometric
        mean if it varies.
    amplitude
        Instead of `lam`, and in the same forms: the curve's amplitude, as for `Spline`.
    mu
        What is added to the curve: a number or a variable, or one for each row.
    basis, penalty
        As for `bayesspline.fit`. The default is a knot at every x, at a cost linear in the rows.

    Attributes
    ----------
    variable
        The observed variable. Its predictive draws are new curves from the prior given the
        parameters, around the least-squares polynomial of the data.
    """

    def __init__(
        self,
        name: str,
        x: Any,
        *,
        observed: Any,
        sigma: Any,
        lam: Any = None,
        amplitude: Any = None,
        mu: Any = 0,
        basis: Basis | None = None,
        penalty: Penalty | None = None,
    ) -> None:
        self._model = model = tensors.current_model("MarginalSpline", name)
        if (lam is None) == (amplitude is None):
            raise ValueError("Give exactly one of lam= and amplitude=.")
        if any(tensors.is_random(value) for value in (x, observed)):
            raise ValueError(
                "MarginalSpline needs x and observed to be data. For a random x, use Spline."
            )
        self._data = data = Observations(
            Rows.read(tensors.present_value(x, model), tensors.present_value(observed, model))
        )
        self._rows, knot = data.case_rows, data.cases[0]
        basis = None if basis is None else bind(basis, data.x, data.rows.axis, penalty)
        self._curve = (
            AllKnots(data.x[knot], state_order(penalty, len(data.x)))
            if basis is None
            else InBasis(data.x[knot], basis)
        )
        self._domain = Domain(data.query, data.rows.axis, (data.rows.x_label, name), basis)

        sigma = self._by_case("sigma", tensors.positive("sigma", sigma, vector=True))
        self._mu = self._by_case("mu", tensors.real("mu", mu, vector=True))
        if not tensors.is_tensor(mu):
            check_scale("mu", np.nanmax(np.abs(read_numbers(mu, "mu")), initial=1.0))
        typical = pt.exp(pt.log(sigma).mean()) if sigma.ndim else sigma
        if amplitude is None:
            lam = self._by_case("lam", tensors.positive("lam", lam, power=1, vector=True))
            self._variance = typical**2 / lam
        else:
            amplitude = self._by_case(
                "amplitude", tensors.positive("amplitude", amplitude, vector=True)
            )
            self._variance = amplitude**2 / self._curve.unit
        # Rows that duplicate each other are one case, with the sum of their weights.
        self._precision = (
            sigma**-2 if data.count == data.n_rows else data.weights * data.weight_unit / sigma**2
        )
        self._scalars = {
            "sigma": sigma,
            "lam": typical**2 / self._variance,
            "amplitude": pt.sqrt(self._variance * self._curve.unit),
        }
        self._plain = not tensors.is_tensor(mu) and not np.any(mu)
        self._y = data.rows.y[self._rows]
        self._order = np.argsort(self._rows)
        parameters = self._mu, self._precision, self._variance
        signature = ",".join("(n)" if parameter.ndim else "()" for parameter in parameters)
        self.variable = pm.CustomDist(
            name,
            self._y,
            *parameters,
            dist=self._draw,
            logp=self._log_density,
            signature=f"(n),{signature}->(n)",
            observed=self._y[self._order],
        )

    def _by_case(self, name: str, values: Any) -> Any:
        """One number, or a value per case in order of x."""
        if values.ndim == 0:
            return values
        count = len(self._data.rows.x)
        length = values.type.shape[0] or len(tensors.present_value(values, self._model))
        if values.ndim > 1 or length != count:
            raise ValueError(
                f"{name} must be one number, or one for each of the {count} rows, but has length "
                f"{length}."
            )
        return values[self._rows]

    def _log_density(self, value: Any, y: Any, mu: Any, precision: Any, variance: Any) -> Any:
        count, free = self._curve.flat.shape
        residual = value[np.argsort(self._order)] - self._data.offset - mu
        log_precision = pt.log(precision).sum() * (1 if precision.ndim else count)
        total = (
            self._curve.deviance(residual, precision, variance)
            - log_precision
            + (count - free) * math.log(2 * math.pi)
        )
        return check_parameters(-total / 2, precision > 0, variance >= 0, msg="sigma > 0, lam > 0")

    def _draw(self, y: Any, mu: Any, precision: Any, variance: Any, size: Any) -> Any:
        flat, curve = self._curve.flat, self._curve.draw_curve(variance)
        signal = mu + curve + flat @ (flat.T @ (y - mu - curve))
        return (signal + pm.Normal.dist(shape=len(flat)) / pt.sqrt(precision))[self._order]

    def _draws(self, idata: Any) -> Parameters:
        parameters = [pt.atleast_1d(value) for value in (self._mu, self._precision, self._variance)]
        size = idata.posterior.sizes["chain"] * idata.posterior.sizes["draw"]
        y = self._y[self._order]
        theirs = getattr(idata, "observed_data", {}).get(self.variable.name, y)
        # The tolerance allows for a trace in single precision.
        if len(theirs) != len(y) or not np.allclose(theirs, y, 1e-6, 0):
            raise ValueError(
                f"The trace has other values of {self.variable.name}, so it is from another model."
            )
        if tensors.is_random(self._mu) or self._precision.ndim or self._variance.ndim:
            arguments.refuse_large_matrix(
                size, len(self._y), "The parameters at every draw (thin the trace)"
            )
        mu, precision, variance = tensors.over_draws(parameters, self._model, idata)
        return Parameters(
            self._y - mu, np.broadcast_to(precision, (size, precision.shape[1])), variance
        )

    def posterior(self, idata: Any, *, rng: Seed = 0) -> SampledCurve:
        """Return the posterior of the curve, without `mu`, exactly given each draw.

        Parameters
        ----------
        idata
            The result of `pm.sample`, fresh or read from a file, or a point from `pm.find_MAP`.
        rng
            With a basis, the seed for drawing its coefficients.
        """
        idata = tensors.as_trace(idata)
        draws = self._draws(idata)
        names = [key for key, value in self._scalars.items() if not value.ndim]
        scalars = dict(
            zip(
                names,
                tensors.over_draws([self._scalars[key] for key in names], self._model, idata),
                strict=True,
            )
        )
        points = self._data.rows.x[self._rows], draws.residual.mean(axis=0)
        distribution = self._curve.distribution(draws, np.random.default_rng(rng))
        return SampledCurve(
            distribution,
            replace(self._domain, draws=traces.identity(idata)),
            scalars,
            points=points,
            predicts=self._plain and not self._precision.ndim,
        )

    def to_arviz(self, idata: Any, *, rng: Seed = 0) -> "xr.DataTree":
        """Return a copy of a trace that is ready for `arviz.loo` and predictive checks.

        Its log likelihood is each row's density given the other rows and the parameters. It also
        gains the curve at the rows, as ``{name}_curve``, and replicates of y around that curve.

        Parameters
        ----------
        idata
            The result of `pm.sample`.
        rng
            A seed or a generator.
        """
        import xarray as xr

        draws, rng = self._draws(idata := tensors.as_trace(idata)), np.random.default_rng(rng)
        arguments.refuse_large_matrix(
            3 * draws.size, len(self._y), "The draws at every row (thin the trace)"
        )
        curves, replicates, log_likelihood = out = np.empty((3, draws.size, len(self._y)))
        for draw, (mean, variance, curve) in enumerate(self._curve.at_cases(draws, rng)):
            residual, precision, _ = draws.at(draw)
            residual_share = np.maximum(1 - precision * variance, 1e-16)
            log_likelihood[draw] = loo.left_out_density(residual - mean, precision, residual_share)
            curves[draw] = curve
            replicates[draw] = (
                self._y - residual + curve + rng.standard_normal(len(curve)) / np.sqrt(precision)
            )
        tree, name = idata.copy(), self.variable.name
        coords = {dim: idata.posterior[dim].values for dim in ("chain", "draw")} | {
            f"{name}_row": np.sort(self._rows)
        }
        arrays = [
            xr.DataArray(values[:, self._order].reshape(*map(len, coords.values())), coords)
            for values in out
        ]
        observed = xr.DataArray(self._y[self._order], {f"{name}_row": coords[f"{name}_row"]})
        targets = (
            ("posterior", f"{name}_curve"),
            ("posterior_predictive", name),
            ("log_likelihood", name),
            ("observed_data", name),
        )
        for (group, key), array in zip(targets, [*arrays, observed], strict=True):
            tree[group] = (
                tree[group].to_dataset() if group in tree.children else xr.Dataset()
            ).assign({key: array})
        return tree
