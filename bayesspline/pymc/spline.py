"""`Spline`: a curve with Omega as its prior precision, for any likelihood."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytensor.xtensor as ptx
from pytensor.graph.replace import graph_replace

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.basis.penalties import Penalty
from bayesspline.curves.component import Domain, SampledCurve
from bayesspline.curves.curve import Seed
from bayesspline.curves.sampled import SampledDistribution, seed_of
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, read_column, select
from bayesspline.data.groups import read_labels, storable
from bayesspline.data.query import Query
from bayesspline.pymc import constraints, shapes, tensors, traces, unseen
from bayesspline.pymc.constraints import Constraint, Unconstrained
from bayesspline.pymc.coordinates import Coordinates, RotatedLogs, add_coefficients
from bayesspline.pymc.prior import NU, Block, CoefficientPrior, Correlated
from bayesspline.pymc.surface import TensorSpline
from bayesspline.terms.base import Input, Setting
from bayesspline.terms.smooth import Smooth
from bayesspline.terms.wrappers import Grouped, Learner

# The sd of the half-normal prior on the sd of the groups' log amplitudes.
_POOLING_SD = 0.5
# Up to this many functions, a dense design is quicker than gathering the non-zero ones.
_DENSE = 64


class Spline:
    """A curve whose prior precision is a multiple of Omega. Calling it gives a tensor.

    The curve is an unpenalised polynomial plus a penalised part. Its *amplitude* is the prior sd
    of that part, root mean square over x. Set it in one of three ways: `prior_scale`,
    `amplitude`, or `lam` with `sigma`.

    Parameters
    ----------
    name
        The prefix of the curve's variables.
    x
        The rows' x: numbers, dates, `pm.Data` or a random variable. Its present values fix the
        knots, the centring and the meaning of the amplitude. A list of two or three columns makes
        a `TensorSpline`.
    prior_scale
        The scale of a half-Student-t prior on the amplitude, in the curve's units.
    amplitude
        A number or a variable.
    lam, sigma
        Numbers or variables. The precision is lam * Omega / sigma^2. With the other two ways,
        `sigma` only sets how lam and df are recorded.
    polynomial_scale
        The sd of a normal prior on the level, and on each higher term of the polynomial as a root
        mean square over x. By default the prior is heavy-tailed, or learnt across groups.
    center
        Whether the curve sums to zero over x, for use beside an intercept.
    basis, penalty
        As for `bayesspline.fit`. The default is a cubic `BSpline` of 10 n^(2/9) functions for n
        rows and at least 30, or of 10 with groups.
    groups
        A label for each row, to give each group its own curve.
    pooling
        "shared" for one amplitude, or "partial" for one per group around a common value.
    constraint
        "increasing", "decreasing", "convex" or "concave".
    dims
        Names for the axes of `coef`: the groups if there are any, and then the functions. One name
        is for the first. Groups take the order of a coordinate that the model already has.

    Attributes
    ----------
    basis
        The basis, with its knots.
    coef
        The variable ``{name}_coef``: the coefficients in the stable form of that basis.
    """

    def __new__(cls, name: Any = None, x: Any = None, **options: Any) -> Any:
        several = isinstance(x, list | tuple) and len(x) in (2, 3) and all(map(np.ndim, x))
        return TensorSpline(name, x, **options) if several else super().__new__(cls)

    def __init__(
        self,
        name: str,
        x: Any,
        *,
        prior_scale: float | None = None,
        amplitude: Any = None,
        lam: Any = None,
        sigma: Any = None,
        polynomial_scale: Any = None,
        center: bool = False,
        basis: Basis | None = None,
        penalty: Penalty | None = None,
        groups: Any = None,
        pooling: str = "shared",
        constraint: str | None = None,
        dims: str | Sequence[str] | None = None,
    ) -> None:
        self._model = tensors.current_model("Spline", name)
        self._name = name
        if sum(value is not None for value in (prior_scale, amplitude, lam)) != 1 or (
            lam is not None and sigma is None
        ):
            raise ValueError(
                "Give exactly one of prior_scale=, amplitude=, or lam= with sigma=. No default "
                "can know the curve's units: prior_scale is the typical size of its variation."
            )
        if constraint is not None:
            penalty = constraints.penalty_for(constraint, basis, penalty)
        self._dims = self._read_dims(dims, groups is not None)
        center = arguments.flag("center", center)
        counts = self._learn(x, groups, center, basis=basis, penalty=penalty)
        if constraint is not None:
            constraints.check(constraint, self.basis)
        self._partial = arguments.one_of("pooling", pooling, ["shared", "partial"]) == "partial"
        if self._partial and self._levels is None:
            raise ValueError('pooling="partial" needs groups=.')
        given = {"amplitude": amplitude, "lam": lam, "sigma": sigma}
        given = {
            key: tensors.positive(key, value, 1 if key == "lam" else 2)
            for key, value in given.items()
            if value is not None
        }
        scale = (
            self._typical_scale(prior_scale, given)
            if polynomial_scale is None or constraint or prior_scale is not None
            else 1.0
        )
        fixed_sd = (
            None
            if polynomial_scale is None
            else tensors.positive("polynomial_scale", polynomial_scale, vector=True)
        )

        if fixed_sd is not None:
            tensors.polynomial_scale(fixed_sd, self._modes.unpenalised.shape[1])
        self._add_hyperparameters(given, scale, counts.sum())
        self._constraint: Constraint | Unconstrained = Unconstrained()
        if constraint is not None:
            points = self._domain.rows.points
            self._constraint = Constraint.of(constraint, self.basis, points, counts, scale)
        self.coef = self._add_coefficients(fixed_sd, scale * (2 if prior_scale else 10))
        mark = traces.signature(self.basis)
        self._checked_coef = traces.guarded(self.coef, f"{name}_checksum", mark)
        self._signature = pm.Data(f"{name}_signature", mark)
        self._new_groups: dict[Any, Any] = {}

    def _read_dims(self, dims: Any, grouped: bool) -> list[str]:
        own = [
            self._model.name_for(f"{self._name}_{axis}")
            for axis in ("group", "basis")[not grouped :]
        ]
        given = [] if dims is None else [dims] if isinstance(dims, str) else dims
        if not (
            isinstance(given, list | tuple)
            and len(given) <= len(own)
            and all(isinstance(dim, str) for dim in given)
        ):
            raise ValueError(f"dims must name the first axes of {own}, not {dims!r}.")
        return [*given, *own[len(given) :]]

    def _learn(self, x: Any, groups: Any, center: bool, **options: Any) -> Floats:
        """Make the term that `gam` would. Returns the number of rows at each distinct x."""
        label = select(None, x, "x")[1]
        x, groups = (tensors.present_value(v, self._model) for v in shapes.aligned(x, groups))
        x, groups = shapes.flattened(x, groups)
        column = read_column(x, "x")
        rows = Query.of(column, Axis.of(column).numbers(column))
        if len(rows.points) < 2:
            raise ValueError(
                "x needs at least two distinct values to place knots. If x is random, give "
                "numbers that span it here, and the variable to the call."
            )
        known = rows.places >= 0
        # A row with no x stands at a known one, with no weight.
        inputs = {
            "x": Input(
                "x", column.take(np.where(known, np.arange(len(rows)), known.argmax())).given()
            )
        }
        setting = Setting(self._name, inputs, 1.0 * known, center=center, refinable=False)
        learn: Learner = partial(Smooth.learn, **options)
        if groups is not None:
            labels = self._in_order_of_dim(self._labels(groups, len(rows)))
            inputs["groups"] = Input("groups", labels)
        term = learn(setting) if groups is None else Grouped.around(learn, setting)
        assert term.smooth is not None
        self._smooth, self._levels = term.smooth, term.levels
        self.basis, self._modes = self._smooth.basis, self._smooth.modes
        self._domain = Domain(rows, self.basis.axis, (label, self._name), self.basis)
        return np.bincount(rows.places[known]).astype(float)

    def _in_order_of_dim(self, labels: Any) -> Any:
        """Labels with levels in the order of the model's coordinate for them, if it has one."""
        order = self._model.coords.get(self._dims[0])
        if order is None:
            return labels
        if set(labels) != set(order):
            raise ValueError(
                f"The labels in groups must be those of the coordinate {self._dims[0]!r}."
            )
        return pd.Categorical(labels, list(order))

    @staticmethod
    def _labels(groups: Any, count: int | None) -> Any:
        labels = read_labels(groups, "groups")
        if count is not None and len(labels) != count:
            raise ValueError(
                f"x has length {count} but groups has length {len(labels)}. Give one label per row."
            )
        if labels.hasnans:
            raise ValueError("groups has missing labels. Leave those rows out of the model.")
        return labels

    def _typical_scale(self, prior_scale: float | None, given: dict[str, Any]) -> float:
        """A number of the size of the curve's variation."""
        if prior_scale is not None:
            scale = arguments.positive("prior_scale", prior_scale)
            tensors.positive("prior_scale", scale)
            return scale
        return float(tensors.present_value(given.get("amplitude", given.get("sigma")), self._model))

    def _add_hyperparameters(self, given: dict[str, Any], scale: float, rows: float) -> None:
        name = self._name
        modes = self._modes
        sigma = given.get("sigma", 1.0)
        if "lam" in given:
            amplitude = sigma * pt.sqrt(modes.unit / given["lam"])
        else:
            amplitude = (
                given["amplitude"]
                if "amplitude" in given
                else pm.HalfStudentT(f"{name}_amplitude", nu=NU, sigma=scale)
            )
        derived = {"amplitude": amplitude, "lam": modes.unit * (sigma / amplitude) ** 2}
        if "sigma" in given and self._levels is None:
            signal = rows * modes.shares * (amplitude / sigma) ** 2
            derived |= {"df": modes.unpenalised.shape[1] + (signal / (1 + signal)).sum()}
        self._scalars = {
            key: value
            if value.name == self._model.name_for(f"{name}_{key}")
            else pm.Deterministic(f"{name}_{key}", value)
            for key, value in derived.items()
        }
        self._amplitude = amplitude
        self._pooling_sd = (
            pm.HalfNormal(f"{name}_amplitude_spread", _POOLING_SD) if self._partial else None
        )

    def _amplitudes(self, normals: Any) -> Any:
        """The amplitudes of some groups, given a column of standard normal numbers."""
        if self._pooling_sd is None:
            return self._amplitude
        return self._amplitude * pt.exp(self._pooling_sd * normals)

    def _add_coefficients(self, fixed_sd: Any, scale: float) -> Any:
        name = self._name
        modes = self._modes
        lead = (len(self._levels),) if self._levels else ()
        free = modes.unpenalised.shape[1]
        self._correlation = None
        self._polynomial_sd = pt.as_tensor(np.float64(scale)) if fixed_sd is None else fixed_sd
        self._polynomial = Block(free, heavy=fixed_sd is None and not lead)
        if lead and free and fixed_sd is None:
            self._polynomial_sd = pm.HalfStudentT(
                f"{name}_polynomial_scale",
                nu=NU,
                sigma=scale,
                shape=free,
                default_transform=RotatedLogs(free),
            )
            if pairs := free * (free - 1) // 2:
                self._correlation = pm.Uniform(f"{name}_polynomial_correlation", -1, 1, shape=pairs)
                self._polynomial = Correlated(free)
                self._polynomial_sd = pt.concatenate([self._polynomial_sd, self._correlation])
        scores = pm.Normal(f"{name}_amplitude_z", shape=lead)[:, None] if self._partial else None
        amplitude = self._amplitudes(scores)
        parts = [
            (Block(modes.penalised.shape[1]), amplitude),
            (self._polynomial, self._polynomial_sd),
        ]
        blocks, sds = zip(*(part for part in parts if part[0].width), strict=True)
        columns = np.hstack([modes.penalised, modes.unpenalised])
        labels = [storable(self._levels.labels)] if self._levels else []
        coords = dict(zip(self._dims, [*labels, np.arange(self.basis.n_basis)], strict=True))
        self._model.add_coords(coords)
        prior = CoefficientPrior(blocks, lead, columns, self._constraint)
        return add_coefficients(f"{name}_coef", prior, sds, list(coords))

    def _from_prior(self, amplitude: Any, polynomial_sd: Any, normals: Any) -> Any:
        """The coefficients of new groups, with a row of `normals` for each."""
        flat, penalised = self._modes.unpenalised, self._modes.penalised
        polynomial = self._polynomial.scaled(polynomial_sd, normals[:, : flat.shape[1]]) @ flat.T
        return self._constraint.apply(
            polynomial + (amplitude * normals[:, flat.shape[1] :]) @ penalised.T
        )

    def _new_coefficients(self, normals: Any) -> Any:
        """`_from_prior` in the model, where one more column of `normals` sets the amplitudes."""
        amplitudes = self._amplitudes(normals[:, -1:])
        return self._from_prior(amplitudes, self._polynomial_sd, normals[:, :-1])

    def _with_groups(self, groups: Any, count: int | None) -> tuple[Any, Any]:
        """The coefficients of all the groups needed, and the row of them for each label."""
        assert self._levels is not None
        coef, width = self._checked_coef, self._smooth.width + 1
        if tensors.is_tensor(groups):
            new, codes = unseen.find(groups, self._levels)
            extra = self._new_coefficients(unseen.normals(new, width, coef))
            return pt.concatenate([coef, extra.astype(coef.dtype)]), codes
        labels = self._labels([groups] * (count or 1) if np.ndim(groups) == 0 else groups, count)
        codes = self._levels.codes(labels)
        new = labels[codes >= len(self._levels)].unique()
        if len(fresh := [label for label in new if label not in self._new_groups]):
            with self._model:
                name = f"{self._name}_new{len(self._new_groups)}_z"
                drawn = self._new_coefficients(pm.Normal(name, shape=(len(fresh), width)))
            self._new_groups |= {label: drawn[k] for k, label in enumerate(fresh)}
        extra = [self._new_groups[label][None] for label in new]
        return pt.concatenate([coef, *extra]) if extra else coef, codes

    def __call__(self, x: Any, groups: Any = None, *, deriv: int = 0) -> Any:
        """Return the curve at x, as a tensor.

        Parameters
        ----------
        x
            Numbers, dates or a tensor, of any shape. A variable of `pymc.dims` gives one with the
            same dims. On an axis of dates, a tensor holds days since 1970.
        groups
            For a grouped spline, the label of each x or of each row of x, or one label for all. A
            new label gets a curve from the prior.
        deriv
            The order of the derivative.
        """
        space, axis = self.basis.space, self._domain.axis
        deriv = arguments.whole(
            f"For a basis of degree {self.basis.degree}, deriv", deriv, 0, self.basis.degree
        )
        if (groups is None) != (self._levels is None):
            raise ValueError("Call a grouped spline as f(x, groups), and any other as f(x).")
        if tensors.has_dims(x):
            return ptx.as_xtensor(self(*shapes.aligned(x, groups), deriv=deriv), dims=x.dims)
        shape, flat = x.shape if tensors.is_tensor(x) else np.shape(x), np.ndim(x) == 1
        x, groups = shapes.flattened(x, tensors.plain(groups))
        columns, values = tensors.local_at(space.ppform, axis, x, deriv)
        count = None if tensors.is_tensor(x) else len(columns)
        if groups is None and count is not None and space.size <= _DENSE:
            curve = space.restrict(space.ppform.dense(columns, values)) @ self._checked_coef
        else:
            coef, codes = (
                (self._checked_coef, np.zeros(1, dtype=int))
                if groups is None
                else self._with_groups(groups, count)
            )
            if space.combination is not None:
                coef = coef @ space.expand(np.eye(space.size)).T
            curve = (coef.ravel()[columns + space.ppform.size * codes[:, None]] * values).sum(
                axis=1
            )
        return curve if flat else curve.reshape(shape)

    def posterior(self, idata: Any, group: Any = None, *, rng: Seed = 0) -> SampledCurve:
        """Return the curve's posterior, with the same calls as a result of `bayesspline.fit`.

        Parameters
        ----------
        idata
            The result of `pm.sample`, fresh or read from a file. A point from `pm.find_MAP` gives
            a curve with one draw, and draws of the prior alone give `prior`.
        group
            For a grouped spline, the label. A new one gets curves from the prior.
        rng
            The seed for a new group.
        """
        if "prior" in getattr(idata, "children", ()) and "posterior" not in idata.children:
            return self.prior(idata, group, rng=rng)
        return self._curve(tensors.as_trace(idata), group, rng, sampled=True)

    def prior(self, idata: Any, group: Any = None, *, rng: Seed = 0) -> SampledCurve:
        """Return the curve's prior, with the same calls as `posterior`.

        Parameters
        ----------
        idata
            The result of `pm.sample_prior_predictive`.
        group, rng
            As for `posterior`.
        """
        return self._curve(tensors.as_trace(idata, "prior"), group, rng, sampled=False)

    def _curve(self, idata: Any, group: Any, rng: Seed, sampled: bool) -> SampledCurve:
        coef = tensors.draws_of(idata, self.coef.name)
        traces.check(idata, self.coef, self._signature, self._levels)
        if (group is None) != (self._levels is None):
            raise ValueError("Give group= for a grouped spline, and only for one.")
        scalars = {
            key: tensors.draws_of(idata, variable.name) for key, variable in self._scalars.items()
        }
        # A MAP point is one draw, which says nothing about the basis.
        notes = self._notes(idata, coef, scalars["amplitude"]) if sampled and len(coef) > 1 else []
        for note in notes:
            warnings.warn(note, stacklevel=3)
        amplitude, rng = scalars["amplitude"], np.random.default_rng(rng)
        if self._levels is not None:
            (code,) = self._levels.codes(read_labels([group], "group"))
            amplitude = amplitude * self._amplitude_factor(idata, code, rng)
            if code < len(self._levels):
                coef = coef[:, code]
            else:
                coef = self._new_curves(idata, amplitude, rng)
                notes.append(f"The group {group!r} is new, so its curve is drawn from the prior.")
        # Paths of the prior beyond the knots would break a constraint.
        amplitude = 0 * amplitude if isinstance(self._constraint, Constraint) else amplitude
        stable, seed = self.basis.space.expand(coef.T), seed_of(self.coef.name, group)
        distribution = SampledDistribution((self._smooth.sampled(stable, amplitude, seed),))
        return SampledCurve(
            distribution, replace(self._domain, draws=traces.identity(idata)), scalars, notes
        )

    def _amplitude_factor(self, idata: Any, code: int, rng: np.random.Generator) -> Floats | float:
        """Draws of a group's amplitude over the common one."""
        if self._pooling_sd is None:
            return 1.0
        z = tensors.draws_of(idata, self._model.name_for(f"{self._name}_amplitude_z"))
        own = z[:, code] if code < z.shape[1] else rng.standard_normal(len(z))
        return np.exp(tensors.draws_of(idata, self._pooling_sd.name) * own)

    def _new_curves(self, idata: Any, amplitude: Floats, rng: np.random.Generator) -> Floats:
        sd: Any = pt.atleast_1d(self._polynomial_sd)
        if self._correlation is not None and self._correlation.name not in idata.posterior:
            # In traces of format 1, the groups' levels and slopes are independent.
            sd = graph_replace(sd, {self._correlation: pt.zeros(self._correlation.type.shape)})
        (sd,) = tensors.over_draws([sd], self._model, idata)
        normals = rng.standard_normal((len(amplitude), self._smooth.width))
        return self._from_prior(amplitude[:, None], sd, normals)

    def _notes(self, idata: Any, coef: Floats, amplitude: Floats) -> list[str]:
        notes = []
        plain = type(self._model.rvs_to_transforms[self.coef]) is Coordinates
        stats = getattr(idata, "sample_stats", {})
        if "diverging" in stats and stats["diverging"].any() and plain:
            notes.append(
                "The trace has divergences. If it was sampled without "
                "bayesspline.pymc.precondition(), call that before pm.sample()."
            )
        places = self.basis.ppform.distinct(self._domain.rows.points)
        if self.basis.n_basis < places and traces.is_cramped(self._modes, coef, amplitude):
            notes.append(
                f"The basis of {self._name!r} is too small: the curve uses nearly all of its "
                f"{self.basis.n_basis} functions. Give basis= with more."
            )
        return notes
