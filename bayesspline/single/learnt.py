"""The result of `fit`, where it adds to the textbook model."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri, stdtr

from bayesspline.arrays import Floats
from bayesspline.curves import student
from bayesspline.curves.bands import Band
from bayesspline.curves.distribution import NewRows
from bayesspline.curves.marginals import Marginal, NoiseMixture, Sampled
from bayesspline.curves.sampled import SampledSpline
from bayesspline.curves.summary import Summary
from bayesspline.learning import cases, mixture
from bayesspline.learning.learnt import Learnt
from bayesspline.learning.noises import StudentNoise
from bayesspline.learning.parts import Correlation, NoiseWalk, RoughnessWalk
from bayesspline.learning.request import AUTO
from bayesspline.single import diagnosis, export, report
from bayesspline.single.posterior import NOISE_DRAWS, Posterior
from bayesspline.smoothing.lam import IntegratedSmoothing, Smoothing
from bayesspline.solvers.statespace.solver import StateSpace
from bayesspline.solvers.varying import noise

if TYPE_CHECKING:
    from scipy.interpolate import PPoly


class LearntPosterior(Posterior):
    """A `Posterior` whose sigma or lam changes with x, or whose noise is correlated or Student-t.

    Its `sigma` and `lam` are geometric means over the rows. Under Student-t noise, `sigma` and
    `noise` are that distribution's scale.
    """

    def __init__(self, textbook: Smoothing, learnt: Learnt) -> None:
        super().__init__(textbook, None)
        self._learnt = learnt

    @property
    def _distribution(self) -> mixture.LearntMixture:  # type: ignore[override]
        learnt, data = self._learnt, self._data
        return mixture.LearntMixture(learnt.process, learnt, data.offset, data.scale)

    def _typical_df(self) -> float:
        return float(self._learnt.df.mean())

    def _plotted_band(self, x: Any, **options: Any) -> Band:
        if options["kind"] == "predictive" and self._learnt.has(Correlation):
            # Between close rows the band swings towards each in turn, which would hide the curve.
            points = self._query(x).points
            x = self._axis.restore(np.unique(noise.snapped(self._learnt.series, points)))
        return super()._plotted_band(x, **options)

    def _sample_rows(
        self, points: Floats, new: NewRows, size: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        return self._distribution.sample_rows(points, new, size, rng)

    def _natural_spline(self) -> "PPoly":
        if not self._learnt.has(RoughnessWalk):
            return super()._natural_spline()
        # Where lam changes, so does the mean's curvature, which no natural spline can follow.
        knots, one = self._knots, np.ones(1)
        through = StateSpace(
            knots,
            self._distribution.mean(knots, 0),
            self._data.weights,
            self._learnt.series.penalty,
        )
        return through.polynomial(-np.inf * one, one)

    @property
    def _row_weights(self) -> Floats:
        factors, data = self._learnt.factors, self._data
        return data.row_weights * (1.0 if factors is None else data.by_row(factors)[data.used])

    def _knot_leverages(self) -> Floats:
        return cases.knot_leverages(self._learnt) / self._learnt.process.series.weights

    def _knot_kernel(self, points: Floats, deriv: int) -> Floats:
        learnt = self._learnt
        if isinstance(learnt.noise, StudentNoise):
            raise ValueError(
                "A Student-t fit is not linear in y, so it has no such weights. "
                "robustness_weights() says how much each row counts."
            )
        kernel = learnt.process.equivalent_kernel(points, learnt.rho, learnt.weights, deriv)
        return kernel / learnt.process.series.weights

    def _log_densities(self) -> Floats:
        return cases.left_out(self._learnt, self._data).log_density

    def _loo_error(self) -> float:
        data = self._data
        errors = data.scale * cases.left_out(self._learnt, data).error
        return float(np.mean(data.cases[2] * errors**2))

    def robustness_weights(self) -> Floats:
        return self._data.by_row(self._learnt.noise.weights(self._data.count))

    def _standardised(self, whitened: bool) -> Floats:
        return cases.standardised(self._learnt, self._data, whitened)

    def _normal_scores(self) -> Floats:
        scores, own = super()._normal_scores(), self._learnt.noise
        if not isinstance(own, StudentNoise):
            return scores
        return np.asarray(-np.sign(scores) * ndtri(stdtr(own.nu, -np.abs(scores))))

    def _rejections(self) -> list[str]:
        # Normal noise has had its parts chosen, or named by a user who knows of them.
        learnt, (knot, deviation, weights) = self._learnt, self._data.cases
        if not isinstance(learnt.noise, StudentNoise):
            return []
        kept = learnt.noise.case_weights > report.OUTLIER_WEIGHT / 2
        y = self._data.y[knot] + deviation + learnt.noise.shifts
        rows = self._knots[knot][kept], y[kept], weights[kept]
        missing = [kind for kind in (NoiseWalk, Correlation) if not learnt.has(kind)]
        remedy = 'noise= takes "varying" and "correlated" in a list with "student_t".'
        return diagnosis.rejection_notes(*rows, learnt.series.penalty, AUTO, missing, remedy)

    def _outliers(self, residuals: Floats) -> list[str]:
        if isinstance(self._learnt.noise, StudentNoise):
            return report.downweighted_notes(self._learnt.noise.case_weights)
        return super()._outliers(residuals)

    @property
    def lam(self) -> Marginal:
        """The posterior of lam's geometric mean over the rows, in the data's units."""
        return Sampled(np.exp(self._learnt.rho + self._smoothing.model.log_unit))

    @property
    def df(self) -> Marginal:
        """The posterior of the effective degrees of freedom, trace(S)."""
        return Sampled(self._learnt.df)

    @property
    def _sigma_unit(self) -> float:
        return float(self._data.sigma_unit * math.sqrt(self._learnt.noise.variance))

    @property
    def sigma(self) -> Marginal:
        """The posterior of the geometric mean of the noise's sd, for rows of weight 1."""
        variances, dof = self._learnt.noise_variance
        return NoiseMixture(variances * self._sigma_unit**2, self._learnt.weights, dof)

    def _noise_spline(self) -> SampledSpline:
        return mixture.noise_spline(self._learnt, self._sigma_unit, NOISE_DRAWS)

    @property
    def correlation(self) -> Marginal:
        """The posterior of the noise's correlation at the median gap in x."""
        learnt = self._learnt
        return Sampled(learnt.correlation) if learnt.has(Correlation) else super().correlation

    @cached_property
    def log_evidence(self) -> float:
        """As `Posterior.log_evidence`, with which it compares, at the walks' estimated sds."""
        learnt = self._learnt
        return learnt.log_total + learnt.noise.log_evidence + self._smoothing.model.log_constant()

    def summary(self, prob: float = 0.95) -> Summary:
        """Summarise the fit, with what was learnt of the noise and the roughness.

        Parameters
        ----------
        prob
            The probability of the intervals.
        """
        marginals = {"lam": self.lam, "df": self.df, "sigma": self.sigma}
        if self._learnt.has(Correlation):
            marginals["correlation"] = self.correlation
        return report.summarise_learnt(
            self._smoothing, self._learnt, marginals, prob, self._diagnosis
        )

    def _exporter(self) -> export.Exporter:
        return export.LearntExporter(self._smoothing, self._distribution)

    def _density_and_df(self, smoothing: IntegratedSmoothing, rho: Floats) -> tuple[Floats, Floats]:
        learnt, few = self._learnt, np.linspace(rho[0], rho[-1], 16)
        mean, sd = learnt.rho.mean(), learnt.rho.std()
        density = np.exp(student.log_density(((rho - mean) / sd) ** 2, math.inf)) / sd
        sets = learnt.process.shapes.average().take(np.zeros(len(few), np.intp))
        df = learnt.series.df(sets._replace(log_diffusion=sets.log_diffusion - few))
        return density, np.exp(np.interp(rho, few, np.log(df)))
