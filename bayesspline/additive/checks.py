"""Whether the data reject a model, judged at its posterior mean."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from bayesspline.additive.curves import SampledTerm, sampled_terms
from bayesspline.additive.sampled import SampledModel
from bayesspline.arrays import Floats, Ints
from bayesspline.curves import residuals
from bayesspline.curves.sampled import seed_of
from bayesspline.data.columns import Axis

# Of more rows, ten runs of this length are checked.
_RUN = 1000
_LISTED, _BARS = 5, 40
# A curve is concurve if this many functions of each other term explain this share of it.
_LEADING, _CONCURVE = 6, 0.9


def _quoted(name: str) -> str:
    return name if name.isidentifier() or "(" in name else f"`{name}`"


class Checks:
    """The checks of a model at some of its cases, or at all."""

    def __init__(self, model: SampledModel, every: bool = False) -> None:
        self._model, self._family = model, model.specification.family
        count = len(model.specification.response.y)
        self._cases: Ints = np.arange(count)
        if count > 10 * _RUN and not every:
            starts = np.linspace(0, count - _RUN, 10).astype(np.intp)
            self._cases = (starts[:, None] + np.arange(_RUN)).ravel()
        self._y, self._size, self._eta, *self._parameters = model.averaged.at_cases(self._cases)
        self._frequency = model.specification.response.frequency[self._cases]
        self._terms = [one for one in sampled_terms(model) if not one.number]

    def _at(self, method: str, y: Floats | None = None, eta: Floats | None = None) -> Floats:
        y, eta = self._y if y is None else y, self._eta if eta is None else eta
        return getattr(self._family, method)(y, self._size, eta, *self._parameters)[:, 0]

    @cached_property
    def scores(self) -> Floats:
        """The quantile residuals of Dunn and Smyth (1996). With ar(), they are its innovations."""
        mean = self._model.averaged.predictors[0]
        if mean.design.serial:
            y, size, eta, sigma = self._model.averaged.at_cases(slice(None))
            noise = (y - eta) * np.sqrt(size) / sigma
            series = mean.design.series(self._model.covariates[0])
            return series.innovations(noise, mean.design.correlation(mean.theta))[self._cases, 0]
        # A seed such as 0 could be the one that simulated a covariate.
        shares = np.random.default_rng(seed_of("quantile residuals")).random(len(self._cases))
        return np.asarray(
            ndtri((self._at("cdf") - shares * self._at("mass")).clip(1e-15, 1 - 1e-15))
        )

    @cached_property
    def _curves(self) -> dict[str, list[SampledTerm]]:
        """The curves of the mean, by their x."""
        found: dict[str, list[SampledTerm]] = {}
        for one in (one for one in self._terms if one.term.smooth):
            found.setdefault(one.smooth.x_label, []).append(one)
        return found

    @cached_property
    def variables(self) -> dict[str, tuple[Axis, Floats]]:
        """The x of each curve, and each margin of a surface."""
        found = {}
        for one in self._terms:
            flexible: Any = one.term.flexible
            if one.term.smooth:
                found[flexible.x_label] = flexible.basis.axis, one.values.x[self._cases]
            elif flexible:
                margins = zip(flexible.axes, one.values.x[self._cases].T, strict=True)
                found |= dict(zip(flexible.x_labels, margins, strict=True))
        return found

    @cached_property
    def _numbers(self) -> dict[str, Floats]:
        """Those, and the ordinary terms that are one column of numbers."""
        ordinary, x = self._model.specification.designs[0].ordinary, self._terms[0].values.x
        numeric = [name for name, levels in ordinary.factors.items() if levels is None]
        found = {k: x[self._cases, ordinary.names.index(k)] for k in numeric if k in ordinary.names}
        return found | {name: x for name, (_, x) in self.variables.items()}

    def deviance_explained(self) -> float:
        """The share of the deviance about a constant, and any offset, that the mean removes."""
        design, unit = self._model.specification.designs[0], self._model.specification.unit
        offset = design.offset(self._model.covariates[0])[self._cases, None]
        rest, family = self._eta - offset, self._family
        # Where the dispersion varies, the few rows at which it is least would decide the share.
        typical = [np.median(values, keepdims=True) for values in self._parameters]

        def total(of: Any, eta: Floats) -> float:
            return float(self._frequency @ of(self._y, self._size, eta, *typical)[:, 0])

        def slope(level: float) -> float:
            return total(family.slope, offset + level)

        low, high = rest.min() - 5 * unit, rest.max() + 5 * unit
        if not slope(low) > 0 > slope(high):
            return 0.0
        best = family.best_eta(self._y, self._size, *typical)
        etas = best, self._eta, offset + brentq(slope, low, high, xtol=1e-3 * unit)
        most, ours, least = (total(family.log_density, eta) for eta in etas)
        return float(max(ours - least, 0.0) / max(most - least, 1e-300))

    def notes(self, overdispersed: bool) -> list[str]:
        """What the data reject. A fault that explains others stands for them."""
        spread = [] if overdispersed else list(self._spread()) or list(self._outliers())
        return [*self._zeros(), *spread, *self._serial(), *self._concurvity()]

    def _zeros(self) -> Iterator[str]:
        if self._y.min() != 0 or self._y.max() <= 1:
            return
        chances = self._at("mass", y=0 * self._y)
        found, expected = self._frequency @ (self._y[:, 0] == 0), self._frequency @ chances
        sd = np.sqrt(self._frequency @ (chances * (1 - chances)))
        if expected > 0 and found > max(expected + 3 * sd + 1, 1.1 * expected):
            total = self._frequency.sum()
            wider = 'family="negative_binomial", or ' if self._family.name == "poisson" else ""
            yield (
                f"{found / total:.0%} of y is zero, and the model expects {expected / total:.0%}. "
                f'Use {wider}two models: family="bernoulli" for whether y is zero, and one '
                "for the rest."
            )

    def _spread(self) -> Iterator[str]:
        if not self._family.has_dispersion or len(self._model.predictors) > 1:
            return
        along = self._numbers | {"": self._eta[:, 0]}
        if not residuals.varying_spread(self.scores, along):
            return
        name, ratio = (
            residuals.varying_spread(self.scores, self._numbers)
            or residuals.varying_spread(self.scores, along)
            or ("", 1.0)
        )
        remedy = "Give sigma= a formula"
        if name:
            several = len(np.unique(along[name])) > 4
            remedy = f'Add sigma="~ {f"s({_quoted(name)})" if several else _quoted(name)}"'
        if self._family.conjugate and self._y.min() > 0:
            serial = self._model.specification.designs[0].serial
            remedy += ", or model the log of y" if serial else ', or use family="gamma"'
        yield f"The residuals' spread varies {ratio:.1f}-fold along {name or 'the mean'}. {remedy}."

    def _outliers(self) -> Iterator[str]:
        if not len(found := residuals.outliers(self.scores)):
            return
        response = self._model.specification.response
        rows = response.rows[response.first][self._cases[found[:_LISTED]]]
        more = f" and {len(found) - _LISTED:,} more" if len(found) > _LISTED else ""
        remedy = ', or use family="student_t", which resists them' if self._family.conjugate else ""
        listed = ", ".join(map(str, rows))
        yield f"Outliers, counting rows from 0: {listed}{more}. Check them{remedy}."

    def _serial(self) -> Iterator[str]:
        if self._model.specification.designs[0].serial:
            return
        groupings: dict[str, Ints | None] = {"": None}
        for one in (one for one in self._terms if one.term.levels):
            groupings[one.source.inputs["groups"].text] = one.values.codes[self._cases]  # type: ignore[index]
        cases = [(x, g) for g in groupings for x in (self._numbers if g else self._curves)]
        every = len(self._model.specification.response.y)
        for x, g in cases:
            curves = (one for one in self._curves.get(x, []) if bool(one.term.levels) == bool(g))
            df = sum(one.predictor.df[one.k].mean() for one in curves) * len(self._cases) / every
            given = self._numbers[x], groupings[g], df, len(cases)
            if correlation := residuals.serial_correlation(self.scores, *given):
                where, call = (
                    f" within {g}" if g else "",
                    _quoted(x) + (f", groups={g}" if g else ""),
                )
                times = self._numbers[x] + 1j * (0 if (codes := groupings[g]) is None else codes)
                remedy = f"Add ar({call})" if self._family.conjugate else "The family has no ar()"
                if self._family.conjugate and len(np.unique(times)) < len(times):
                    remedy = "Add ar() of a time at which no two rows of a series are tied"
                if g:
                    remedy = (
                        f"{remedy}, or s({call})" if self._family.conjugate else f"Add s({call})"
                    )
                yield (
                    f"Neighbours in {x}{where} have residuals with a correlation of "
                    f"{correlation:.2f}, so the intervals are too narrow. {remedy}."
                )
                return
        # Neighbours are alike by design in a table sorted by y, even in parts or as frequencies.
        steps = np.sign(np.diff(self._y[:, 0]))
        is_sorted = min(np.mean(steps > 0), np.mean(steps < 0)) < 0.03 or self._frequency.max() > 1
        correlation = residuals.serial_correlation(self.scores, 1.0 * self._cases, tests=3)
        if correlation and not is_sorted:
            yield (
                f"Neighbouring rows of the table have residuals with a correlation of "
                f"{correlation:.2f}. If the rows come in groups or in time, add re() or ar()."
            )

    def _concurvity(self) -> Iterator[str]:
        terms = [one for one in self._terms if one.term.width and not one.term.levels]
        cases = self._cases[:: len(self._cases) // _RUN or 1]
        columns = [one.term.columns(one.values[cases]) for one in terms]
        reads = [{c for own in one.source.inputs.values() for c in own.columns} for one in terms]
        for k, one in enumerate(terms):
            others = [j for j in range(len(terms)) if not reads[j] & reads[k] and reads[j]]
            if not one.term.flexible or not others:
                continue
            leading = [columns[j][:, : _LEADING if terms[j].k else 8 * _LEADING] for j in others]
            matrix = np.hstack([np.ones((len(cases), 1)), *leading])
            effect = columns[k] @ one.predictor.average[one.predictor.design.places[one.k], 0]
            if len(cases) < 2 * matrix.shape[1] or not effect.var():
                continue
            gram = matrix.T @ matrix
            coef = np.linalg.solve(gram + 1e-9 * np.diag(gram.diagonal() + 1), effect @ matrix)
            left = np.sum((effect - matrix @ coef) ** 2) / (len(cases) - len(coef)) / effect.var()
            if left < 1 - _CONCURVE:
                yield (
                    f"The other terms can mimic {1 - left:.0%} of {one.name} (concurvity). "
                    "Predictions hold, but its own curve is poorly determined. Drop a term that "
                    "measures the same thing."
                )
                return

    def frequencies(self) -> tuple[Floats, Floats, Floats] | None:
        """For counts: the middles of some bins, and the rows observed and expected in each."""
        if self._family.dtype is not int or np.ptp(self._y) < 2:
            return None
        low, high = self._y.min(), np.quantile(self._y, 0.995, method="higher")
        low = 0 if 0 <= low < high / 4 else low
        width = (high - low) // _BARS + 1
        tops = np.arange(low + width - 1, max(high, low + 1) + width, width)
        most = self._size if self._size.max() > 1 else np.inf
        expected = [
            self._frequency @ self._at("cdf", y=np.minimum(top + 0 * self._y, most)) for top in tops
        ]
        observed = [self._frequency @ (self._y[:, 0] <= top) for top in tops]
        middles = tops - (width - 1) / 2
        return middles, np.diff(observed, prepend=0), np.diff(expected, prepend=0).clip(0)

    def plot(self) -> Any:
        """Draw the residuals, and return the axes."""
        from bayesspline.curves import check_plots

        along = [(name, *own) for name, own in self.variables.items()]
        along.insert(0, ("linear predictor", Axis(), self._eta[:, 0]))
        return check_plots.check(self.scores, along, self.frequencies())
