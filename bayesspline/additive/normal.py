"""A predictor that many rows have made normal, whose bands then need no pass over its draws."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bayesspline.additive.design import Covariates, Design
from bayesspline.arrays import Floats
from bayesspline.curves.sampled import sample_limits

_MANY_ROWS, _CHECKED = 20_000, 1000
# The smallest tail at which the draws can vouch for the normal.
LEAST_TAIL = 0.02
# Equally weighted values with the first five moments of a standard normal.
SCORES = 3**0.5 * np.array([-1.0, 0, 0, 0, 0, 1])


@dataclass(frozen=True, eq=False)
class NormalRows:
    """The mean of the coefficients, and a square root of their covariance.

    Attributes
    ----------
    widest
        The largest sd of the predictor among the rows at which it passed for normal.
    """

    mean: Floats
    root: Floats
    widest: float

    @classmethod
    def of(cls, design: Design, covariates: Covariates, coef: Floats) -> NormalRows | None:
        """None unless, at a sample of the rows, the draws' limits are the normal's within error."""
        count = len(design.offset(covariates))
        if count < _MANY_ROWS or any(term.levels for term in design.terms):
            return None
        mean = coef.mean(axis=1)
        centred = coef - mean[:, None]
        draws = design.matrix(covariates, slice(None, None, count // _CHECKED)) @ centred
        draws = draws[draws.any(axis=1)]
        sd, z = draws.std(axis=1), ndtri(LEAST_TAIL)
        gaps = sample_limits(draws, LEAST_TAIL) / sd - [[z], [-z]]
        # A quantile so far out has a standard error of 2.9 sds over the root of the effective size.
        errors = gaps * (coef.shape[1] / 2) ** 0.5 / 2.9
        # A long tail shows first where the data are thin, and the rows that are surer still pass.
        passed = sd < sd[np.abs(errors).max(axis=0) > 4.5].min(initial=np.inf)
        if not (np.mean(errors**2) < 1.5**2 and passed.mean() > 0.5):
            return None
        root = np.linalg.qr(centred.T, mode="r").T / coef.shape[1] ** 0.5
        return cls(mean, root, float(sd[passed].max()))

    def moments(self, design: Design, covariates: Covariates, rows: slice) -> tuple[Floats, Floats]:
        """The mean and sd at some rows. The sd is NaN where the normal has not been checked."""
        columns = design.matrix(covariates, rows).dense
        whitened = columns @ self.root
        sd = np.sqrt(np.vecdot(whitened, whitened))
        sd[sd > self.widest] = np.nan
        for term, values in zip(design.terms, covariates, strict=True):
            if values is not None and (tails := term.tail_columns(values[rows])) is not None:
                sd[tails.any(axis=1)] = np.nan
        return columns @ self.mean, sd
