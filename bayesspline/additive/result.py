"""The result of `gam`."""

import os
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesspline.additive import curves, export, profiles
from bayesspline.additive.checks import Checks
from bayesspline.additive.prediction import Prediction
from bayesspline.additive.report import Report
from bayesspline.additive.sampled import SampledModel
from bayesspline.additive.validation import Validation
from bayesspline.arrays import Floats
from bayesspline.curves.bands import Band
from bayesspline.curves.component import SampledCurve
from bayesspline.curves.curve import Seed
from bayesspline.curves.sampled import choose_draws
from bayesspline.curves.summary import Summary
from bayesspline.curves.surface import SampledSurface
from bayesspline.data import arguments
from bayesspline.data.columns import select
from bayesspline.data.groups import Levels, read_labels
from bayesspline.families.ordinal import Ordinal

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr


class AdditiveModel:
    """The posterior of an additive model. `gam` makes it.

    Methods that take a `frame` return a value for each of its rows, with NaN where a covariate
    is missing. None means the table that was fitted.
    """

    def __init__(self, model: SampledModel, notes: list[str], table: Any = None) -> None:
        self._model, self._notes = model, notes
        # The user's own, in which `loo` can find a column that is in no term.
        self._table = table

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_table": None}

    @cached_property
    def _report(self) -> Report:
        return Report.of(self._model, self._notes)

    @cached_property
    def _left_out(self) -> Floats:
        with np.errstate(all="ignore"):
            return Validation(self._model).of_cases()

    def _by_row(self, values: Floats) -> Floats:
        """Take a value for each case to one for each row of the table, or NaN."""
        specification = self._model.specification
        response, out = specification.response, np.full(len(specification.table), np.nan)
        out[response.rows] = response.by_row(values)
        return out

    @property
    def route(self) -> str:
        """How the posterior was computed."""
        return self._model.route

    def mean(
        self,
        frame: Any = None,
        *,
        scale: str = "response",
        groups: bool = True,
        exclude: Any = None,
    ) -> Floats:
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
            linear predictor, "observation" for a new y, or "sigma" for what ``sigma=`` models.
        groups
            Whether to include the terms with groups. A new group's come from the prior. False
            gives the population alone, and needs no column of groups.
        exclude
            A term to leave out, or several, such as ``["s(year)", "re(site)"]``. Their columns are
            then not needed. An ordinary term is held at its average over the fitted rows.
        """
        return Prediction(self._model, frame, scale, groups, exclude).mean()

    def band(
        self,
        frame: Any = None,
        *,
        prob: float = 0.95,
        kind: str = "credible",
        scale: str = "response",
        groups: bool = True,
        exclude: Any = None,
    ) -> Band:
        """Return the mean with pointwise equal-tailed limits.

        The band's x is the row number, and its ``to_frame()`` has the index of `frame`.

        Parameters
        ----------
        frame, scale, groups, exclude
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
        rows = Prediction(self._model, frame, scale, groups, exclude)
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
        exclude: Any = None,
        rng: Seed = None,
    ) -> Floats:
        """Return joint draws, of shape (size, rows).

        Parameters
        ----------
        frame, scale, groups, exclude
            As for `mean`.
        size
            The number of draws. They repeat beyond the number that the fit holds.
        rng
            A seed or a generator, to pick among those. Calls with the same seed, or with none, give
            joint draws, and so do the model's terms.
        """
        size = arguments.whole("size", size, 1)
        rows = Prediction(self._model, frame, scale, groups, exclude)
        arguments.refuse_too_many(size, len(rows.index), f"{len(rows.index):,} rows")
        values = rows.draws(choose_draws(self._model.size, size, rng), np.random.default_rng(rng))
        if len(rows.used) == len(rows.index):
            return values
        out = np.full((size, len(rows.index)), np.nan)
        out[:, rows.used] = values
        return out

    def probabilities(
        self, frame: Any = None, *, groups: bool = True, exclude: Any = None
    ) -> pd.DataFrame:
        """Return, in the ordinal family, the probability of each category for each row.

        Parameters
        ----------
        frame, groups, exclude
            As for `mean`.
        """
        family = self._model.specification.family
        if not isinstance(family, Ordinal):
            raise ValueError("probabilities is for the ordinal family. Use mean.")
        rows = Prediction(self._model, frame, "link", groups, exclude)
        return pd.DataFrame(rows.masses(family.scores), rows.index, family.levels.labels)

    def residuals(self, kind: str = "response") -> Floats:
        """Return a residual for each fitted row, with NaN for the rows left out.

        Parameters
        ----------
        kind
            "response" for y less its posterior mean, or "quantile" for those that `check` draws,
            which are about standard normal in every family.
        """
        if arguments.one_of("kind", kind, ["response", "quantile"]) == "response":
            return self._by_row(self._model.residuals)
        return self._by_row(Checks(self._model, every=True).scores)

    def check(self) -> Any:
        """Plot the quantile residuals: a QQ plot, against the predictor and each smooth's x.

        Counts get a rootogram too. Of over 10,000 rows, that many are shown.

        Returns
        -------
        The axes.
        """
        return Checks(self._model).plot()

    def loo(self, groups: Any = None) -> Any:
        """Return the log density of each row's y, or of each group's, given all the others.

        The larger sum predicts better. It is NaN for a row that was not fitted, or that alone
        decides a coefficient. Where importance sampling fails, the model is refitted.

        Parameters
        ----------
        groups
            A column or its name, to leave out each of its groups as a whole.

        Returns
        -------
        numpy.ndarray or pandas.Series
            A value for each row of the table, or for each group.
        """
        if groups is None:
            return self._by_row(self._left_out)
        specification = self._model.specification
        table, response = specification.table, specification.response
        stored = self._table is None or (isinstance(groups, str) and groups in table)
        labels = read_labels(
            select(table if stored else self._table, groups, "groups")[0], "groups"
        )
        if len(labels) != len(table):
            raise ValueError(
                f"The data have {len(table)} rows, but groups has length {len(labels)}."
            )
        labels = labels[response.rows[response.first]]
        levels = Levels.of(labels)
        if labels.hasnans or len(levels) < 2:
            raise ValueError("groups needs a label for every fitted row, and two labels or more.")
        with np.errstate(all="ignore"):
            found = pd.Series(
                Validation(self._model).of_groups(levels.codes(labels)), levels.labels
            )
        if found.hasnans:
            warnings.warn(
                f"Without {list(found.index[found.isna()][:5])}, some coefficient has no data, so "
                "their densities are NaN, which a Series' sum skips. Use re() for such a factor.",
                stacklevel=2,
            )
        return found

    def term(self, name: str, level: Any = None) -> SampledCurve | SampledSurface:
        """Return one smooth, on the link scale: a curve with the calls of `Curve`, or a surface.

        Parameters
        ----------
        name
            Such as "s(x)", "s(x, by=z)" or "sigma: s(x)".
        level
            The level of a factor `by`, or the group.
        """
        one = curves.named_smooth(self._model, name, level)
        group = level if one.term.levels else None
        return one.curve(group) if one.term.smooth else one.surface(group)

    def curve(
        self,
        column: str,
        *,
        at: Mapping[str, Any] | None = None,
        exclude: Any = None,
        scale: str = "response",
    ) -> SampledCurve:
        """Return the prediction along one column, with all the calls of `Curve`.

        Parameters
        ----------
        column
            The name of a column of numbers or dates.
        at
            Values of other columns. The rest take their median, or their commonest label. Terms
            with groups are left out unless `at` names a group.
        exclude
            As for `mean`.
        scale
            "response", "link" or "sigma".
        """
        return profiles.curve_along(self._model, column, at or {}, exclude, scale)

    def intercepts(self, name: str, prob: float = 0.95) -> pd.DataFrame:
        """Return each group's random intercept: its median, lower and upper limit.

        Parameters
        ----------
        name
            Such as "re(g)".
        prob
            The probability between the limits.
        """
        return self._effects(name, "intercept", prob)

    def slopes(self, name: str, prob: float = 0.95) -> pd.DataFrame:
        """Return each group's random slope: its median, lower and upper limit.

        Parameters
        ----------
        name
            Such as "re(g, slopes=x)".
        prob
            The probability between the limits.
        """
        return self._effects(name, "slope", prob)

    def _effects(self, name: str, kind: str, prob: float) -> pd.DataFrame:
        terms = [one for one in curves.random_effects(self._model) if kind in one.effects()]
        one, tail = curves.named(terms, name), arguments.tail(prob)
        assert one.term.levels is not None
        quantiles = np.quantile(one.effects()[kind], [0.5, tail, 1 - tail], axis=1)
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
        if not first.term.smooth:
            raise ValueError(f"{name} is a surface. Subtract slices of it, or its draws.")
        return first.difference(a, second, b)

    def summary(self, prob: float = 0.95) -> Summary:
        """Summarise each term's effect, the coefficients, the sds, and what the data reject.

        Parameters
        ----------
        prob
            The probability of the intervals.
        """
        return self._report.summary(self._model, prob)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def plot(
        self,
        axes: Any = None,
        *,
        prob: float = 0.95,
        data: bool = True,
        simultaneous: bool = False,
        scale: str = "link",
        color: Any = None,
        label: str | None = None,
    ) -> Any:
        """Plot each term in a panel: the smooths first, and then the others.

        Parameters
        ----------
        axes
            At least one for each smooth. The default is a new figure.
        prob, simultaneous
            As for `Curve.band`.
        data
            Whether to show the rows: as partial residuals in the Gaussian family, or as a rug.
        scale
            "link" for each term's own effect, or "response" for curves of the expected y, at
            typical values of the other columns.
        color, label
            The colour, and the name in a legend.

        Returns
        -------
        The axes.
        """
        from bayesspline.additive.plots import TermPlots

        scale = arguments.one_of("scale", scale, ["link", "response"])
        return TermPlots(self._model, prob, data, simultaneous, scale, color, label).draw(axes)

    def save(self, path: str | os.PathLike[str], *, rows: bool = True) -> None:
        """Write the model to a netCDF file, which `bayesspline.load` and ArviZ open.

        Parameters
        ----------
        path
            The file. One that is there already is replaced only by a whole new one.
        rows
            Whether to keep the fitted rows. Without them the file does not grow with their number,
            and the model still predicts, summarises and plots.
        """
        from bayesspline.additive import storage

        storage.save(self, path, arguments.flag("rows", rows))

    def to_arviz(self, frame: Any = None, *, rng: Seed = 0) -> "xr.DataTree":
        """Return the draws in the form that ArviZ reads.

        The posterior has the summary's coefficients and scales, the random intercepts, each smooth
        without groups on a grid, and ``mean_of_y`` at each row. The rows' covariates, the log
        likelihood and replicates of y come with it. Where ArviZ's importance sampling would fail,
        a row's log likelihood is shrunk and shifted, so that ``arviz.loo`` agrees with `loo`.

        Parameters
        ----------
        frame
            Other rows at which to give ``mean_of_y``. There is then no log likelihood and no y.
        rng
            The seed of the replicates.
        """
        return export.to_arviz(
            self._model, frame, lambda: self._left_out, np.random.default_rng(rng)
        )

    def to_pymc(self) -> "pm.Model":
        """Return the same model, with the same priors, as a preconditioned PyMC model.

        Its observed variable is ``y``. ``coef`` holds the standardised coefficients. With one
        Gaussian sigma, whose prior is improper, there are no prior predictive draws.
        """
        from bayesspline.additive.inference import nuts

        return nuts.build(self._model.specification, self._model.covariates)
