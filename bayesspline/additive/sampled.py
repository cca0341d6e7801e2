"""A model with its posterior draws, in the user's units."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesspline.additive.design import Covariates, Design
from bayesspline.additive.model import Specification
from bayesspline.additive.normal import SCORES, NormalRows
from bayesspline.arrays import Floats, Ints
from bayesspline.curves.sampled import SampledSpline, fingerprint, prior_draws, seed_of
from bayesspline.data.groups import read_labels
from bayesspline.families.links import Identity, Link, Log
from bayesspline.progress import slices, track
from bayesspline.terms.priors import times_lower

# Names that the ArviZ export uses.
RESERVED = "chain", "draw", "row", "mean_of_y"
_CHUNK = 2**19


def chunks(rows: int, each: int) -> Iterable[slice]:
    """Runs of rows that are short enough to hold `each` values for every row."""
    return track(slices(rows, _CHUNK // each), "Predicting")


@dataclass(frozen=True, eq=False)
class SampledPredictor:
    """A design with draws, which run along the last axis.

    Attributes
    ----------
    unit
        What takes each draw's prior sds to the units of the predictor.
    df
        Some draws of each term's degrees of freedom.
    normal
        Its normal approximation, if that is as good as the draws.
    """

    design: Design
    coef: Floats
    theta: Floats
    unit: Floats
    df: list[Floats]
    normal: NormalRows | None

    @cached_property
    def average(self) -> Floats:
        """The mean of the coefficients, as a column."""
        return np.asarray(self.coef.mean(axis=1, keepdims=True))

    def prior_sds(self, k: int) -> Floats:
        """The prior sd of each of the columns of term k, which must all be penalised."""
        design = self.design
        slots = design.slots(k)[: design.terms[k].width]
        with np.errstate(divide="ignore"):
            return np.asarray(self.unit / np.sqrt(design.marginal_precisions(self.theta, slots)))

    def _seed(self, k: int, purpose: str, label: Any) -> tuple[int, ...]:
        return seed_of(self.design.prefix + self.design.terms[k].label, purpose, label)

    def _new_group(self, k: int, label: Any) -> Floats:
        """Draws from the prior of the coefficients of term k."""
        sds, correlated = self.prior_sds(k), list(self.design.terms[k].prior.correlated)
        normals = np.random.default_rng(self._seed(k, "group", label)).standard_normal(sds.shape)
        draws = sds * normals
        if correlated:
            lower = self.design.cholesky(k, self.theta, sds[correlated])
            draws[correlated] = times_lower(lower, list(normals[correlated]))
        return np.asarray(draws - draws.mean(axis=1, keepdims=True))

    def _tails(self, k: int, label: Any, count: int) -> Floats:
        return prior_draws(self._seed(k, "tails", label), count, self.prior_sds(k)[-1])

    def term_coef(self, k: int, label: Any = None) -> Floats:
        """The coefficients of term k, or of one of its groups. A new group's are the prior's."""
        levels, places = self.design.terms[k].levels, self.design.places[k]
        if levels is None:
            return self.coef[places]
        (code,) = levels.codes(read_labels([label], "level"))
        return self.coef[places[code]] if code < len(levels) else self._new_group(k, label)

    def spline(self, k: int, label: Any = None) -> SampledSpline:
        """The curve of term k, or of one of its groups."""
        smooth = self.design.terms[k].smooth
        assert smooth is not None
        coef = smooth.functions @ self.term_coef(k, label)
        return smooth.sampled(coef, self.prior_sds(k)[-1], self._seed(k, "tails", label))

    def known(
        self, covariates: Covariates, offset: Floats, rows: slice | Ints, draws: slice = slice(None)
    ) -> Floats:
        """Draws of the predictor at some rows, less what is `unseen`."""
        eta = self.design.matrix(covariates, rows) @ np.ascontiguousarray(self.coef[:, draws])
        if offset[rows].any():
            eta += offset[rows, None]
        return eta

    def unseen(self, covariates: Covariates, rows: slice | Ints, alike: bool) -> Floats | None:
        """What the prior adds at some rows, for new groups and beyond the data, if anything.

        Each group has its own draws, seeded by its label. With `alike` all have the same, which
        serves where rows are not compared.
        """
        total = None
        for k, (term, values) in enumerate(zip(self.design.terms, covariates, strict=True)):
            if values is None:
                continue
            values = values[rows]
            parts = {"tails": term.tail_columns(values)}
            if term.levels and values.codes is not None and values.codes.max() >= len(term.levels):
                parts["group"] = term.columns(values) * (values.codes >= len(term.levels))[:, None]
            for purpose, columns in parts.items():
                if columns is None:
                    continue
                total = np.zeros((len(columns), len(self.unit))) if total is None else total
                used = np.flatnonzero(columns.any(axis=1))
                codes = (
                    -np.ones(len(used), np.intp)
                    if alike or values.codes is None
                    else values.codes[used]
                )
                for code in np.unique(codes):
                    label, own = None if code < 0 else values.labels[code], used[codes == code]
                    total[own] += columns[own] @ (
                        self._tails(k, label, columns.shape[1])
                        if purpose == "tails"
                        else self._new_group(k, label)
                    )
        return total

    def central(self, covariates: Covariates, link: Link) -> Floats:
        """The central value of the inverse link at each row."""
        offset = self.design.offset(covariates)
        out = np.empty(len(offset))
        if isinstance(link, Identity):
            # The draws of what the prior adds have a mean of zero, and the rest is linear.
            for rows in chunks(len(out), self.design.n_shared + 16):
                out[rows] = (self.design.matrix(covariates, rows) @ self.average)[:, 0]
            return out + offset
        out[:] = np.nan
        for normal, mean, sd in self.normal_rows(covariates, offset):
            out[normal] = link.central(mean[:, None] + np.outer(sd, SCORES), None)
        left = np.flatnonzero(np.isnan(out))
        for part in chunks(len(left), len(self.unit)):
            known = self.known(covariates, offset, left[part])
            out[left[part]] = link.central(known, self.unseen(covariates, left[part], alike=True))
        return out

    def normal_rows(
        self, covariates: Covariates, offset: Floats
    ) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Stream the rows at which the predictor is normal, with its mean and sd."""
        if self.normal is None:
            return
        for rows in chunks(len(offset), 4 * self.design.size):
            mean, sd = self.normal.moments(self.design, covariates, rows)
            used = np.flatnonzero(sd >= 0)
            yield rows.start + used, (mean + offset[rows])[used], sd[used]

    def scalars(self) -> dict[str, Floats]:
        """Draws of the hyperparameters, by name."""
        design = self.design
        out: dict[str, Floats] = {}
        draws = dict(zip(design.hyperparameters, self.theta, strict=True))
        for term in design.terms:
            own = term.prior.hyperparameters
            pairs = term.reported([(one.name, one.reported(draws[one], self.unit)) for one in own])
            out |= {design.prefix + name: values for name, values in pairs}
        return out

    def coefficients(self) -> Iterator[tuple[str, Floats]]:
        """The names and draws of the coefficients that a reader wants to see."""
        for term, places in zip(self.design.terms, self.design.places, strict=True):
            if not term.is_random:
                for name, values in term.coefficients(self.coef[places]).items():
                    yield self.design.prefix + name, values


