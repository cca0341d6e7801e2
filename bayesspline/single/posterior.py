"""The result of `fit`."""

import math
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.basis.splines import NaturalSpline
from bayesspline.curves.bands import Band
from bayesspline.curves.component import Domain, SampledCurve
from bayesspline.curves.curve import Curve, Seed, needs_weights
from bayesspline.curves.distribution import CurveDistribution, Mixture
from bayesspline.curves.export import whole_chains
from bayesspline.curves.marginals import Fixed, Marginal
from bayesspline.curves.sampled import SampledDistribution, SampledSpline
from bayesspline.curves.summary import Summary
from bayesspline.curves.support import Support
from bayesspline.data import arguments
from bayesspline.data.columns import Axis
from bayesspline.data.observations import Observations
from bayesspline.data.query import Query
from bayesspline.learning.choice import can_learn
from bayesspline.learning.request import AUTO, Request
from bayesspline.single import diagnosis, export, report
from bayesspline.smoothing import loo
from bayesspline.smoothing.lam import (
    FixedSmoothing,
    IntegratedSmoothing,
    MarginalLikelihood,
    Smoothing,
)
from bayesspline.smoothing.priors import log_mass
from bayesspline.solvers.spectral.solver import Decomposed

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from scipy.interpolate import PPoly

# The number of draws of the noise's sd.
NOISE_DRAWS = 4096


