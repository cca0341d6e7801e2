"""`Spline`: a curve with Omega as its prior precision, for any likelihood."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise

from bayesspline.arrays import Floats
from bayesspline.basis.base import DEFAULT_SIZE, Basis, bind
from bayesspline.basis.penalties import Penalty
from bayesspline.basis.splines import BSpline
from bayesspline.curves.component import SampledCurve, Setting
from bayesspline.curves.curve import Seed
from bayesspline.curves.sampled import SampledDistribution
from bayesspline.data import arguments
from bayesspline.data.columns import Axis, read_column, select
from bayesspline.data.groups import Levels, read_labels, storable
from bayesspline.data.query import Query
from bayesspline.pymc import constraints, tensors, traces
from bayesspline.pymc.blocks import NU, Block, registry
from bayesspline.solvers.spectral.modes import Modes

GROUP_SIZE = 10
# The sd of the half-normal prior on the spread of the groups' log amplitudes.
_SPREAD = 0.5
# Up to this many functions, a dense design is quicker than gathering the non-zero ones.
_DENSE = 64
_UNSEEN = CheckAndRaise(
    ValueError, "groups holds a new label. To predict it, pass the labels as an array."
)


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
        knots, the centring and the meaning of the amplitude.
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

    Attributes
    ----------
    basis
        The basis, with its knots.
    coef
        The variable ``{name}_coef``: the coefficients in the stable form of that basis.
    """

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
        counts = self._read_rows(x, groups, basis, penalty, constraint)
        self._modes = Modes.of(
            self.basis, self._setting.rows.points, counts, arguments.flag("center", center)
        )
        self._partial = arguments.one_of("pooling", pooling, ["shared", "partial"]) == "partial"
        if self._partial and self._levels is None:
            raise ValueError('pooling="partial" needs groups=.')
        given = {"amplitude": amplitude, "lam": lam, "sigma": sigma}
        given = {
            key: tensors.positive(key, value) for key, value in given.items() if value is not None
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
        coef = self._add_coefficients(fixed_sd, scale * (2 if prior_scale else 10))
        if constraint:
            design = self.basis.space.design(self._setting.rows.points)
            flat = Modes.of(self.basis, self._setting.rows.points, counts).unpenalised
            coef = constraints.constrain(
                coef,
                constraint,
                self.basis,
                flat,
                design.T * (counts / counts.sum()) @ design,
                scale,
            )
        dims = {f"{name}_group": storable(self._levels.labels)} if self._levels else {}
        dims[f"{name}_basis"] = np.arange(self.basis.n_basis)
        self._model.add_coords({self._model.name_for(dim): values for dim, values in dims.items()})
        self.coef = pm.Deterministic(
            f"{name}_coef", coef, dims=[self._model.name_for(dim) for dim in dims]
        )
        self._signature = pm.Data(f"{name}_signature", traces.signature(self.basis))
        self._new_groups: dict[Any, Any] = {}

    def _read_rows(self, x: Any, groups: Any, basis: Any, penalty: Any, constraint: Any) -> Floats:
        """Place the knots, and return the number of rows at each distinct x."""
        label = select(None, x, "x")[1]
        column = read_column(tensors.present_value(x, self._model), "x")
        axis = Axis.of(column)
        rows = Query.of(column, axis.numbers(column))
        if len(rows.points) < 2:
            raise ValueError(
                "x needs at least two distinct values to place knots. If x is random, give "
                "numbers that span it here, and the variable to the call."
            )
        self._levels = (
            None
            if groups is None
            else Levels.of(self._labels(tensors.present_value(groups, self._model), len(rows)))
        )
        if constraint is not None:
            order = constraints.CONSTRAINTS[
                arguments.one_of("constraint", constraint, constraints.CONSTRAINTS)
            ][0]
            if groups is not None:
                raise ValueError("constraint= is for a single curve, so it cannot go with groups=.")
            if penalty is None and getattr(basis, "degree", 3) > order:
                penalty = order + 1
        if basis is None:
            # At this rate the basis's bias stays below the error of a cubic spline as n grows.
            size = max(DEFAULT_SIZE, round(10 * len(rows) ** (2 / 9)))
            size = size if groups is None else GROUP_SIZE
            basis = BSpline(n_basis=min(size, len(rows.points) + 2))
        self.basis = bind(basis, rows.points, axis, penalty)
        if constraint is not None:
            constraints.check(constraint, self.basis)
        self._setting = Setting(rows, axis, (label, self._name), self.basis)
        return np.bincount(rows.places[rows.places >= 0]).astype(float)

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
            return arguments.positive("prior_scale", prior_scale)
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
        self._spread = pm.HalfNormal(f"{name}_amplitude_spread", _SPREAD) if self._partial else None

    def _amplitudes(self, prefix: str, count: int) -> Any:
        """A column of the amplitudes of some groups."""
        if self._spread is None:
            return self._amplitude
        return (
            self._amplitude
            * pt.exp(self._spread * pm.Normal(f"{prefix}_amplitude_z", shape=count))[:, None]
        )

    def _add_coefficients(self, fixed_sd: Any, scale: float) -> Any:
        name = self._name
        modes = self._modes
        lead = (len(self._levels),) if self._levels else ()
        free = modes.unpenalised.shape[1]
        self._polynomial_sd = pt.as_tensor(np.float64(scale)) if fixed_sd is None else fixed_sd
        if lead and free and fixed_sd is None:
            self._polynomial_sd = pm.HalfStudentT(
                f"{name}_polynomial_scale", nu=NU, sigma=scale, shape=free
            )
        parts = [
            (
                f"{name}_z",
                self._amplitudes(name, *lead) if lead else self._amplitude,
                modes.penalised,
                False,
            ),
            (
                f"{name}_polynomial_z",
                self._polynomial_sd,
                modes.unpenalised,
                fixed_sd is None and not lead,
            ),
        ]
        parts = [part for part in parts if part[2].size]
        self._blocks = [
            Block(label, sd, (*lead, columns.shape[1]), heavy)
            for label, sd, columns, heavy in parts
        ]
        registry(self._model).append(self._blocks)
        return sum(block.coef @ part[2].T for block, part in zip(self._blocks, parts, strict=True))

    def _from_prior(self, amplitude: Any, polynomial_sd: Any, normals: Any) -> Any:
        """The coefficients of new groups, with a row of `normals` for each."""
        flat, penalised = self._modes.unpenalised, self._modes.penalised
        return (polynomial_sd * normals[:, : flat.shape[1]]) @ flat.T + (
            amplitude * normals[:, flat.shape[1] :]
        ) @ penalised.T

    def _with_groups(self, groups: Any, count: int | None) -> tuple[Any, Any]:
        """The coefficients of all the groups needed, and the row of them for each label."""
        assert self._levels is not None
        if tensors.is_tensor(groups):
            known = self._levels.labels.to_numpy()
            order = np.argsort(known)
            codes = pt.as_tensor(order)[
                pt.minimum(pt.searchsorted(known[order], groups), len(known) - 1)
            ]
            return self.coef, _UNSEEN(codes, pt.all(pt.eq(pt.as_tensor(known)[codes], groups)))
        labels = self._labels([groups] * (count or 1) if np.ndim(groups) == 0 else groups, count)
        codes = self._levels.codes(labels)
        unseen = labels[codes >= len(self._levels)].unique()
        if len(fresh := [label for label in unseen if label not in self._new_groups]):
            prefix = f"{self._name}_new{len(self._new_groups)}"
            width = self._modes.unpenalised.shape[1] + self._modes.penalised.shape[1]
            with self._model:
                normals = pm.Normal(f"{prefix}_z", shape=(len(fresh), width))
                coef = self._from_prior(
                    self._amplitudes(prefix, len(fresh)), self._polynomial_sd, normals
                )
            self._new_groups |= {label: coef[k] for k, label in enumerate(fresh)}
        extra = [self._new_groups[label][None] for label in unseen]
        return pt.concatenate([self.coef, *extra]) if extra else self.coef, codes

    def __call__(self, x: Any, groups: Any = None, *, deriv: int = 0) -> Any:
        """Return the curve at x, as a tensor.

        Parameters
        ----------
        x
            Numbers, dates or a tensor. On an axis of dates, a tensor holds days since 1970.
        groups
            For a grouped spline, the label of each x, or one label for all. A new label gets a
            curve from the prior. A tensor may hold only labels that are known.
        deriv
            The order of the derivative.
        """
        space, axis = self.basis.space, self._setting.axis
        deriv = arguments.whole(
            f"For a basis of degree {self.basis.degree}, deriv", deriv, 0, self.basis.degree
        )
        if (groups is None) != (self._levels is None):
            raise ValueError("Call a grouped spline as f(x, groups), and any other as f(x).")
        if tensors.is_tensor(x):
            count, shape = None, x.shape
            columns, values = tensors.local(
                space.ppform, x.ravel().astype("float64") - axis.epoch_offset, deriv
            )
        else:
            numbers, shape = axis.read(x, "x")[1], np.shape(x)[:1]
            if np.isnan(numbers).any():
                raise ValueError("x has missing values. Leave those rows out of the model.")
            count = len(numbers)
            columns, values = space.ppform.local(numbers, deriv)
        if groups is None and count is not None and space.size <= _DENSE:
            curve = space.restrict(space.ppform.dense(columns, values)) @ self.coef
        else:
            coef, codes = (
                (self.coef, np.zeros(1, dtype=int))
                if groups is None
                else self._with_groups(groups, count)
            )
            if space.combination is not None:
                coef = coef @ space.expand(np.eye(space.size)).T
            curve = (coef.ravel()[columns + space.ppform.size * codes[:, None]] * values).sum(
                axis=1
            )
        return curve if np.ndim(x) == 1 else curve.reshape(shape)

    def posterior(self, idata: Any, group: Any = None, *, rng: Seed = 0) -> SampledCurve:
        """Return the curve's posterior, with the same calls as a result of `bayesspline.fit`.

        Parameters
        ----------
        idata
            The result of `pm.sample`, fresh or read from a file.
        group
            For a grouped spline, the label. A new one gets curves from the prior.
        rng
            The seed for a new group.
        """
        coef = tensors.draws_of(idata, self.coef.name)
        traces.check(idata, self.coef, self._signature, self._levels)
        if (group is None) != (self._levels is None):
            raise ValueError("Give group= for a grouped spline, and only for one.")
        scalars = {
            key: tensors.draws_of(idata, variable.name) for key, variable in self._scalars.items()
        }
        notes = self._notes(idata, coef, scalars["amplitude"])
        for note in notes:
            warnings.warn(note, stacklevel=2)
        if self._levels is not None:
            (code,) = self._levels.codes(read_labels([group], "group"))
            if code < len(self._levels):
                coef = coef[:, code]
            else:
                coef = self._new_curves(idata, scalars["amplitude"], np.random.default_rng(rng))
                notes.append(f"The group {group!r} is new, so its curve is drawn from the prior.")
        return SampledCurve(
            SampledDistribution(self.basis.ppform, self.basis.space.expand(coef.T)),
            self._setting,
            scalars,
            notes,
        )

    def _new_curves(self, idata: Any, amplitude: Floats, rng: np.random.Generator) -> Floats:
        (sd,) = tensors.over_draws([pt.atleast_1d(self._polynomial_sd)], self._model, idata)
        if self._spread is not None:
            amplitude = amplitude * np.exp(
                tensors.draws_of(idata, self._spread.name) * rng.standard_normal(len(amplitude))
            )
        width = self._modes.unpenalised.shape[1] + self._modes.penalised.shape[1]
        return self._from_prior(
            amplitude[:, None], sd, rng.standard_normal((len(amplitude), width))
        )

    def _notes(self, idata: Any, coef: Floats, amplitude: Floats) -> list[str]:
        notes = []
        stats = getattr(idata, "sample_stats", {})
        if "diverging" in stats and stats["diverging"].any() and not self._blocks[0].moved:
            notes.append(
                "The trace has divergences. If it was sampled without "
                "bayesspline.pymc.precondition(), call that before pm.sample()."
            )
        places = self.basis.ppform.distinct(self._setting.rows.points)
        if self.basis.n_basis < places and traces.is_cramped(self._modes, coef, amplitude):
            notes.append(
                f"The basis of {self._name!r} is too small: the curve uses nearly all of its "
                f"{self.basis.n_basis} functions. Give basis= with more."
            )
        return notes
