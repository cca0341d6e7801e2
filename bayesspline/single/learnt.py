"""The result of `fit` with `noise=` or `adaptive=`."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.curves.bands import Band
from bayesspline.curves.component import Domain, SampledCurve
from bayesspline.curves.distribution import CurveDistribution, gather
from bayesspline.curves.marginals import Marginal, NoiseMixture, Sampled
from bayesspline.curves.sampled import SampledDistribution
from bayesspline.curves.summary import Summary
from bayesspline.learning import mixture
from bayesspline.learning.parts import RoughnessWalk
from bayesspline.learning.structure import Learnt
from bayesspline.single import export, report
from bayesspline.single.posterior import Posterior
from bayesspline.smoothing.lam import MarginalLikelihood, Smoothing

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes


def _textbook_only(what: str) -> ValueError:
    return ValueError(f"{what} needs the textbook model. Fit without noise= and adaptive=.")


class LearntPosterior(Posterior):
    """A `Posterior` whose sigma or lam changes with x, or whose noise is correlated.

    Its `sigma` and `lam` are geometric means over the rows.
    """

    def __init__(self, textbook: Smoothing, learnt: Learnt) -> None:
        super().__init__(textbook, None)
        self._learnt = learnt
        self._distribution = mixture.LearntMixture(
            learnt.process, learnt, self._data.offset, self._data.scale
        )

    def _typical_df(self) -> float:
        return float(self.df.mean())

    def _plotted_band(self, x: Any, **options: Any) -> Band:
        if options["kind"] == "predictive" and self._learnt.correlation is not None:
            # A new row at a fitted x has noise of its own, which would put a spike in the band.
            points = self._query(x).points
            between = points[self._learnt.process.has_neighbours(points)]
            x = self._axis.restore(between) if len(between) else x
        return super()._plotted_band(x, **options)

    def _check_simultaneous(self, kind: str) -> None:
        if kind == "predictive":
            raise _textbook_only("A band that is both predictive and simultaneous")

    def _distribution_of(self, kind: str) -> CurveDistribution:
        if kind == "confidence":
            raise _textbook_only('kind="confidence"')
        return self._distribution

    def _penalised_model(self) -> MarginalLikelihood:
        raise _textbook_only("Converting between lam and df")

    @cached_property
    def _leverages_and_df(self) -> tuple[Floats, Floats]:
        return mixture.knot_leverages(self._learnt)

    def _knot_leverages(self) -> Floats:
        return self._leverages_and_df[0] / self._data.weights

    def _knot_kernel(self, points: Floats, deriv: int) -> Floats:
        learnt = self._learnt
        kernel = learnt.process.equivalent_kernel(points, learnt.rho, learnt.weights, deriv)
        return kernel / self._data.weights

    def _log_densities(self) -> Floats:
        return mixture.log_densities(self._learnt, self._data)

    @property
    def coef(self) -> Floats:
        """As `Posterior.coef`. An adaptive fit has none, as its mean is not in `basis`."""
        if RoughnessWalk in self._learnt.kinds:
            raise ValueError("An adaptive fit is no natural spline. to_scipy() gives its pieces.")
        return super().coef

    @property
    def _log_lam(self) -> Floats:
        return np.asarray(self._learnt.rho + self._smoothing.model.log_unit)

    @property
    def lam(self) -> Marginal:
        """The posterior of lam's geometric mean over the rows, in the data's units."""
        return Sampled(np.exp(self._log_lam))

    @property
    def df(self) -> Marginal:
        """The posterior of the effective degrees of freedom, trace(S)."""
        return Sampled(self._leverages_and_df[1])

    @property
    def sigma(self) -> Marginal:
        """The posterior of the geometric mean of the noise's sd, for rows of weight 1."""
        variances, dof = self._learnt.noise_variance
        return NoiseMixture(variances * self._data.sigma_unit**2, self._learnt.weights, dof)

    @cached_property
    def noise(self) -> SampledCurve:
        """The posterior of the noise's sd along x, for a row of weight 1."""
        spline = mixture.noise_spline(self._learnt, self._data.sigma_unit)
        labels = self._labels[0], f"sd of {self._labels[1]}"
        domain = Domain(self._rows, self._axis, labels, None)
        inside = spline.at(self._learnt.process.series.nodes)
        extremes = {"least": inside.min(axis=0), "most": inside.max(axis=0)}
        return SampledCurve(SampledDistribution((spline,)), domain, extremes)

    @property
    def correlation(self) -> Marginal:
        """The posterior of the noise's correlation at the median gap in x."""
        draws = self._learnt.correlation
        return Sampled(np.zeros(1) if draws is None else draws)

    @cached_property
    def log_evidence(self) -> float:
        """As `Posterior.log_evidence`, with which it compares, at the walks' estimated sds."""
        return self._learnt.log_total + self._smoothing.model.log_constant()

    def summary(self, prob: float = 0.95) -> Summary:
        """Summarise the fit, with what was learnt of the noise and the roughness.

        Parameters
        ----------
        prob
            The probability of the intervals.
        """
        marginals = {"lam": self.lam, "df": self.df, "sigma": self.sigma}
        if self._learnt.correlation is not None:
            marginals["correlation"] = self.correlation
        return report.summarise_learnt(self._smoothing, self._learnt, marginals, prob)

    def _export(
        self, grid: tuple[Any, Floats] | None, size: int, rng: np.random.Generator
    ) -> "xr.DataTree":
        def sample(points: Floats) -> tuple[Floats, dict[str, Floats]]:
            batches, order = self._sample(points, 0, size, rng)
            curves, sigma, node = gather(batches, order, len(points))
            scalars = {"sigma": sigma * math.sqrt(self._data.weight_unit)}
            scalars |= {"log_lam": self._log_lam[node], "df": self._leverages_and_df[1][node]}
            if self._learnt.correlation is not None:
                scalars["correlation"] = self._learnt.correlation[node]
            return curves, scalars

        return export.posterior_alone(self._data, sample, grid, size)

    def plot_lam(self, ax: "Axes | None" = None) -> "Axes":
        """Refuse: only the textbook model has the density of lam in closed form."""
        raise _textbook_only("plot_lam")

    def _scaled_residuals(self) -> tuple[Floats, str]:
        values, _ = super()._scaled_residuals()
        sd = self.noise.mean()[self._data.used]
        return values / sd, f"standardised residual of {self._labels[1]}"
