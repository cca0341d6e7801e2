"""A model's predictions at the rows of a table."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayesspline.additive.design import Covariates
from bayesspline.additive.formula.expressions import missing_column
from bayesspline.additive.frames import all_names, complete_rows, read_frame
from bayesspline.additive.neighbours import Neighbours
from bayesspline.additive.normal import LEAST_TAIL, SCORES
from bayesspline.additive.sampled import SampledModel, chunks
from bayesspline.additive.selection import Selection, read_names
from bayesspline.arrays import Floats, Ints
from bayesspline.curves.sampled import sample_limits
from bayesspline.curves.support import Support
from bayesspline.data import arguments
from bayesspline.data.columns import read_numbers
from bayesspline.families.links import Identity, Link, Log

type Rows = slice | Ints


class Prediction:
    """Predictions on one scale, for the complete rows of a table.

    Attributes
    ----------
    index
        That of the whole table.
    rows, used
        The complete rows, and their positions.
    """

    def __init__(
        self, model: SampledModel, table: Any, scale: str, groups: bool, exclude: Any = None
    ) -> None:
        specification = model.specification
        self._model, self._family = model, specification.family
        scales = ["response", "link", "observation"]
        scales += ["sigma"] if self._family.has_dispersion else []
        self._scale = arguments.one_of("scale", scale, scales)
        designs = specification.designs[: 2 if scale in ("observation", "sigma") else 1]
        excluded, groups = (
            read_names(specification.designs, exclude),
            arguments.flag("groups", groups),
        )
        selections = [
            Selection.of(one, excluded, groups, scale == "observation") for one in designs
        ]
        pairs = zip(selections, model.predictors, strict=False)
        self._predictors = [selection.applied(predictor) for selection, predictor in pairs]
        columns = [name for selection in selections for name in selection.columns]
        self._trials = specification.trials if scale == "observation" else None
        columns += [self._trials] if self._trials else []
        frame = specification.table if table is None else read_frame(table, columns)
        for name in columns:
            if name not in frame:
                error = missing_column(name, all_names(table))
                error.add_note("To predict without its terms, pass exclude= or groups=False.")
                raise error
        self.index = frame.index
        self.rows, self.used = complete_rows(frame, columns)
        self._covariates: list[Covariates] = [
            one.read(self.rows, specification) for one in selections if len(self.used)
        ]
        self._offsets = [d.offset(own) for d, own in zip(designs, self._covariates, strict=False)]
        self._neighbours, serial = None, designs[0].serial
        if (
            serial
            and model.has_rows
            and self._covariates
            and (times := self._covariates[0][serial])
        ):
            self._neighbours = Neighbours(model, times)

    def _parts(self, number: int, rows: Rows, alike: bool) -> tuple[Floats, Floats | None]:
        predictor, covariates = self._predictors[number], self._covariates[number]
        known = predictor.known(covariates, self._offsets[number], rows)
        return known, predictor.unseen(covariates, rows, alike)

    def eta(self, rows: Rows, number: int = 0, alike: bool = False) -> Floats:
        """Draws of a predictor."""
        return _whole(*self._parts(number, rows, alike))

    def parameters(self, rows: Rows, alike: bool = False) -> list[Floats]:
        """Draws of the family's parameters beside the mean."""
        varies = len(self._covariates) > 1
        return self._model.parameters_given(self.eta(rows, 1, alike) if varies else None)

    @cached_property
    def _sizes(self) -> Floats:
        if self._trials is None:
            size = self._family.new_size(self._model.specification.sizes)
            return np.full(len(self.used), size)
        trials = read_numbers(self.rows[self._trials], self._trials)
        return self._family.read_sizes(np.ones(len(trials)), trials)[0]

    @property
    def _link(self) -> Link:
        return {"link": Identity(), "sigma": Log()}.get(self._scale, self._model.link)

    @property
    def support(self) -> Support:
        """The range of what is asked for, for one trial."""
        return Support().image(self._link.inverse)

    def _on_link_scale(self, rows: Rows, alike: bool) -> tuple[Floats, Floats | None]:
        """Draws of the link of what is asked for, as the known part and the prior's."""
        if self._scale != "sigma" or len(self._covariates) > 1:
            return self._parts(int(self._scale == "sigma"), rows, alike)
        dispersion = self._family.parameters[0]
        log_sigma = np.log(dispersion.scale(self._model.parameters[dispersion.name]))
        return np.broadcast_to(log_sigma, (len(self.used[rows]), len(log_sigma))), None

    def _expected(self, rows: Rows, mean: Floats) -> Floats:
        observed = self._scale == "observation"
        return self._family.expected(self._sizes[rows], mean) if observed else mean

    def mean(self) -> Floats:
        """The central value at each row of the table."""
        if self._neighbours:
            return np.asarray(self.limits(0.25)[0])
        out = np.full(len(self.index), np.nan)
        number = int(self._scale == "sigma")
        if number < len(self._covariates):
            central = self._predictors[number].central(self._covariates[number], self._link)
            out[self.used] = self._expected(slice(None), central)
        elif len(self.used):
            out[self.used] = self._link.central(*self._on_link_scale(slice(0, 1), alike=True))
        return out

    def limits(self, tail: float) -> Floats:
        """Rows of the central value and the two quantiles, at each row of the table."""
        out = np.full((3, len(self.index)), np.nan)
        if self._scale in ("response", "link") and tail >= LEAST_TAIL and len(self.used):
            normal = self._predictors[0].normal_rows(self._covariates[0], self._offsets[0])
            for rows, mean, sd in normal:
                central = self._link.central(mean[:, None] + np.outer(sd, SCORES), None)
                ends = self._link.inverse(mean + np.outer([1, -1], ndtri(tail) * sd))
                out[:, self.used[rows]] = central, *ends
        left = np.flatnonzero(np.isnan(out[0, self.used]))
        for rows in (left[part] for part in chunks(len(left), self._model.size)):
            known, unseen = self._on_link_scale(rows, alike=True)
            out[0, self.used[rows]] = self._expected(rows, self._link.central(known, unseen))
            eta = _whole(known, unseen)
            if self._neighbours:
                sd, (shift, share) = self._noise_sd(rows, True), self._neighbours.moments(rows)
                out[0, self.used[rows]] += np.mean(sd * shift, axis=1)
                out[1:, self.used[rows]] = sample_limits(eta + sd * shift, tail, sd * share)
            elif self._scale == "observation":
                out[1:, self.used[rows]] = self._predictive_limits(rows, eta, tail)
            else:
                out[1:, self.used[rows]] = self._link.limits(eta, tail)
        return out

    def _noise_sd(self, rows: Rows, alike: bool) -> Floats:
        sd = self._family.normal_sd(self._sizes[rows, None], *self.parameters(rows, alike))
        assert sd is not None
        return sd

    def _predictive_limits(self, rows: Rows, eta: Floats, tail: float) -> Floats:
        family, size = self._family, self._sizes[rows, None]
        parameters = [np.broadcast_to(one, eta.shape) for one in self.parameters(rows, alike=True)]
        sd = family.normal_sd(size, *parameters)
        if sd is not None:
            return sample_limits(eta, tail, sd)
        # Every row has the same random numbers, so that its limits do not depend on the others.
        rng = np.random.default_rng(0)
        start, draws = rng.bit_generator.state, np.empty(eta.shape)
        for k in range(len(eta)):
            rng.bit_generator.state = start
            draws[k] = family.draw(rng, size[k], eta[k], *(one[k] for one in parameters))
        return sample_limits(draws, tail)

    def draws(self, chosen: Ints, rng: np.random.Generator) -> Floats:
        """Some of the joint draws at the complete rows, of shape (draws, rows)."""
        out = np.empty((len(chosen), len(self.used)))
        paths = self._neighbours.paths(chosen, rng) if self._neighbours else np.empty(0)
        for rows in chunks(len(self.used), max(self._model.size, len(chosen))):
            if self._scale != "observation":
                out[:, rows] = self.values(rows)[:, chosen].T
                continue
            eta = self.eta(rows)[:, chosen]
            if self._neighbours:
                noise = self._neighbours.conditioned(rows, chosen, paths)
                out[:, rows] = (eta + self._noise_sd(rows, False)[:, chosen] * noise).T
            else:
                parameters = (one[..., chosen] for one in self.parameters(rows))
                out[:, rows] = self._family.draw(rng, self._sizes[rows, None], eta, *parameters).T
        return out

    def masses(self, values: Floats) -> Floats:
        """The probability of each of some values of y, at each row of the table."""
        out = np.full((len(self.index), len(values)), np.nan)
        for rows in chunks(len(self.used), self._model.size):
            eta, parameters = self.eta(rows, alike=True), self.parameters(rows)
            ones = np.ones((len(eta), 1))
            masses = (self._family.mass(y * ones, ones, eta, *parameters) for y in values)
            out[self.used[rows]] = np.column_stack([mass.mean(axis=1) for mass in masses])
        return out

    def values(self, rows: Rows) -> Floats:
        """All the draws at some complete rows, on any scale but that of new observations."""
        return self._link.inverse(_whole(*self._on_link_scale(rows, alike=False)))


def _whole(known: Floats, unseen: Floats | None) -> Floats:
    return known if unseen is None else known + unseen
