"""The result of `gam`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesspline.additive import curves, export, report
from bayesspline.additive.prediction import Prediction
from bayesspline.additive.sampled import SampledModel
from bayesspline.arrays import Floats
from bayesspline.curves.bands import Band
from bayesspline.curves.component import SampledCurve
from bayesspline.curves.curve import Seed
from bayesspline.curves.sampled import choose_draws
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

    def __init__(self, model: SampledModel, notes: list[str]) -> None:
        self._model, self._notes = model, notes

    @property
    def route(self) -> str:
        """How the posterior was computed."""
        return self._model.route

    def mean(self, frame: Any = None, *, scale: str = "response", groups: bool = True) -> Floats:
        """Return the posterior mean for each row.

        On a log link a new group's mean does not exist, so its value is that of a typical group,
        whose own effects are zero. Where the posterior is so wide that a few draws would decide its
        mean, the value is its median.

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
        return Prediction(self._model, frame, scale, groups).mean()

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
        if arguments.one_of("kind", kind, ["credible", "predictive"]) == "predictive":
            if scale != "response":
                raise ValueError("A predictive band is on the scale of y. Leave out scale=.")
            scale = "observation"
        rows = Prediction(self._model, frame, scale, groups)
        mean, lower, upper = rows.limits(tail)
        numbers = pd.Series(range(len(mean)), rows.index)
        return Band(numbers, mean, lower, upper, prob, kind, False)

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
            A seed or a generator, to pick among those. Calls with the same seed, or with none, give
            joint draws, and so do the model's terms.
        """
        size = arguments.whole("size", size, 1)
        rows = Prediction(self._model, frame, scale, groups)
        arguments.refuse_too_many(size, len(rows.index), f"{len(rows.index):,} rows")
        values = rows.draws(choose_draws(self._model.size, size, rng), np.random.default_rng(rng))
        if len(rows.used) == len(rows.index):
            return values
        out = np.full((size, len(rows.index)), np.nan)
        out[:, rows.used] = values
        return out

    def residuals(self) -> Floats:
        """Return y less its posterior mean for each fitted row, with NaN for the rows left out."""
        specification = self._model.specification
        response, out = specification.response, np.full(len(specification.table), np.nan)
        out[response.rows] = response.by_row(self._model.residuals)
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
        one = curves.named_smooth(self._model, name, level)
        return one.curve(level if one.term.levels else None)

    def intercepts(self, name: str, prob: float = 0.95) -> pd.DataFrame:
        """Return each group's random intercept: its median, lower and upper limit.

        Parameters
        ----------
        name
            Such as "re(g)".
        prob
            The probability between the limits.
        """
        one, tail = curves.named(curves.random_effects(self._model), name), arguments.tail(prob)
        assert one.term.levels is not None
        quantiles = np.quantile(one.effects()["intercept"], [0.5, tail, 1 - tail], axis=1)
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
        first, second = (curves.named_smooth(self._model, name, level) for level in (a, b))
        return first.difference(a, second, b)

    def summary(self, prob: float = 0.95) -> Summary:
        """Summarise the coefficients, each smooth's df, the variance components and the route.

        Parameters
        ----------
        prob
            The probability of the intervals.
        """
        return report.summarise(self._model, self._notes, prob)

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

        return plot_smooths(curves.smooths(self._model), axes, prob, data)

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
        return export.to_arviz(self._model, frame, np.random.default_rng(rng))

    def to_pymc(self) -> "pm.Model":
        """Return the same model, with the same priors, as a preconditioned PyMC model.

        Its observed variable is ``y``. ``coef`` holds the standardised coefficients. With one
        Gaussian sigma, whose prior is improper, there are no prior predictive draws.
        """
        from bayesspline.additive.inference import nuts

        return nuts.build(self._model.specification, self._model.covariates)