@dataclass(frozen=True, eq=False)
class SampledModel:
    """A specification with the draws of its predictors, and of the family's other parameters."""

    specification: Specification
    predictors: list[SampledPredictor]
    parameters: dict[str, Floats]
    route: str
    precision: str

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def size(self) -> int:
        """The number of draws."""
        return len(self.predictors[0].unit)

    @property
    def identity(self) -> int:
        """A number that tells its draws from another model's."""
        return fingerprint(self.predictors[0].coef[0])

    @property
    def has_rows(self) -> bool:
        """Whether it has the rows that were fitted, which a file may leave out."""
        return self.specification.data is not None

    @property
    def link(self) -> Link:
        """The link of the mean's predictor."""
        return self.specification.family.link_given(*self.parameters.values())

    def parameters_given(
        self, log_scale: Floats | None, draws: slice = slice(None)
    ) -> list[Floats]:
        """Draws of the family's parameters, given those of the second predictor if there is one."""
        constant = [values[draws] for values in self.parameters.values()]
        if log_scale is None:
            return constant
        return [self.specification.family.parameters[0].value(Log().inverse(log_scale)), *constant]

    def at_cases(self, rows: slice | Ints, draws: slice = slice(None)) -> tuple[Floats, ...]:
        """The arguments of the family's methods at some cases: y, size, eta and the parameters."""
        response, parts = self.specification.response, (self.covariates, self._offsets)
        eta, *log_scale = (
            one.known(own, offset, rows, draws)
            for one, own, offset in zip(self.predictors, *parts, strict=True)
        )
        parameters = self.parameters_given(log_scale[0] if log_scale else None, draws)
        return response.y[rows, None], response.size[rows, None], eta, *parameters

    @cached_property
    def averaged(self) -> SampledModel:
        """The same model with one draw: the coefficients' means, and the parameters' medians."""
        predictors = [
            replace(one, coef=one.average, theta=np.median(one.theta, axis=1, keepdims=True))
            for one in self.predictors
        ]
        medians = {k: np.median(values, keepdims=True) for k, values in self.parameters.items()}
        averaged = replace(self, predictors=predictors, parameters=medians)
        vars(averaged)["covariates"] = self.covariates
        return averaged

    @cached_property
    def _offsets(self) -> list[Floats]:
        pairs = zip(self.predictors, self.covariates, strict=True)
        return [predictor.design.offset(own) for predictor, own in pairs]

    @cached_property
    def covariates(self) -> list[Any]:
        """What each design's terms read from the cases."""
        cases = self.specification.cases()
        return [predictor.design.read(cases) for predictor in self.predictors]

    @cached_property
    def residuals(self) -> Floats:
        """y less its central value, for each case."""
        family, response = self.specification.family, self.specification.response
        predictor, covariates = self.predictors[0], self.covariates[0]
        mean = predictor.central(covariates, self.link)
        return np.asarray(response.y - family.expected(response.size, mean))

    @property
    def degrees(self) -> dict[str, Floats]:
        """Draws of the df of each term that has a name and coefficients."""
        return {
            predictor.design.prefix + term.label: df
            for predictor in self.predictors
            for term, df in zip(predictor.design.terms, predictor.df, strict=True)
            if term.width and term.label and (term.is_random or not term.levels)
        }

    def scalars(self) -> dict[str, Floats]:
        """Draws of the ordinary coefficients, the scales and the family's parameters."""
        others = {name: values for one in self.predictors for name, values in one.scalars().items()}
        others |= self.specification.family.reported(self.parameters)
        taken = {*others, *self.degrees, *(f"{name} df" for name in self.degrees), *RESERVED}
        out = {}
        for name, values in (pair for one in self.predictors for pair in one.coefficients()):
            while name in taken or name in out:
                name += " (coefficient)"
            out[name] = values
        return out | others
