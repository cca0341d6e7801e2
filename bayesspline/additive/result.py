"""The result of `gam`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesspline.additive import export, report
from bayesspline.additive.curves import Terms
from bayesspline.additive.drawn import Drawn
from bayesspline.arrays import Floats
from bayesspline.curves.bands import Band
from bayesspline.curves.component import SampledCurve
from bayesspline.curves.curve import Seed
from bayesspline.curves.sampled import sample_limits
from bayesspline.curves.summary import Summary
from bayesspline.data import arguments

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


class AdditiveModel:
    """The posterior of an additive model. `gam` makes it.

    Methods that take a `frame` return a value for each of its rows, with NaN where a covariate
    is missing. None means the table that was fitted.
    """

    def __init__(self, drawn: Drawn, notes: list[str]) -> None:
        self._drawn, self._model, self._notes = drawn, drawn.model, notes
        self._terms = Terms(drawn)

    @property
    def route(self) -> str:
        """How the posterior was computed."""
        return self._drawn.draws.route

    def mean(self, frame: Any = None, *, scale: str = "response", groups: bool = True) -> Floats:
        """Return the posterior mean for each row.

        Parameters
        ----------
        frame
            The rows.
        scale
            "response" for the expected y (a probability, in the binomial family), "link" for the
            linear predictor, "observation" for a new y, or "sigma" for the Gaussian noise's sd.
        groups
            Whether to include the terms with groups. A new group's come from the prior. False
            gives the population alone, and needs no column of groups.
        """
        rows, used, frame = self._drawn.read(frame, scale, groups)
        out = np.full(len(frame), np.nan)
        out[used] = self._drawn.means(rows, scale, groups)
        return out

    def band(
        self,
        frame: Any = None,
        *,
        prob: float = 0.95,
        kind: str = "credible",
        scale: str = "response",
        groups: bool = True,
    ) -> Band:
        """Return the mean with pointwise equal-tailed limits.

        The band's x is the row number, and its ``to_frame()`` has the index of `frame`.

        Parameters
        ----------
        frame, scale, groups
            As for `mean`.
        prob
            The probability between the limits.
        kind
            "credible", or "predictive" for a new observation of the mean weight.
        """
        tail = arguments.tail(prob)
        kind = arguments.one_of("kind", kind, ["credible", "predictive"])
        if kind == "predictive" and scale != "response":
            raise ValueError("A predictive band is on the scale of y. Leave out scale=.")
        drawn, predictive = self._drawn, kind == "predictive"
        rows, used, frame = drawn.read(frame, "observation" if predictive else scale, groups)
        # Gaussian noise is added exactly, and any other by drawing it.
        exact = predictive and self._model.family.extra == "sigma"
        noises = drawn.blocks(rows, "sigma", groups)
        scale = "observation" if predictive and not exact else scale
        mean, lower, upper = out = np.full((3, len(frame)), np.nan)
        for part, values in drawn.blocks(rows, scale, groups):
            sds = next(noises)[1] / self._model.response.typical_size**0.5 if exact else None
            out[:, used[part]] = values.mean(axis=1), *sample_limits(values, tail, sds)
        if scale == "observation":
            mean[used] = drawn.means(rows, scale, groups)
        return Band(
            pd.Series(range(len(frame)), frame.index), mean, lower, upper, prob, kind, False
        )

    def draws(
        self,
        frame: Any = None,
        size: int = 1000,
        *,
        scale: str = "response",
        groups: bool = True,
        rng: Seed = None,
    ) -> Floats:
        """Return joint draws, of shape (size, rows).

        Parameters
        ----------
        frame, scale, groups
            As for `mean`.
        size
            The number of draws. They repeat beyond the number that the fit holds.
        rng
            A seed or a generator, to pick among those.
        """
        size = arguments.whole("size", size, 1)
        rows, used, frame = self._drawn.read(frame, scale, groups)
        arguments.refuse_too_many(size, len(frame), f"{len(frame):,} rows")
        chosen = np.resize(np.random.default_rng(rng).permutation(self._drawn.size), size)
        values = self._drawn.take(rows, scale, groups, chosen)
        if len(used) == len(frame):
            return values
        out = np.full((size, len(frame)), np.nan)
        out[:, used] = values
        return out

    def residuals(self) -> Floats:
        """Return y less its posterior mean for each fitted row, with NaN for the rows left out."""
        drawn, response = self._drawn, self._model.response
        trials = response.size if self._model.family.name == "binomial" else 1
        out = np.full(len(drawn.data), np.nan)
        residuals = response.y - trials * drawn.means(response.frame, "response", True)
        out[response.rows] = residuals[response.case]
        return out

    def term(self, name: str, level: Any = None) -> SampledCurve:
        """Return one smooth, on the link scale, with the same calls as a result of `fit`.

        Parameters
        ----------
        name
            Such as "s(x)", "s(x, by=z)" or "sigma: s(x)".
        level
            The level of a factor `by`, or the group.
        """
        return self._terms.smooth(name, level).curve(level)

    def intercepts(self, name: str, prob: float = 0.95) -> pd.DataFrame:
        """Return each group's random intercept: its median, lower and upper limit.

        Parameters
        ----------
        name
            Such as "re(g)".
        prob
            The probability between the limits.
        """
        one = self._terms.intercepts[arguments.one_of("The term", name, self._terms.intercepts)]
        tail = arguments.tail(prob)
        assert one.term.levels is not None
        quantiles = np.quantile(one.intercepts(), [0.5, tail, 1 - tail], axis=1)
        return pd.DataFrame(quantiles.T, one.term.levels.labels, ["median", "lower", "upper"])

    def difference(self, name: str, a: Any, b: Any) -> SampledCurve:
        """Return level b's curve less level a's, with their main effects or random intercepts.

        Its ``band(simultaneous=True)`` shows where the two differ. The factor's interactions
        with other columns are left out, as if those were zero.

        Parameters
        ----------
        name
            A smooth with a factor `by`, or with `groups`.
        a, b
            Two levels.
        """
        return self._terms.smooth(name, a).difference(a, self._terms.smooth(name, b), b)

    def summary(self, prob: float = 0.95) -> Summary:
        """Summarise the coefficients, each smooth's df, the variance components and the route.

        Parameters
        ----------
        prob
            The probability of the intervals.
        """
        return report.summarise(self._drawn, self._notes, prob)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def plot(self, axes: Any = None, *, prob: float = 0.95, data: bool = True) -> Any:
        """Plot each smooth on the link scale.

        Parameters
        ----------
        axes
            One for each smooth. The default is a new figure.
        prob
            The probability of the bands.
        data
            Whether to show partial residuals. Only the Gaussian family has them.

        Returns
        -------
        The axes.
        """
        from bayesspline.additive.plots import plot_smooths

        return plot_smooths(self._terms.smooths.values(), axes, prob, data)

    def to_arviz(self, frame: Any = None, *, rng: Seed = 0) -> "xr.DataTree":
        """Return the draws in the form that ArviZ reads.

        The posterior has the summary's coefficients and scales, the random intercepts, each smooth
        without groups at 100 points, and ``mean_of_y`` at each row. The rows' covariates, the log
        likelihood and replicates of y come with it.

        Parameters
        ----------
        frame
            Other rows at which to give ``mean_of_y``. There is then no log likelihood and no y.
        rng
            The seed of the replicates.
        """
        return export.to_arviz(self._drawn, self._terms, frame, np.random.default_rng(rng))

    def to_pymc(self) -> "pm.Model":
        """Return the same model, with the same priors, as a preconditioned PyMC model.

        Its observed variable is ``y``. ``coef`` holds the standardised coefficients. With one
        Gaussian sigma, whose prior is improper, there are no prior predictive draws.
        """
        from bayesspline.additive import nuts

        return nuts.build(self._model)
