"""The result of `gam`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.additive.drawn import Drawn
from bayesspline.additive.terms import Smooth
from bayesspline.arrays import Floats
from bayesspline.inputs import arguments
from bayesspline.inputs.columns import read_column
from bayesspline.inputs.groups import read_labels
from bayesspline.inputs.query import Query
from bayesspline.posterior import export
from bayesspline.posterior.bands import Band
from bayesspline.posterior.component import SampledCurve, Setting
from bayesspline.posterior.curve import Seed
from bayesspline.posterior.marginals import Sampled
from bayesspline.posterior.report import counted, duplicates_note
from bayesspline.posterior.sampled import DrawnLaw, sample_limits
from bayesspline.posterior.summary import Summary, tabulate

if TYPE_CHECKING:
    import pandas as pd
    import pymc as pm
    import xarray as xr

_SHOWN_GROUPS = 60


def _safe_name(name: str) -> str:
    """A name that netCDF accepts."""
    return name.replace("/", " over ")


class AdditiveModel(Drawn):
    """The posterior of an additive model. `gam` makes it.

    Methods that take a `frame` return a value for each of its rows, with NaN where a covariate
    is missing. None means the table that was fitted.
    """

    @property
    def route(self) -> str:
        """How the posterior was computed."""
        return self._draws.route

    @arguments.checks_keywords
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
        count, blocks = self._stream(frame, scale, groups)
        out = np.full(count, np.nan)
        for places, values in blocks:
            out[places] = values.mean(axis=1)
        return out

    @arguments.checks_keywords
    def band(
        self,
        frame: Any = None,
        *,
        prob: float = 0.95,
        kind: str = "credible",
        scale: str = "response",
        groups: bool = True,
    ) -> Band:
        """Return the mean with pointwise equal-tailed limits. The band's x is the row number.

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
        if kind == "predictive" and self._model.family.extra == "sigma":
            (count, blocks), (_, noises) = (
                self._stream(frame, name, groups) for name in ("link", "sigma")
            )
        else:
            count, blocks = self._stream(
                frame, "observation" if kind == "predictive" else scale, groups
            )
            noises = None
        mean, lower, upper = out = np.full((3, count), np.nan)
        for places, values in blocks:
            if noises is None:
                limits = sample_limits(values, tail)
            else:
                sds = next(noises)[1] / self._model.response.typical_size**0.5
                limits = sample_limits(values, tail, sds)
            out[:, places] = values.mean(axis=1), *limits
        return Band(np.arange(count), mean, lower, upper, prob, kind, False)

    @arguments.checks_keywords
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
        count, blocks = self._stream(frame, scale, groups)
        arguments.refuse_too_many(size, count, f"{count:,} rows")
        out = np.full((size, count), np.nan)
        chosen = np.resize(np.random.default_rng(rng).permutation(self._size), size)
        for places, values in blocks:
            out[:, places] = values[:, chosen].T
        return out

    def _smooths(self) -> dict[str, tuple[int, Smooth]]:
        return {
            p.prefix + term.label: (k, term)
            for k, p in enumerate(self._model.predictors)
            for term in p.terms
            if term.basis
        }

    def _find(self, name: str, level: Any) -> tuple[int, Smooth]:
        smooths = self._smooths()
        for number, term in smooths.values():
            if name in (
                self._model.predictors[number].prefix + text
                for text in (term.call.text, term.call.label)
            ):
                if (term.by is None and term.levels is None) != (level is None):
                    raise ValueError(
                        f"{name} takes a level if, and only if, it has a factor by= or groups=."
                    )
                name = (
                    self._model.predictors[number].prefix
                    + term.call.label
                    + f"[{level}]" * (term.by is not None)
                )
                break
        return smooths[arguments.one_of("The term", name, smooths)]

    def _curve(
        self, number: int, term: Smooth, coef: Floats, label: str, **options: Any
    ) -> SampledCurve:
        assert term.basis is not None
        x = self._model.predictors[number].rows.values[term].x
        setting = Setting(
            Query.of(read_column(term.axis.restore(x), "x"), x),
            term.axis,
            (term.call.parts["x"], label),
            term.basis,
        )
        return SampledCurve(DrawnLaw(term.basis._space.table, coef), setting, **options)

    def term(self, name: str, level: Any = None) -> SampledCurve:
        """Return one smooth, on the link scale, with the same calls as a result of `fit`.

        Parameters
        ----------
        name
            Such as "s(x)", "s(x, by=z)" or "sigma: s(x)".
        level
            The level of a factor `by`, or the group.
        """
        number, term = self._find(name, level)
        predictor = self._model.predictors[number]
        coef = self._coef(number, term, level)
        name, values, points = predictor.prefix + term.label, predictor.rows.values[term], None
        scalars = ({} if term.levels else {"df": self._degrees[name]}) | {
            key: self._scalars[f"{name} {key}"]
            for key in ["amplitude"]
            if f"{name} {key}" in self._scalars
        }
        if number == 0 and term.levels is None and (values.factor is None or term.by):
            rows = slice(None) if values.factor is None else values.factor > 0
            assert term.basis is not None
            points = (
                values.x[rows],
                self._residuals[rows]
                + term.basis._space.table.evaluate(
                    values.x[rows], coef.mean(axis=1, keepdims=True)
                )[:, 0],
            )
        return self._curve(number, term, coef, name, scalars=scalars, points=points)

    def _row_of(self, number: int, term: Smooth, level: Any) -> int | None:
        """A fitted row of some level, if there is one."""
        values = self._model.predictors[number].rows.values[term]
        found = np.flatnonzero(values.labels == level if values.factor is None else values.factor)
        return int(found[0]) if len(found) else None

    def intercepts(self, name: str, prob: float = 0.95) -> "pd.DataFrame":
        """Return each group's random intercept: its median, lower and upper limit.

        Parameters
        ----------
        name
            Such as "re(g)".
        prob
            The probability between the limits.
        """
        import pandas as pd

        terms = {
            p.prefix + t.label: (k, t)
            for k, p in enumerate(self._model.predictors)
            for t in p.terms
            if t.basis is None
        }
        number, term = terms[arguments.one_of("The term", name, terms)]
        tail = arguments.tail(prob)
        draws = (
            self._unit(number)
            * self._draws.coefs[number][self._model.predictors[number].places[term][:, 0]]
        )
        assert term.levels is not None
        return pd.DataFrame(
            np.quantile(draws, [0.5, tail, 1 - tail], axis=1).T,
            term.levels.labels,
            ["median", "lower", "upper"],
        )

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
        number, first = self._find(name, a)
        _, second = self._find(name, b)
        predictor, draws = self._model.predictors[number], self._draws.coefs[number]
        coef = self._coef(number, second, b) - self._coef(number, first, a)
        ordinary = predictor.ordinary
        rows = [self._row_of(number, term, level) for term, level in ((first, a), (second, b))]
        shift = np.zeros(self._size)
        if effects := predictor.parsed.main_effects(first.call):
            if None in rows:
                raise ValueError(
                    f"{effects[0]} is an ordinary term too, so it has no value for a new level."
                )
            change = np.diff(ordinary.fitted[rows], axis=0)[0] * np.isin(ordinary.owners, effects)
            shift += change @ draws[: len(change)]
        for term in predictor.terms:
            if term.basis is None and term.levels and term.call.splits == first.call.splits:
                own = self._group_coef(
                    number, term, term.levels.codes(read_labels([a, b], "level")), [a, b]
                )
                shift += own[1, 0] - own[0, 0]
        assert first.basis is not None
        coef += np.outer(
            first.basis._space.expand(first.basis._space.constant), self._unit(number) * shift
        )
        return self._curve(number, first, coef, f"{b} - {a}", scalars={})

    def summary(self, prob: float = 0.95) -> Summary:
        """Summarise the coefficients, each smooth's df, the variance components and the route.

        Parameters
        ----------
        prob
            The probability of the intervals.
        """
        response, notes = self._model.response, list(self._notes)
        facts = {
            "family": self._model.family.name,
            "data": counted(response.n_rows, "row"),
            "route": self.route,
            "precision": self._draws.precision,
        }
        if response.n_missing:
            notes.append(f"Left out: {counted(response.n_missing, 'row')} with a missing value.")
        if len(response.y) < response.n_rows:
            notes.append(duplicates_note(len(response.y)))
        draws = self._scalars | {f"{name} df": df for name, df in self._degrees.items()}
        return tabulate(
            self._model.formula,
            facts,
            {name: Sampled(values) for name, values in draws.items()},
            prob,
            notes,
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def plot(self, axes: Any = None, *, prob: float = 0.95) -> Any:
        """Plot each smooth on the link scale, with its partial residuals.

        Parameters
        ----------
        axes
            One for each smooth. The default is a new figure.
        prob
            The probability of the bands.

        Returns
        -------
        The axes.
        """
        from bayesspline import plotting

        smooths = self._smooths()
        if not smooths:
            raise ValueError("The model has no smooth to plot.")
        axes = plotting.new_panels(len(smooths)) if axes is None else np.ravel(axes)
        for ax, (name, (number, term)) in zip(axes, smooths.items(), strict=True):
            if term.levels is None:
                self.term(name).plot(ax, prob=prob).get_legend().remove()  # type: ignore[union-attr]
                continue
            assert term.basis is not None
            grid = np.linspace(term.basis._breaks[0], term.basis._breaks[-1], 100)
            means = np.column_stack(
                [
                    self._coef(number, term, level).mean(axis=1)
                    for level in term.levels.labels[:_SHOWN_GROUPS]
                ]
            )
            ax.plot(
                plotting.places(term.axis, grid),
                term.basis._space.table.evaluate(grid, means),
                color="C0",
                lw=0.7,
                alpha=0.6,
            )
            plotting.label_axes(ax, term.axis, term.call.parts["x"], name)
        return axes

    def to_arviz(self, *, rng: Seed = 0) -> "xr.DataTree":
        """Return the draws in the form that ArviZ reads, with the log likelihood and replicates.

        Parameters
        ----------
        rng
            The seed of the replicates.
        """
        model = self._model
        response = self._model.response
        size = self._size // export.CHAINS * export.CHAINS
        arguments.refuse_large_matrix(3 * size, len(response.y), "The draws at every row")
        tables = [predictor.rows for predictor in model.predictors]
        every = slice(None)
        eta = self._eta(0, tables[0], every)
        extra = self._extra(tables, every)
        y = response.y[:, None]
        trials = response.size[:, None]
        density = response.power[:, None] * (
            model.family.kernel(y, trials, eta, extra) + model.family.constant(y, trials)
        )
        posterior = {_safe_name(name): values for name, values in self._scalars.items()} | {
            "mean_of_y": model.family.mean(eta)
        }
        groups = {
            "posterior": posterior,
            "log_likelihood": {"y": density},
            "posterior_predictive": {
                "y": model.family.draw(trials, eta, extra, np.random.default_rng(rng))
            },
        }
        draws = {
            group: {name: values.T[:size] for name, values in variables.items()}
            for group, variables in groups.items()
        }
        dims = {"y": ["row"], "mean_of_y": ["row"]}
        return export.data_tree(
            draws,
            {"observed_data": {"y": response.y}},
            dims,
            {"row": response.used},
            {"formula": model.formula},
        )

    def to_pymc(self) -> "pm.Model":
        """Return the same model, with the same priors, as a preconditioned PyMC model.

        Its observed variable is ``y``. ``coef`` holds the standardised coefficients. With one
        Gaussian sigma, whose prior is improper, there are no prior predictive draws.
        """
        from bayesspline.additive import nuts

        return nuts.build(self._model)