class Posterior(Curve):
    """The posterior of a smoothing spline: of the curve, the noise and lam. `fit` makes it."""

    # Those of `fit_observations`, with which a file makes the fit again.
    _arguments: dict[str, Any]

    def __init__(self, smoothing: Smoothing, basis: Basis | None) -> None:
        self._basis = basis
        self._penalty = smoothing.model.solver.null_size if basis is None else basis.penalty
        self._smoothing, self._data = smoothing, smoothing.model.observations
        self._axis, self._labels = self._data.axis, self._data.labels

    @property
    def _distribution(self) -> Mixture:  # type: ignore[override]
        return Mixture(
            self._smoothing.model.solver, self._smoothing, self._data.offset, self._data.scale
        )

    @property
    def _rows(self) -> Query:
        return self._data.query

    @property
    def _knots(self) -> Floats:
        return self._data.x

    @cached_property
    def _detail(self) -> int:
        if len(self._knots) <= 400:
            return 400
        return int(np.clip(8 * self._typical_df(), 400, 20_000))

    def _typical_df(self) -> float:
        return self._smoothing.typical_df()

    def _scatter(self) -> tuple[Floats, Floats]:
        return self._data.shown

    def _noise(self, weights: Floats | None, at_rows: bool) -> Floats:
        if weights is None and at_rows:
            weights = self._data.rows.weights
        elif weights is None:
            if self._data.common_weight is None:
                raise needs_weights()
            weights = np.array([self._data.common_weight])
        with np.errstate(divide="ignore"):
            return self._data.weight_unit / (np.ones(1) if weights is None else weights)

    def _plotted_band(self, x: Any, **options: Any) -> Band:
        if not self._smoothing.determines_sigma:
            mean = self.mean(x, options["deriv"])
            return Band(
                x, mean, mean * np.nan, mean * np.nan, options["prob"], options["kind"], False
            )
        if options["kind"] == "predictive":
            options["weights"] = self._data.weight_unit * self._data.count / self._data.n_rows
        return self.band(x, **options)

    def _distribution_of(self, kind: str) -> CurveDistribution:
        if kind != "confidence" or not isinstance(self._smoothing, FixedSmoothing):
            return super()._distribution_of(kind)
        solver = self._smoothing.model.solver
        return Mixture(
            solver, self._smoothing, self._data.offset, self._data.scale, solver.estimator()
        )

    @cached_property
    def basis(self) -> Basis:
        """The basis, with its knots. With a knot at every x, it is the natural spline on them."""
        if self._basis is not None:
            return self._basis
        penalty = self._smoothing.model.solver.null_size
        return NaturalSpline(degree=2 * penalty - 1, n_basis=len(self._knots)).for_fit(
            self._knots, self._axis, penalty
        )

    @property
    def coef(self) -> Floats:
        """The posterior mean of the coefficients. ``basis.design(x) @ coef`` is ``mean(x)``."""
        basis, smoothing, solver = self.basis, self._smoothing, self._smoothing.model.solver
        if not isinstance(solver, Decomposed):
            assert isinstance(basis, NaturalSpline)
            return basis.represent(self._natural_spline())
        spectrum = solver.spectrum
        stable = spectrum.modes @ (spectrum.moments(smoothing.rho)[0] @ smoothing.weights)
        return basis.from_stable(
            self._data.scale * stable + self._data.offset * solver.space.constant
        )

    def _natural_spline(self) -> "PPoly":
        return self._distribution.polynomial()

    def equivalent_kernel(self, x: Any, deriv: int = 0) -> Floats:
        """Return the weight that each row's y has in the posterior mean at x.

        Where lam has a prior, the weights are averaged over its posterior.

        Parameters
        ----------
        x
            The points. One number gives one vector.
        deriv
            The order of the derivative.

        Returns
        -------
        numpy.ndarray
            Of shape (len(x), rows), with zeros for the rows left out.
        """
        data = self._data
        query = self._query(x)
        deriv = self._random_deriv(deriv)
        arguments.refuse_large_matrix(len(query), len(data.rows.x), "The matrix of weights")
        kernel = self._knot_kernel(query.points, deriv)
        out = np.zeros((len(query.points), len(data.rows.x)))
        out[:, data.used] = (
            kernel if data.knot is None else kernel[:, data.knot]
        ) * self._row_weights
        return query.in_order(out)[0] if x is not None and np.ndim(x) == 0 else query.in_order(out)

    @property
    def _row_weights(self) -> Floats:
        """The weights with which the usable rows give the curve."""
        return self._data.row_weights

    def _knot_kernel(self, points: Floats, deriv: int) -> Floats:
        """The equivalent kernel at each distinct x, for a row of weight 1."""
        smoothing, kernel = self._smoothing, np.zeros((len(points), len(self._knots)))
        for rho, weight in zip(smoothing.rho, smoothing.weights, strict=True):
            kernel += weight * smoothing.model.solver.covariance(points, rho, deriv)
        return kernel

    def smoother_matrix(self) -> Floats:
        """Return S, with ``S @ y`` the posterior mean at the rows. Its trace is df's mean."""
        return self.equivalent_kernel(None)

    def _penalised_model(self) -> MarginalLikelihood:
        if self._penalty is None:
            raise ValueError(
                "A least-squares fit has no penalty to weigh. Use one with lam above 0."
            )
        return self._smoothing.model

    def df_at(self, lam: float) -> float:
        """Return the degrees of freedom that ``fit(x, y, lam=lam)`` has on these data.

        Parameters
        ----------
        lam
            A number from 0 to inf.
        """
        model = self._penalised_model()
        return float(model.solver.degrees(np.array([model.rho_at_lam(lam)])).df[0])

    def lam_at(self, df: float) -> float:
        """Return the lam with which ``fit(x, y, lam=...)`` has so many degrees of freedom.

        Parameters
        ----------
        df
            The trace of S.
        """
        model = self._penalised_model()
        return math.exp(model.rho_at_df(df) + model.log_unit)

    @property
    def lam(self) -> Marginal:
        """The posterior of lam, in the data's units. Under the default prior its mean is inf."""
        return self._smoothing.lam

    @property
    def df(self) -> Marginal:
        """The posterior of the effective degrees of freedom, trace(S)."""
        return self._smoothing.df

    @property
    def sigma(self) -> Marginal:
        """The posterior of the noise's sd, for a row of weight 1."""
        return self._smoothing.sigma

    @cached_property
    def noise(self) -> Curve:
        """The posterior of the noise's sd along x, for a row of weight 1, as a curve."""
        spline = self._noise_spline()
        labels = self._labels[0], f"sd of {self._labels[1]}"
        inside = spline.at(spline.ppform.breaks)
        extremes = {"least": inside.min(axis=0), "most": inside.max(axis=0)}
        domain = Domain(self._rows, self._axis, labels, None)
        return SampledCurve(
            SampledDistribution((spline,), support=Support(low=0)), domain, extremes
        )

    def _noise_spline(self) -> SampledSpline:
        probs = np.random.default_rng(0).permutation((np.arange(NOISE_DRAWS) + 0.5) / NOISE_DRAWS)
        sd = np.tile(self.sigma.quantile(probs), (2, 1))
        return SampledSpline.through(self._knots[[0, -1]], sd)

    @property
    def correlation(self) -> Marginal:
        """The posterior of the noise's correlation at the median gap in x."""
        return Fixed(0.0)

    @cached_property
    def log_evidence(self) -> float:
        """The log marginal likelihood, with the curve, sigma and lam integrated out.

        As in REML, it is the density of the contrasts of y that the unpenalised polynomial does
        not affect. It compares only fits of the same rows with the same unpenalised part.
        """
        return self._smoothing.log_total() + self._smoothing.model.log_constant()

    def loo(self) -> Floats:
        """Return each row's log density given all the other rows, with NaN for rows left out.

        Their sum is the elpd that `arviz.loo` estimates. The prior is held as it is in this fit.
        """
        return self._data.by_row(self._log_densities() - math.log(self._data.scale))

    def _log_densities(self) -> Floats:
        return loo.log_densities(self._smoothing)

    def _loo_error(self) -> float:
        """The weighted mean square of the errors in predicting each case from the others."""
        return loo.mean_squared_error(self._smoothing) * self._data.scale**2

    def robustness_weights(self) -> Floats:
        """Return the factor on each row's weight under ``noise="student_t"``, and else 1.

        The factors average about 1, and an outlier's is near 0.
        """
        return self._data.by_row(np.ones(self._data.count))

    def residuals(self) -> Floats:
        """Return y less the posterior mean, for each row."""
        return self._data.rows.y - self.mean()

    def leverages(self) -> Floats:
        """Return the diagonal of the smoother matrix, averaged over lam. It sums to df's mean."""
        data = self._data
        out, variance = np.full(len(data.rows.x), np.nan), self._knot_leverages()
        out[data.used] = (
            variance if data.knot is None else variance[data.knot]
        ) * self._row_weights
        return out

    def _knot_leverages(self) -> Floats:
        """The leverage at each distinct x, of a row of weight 1."""
        smoothing = self._smoothing
        blocks = smoothing.model.solver.residuals(smoothing.rho)
        return np.concatenate([block.variance @ smoothing.weights for block in blocks])

    def summary(self, prob: float = 0.95) -> Summary:
        """Summarise the fit.

        Parameters
        ----------
        prob
            The probability of the intervals for lam, df and sigma.

        Returns
        -------
        Summary
        """
        return report.summarise(self._smoothing, self._basis, prob, self._diagnosis)

    @cached_property
    def _diagnosis(self) -> list[str]:
        """The summary's notes on how the model fits."""
        data = self._data
        if not isinstance(data, Observations) or not can_learn(self._smoothing.model):
            return []
        notes = self._rejections()
        df, residuals = self._typical_df(), self._standardised(whitened=False)
        if df < 0.9 * data.count:
            notes += self._outliers(residuals)
        if isinstance(self._smoothing, IntegratedSmoothing) and self._basis is None:
            notes += diagnosis.cycle_notes(data, df, residuals)
        return notes

    def _outliers(self, residuals: Floats) -> list[str]:
        return diagnosis.outlier_notes(self._data, residuals)

    def _rejections(self) -> list[str]:
        data, (knot, deviation, weights) = self._data, self._data.cases
        y, parts = data.y[knot] + deviation, AUTO
        if self._basis is not None and self._basis.period:
            # The default fit knows no period, so it gets what the cycle leaves.
            y, parts = self._standardised(whitened=False), Request.read("auto", False)
            weights = np.ones(len(y))
        return diagnosis.rejection_notes(
            data.x[knot],
            y,
            weights,
            self._smoothing.model.solver.null_size if self._basis is None else 2,
            parts,
        )

    def _standardised(self, whitened: bool) -> Floats:
        """Each case's residual over its sd, at the typical lam. Whitening removes correlation."""
        smoothing = self._smoothing
        chunks = loo.cases(smoothing.model, smoothing.rho[[smoothing.weights.argmax()]])
        values = np.concatenate(
            [c.residual * np.sqrt(c.weight / np.maximum(c.residual_share, 1e-100)) for c in chunks]
        )
        variance = (
            smoothing.noise_variance[0] @ smoothing.weights if smoothing.determines_sigma else 0
        )
        return np.asarray(values[:, 0] / np.sqrt(variance or 1.0))

    def to_arviz(self, size: int = 4000, *, x: Any = None, rng: Seed = 0) -> "xr.DataTree":
        """Return independent draws in the form that ArviZ reads.

        The posterior has the curve `f` at each row, and `sigma`, `log_lam` and `df` unless they
        are fixed. The log likelihood, posterior predictive draws and data come with it. Where
        ArviZ's importance sampling would fail, a row's log likelihood is shrunk and shifted, so
        that ``arviz.loo`` agrees with `loo`.

        Parameters
        ----------
        size
            The number of draws, which is rounded up to fill four chains.
        x
            If given, export only the posterior, with the curve at these points.
        rng
            A seed or a generator.

        Returns
        -------
        xarray.DataTree
        """
        size, grid = whole_chains(size), None
        if x is not None:
            column, numbers = self._axis.read(x, "x")
            if not len(numbers) or np.isnan(numbers).any():
                raise ValueError("x must have at least one value, and no missing ones.")
            arguments.refuse_too_many(size, len(numbers), f"{len(numbers):,} points")
            grid = column.values, numbers
        return self._exporter().to_arviz(grid, size, self.loo, np.random.default_rng(rng))

    def _exporter(self) -> export.Exporter:
        return export.Exporter(self._smoothing)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to a netCDF file, which `bayesspline.load` and ArviZ open.

        It holds the rows and the arguments, so loading takes as long as fitting did.

        Parameters
        ----------
        path
            The file. One that is there already is replaced only by a whole new one.
        """
        from bayesspline.single import storage

        storage.save(self, path)

    def check(self) -> Any:
        """Plot the quantile residuals, as for `gam`: a QQ plot, and against the mean and x.

        Returns
        -------
        The axes.
        """
        from bayesspline.curves import check_plots

        x = self._knots[self._data.cases[0]]
        mean = self._distribution.mean(self._knots, 0)[self._data.cases[0]]
        along = [("posterior mean", Axis(), mean), (self._labels[0], self._axis, x)]
        return check_plots.check(self._normal_scores(), along)

    def _normal_scores(self) -> Floats:
        return self._standardised(whitened=True)

    def plot_lam(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the posterior and the prior of lam, with the df of each lam along the top.

        Parameters
        ----------
        ax
            The axes to draw on. The default is a new figure.
        """
        from bayesspline.curves import plots

        smoothing = self._smoothing
        if not isinstance(smoothing, IntegratedSmoothing):
            raise ValueError(
                "lam is fixed in this fit, so it has no posterior to plot. Fit without lam= and "
                "df=."
            )
        low, high = np.log(self.lam.quantile([2e-4, 1 - 2e-3])) - smoothing.model.log_unit
        rho = np.linspace(low - 0.1 * (high - low), high + 0.1 * (high - low), 256)
        posterior, df = self._density_and_df(smoothing, rho)
        prior = np.exp(smoothing.prior.log_density(rho) - log_mass(smoothing.prior))
        least, most = smoothing.prior.warp.support
        inside = (rho >= least) & (rho <= most)
        lam = np.exp(rho + smoothing.model.log_unit)
        return plots.smoothing(ax, lam, posterior * inside, prior * inside, df)

    def _density_and_df(self, smoothing: IntegratedSmoothing, rho: Floats) -> tuple[Floats, Floats]:
        density = np.exp(smoothing.log_posterior(rho)[0] - smoothing.quadrature.log_total)
        return density, smoothing.df_at(rho)

    def plot_residuals(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the standardised residuals against x, their spread and their autocorrelation.

        Where the noise is correlated, they are its innovations. So under a true model they are
        nearly independent, with an sd of 1.

        Parameters
        ----------
        ax
            Axes on which to draw the first panel alone. The default is a new figure with all three.

        Returns
        -------
        matplotlib.axes.Axes
            The first panel.
        """
        from bayesspline.curves import plots

        x = self._knots[self._data.cases[0]]
        return plots.residuals(ax, self._axis, x, self._standardised(whitened=True), self._labels)
