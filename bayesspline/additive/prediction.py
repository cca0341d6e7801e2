"""A model's predictions at the rows of a table."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayesspline.additive.design import Covariates
from bayesspline.additive.formula.expressions import missing_column
from bayesspline.additive.frames import all_names, complete_rows, read_frame
from bayesspline.additive.normal import LEAST_TAIL, SCORES
from bayesspline.additive.sampled import SampledModel, chunks
from bayesspline.arrays import Floats, Ints
from bayesspline.curves.sampled import sample_limits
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

    def __init__(self, model: SampledModel, table: Any, scale: str, groups: bool) -> None:
        specification = model.specification
        self._model, self._family = model, specification.family
        self._groups = arguments.flag("groups", groups)
        scales = ["response", "link", "observation", *(["sigma"] if self._family.conjugate else [])]
        self._scale = arguments.one_of("scale", scale, scales)
        designs = specification.designs[: 2 if scale in ("observation", "sigma") else 1]
        columns = [name for design in designs for name in design.columns(groups)]
        self._trials = specification.trials if scale == "observation" else None
        columns += [self._trials] if self._trials else []
        frame = specification.data if table is None else read_frame(table, columns)
        for name in columns:
            if name not in frame:
                raise missing_column(name, all_names(table))
        self.index = frame.index
        self.rows, self.used = complete_rows(frame, columns)
        self._covariates: list[Covariates] = [
            design.read(self.rows, groups) for design in designs if len(self.used)
        ]
        self._offsets = [d.offset(own) for d, own in zip(designs, self._covariates, strict=False)]

    def _parts(self, number: int, rows: Rows, alike: bool) -> tuple[Floats, Floats | None]:
        predictor, covariates = self._model.predictors[number], self._covariates[number]
        known = predictor.known(covariates, self._offsets[number], rows)
        return known, predictor.unseen(covariates, rows, alike)

    def eta(self, rows: Rows, number: int = 0, alike: bool = False) -> Floats:
        """Draws of a predictor."""
        return _whole(*self._parts(number, rows, alike))

    def parameters(self, rows: Rows, alike: bool = False) -> list[Floats]:
        """Draws of the family's parameters beside the mean."""
        if len(self._covariates) > 1:
            return [Log().inverse(self.eta(rows, 1, alike))]
        return list(self._model.parameters.values())

    @cached_property
    def _sizes(self) -> Floats:
        if self._trials is None:
            size = self._family.new_size(self._model.specification.response.row_sizes)
            return np.full(len(self.used), size)
        trials = read_numbers(self.rows[self._trials], self._trials)
        return self._family.read_sizes(np.ones(len(trials)), trials)[0]

    @property
    def _link(self) -> Link:
        return {"link": Identity(), "sigma": Log()}.get(self._scale, self._family.link)

    def _on_link_scale(self, rows: Rows, alike: bool) -> tuple[Floats, Floats | None]:
        """Draws of the link of what is asked for, as the known part and the prior's."""
        if self._scale != "sigma" or len(self._covariates) > 1:
            return self._parts(int(self._scale == "sigma"), rows, alike)
        log_sigma = np.log(self._model.parameters["sigma"])
        return np.broadcast_to(log_sigma, (len(self.used[rows]), len(log_sigma))), None

    def _expected(self, rows: Rows, mean: Floats) -> Floats:
        observed = self._scale == "observation"
        return self._family.expected(self._sizes[rows], mean) if observed else mean

    def mean(self) -> Floats:
        """The central value at each row of the table."""
        out = np.full(len(self.index), np.nan)
        number = int(self._scale == "sigma")
        if number < len(self._covariates):
            central = self._model.predictors[number].central(self._covariates[number], self._link)
            out[self.used] = self._expected(slice(None), central)
        elif len(self.used):
            out[self.used] = self._link.central(*self._on_link_scale(slice(0, 1), alike=True))
        return out

    def limits(self, tail: float) -> Floats:
        """Rows of the central value and the two quantiles, at each row of the table."""
        out = np.full((3, len(self.index)), np.nan)
        if self._scale in ("response", "link") and tail >= LEAST_TAIL and len(self.used):
            normal = self._model.predictors[0].normal_rows(self._covariates[0], self._offsets[0])
            for rows, mean, sd in normal:
                central = self._link.central(mean[:, None] + np.outer(sd, SCORES), None)
                ends = self._link.inverse(mean + np.outer([1, -1], ndtri(tail) * sd))
                out[:, self.used[rows]] = central, *ends
        left = np.flatnonzero(np.isnan(out[0, self.used]))
        for rows in (left[part] for part in chunks(len(left), self._model.size)):
            known, unseen = self._on_link_scale(rows, alike=True)
            out[0, self.used[rows]] = self._expected(rows, self._link.central(known, unseen))
            eta = _whole(known, unseen)
            if self._scale == "observation":
                out[1:, self.used[rows]] = self._predictive_limits(rows, eta, tail)
            else:
                out[1:, self.used[rows]] = self._link.inverse(sample_limits(eta, tail))
        return out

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
        for rows in chunks(len(self.used), max(self._model.size, len(chosen))):
            eta = _whole(*self._on_link_scale(rows, alike=False))[:, chosen]
            if self._scale == "observation":
                parameters = (one[..., chosen] for one in self.parameters(rows))
                out[:, rows] = self._family.draw(rng, self._sizes[rows, None], eta, *parameters).T
            else:
                out[:, rows] = self._link.inverse(eta).T
        return out


def _whole(known: Floats, unseen: Floats | None) -> Floats:
    return known if unseen is None else known + unseen
