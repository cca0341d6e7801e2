"""Bayesian smoothing splines: the exact posterior of a curve, in linear time."""

from bayesspline.fitting import fit
from bayesspline.posterior.bands import Band
from bayesspline.posterior.curve import Curve
from bayesspline.posterior.exact import Posterior
from bayesspline.posterior.marginals import Marginal
from bayesspline.posterior.noise import InverseGammaVariance
from bayesspline.posterior.peak import Peak
from bayesspline.posterior.summary import Summary

__version__ = "0.1.0"

__all__ = [
    "Band",
    "Curve",
    "InverseGammaVariance",
    "Marginal",
    "Peak",
    "Posterior",
    "Summary",
    "fit",
]
