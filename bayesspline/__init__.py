"""Bayesian smoothing splines: the exact posterior of a curve, in linear time."""

import importlib
from typing import TYPE_CHECKING, Any

from bayesspline.basis.base import Basis
from bayesspline.basis.penalties import Difference, reproducing_kernel
from bayesspline.basis.powers import PiecewisePolynomial, Polynomial, TruncatedPower
from bayesspline.basis.splines import BSpline, NaturalSpline, PeriodicSpline
from bayesspline.curves.bands import Band
from bayesspline.curves.component import SampledCurve
from bayesspline.curves.curve import Curve
from bayesspline.curves.marginals import Marginal
from bayesspline.curves.peak import Peak
from bayesspline.curves.summary import Summary
from bayesspline.curves.surface import SampledSurface
from bayesspline.frequentist.comparison import Comparison, compare
from bayesspline.frequentist.solution import Solution, solve
from bayesspline.frequentist.theory import DesignDiagnostics, design_diagnostics, sampling_error
from bayesspline.frequentist.validation import CrossValidation, cross_validate
from bayesspline.loading import load
from bayesspline.many.fitting import fit_many
from bayesspline.many.result import Bands, Marginals, Posteriors
from bayesspline.single.fitting import fit
from bayesspline.single.learnt import LearntPosterior
from bayesspline.single.posterior import Posterior
from bayesspline.smoothing.noise import InverseGammaVariance

if TYPE_CHECKING:
    from bayesspline.additive.fitting import gam
    from bayesspline.additive.result import AdditiveModel

# These need pandas and formulaic, which would double the time that importing takes.
_ON_DEMAND = {"gam": "additive.fitting", "AdditiveModel": "additive.result"}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'bayesspline' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bayesspline.{_ON_DEMAND[name]}"), name)


__version__ = "0.2.0"

__all__ = [
    "AdditiveModel",
    "BSpline",
    "Band",
    "Bands",
    "Basis",
    "Comparison",
    "CrossValidation",
    "Curve",
    "DesignDiagnostics",
    "Difference",
    "InverseGammaVariance",
    "LearntPosterior",
    "Marginal",
    "Marginals",
    "NaturalSpline",
    "Peak",
    "PeriodicSpline",
    "PiecewisePolynomial",
    "Polynomial",
    "Posterior",
    "Posteriors",
    "SampledCurve",
    "SampledSurface",
    "Solution",
    "Summary",
    "TruncatedPower",
    "compare",
    "cross_validate",
    "design_diagnostics",
    "fit",
    "fit_many",
    "gam",
    "load",
    "reproducing_kernel",
    "sampling_error",
    "solve",
]
