"""An additive model's draws, restated in the user's units at any rows."""

import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from bayesspline.additive.approximation import Approximation
from bayesspline.additive.formula import needed_columns
from bayesspline.additive.model import Draws
from bayesspline.additive.predictor import Covariates
from bayesspline.additive.response import complete_rows, read_frame
from bayesspline.additive.terms import Smooth
from bayesspline.arrays import Floats, Ints
from bayesspline.inputs import arguments
from bayesspline.inputs.groups import read_labels
from bayesspline.progress import slices, track

_DF_DRAWS = 200
# Names that the ArviZ export uses.
_RESERVED = "chain", "draw", "row", "mean_of_y"


class Drawn:
    """What `AdditiveModel` computes from its draws. Predictor number 0 is the mean's."""

    def __init__(
        self, approximation: Approximation, draws: Draws, data: Any, notes: list[str]
    ) -> None:
        self._approximation = approximation
        self._model = approximation.model
        self._draws = draws
        self._notes = notes
        self._data, self._size = data, len(draws.noise)

    def _unit(self, number: int) -> float:
        return self._model.unit if number == 0 else 1.0

    def _origin(self, number: int) -> float:
        return self._model.centre if number == 0 else float(np.log(self._model.sigma_unit))

    def _uncentred(self, number: int, places: Ints) -> Floats:
        """Draws of some coefficients, which hold the data's level if there is no intercept."""
        model, coef = self._model, self._draws.coefs[number][places]
        if number or model.level is None:
            return coef
        return coef + model.level[places, None] * (model.centre / model.unit)

    def _group_coef(self, number: int, term: Smooth, codes: Ints, labels: Any) -> Floats:
        """(groups, columns, draws). A new group's come from the prior, seeded by its label."""
        predictor, levels = self._model.predictors[number], term.levels
        assert levels is not None
        out = self._draws.coefs[number][predictor.places[term][np.minimum(codes, len(levels) - 1)]]
        new = np.flatnonzero(codes >= len(levels))
        if not len(new):
            return out
        log_scales = self._model.split(self._draws.log_scales)[number]
        precision = predictor.precisions(log_scales)[predictor.slots(term)[0]]
        for k in new:
            rng = np.random.default_rng(
                zlib.crc32(f"{term.label}{labels[k]}".removesuffix(".0").encode())
            )
            out[k] = rng.standard_normal(precision.shape) * self._draws.noise / np.sqrt(precision)
        return out

    def _eta(self, number: int, table: Covariates, rows: slice) -> Floats:
        """Draws of a predictor at some rows, in the user's units."""
        predictor, coef = self._model.predictors[number], self._draws.coefs[number]
        eta = table.ordinary[rows] @ coef[: table.ordinary.shape[1]]
        for term, values in table.values.items():
            columns = term.columns(values, rows)
            if values.codes is None:
                eta += columns @ coef[predictor.places[term]]
                continue
            codes, first, index = np.unique(
                values.codes[rows], return_index=True, return_inverse=True
            )
            for k, own in enumerate(
                self._group_coef(number, term, codes, values.labels[rows][first])
            ):
                eta[index == k] += columns[index == k] @ own
        return self._origin(number) + self._unit(number) * eta + table.offset[rows, None]

    def _extra(self, tables: list[Covariates], rows: slice) -> Any:
        """Draws of sigma, or of the negative binomial's shape."""
        if len(tables) > 1:
            return np.exp(self._eta(1, tables[1], rows))
        return self._scalars.get(self._model.family.extra or "", np.ones(self._size))

    def _stream(
        self, frame: Any, scale: str, groups: bool
    ) -> tuple[int, Iterator[tuple[Ints, Floats]]]:
        """The number of rows, and blocks of positions with their draws."""
        model = self._model
        frame = self._data if frame is None else read_frame(frame)
        scale = arguments.one_of(
            "scale",
            scale,
            ["response", "link", "observation", *["sigma"] * (model.family.extra == "sigma")],
        )
        predictors = model.predictors if scale in ("observation", "sigma") else model.predictors[:1]
        names = [
            name
            for p in predictors
            for part in [*p.parsed.factors, *p.calls(groups)]
            for name in part.names
        ]
        names += [model.trials] * (scale == "observation" and model.trials is not None)
        rows, used = complete_rows(
            frame, needed_columns(list(dict.fromkeys(names)), frame, model.context)
        )
        with np.errstate(all="ignore"):
            tables = [predictor.read(rows, groups) for predictor in predictors] if len(used) else []

        def blocks() -> Iterator[tuple[Ints, Floats]]:
            rng = np.random.default_rng(0)
            for part in track(slices(len(used), 2**19 // self._size), "Predicting"):
                values = self._eta(0, tables[0], part)
                if scale == "response":
                    values = model.family.mean(values)
                elif scale == "sigma":
                    values = np.broadcast_to(self._extra(tables, part), values.shape)
                elif scale == "observation":
                    size = model.new_size(rows, part)[:, None]
                    values = model.family.draw(size, values, self._extra(tables, part), rng)
                yield used[part], values

        return len(frame), blocks()

    def _coef(self, number: int, term: Smooth, level: Any) -> Floats:
        """Draws of a curve's coefficients in its basis's table."""
        if term.levels is None:
            coef = self._uncentred(number, self._model.predictors[number].places[term])
        else:
            coef = self._group_coef(
                number, term, term.levels.codes(read_labels([level], "level")), [level]
            )[0]
        return self._unit(number) * term.functions @ coef

    @cached_property
    def _residuals(self) -> Floats:
        """Working residuals, on the link scale."""
        return self._model.unit * self._approximation.residuals(
            0, self._draws.coefs[0].mean(axis=1)
        )

    @cached_property
    def _degrees(self) -> dict[str, Floats]:
        log_scales = self._draws.log_scales[:, :: self._size // _DF_DRAWS or 1]
        return {
            predictor.prefix + term.label: df
            for number, predictor in enumerate(self._model.predictors)
            for term, df in zip(
                predictor.terms, self._approximation.degrees(number, log_scales), strict=True
            )
        }

    @cached_property
    def _scalars(self) -> dict[str, Floats]:
        """Draws of the ordinary coefficients, the scales and sigma, in the user's units."""
        model, draws = self._model, self._draws
        out: dict[str, Floats] = {}
        for number, predictor in enumerate(model.predictors):
            coef = self._unit(number) * predictor.ordinary.unscaled(
                self._uncentred(number, np.arange(len(predictor.ordinary.names)))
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
                scale.name: self._unit(number) * draws.noise * np.exp(values)
                for scale, values in zip(predictor.scales, logs, strict=True)
            }
        extras = {"sigma": draws.noise * model.sigma_unit} if model.conjugate else {}
        if model.family.extra == "shape":
            extras["shape"] = np.exp(-2 * draws.log_scales[-1])
        return {
            f"{name} (coefficient)" if name in (*extras, *_RESERVED) else name: values
            for name, values in out.items()
        } | extras
