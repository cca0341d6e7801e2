"""The plot of an additive model: a panel for each term."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesspline import plotting
from bayesspline.additive.curves import SampledTerm, sampled_terms
from bayesspline.additive.profiles import curve_along
from bayesspline.additive.sampled import SampledModel
from bayesspline.arrays import Floats
from bayesspline.curves.component import SampledCurve
from bayesspline.data import arguments
from bayesspline.data.columns import Axis

_SHOWN_GROUPS, _LABELLED, _SHOWN_INTERVALS = 60, 25, 200


@dataclass(frozen=True)
class TermPlots:
    """How to draw a model's terms. The fields are the arguments of `AdditiveModel.plot`."""

    model: SampledModel
    prob: float
    data: bool
    simultaneous: bool
    scale: str
    color: Any
    label: str | None

    def draw(self, axes: Any) -> Any:
        """Draw the smooths, and then the other terms if there are axes for all."""
        terms = list(sampled_terms(self.model))
        panels = [self._smooth(one) for one in terms if one.term.flexible]
        least = len(panels) or 1
        panels += [panel for one in terms if not one.term.flexible for panel in self._others(one)]
        if not panels:
            raise ValueError("The model has no term to plot.")
        axes = plotting.new_panels(len(panels)) if axes is None else np.ravel(axes)
        if len(axes) < least:
            raise ValueError(f"The model has {least} smooths, so it needs as many axes.")
        for ax, panel in zip(map(plotting.new_axes, axes), panels, strict=False):
            panel(ax)
        return axes

    @property
    def _colour(self) -> Any:
        return "C0" if self.color is None else self.color

    def _smooth(self, one: SampledTerm) -> Callable[[Axes], Any]:
        if one.term.smooth:
            return partial(self._groups if one.term.levels else self._term_curve, one)
        group = one.term.levels.labels[0] if one.term.levels else None
        surface = one.surface(group)
        surface = surface if group is None else replace(surface, name=f"{one.name}, for {group}")
        return partial(surface.plot, data=self.data and self.model.has_rows)

    def _others(self, one: SampledTerm) -> Iterator[Callable[[Axes], Any]]:
        design, term = one.predictor.design, one.term
        if term.is_noise:
            yield partial(self._correlation, one)
        elif one.k and term.levels and term.width:
            coef = one.predictor.coef[design.places[one.k]]
            effects = (
                one.effects()
                if term.is_random
                else {"": np.array([*term.coefficients(coef).values()])}
            )
            for kind, draws in effects.items():
                name = f"{one.name} {kind}" if len(effects) > 1 else one.name
                order = np.argsort(draws.mean(axis=1))
                order = order[
                    np.linspace(0, len(order) - 1, min(len(order), _SHOWN_INTERVALS), dtype=int)
                ]
                yield partial(self._intervals, name, term.levels.labels[order], draws[order])
        elif one.k and term.width:
            yield partial(
                self._intervals, one.name, term.column_names, one.predictor.term_coef(one.k)
            )
        elif not one.k:
            yield from self._ordinary(one)

    def _ordinary(self, one: SampledTerm) -> Iterator[Callable[[Axes], Any]]:
        design = one.predictor.design
        term, owners = design.ordinary, list(design.ordinary.owners)
        coefficients = term.coefficients(one.predictor.term_coef(0))
        for owner in dict.fromkeys(name for name in owners if name != "1"):
            columns = one.source.inputs[owner].columns if owner in term.factors else ()
            numeric = len(columns) == 1 and term.factors[owner] is None
            if numeric and self.model.specification.quantiles[columns[0]].nunique() > 2:
                yield partial(self._ordinary_curve, one, owner, columns[0])
                continue
            names = [name for name, own in zip(term.names, owners, strict=True) if own == owner]
            draws = [coefficients[name] for name in names]
            labels = [name.removeprefix(f"{owner}[").removeprefix("T.") for name in names]
            labels = [k if k == name else k[:-1] for k, name in zip(labels, names, strict=True)]
            if owner in term.reference_levels:
                labels, draws = [term.reference_levels[owner], *labels], [0 * draws[0], *draws]
            yield partial(self._intervals, design.prefix + owner, labels, np.array(draws))

    def _response_curve(self, one: SampledTerm, column: str, at: dict[str, Any]) -> SampledCurve:
        return curve_along(self.model, column, at, None, "sigma" if one.number else "response")

    def _ordinary_curve(self, one: SampledTerm, owner: str, column: str, ax: Axes) -> None:
        if self.scale == "response":
            self._curve(ax, self._response_curve(one, column, {}))
            return
        design = one.predictor.design
        others = {*design.ordinary.owners, *(term.label for term in design.terms[1:])} - {
            owner,
            "1",
        }
        exclude, scale = (
            [design.prefix + name for name in others],
            "sigma" if one.number else "link",
        )
        curve = curve_along(self.model, column, {}, exclude, scale)
        curve = curve.map(np.log) if one.number else curve
        self._curve(ax, curve.relative_to(self.model.specification.typical[column].iloc[0]))
        ax.set_ylabel(design.prefix + owner, parse_math=False, usetex=False)

    def _term_curve(self, one: SampledTerm, ax: Axes) -> None:
        inputs, level = one.source.inputs, one.by_level
        by = inputs["by"].columns if level else ()
        own = one.smooth.basis.axis.restore(one.grid) if level else None
        if self.scale == "link" or len(inputs["x"].columns) > 1 or len(by) > 1:
            self._curve(ax, one.curve(), own)
            return
        at = {by[0]: level.factor.labels[level.code]} if level else {}
        self._curve(
            ax,
            self._response_curve(one, inputs["x"].columns[0], at),
            own if inputs["x"].text in inputs["x"].columns else None,
        )
        ax.set_title(one.name, fontsize="medium", parse_math=False, usetex=False)

    def _curve(self, ax: Axes, curve: SampledCurve, x: Any = None) -> None:
        options: dict[str, Any] = {"x": x, "color": self.color, "label": self.label}
        curve.plot(ax, prob=self.prob, data=self.data, simultaneous=self.simultaneous, **options)
        if self.label is None:
            ax.legend([]).remove()
        if self.data and self.model.has_rows and curve._scatter() is None:
            limits = ax.get_xlim()
            low, high = curve._plotted_range()
            x = curve._knots
            plotting.rug(
                ax, curve._axis, np.where(x > high, low + (x - low) % (high - low), x), self.color
            )

            ax.set_xlim(limits)

    def _groups(self, one: SampledTerm, ax: Axes) -> None:
        assert one.term.levels is not None
        grid, curve, labels = one.grid, one.smooth, one.term.levels.labels[:_SHOWN_GROUPS]
        means = np.column_stack([one.predictor.term_coef(one.k, k).mean(axis=1) for k in labels])
        values = curve.basis.ppform.evaluate(grid, curve.functions @ means)
        ax.plot(
            plotting.places(curve.basis.axis, grid), values, color=self._colour, lw=0.7, alpha=0.6
        )
        plotting.label_axes(ax, curve.basis.axis, curve.x_label, one.name)

    def _limits(self, draws: Floats) -> Floats:
        tail = arguments.tail(self.prob)
        return np.quantile(draws, [tail, 0.5, 1 - tail], axis=1)

    def _intervals(self, name: str, labels: Any, draws: Floats, ax: Axes) -> None:
        (low, middle, high), places = self._limits(draws), np.arange(len(draws))
        few = len(draws) <= _LABELLED
        ax.axhline(0, color="0.6", lw=0.8)
        ax.vlines(places, low, high, color=self._colour, lw=1.5 if few else 0.6, alpha=0.6)
        ax.plot(places, middle, "o", color=self._colour, ms=4 if few else 2, label=self.label)
        texts = list(map(str, labels)) if few else []
        turned = 90 if sum(map(len, texts)) > 36 else 0
        ax.set_xticks(places[: len(texts)], texts, rotation=turned, parse_math=False, usetex=False)
        ax.set_xlim(-0.7, len(draws) - 0.3)
        plotting.label_axes(ax, Axis(), "" if few else "levels, in order of effect", name)
        if self.scale == "response":
            ax.set_title("on the link scale", fontsize="medium")

    def _correlation(self, one: SampledTerm, ax: Axes) -> None:
        correlation = one.predictor.design.correlation(one.predictor.theta)
        lags = np.linspace(0, max(-3 / np.log(np.median(correlation)), 3), 100)
        low, middle, high = self._limits(correlation ** lags[:, None])
        lags *= one.term.gap  # type: ignore[attr-defined]
        ax.plot(lags, middle, color=self._colour, lw=1.8, label=self.label)
        ax.fill_between(lags, low, high, color=self._colour, alpha=0.25, lw=0)
        plotting.label_axes(ax, Axis(), f"lag in {one.source.inputs['x'].text}", one.name)
