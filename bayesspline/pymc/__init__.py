"""Splines as parts of any PyMC model."""

from bayesspline.pymc.covariance import SplineCov
from bayesspline.pymc.marginal import MarginalSpline
from bayesspline.pymc.preconditioning import precondition
from bayesspline.pymc.spline import Spline
from bayesspline.pymc.surface import TensorSpline

__all__ = ["MarginalSpline", "Spline", "SplineCov", "TensorSpline", "precondition"]
