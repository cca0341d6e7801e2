"""Bayesian smoothing splines: the exact posterior of a curve, in linear time."""

import importlib
from typing import TYPE_CHECKING, Any

from bayesspline.basis.base import Basis
from bayesspline.basis.penalties import Difference, reproducing_kernel
from bayesspline.basis.powers import PiecewisePolynomial, Polynomial, TruncatedPower
from bayesspline.basis.splines import BSpline, NaturalSpline, PeriodicSpline
from bayesspline.fitting import fit
from bayesspline.frequentist.comparison import Comparison, compare
from bayesspline.frequentist.formula import Solution, solve
from bayesspline.frequentist.theory import DesignDiagnostics, design_diagnostics, sampling_error
from bayesspline.frequentist.validation import CrossValidation, cross_validate
from bayesspline.many.fitting import fit_many
from bayesspline.many.result import Bands, Marginals, Posteriors
from bayesspline.posterior.bands import Band
from bayesspline.posterior.component import SampledCurve
from bayesspline.posterior.curve import Curve
from bayesspline.posterior.exact import Posterior
from bayesspline.posterior.marginals import Marginal
from bayesspline.posterior.noise import InverseGammaVariance
from bayesspline.posterior.peak import Peak
from bayesspline.posterior.summary import Summary

if TYPE_CHECKING:
    from bayesspline.additive.fitting import gam
    from bayesspline.additive.result import AdditiveModel

# These need pandas and formulaic, which would double the time that importing takes.
_ON_DEMAND = {"gam": "additive.fitting", "AdditiveModel": "additive.result"}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'bayesspline' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bayesspline.{_ON_DEMAND[name]}"), name)


__version__ = "0.1.0"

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
    "Solution",
    "Summary",
    "TruncatedPower",
    "compare",
    "cross_validate",
    "design_diagnostics",
    "fit",
    "fit_many",
    "gam",
    "reproducing_kernel",
    "sampling_error",
    "solve",
]
