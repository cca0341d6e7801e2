"""A Gaussian approximation of a model's likelihood in its spline coefficients.

The centre is found by EM. A Newton step moves the coefficients and the *linear* parameters: the
model's other unconstrained ones, such as an intercept. The rest, such as amplitudes and sigma,
then maximise the log density averaged over a few draws of those. The result only chooses
coordinates, so it need not be precise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from scipy.optimize import minimize

from bayesspline.arrays import Floats
from bayesspline.progress import track
from bayesspline.pymc import tensors
from bayesspline.pymc.prior import CoefficientPrior
from bayesspline.solvers.mixed.conditionals import Conditional, Quadratic, times

_ROUNDS = 20
_PAIRS = 2
# The most linear parameters in the Newton step, since each costs a gradient.
_MOST_LINEAR = 100
_VAGUE = 1e-6
# The step, in conditional sds, over which a change in curvature is measured.
_PROBE = 0.3


@dataclass(frozen=True, eq=False)
class Part:
    """Block `number` of a model's variable, with its sd."""

    variable: Any
    number: int
    prior: CoefficientPrior
    sd: Any

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its modes."""
        return *self.prior.lead, self.prior.blocks[self.number].width


class Laplace:
    """The approximation for a model whose blocks are in the centred form.

    Attributes
    ----------
    roots
        The Cholesky factor of each block's prior covariance at the centre.
    """

    def __init__(self, model: pm.Model, splines: Sequence[Sequence[Part]]) -> None:
        self._grouped = [spline for spline in splines if len(spline[0].shape) > 1]
        self._single = [spline for spline in splines if len(spline[0].shape) == 1]
        start = tensors.initial_point(model)
        own = [spline[0].variable for spline in splines]
        self._point = np.concatenate(
            [np.ravel(start[value.name]) for value in model.value_vars]
        ).astype(float)
        ends = np.cumsum([start[value.name].size for value in model.value_vars])
        self._places = {
            rv: np.arange(end - start[value.name].size, end).reshape(start[value.name].shape)
            for rv, value, end in zip(model.free_RVs, model.value_vars, ends, strict=True)
        }
        self._places |= {
            block: block.prior.split(self._places[block.variable])[block.number]
            for block in self.blocks
        }
        others = [rv for rv in model.free_RVs if rv not in own and rv.dtype.startswith("float")]
        self._sort_parameters(model, others, own)
        self._compile(model, own)
        # Finite differences need longer steps in single precision.
        self._step = 3e-2 if pytensor.config.floatX == "float32" else 1e-4
        self._steps = np.full(len(self._point), self._step / 100)
        # A prior that depends on another spline could make two follow each other.
        self._linked = bool(set(own) & set(ancestors([block.sd for block in self.blocks])))
        self._find_roots()
        for block in self.blocks:
            self._steps[self._places[block]] *= self.prior_sds(block)

    @property
    def _shared(self) -> list[Part]:
        return [block for spline in self._single for block in spline]

    @property
    def splines(self) -> list[Sequence[Part]]:
        """Each variable's blocks, after those that they are conditioned on."""
        return [*self._single, *self._grouped]

    def centre(self, part: Any) -> Floats:
        """A block's modes at the centre, or a variable's value as a vector."""
        places = self._places[part]
        return np.asarray(self._point[places if isinstance(part, Part) else places.ravel()])

    @property
    def blocks(self) -> list[Part]:
        """Every block, each after those that it is conditioned on."""
        return self._shared + [block for spline in self._grouped for block in spline]

    def _sort_parameters(self, model: pm.Model, others: list[Any], own: list[Any]) -> None:
        scales = set(ancestors([block.sd for block in self.blocks]))
        # A block may depend only on variables that do not depend on it, nor set a prior's scale.
        usable = [rv for rv in others if rv not in scales and not set(own) & set(ancestors([rv]))]
        self._linear: list[Any] = []
        for rv in sorted(usable, key=lambda rv: self._places[rv].size):
            if (
                model.rvs_to_transforms[rv] is None
                and sum(self.widths([*self._linear, rv])) <= _MOST_LINEAR
            ):
                self._linear.append(rv)
        rest = [rv for rv in others if rv not in self._linear]
        self._rest = self._indices(rest)
        self._noises = [
            rv
            for rv in rest
            if self._places[rv].size == 1
            and model.rvs_to_transforms[rv] is not None
            and not set(own) & set(ancestors([rv]))
        ]

    def _compile(self, model: pm.Model, own: list[Any]) -> None:
        point, with_prior = pt.dvector(), pt.dscalar()
        terms = dict(zip(model.basic_RVs + model.potentials, model.logp(sum=False), strict=True))
        total: Any = sum(
            tensors.plain(term).sum() * (with_prior if rv in own else 1)
            for rv, term in terms.items()
        )
        parts = {
            value: value.type.filter_variable(
                pt.specify_shape(
                    point[places.flat[0] : places.flat[-1] + 1].reshape(places.shape), places.shape
                ).astype(value.dtype)
            )
            for value, places in (
                (model.rvs_to_values[rv], self._places[rv]) for rv in model.free_RVs
            )
        }
        self._compiled_blocks = self.blocks
        sds = model.replace_rvs_by_values([block.sd for block in self.blocks])
        total, *sds = pytensor.graph.graph_replace([total, *sds], parts, strict=False)
        self._density = pm.compile(
            [point, with_prior], [total, pt.grad(total, point)], mode=tensors.INTERPRETED
        )
        self._sds = pm.compile([point], sds, mode=tensors.INTERPRETED, on_unused_input="ignore")

    def _find_roots(self) -> None:
        self.roots = {
            block: block.prior.blocks[block.number].root(sd, self.centre(block))
            for block, sd in zip(self._compiled_blocks, self._sds(self._point), strict=True)
        }

    def prior_sds(self, block: Part) -> Floats:
        """Those of a block's modes, at the centre."""
        return np.asarray(np.linalg.norm(self.roots[block], axis=-1))

    def _indices(self, parts: Sequence[Any]) -> np.ndarray:
        return np.concatenate(
            [np.empty(0, dtype=np.intp), *(self._places[part].ravel() for part in parts)]
        )

    def widths(self, parts: Sequence[Any]) -> list[int]:
        """The number of coefficients that each block or variable adds to a conditional."""
        return [
            part.shape[-1] if isinstance(part, Part) else self._places[part].size for part in parts
        ]

    def earlier(self, block: Part) -> list[Any]:
        """The variables and blocks on which a block is conditioned."""
        own = next((spline for spline in self._grouped if block in spline), [])
        chain = [*self._linear, *self._shared, *own]
        return chain[: next(k for k, part in enumerate(chain) if part is block)]

    def couplings(
        self, block: Part, conditionals: dict[Any, Conditional]
    ) -> Iterator[tuple[Any, Floats, bool]]:
        """Each earlier part, its coupling to a block, and whether that matters."""
        conditional, earlier = conditionals[block], self.earlier(block)
        matrices = np.split(
            conditional.coupling, np.cumsum(self.widths(earlier), dtype=int), axis=-1
        )
        for part, matrix in zip(earlier, matrices, strict=False):
            matters = True
            if isinstance(part, Part):  # Compare one prior sd of it with this block's own sd.
                reach = times(np.abs(matrix), self.prior_sds(part)) / np.sqrt(
                    conditional.curvature + 1
                )
                matters = bool(reach.max() > 0.02) and not self._linked
            yield part, np.ascontiguousarray(matrix), matters

    def _curvature(self, places: np.ndarray, gradient: Floats) -> Floats:
        """Minus the change in the gradient when the coefficients at `places` all move."""
        moved = self._point.copy()
        step = float(np.median(self._steps[places]))
        moved[places] += step
        return (gradient - self._density(moved, 0.0)[1]) / step

    def conditionals(self) -> dict[Any, Conditional]:
        """Each block given the earlier ones, at the centre. None keys the linear parameters."""
        point = self._point
        shared = self._indices([*self._linear, *self._shared])
        self._find_roots()
        gradient = self._density(point, 0.0)[1]
        rows = np.array([self._curvature(np.array([place]), gradient) for place in shared]).reshape(
            len(shared), len(point)
        )
        if not np.isfinite(rows).all() or not np.isfinite(gradient).all():
            raise FloatingPointError("its log density has no finite gradient at the starting point")
        slope, precision = gradient[shared], (rows[:, shared] + rows[:, shared].T) / 2
        found: dict[Any, Conditional] = {}
        self._rescale(shared, np.diag(precision))
        for spline in self._grouped:
            conditionals, rest = self._group_quadratic(spline, shared, rows, gradient).chain(
                [self.roots[block] for block in spline]
            )
            found |= dict(zip(spline, conditionals, strict=True))
            slope = slope + rest.gradient.sum(axis=0)
            precision = precision + rest.precision.sum(axis=0)
        roots = [self.roots[block] for block in self._shared]
        width = sum(self.widths(self._linear))
        keys: list[Any] = self._shared
        if width:
            # The linear parameters' priors count as likelihood here, so they get a nearly flat one.
            vague = _VAGUE**2 * np.maximum(np.abs(np.diag(precision)[:width]), 1e-100)
            slope[:width] += vague * point[shared[:width]]
            keys, roots = [None, *keys], [np.diag(vague**-0.5), *roots]
        conditionals, _ = Quadratic(point[shared], slope, precision).chain(roots)
        return found | dict(zip(keys, conditionals, strict=True))

    def _rescale(self, places: np.ndarray, curvature: Floats) -> None:
        """Keep the steps of the finite differences well below a conditional sd."""
        sharp = np.abs(curvature) > 0
        self._steps[places[sharp]] = np.minimum(
            self._step * np.abs(curvature[sharp]) ** -0.5, 100 * self._steps[places[sharp]]
        )

    def _group_quadratic(
        self, spline: Sequence[Part], shared: np.ndarray, rows: Floats, gradient: Floats
    ) -> Quadratic:
        """Each group's part of the likelihood. Groups do not interact, so all move at once."""
        places = np.hstack([self._places[block] for block in spline])
        own = np.stack([self._curvature(column, gradient)[places] for column in places.T], axis=1)
        cross, count = np.moveaxis(rows[:, places], 0, 1), len(places)
        precision = np.block(
            [[np.zeros((count, len(shared), len(shared))), cross], [cross.mT, (own + own.mT) / 2]]
        )
        centre = np.hstack([np.tile(self._point[shared], (count, 1)), self._point[places]])
        return Quadratic(
            centre, np.hstack([np.zeros((count, len(shared))), gradient[places]]), precision
        )

    def _draw(self, conditionals: dict[Any, Conditional], normals: Floats) -> Floats:
        """The point at which the conditionals' standardised coefficients are `normals`."""
        point = self._point.copy()
        keys: list[Any] = [None, *self.blocks] if self._linear else self.blocks
        for key in keys:
            conditional = conditionals[key]
            places = self._indices(self._linear) if key is None else self._places[key]
            values = [
                point[self._places[part]]
                if isinstance(part, Part)
                else point[self._places[part]].ravel()
                for part in (self.earlier(key) if key else [])
            ]
            lead = places.shape[:-1]
            earlier = np.concatenate(
                [np.empty((*lead, 0)), *(np.broadcast_to(v, (*lead, v.shape[-1])) for v in values)],
                axis=-1,
            )
            precision = conditional.curvature + 1
            rotated = (
                conditional.pull - times(conditional.coupling, earlier)
            ) / precision + normals[places] / np.sqrt(precision)
            point[places] = times(conditional.rotation, rotated)
        return point

    def _newton(self) -> tuple[dict[Any, Conditional], float]:
        """Take a damped step. Return the conditionals before it, and the gain in log density."""
        conditionals = self.conditionals()
        before = self._density(self._point, 1.0)[0]
        step = self._draw(conditionals, np.zeros(len(self._point))) - self._point
        for _ in range(40):
            if (after := self._density(self._point + step, 1.0)[0]) >= before:
                self._point = self._point + step
                return conditionals, float(after - before)
            step /= 2
        return conditionals, 0.0

    def converge(self) -> None:
        """Move the centre to the bulk of the posterior."""
        normals = np.random.default_rng(0).standard_normal((_PAIRS, len(self._point)))
        for _ in track(range(_ROUNDS), "Preconditioning"):
            conditionals, gain = self._newton()
            middle = self._draw(conditionals, 0 * normals[0])
            shifts = [self._draw(conditionals, row) - middle for row in normals]
            gain += self._maximise(
                [self._point + sign * shift for shift in shifts for sign in (1, -1)]
            )
            if gain < 0.1:
                break
        # A curve that sets the noise goes first, so that the others can follow it.
        conditionals = self.conditionals()
        moves = [self._move(conditionals, spline[-1], 0) for spline in self._single]
        slopes = [self._log_slope(move) for move in moves]
        influence = [
            sum(abs(slope @ move) for other, slope in enumerate(slopes) if other != k)
            for k, move in enumerate(moves)
        ]
        self._single = [
            self._single[k] for k in np.argsort(-np.array(influence).round(2), kind="stable")
        ]

    def _maximise(self, points: list[Floats]) -> float:
        """Move the remaining parameters, and return the gain in the mean log density."""

        def cost(values: Floats) -> tuple[float, Floats]:
            for point in points:
                point[self._rest] = values
            densities, gradients = zip(
                *(self._density(point, 1.0) for point in points), strict=True
            )
            total = -np.mean(densities)
            gradient = -np.mean(gradients, axis=0)[self._rest]
            return (
                (total, gradient)
                if np.isfinite(total + gradient.sum())
                else (1e100, np.zeros(len(values)))
            )

        if not len(self._rest):
            return 0.0
        start = self._point[self._rest]
        before = cost(start)[0]
        best = minimize(
            cost, start, jac=True, method="L-BFGS-B", options={"maxfun": 12, "gtol": 0.1}
        )
        self._point[self._rest] = best.x
        return float(before - best.fun)

    def _move(self, conditionals: dict[Any, Conditional], block: Part, index: int) -> Floats:
        """One conditional sd along a coordinate of a block, with the later blocks following."""
        normals = np.zeros(len(self._point))
        middle = self._draw(conditionals, normals)
        normals[self._places[block][..., index]] = 1.0
        return self._draw(conditionals, normals) - middle

    def _log_slope(self, move: Floats) -> Floats:
        """The gradient of the log of the likelihood's curvature along a move, if it has any."""
        ahead, here, behind = (
            self._density(self._point + sign * _PROBE * move, 0.0)[1] for sign in (1, 0, -1)
        )
        curvature = (behind - ahead) @ move / (2 * _PROBE)
        slope = (2 * here - ahead - behind) / (_PROBE**2 * curvature)
        return slope if curvature > 1e-4 and np.isfinite(slope).all() else np.zeros(len(move))

    def sensitivities(self, conditionals: dict[Any, Conditional]) -> dict[Part, dict[Any, Floats]]:
        """What scales each block's curvature: noise parameters, and earlier curves.

        Each comes with the slopes in it of the log curvatures.
        """
        found: dict[Part, dict[Any, Floats]] = {}
        moves = {
            block: np.array([self._move(conditionals, block, k) for k in range(block.shape[-1])])
            for block in self.blocks
        }
        for spline in self.splines:
            curves = (
                self._shared[: self._shared.index(spline[0])]
                if spline in self._single
                else self._shared
            )
            for block in spline:
                slopes = np.array([self._log_slope(move) for move in moves[block]])
                found[block] = {}
                for part in self._noises if self._linked else [*self._noises, *curves]:
                    places = self._places[part].ravel()
                    # The change over one posterior sd, which for a noise parameter is below 0.3.
                    steps = moves[part][:, places] if part in curves else np.full((1, 1), 0.3)
                    effect = np.linalg.norm(slopes[:, places] @ steps.T, axis=1, keepdims=True)
                    if effect.max() > 0.05:
                        found[block][part] = _levelled(slopes[:, places] / np.maximum(effect, 1))
        return found


def _levelled(slopes: Floats) -> Floats:
    """A Gaussian sigma has the same slope for every mode that the data see, so give it to all."""
    seen = slopes[slopes != 0]
    alike = slopes.shape[1] == 1 and np.ptp(seen) < 0.1
    return np.full_like(slopes, np.median(seen)) if alike else slopes
