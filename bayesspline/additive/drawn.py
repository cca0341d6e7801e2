"""An additive model's draws, restated in the user's units at any rows."""

import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesspline.additive.approximation import Approximation
from bayesspline.additive.formula import needed_columns
from bayesspline.additive.model import Draws
from bayesspline.additive.predictor import Covariates, Predictor
from bayesspline.additive.response import complete_rows, read_frame
from bayesspline.additive.terms import Smooth
from bayesspline.arrays import Floats, Ints
from bayesspline.data import arguments
from bayesspline.data.groups import read_labels
from bayesspline.progress import slices, track

# df costs a factorisation for each draw and term, so it takes one draw in ten, but at least 200.
_DF_STEP, _DF_DRAWS = 10, 200
# Values in a block of draws.
_BLOCK = 2**19
# Names that the ArviZ export uses.
_RESERVED = "chain", "draw", "row", "mean_of_y"


def _spread(columns: Floats, places: Ints, size: int) -> sparse.csr_array:
    """The design in which each row's columns stand at its own places among `size`."""
    starts = columns.shape[1] * np.arange(len(columns) + 1)
    return sparse.csr_array((columns.ravel(), places.ravel(), starts), (len(columns), size))


class Drawn:
    """A model with its draws. Predictor number 0 is the mean's, and 1 is log sigma's.

    `data` is the fitted table, and `size` the number of draws.
    """

    def __init__(self, approximation: Approximation, draws: Draws, data: pd.DataFrame) -> None:
        self.approximation, self.model = approximation, approximation.model
        self.draws, self.size = draws, len(draws.noise)
        self.data = data

    def unit(self, number: int) -> float:
        """What turns a predictor's coefficients into the user's units."""
        return self.model.unit if number == 0 else 1.0

    def _origin(self, number: int) -> float:
        return self.model.centre if number == 0 else float(np.log(self.model.sigma_unit))

    def uncentred(self, number: int, places: Ints) -> Floats:
        """Draws of some coefficients, which hold the data's level if there is no intercept."""
        model, coef = self.model, self.draws.coefs[number][places]
        if number or model.level is None:
            return coef
        return coef + model.level[places, None] * (model.centre / model.unit)

    def group_coef(self, number: int, term: Smooth, labels: Any) -> Floats:
        """(groups, columns, draws). A new group's come from the prior, seeded by its label."""
        predictor, levels = self.model.predictors[number], term.levels
        assert levels is not None
        codes = levels.codes(read_labels(labels, "level"))
        out = self.draws.coefs[number][predictor.places[term][np.minimum(codes, len(levels) - 1)]]
        new = np.flatnonzero(codes >= len(levels))
        if not len(new):
            return out
        log_scales = self.model.split(self.draws.log_scales)[number]
        precision = predictor.precisions(log_scales)[predictor.slots(term)[0]]
        for k in new:
            seed = zlib.crc32(f"{term.label}{labels[k]}".removesuffix(".0").encode())
            normals = np.random.default_rng(seed).standard_normal(precision.shape)
            out[k] = normals * self.draws.noise / np.sqrt(precision)
        return out

    def eta(self, number: int, table: Covariates, rows: slice, average: bool = False) -> Floats:
        """Draws of a predictor at some rows, in the user's units, or their average alone."""
        predictor = self.model.predictors[number]
        coef = (self.averages if average else self.draws.coefs)[number]
        shared = np.zeros((len(table.offset[rows]), predictor.size))
        shared[:, : table.ordinary.shape[1]] = table.ordinary[rows]
        for term, values in table.values.items():
            if values.codes is None:
                shared[:, predictor.places[term]] = term.columns(values, rows)
        eta = shared @ coef[: predictor.size]
        for term, values in table.values.items():
            if values.codes is None:
                continue
            columns, codes = term.columns(values, rows), values.codes[rows]
            places = predictor.places[term]
            known = codes < len(places)
            eta += _spread(columns * known[:, None], places[codes * known], len(coef)) @ coef
            for code in np.unique(codes[~known]):
                own = np.flatnonzero(codes == code)
                (new,) = self.group_coef(number, term, values.labels[rows][own[:1]])
                eta[own] += columns[own] @ (new.mean(axis=1, keepdims=True) if average else new)
        eta *= self.unit(number)
        eta += (self._origin(number) + table.offset[rows])[:, None]
        return eta

    def extra(self, tables: list[Covariates], rows: slice) -> Any:
        """Draws of sigma, or of the negative binomial's shape."""
        if len(tables) > 1:
            return np.exp(self.eta(1, tables[1], rows))
        return self.scalars.get(self.model.family.extra or "", np.ones(self.size))

    def read(self, frame: Any, scale: str, groups: bool) -> tuple[pd.DataFrame, Ints, pd.DataFrame]:
        """The rows of a table that can be predicted, their positions, and the whole table."""
        model = self.model
        frame = self.data if frame is None else read_frame(frame)
        scales = ["response", "link", "observation", *["sigma"] * (model.family.extra == "sigma")]
        arguments.one_of("scale", scale, scales)
        parts = [
            part for p in self._predictors(scale) for part in [*p.parsed.factors, *p.calls(groups)]
        ]
        names = [name for part in parts for name in part.names]
        if scale == "observation" and model.trials is not None:
            names.append(model.trials)
        columns = needed_columns(list(dict.fromkeys(names)), frame, model.context)
        return *complete_rows(frame, columns), frame

    def _predictors(self, scale: str) -> list[Predictor]:
        return self.model.predictors[: 2 if scale in ("observation", "sigma") else 1]

    def _tables(self, rows: pd.DataFrame, scale: str, groups: bool) -> list[Covariates]:
        with np.errstate(all="ignore"):
            return [p.read(rows, groups) for p in self._predictors(scale) if len(rows)]

    def blocks(
        self, rows: pd.DataFrame, scale: str, groups: bool
    ) -> Iterator[tuple[slice, Floats]]:
        """Stream the draws at complete rows."""
        family, tables = self.model.family, self._tables(rows, scale, groups)
        rng = np.random.default_rng(0)
        for part in track(slices(len(rows), _BLOCK // self.size), "Predicting"):
            values = self.eta(0, tables[0], part)
            if scale == "response":
                values = family.mean(values)
            elif scale == "sigma":
                values = np.broadcast_to(self.extra(tables, part), values.shape)
            elif scale == "observation":
                size = self.model.new_size(rows, part)[:, None]
                values = family.draw(size, values, self.extra(tables, part), rng)
            yield part, values

    def means(self, rows: pd.DataFrame, scale: str, groups: bool) -> Floats:
        """The posterior mean at complete rows. On a linear scale it needs no draws at them."""
        if scale == "observation":
            counts = self.model.family.name == "binomial"
            trials = self.model.new_size(rows, slice(None)) if counts else 1
            return trials * self.means(rows, "response", groups)
        out = np.empty(len(rows))
        if scale == "link" or (scale == "response" and self.model.family.name == "gaussian"):
            tables = self._tables(rows, scale, groups)
            for part in slices(len(rows), _BLOCK // (self.model.predictors[0].size + 16)):
                out[part] = self.eta(0, tables[0], part, average=True)[:, 0]
            return out
        for part, values in self.blocks(rows, scale, groups):
            out[part] = values.mean(axis=1)
        return out

    def take(self, rows: pd.DataFrame, scale: str, groups: bool, chosen: Ints) -> Floats:
        """Some of the draws at complete rows, of shape (draws, rows)."""
        out = np.empty((len(chosen), len(rows)))
        for part, values in self.blocks(rows, scale, groups):
            out[:, part] = values[:, chosen].T
        return out

    @cached_property
    def averages(self) -> list[Floats]:
        """Each predictor's mean coefficients, as a column."""
        return [coef.mean(axis=1, keepdims=True) for coef in self.draws.coefs]

    @cached_property
    def residuals(self) -> Floats:
        """Working residuals, on the link scale."""
        return self.model.unit * self.approximation.residuals(0, self.averages[0][:, 0])

    @cached_property
    def degrees(self) -> dict[str, Floats]:
        """Draws of each term's df."""
        log_scales = self.draws.log_scales[:, :: min(self.size // _DF_DRAWS or 1, _DF_STEP)]
        return {
            predictor.prefix + term.label: df
            for number, predictor in enumerate(self.model.predictors)
            for term, df in zip(
                predictor.terms, self.approximation.degrees(number, log_scales), strict=True
            )
        }

    @cached_property
    def scalars(self) -> dict[str, Floats]:
        """Draws of the ordinary coefficients, the scales and sigma, in the user's units."""
        model, draws = self.model, self.draws
        out: dict[str, Floats] = {}
        for number, predictor in enumerate(model.predictors):
            coef = self.unit(number) * predictor.ordinary.unscaled(
                self.uncentred(number, np.arange(len(predictor.ordinary.names)))
            )
            out |= {
                predictor.prefix + name: values
                for name, values in zip(predictor.ordinary.names, coef, strict=True)
            }
            if predictor.ordinary.intercept:
                out[predictor.prefix + "Intercept"] += self._origin(number)
        for number, (predictor, logs) in enumerate(
            zip(model.predictors, model.split(draws.log_scales), strict=False)
        ):
            out |= {
                scale.name: self.unit(number) * draws.noise * np.exp(values)
                for scale, values in zip(predictor.scales, logs, strict=True)
            }
        extras = {"sigma": draws.noise * model.sigma_unit} if model.conjugate else {}
        if model.family.extra == "shape":
            extras["shape"] = np.exp(-2 * draws.log_scales[-1])
        return {
            f"{name} (coefficient)" if name in (*extras, *_RESERVED) else name: values
            for name, values in out.items()
        } | extras
