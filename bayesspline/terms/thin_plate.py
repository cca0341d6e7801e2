"""Thin-plate splines of two columns (Duchon, 1977), on knots that are spread as the rows are."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.base import MAX_SIZE
from bayesspline.data import arguments
from bayesspline.terms.base import Setting, Values
from bayesspline.terms.priors import Prior, Scale
from bayesspline.terms.surface import Surface

_SIZE, _GROUP_SIZE = 50, 15
# About so many points place the knots, and say how large each function is.
_SAMPLE = 4000
# Margins whose ranges differ by this factor are unlikely to share a unit.
_UNLIKE = 20


def _raw(points: Floats, knots: Floats) -> Floats:
    """Columns of a plane, and then r^2 log r^2 for the distance r from each knot."""
    from scipy.spatial.distance import cdist

    squares = cdist(points, knots, "sqeuclidean")
    squares *= np.log(squares + 1e-300)
    return np.column_stack([np.ones(len(points)), points, squares])


def _place_knots(points: Floats, count: int) -> Floats:
    """Points that are each the farthest from those before, moved towards the rows by k-means."""
    from scipy.cluster.vq import kmeans2

    if count >= len(points):
        return points
    chosen, distances = [], np.sum(points**2, axis=1) + 1e6
    for _ in range(count):
        # Rounding keeps the choice among equal distances the same in any unit.
        chosen.append(points[distances.round(8).argmax()])
        distances = np.minimum(distances, np.sum((points - chosen[-1]) ** 2, axis=1))
    nudged = np.array(chosen) + 1e-6 * np.sin(np.arange(2 * count)).reshape(-1, 2)
    with warnings.catch_warnings(action="ignore"):  # An empty cluster keeps its knot.
        return np.asarray(kmeans2(points, nudged, 8, minit="matrix")[0])


@dataclass(frozen=True, eq=False)
class ThinPlate(Surface):
    """``s(x, z)``, whose penalty is the same in all directions.

    Attributes
    ----------
    origin, unit
        What standardises the points.
    functions
        Its columns, as combinations of a plane and of radial functions around the `knots`.
    """

    positional = ("x", "z")
    cramped = 0.65

    origin: Floats
    unit: float
    knots: Floats
    functions: Floats

    @classmethod
    def learn(cls, setting: Setting, *, n_basis: int | None = None) -> Self:
        size = None if n_basis is None else arguments.whole("n_basis", n_basis, 4, MAX_SIZE)
        return cls._learn(setting, {"n_basis": size})

    @classmethod
    def _fields(cls, points: Floats, shares: Floats, shared: dict[str, Any]) -> dict[str, Any]:
        setting, origin = shared["setting"], shares @ points
        unit = float(np.sqrt(shares @ np.sum((points - origin) ** 2, axis=1))) or 1.0
        points = (points - origin) / unit
        moments = points.T * shares @ points
        if len(points) < 4 or np.linalg.det(moments) < 1e-14:
            raise ValueError(
                f"The points of {setting.label} are too few, or lie on one line. For columns in "
                "different units, use te()."
            )
        first = _GROUP_SIZE if setting.grouped else _SIZE
        size = shared["options"]["n_basis"] or first * shared["growth"]
        some = np.random.default_rng(0).permutation(len(points))[: max(_SAMPLE, 5 * size)]
        knots = _place_knots(points[np.sort(some)], size)
        at_knots = _raw(knots, knots)
        # Radial functions have a finite penalty if their coefficients are orthogonal to a plane.
        free = np.linalg.qr(at_knots[:, :3], mode="complete")[0][:, 3:]
        values, vectors = np.linalg.eigh(free.T @ at_knots[:, 3:] @ free)
        kept = values > 1e-13 * values[-1]
        radial = free @ vectors[:, kept] / np.sqrt(values[kept])
        weighted = _raw(points[some], knots) * np.sqrt(shares[some, None] / shares[some].sum())
        bends = weighted[:, 3:] @ radial
        planes = np.linalg.lstsq(weighted[:, :3], bends)[0]
        bends -= weighted[:, :3] @ planes
        squares, turn = np.linalg.eigh(bends.T @ bends)
        penalised = np.vstack([-planes, radial]) @ turn[:, ::-1] / np.sqrt(squares.sum())
        if len(some) < len(points):
            parts = np.array_split(np.arange(len(points)), len(points) // _SAMPLE)
            penalised[0] -= sum(shares[k] @ _raw(points[k], knots) for k in parts) @ penalised
        plane = np.eye(len(penalised), 3) / np.sqrt([1, *moments.diagonal()])
        functions = np.hstack([plane[:, setting.center :], penalised])
        loadings = 1.0 * (np.arange(functions.shape[1]) >= 3 - setting.center)
        scale = Scale(f"{setting.label} amplitude", setting.prior_scale)
        prior = Prior.weak(np.ones(len(loadings))).with_scale(scale, loadings)
        own = {"origin": origin, "unit": unit, "knots": knots, "functions": functions}
        return {"prior": prior} | own

    @property
    def n_basis(self) -> int:
        return len(self.knots)

    def columns(self, values: Values) -> Floats:
        return _raw((values.x - self.origin) / self.unit, self.knots) @ self.functions

    @property
    def column_names(self) -> Sequence[str]:
        names = ["level", *(f"{x} slope" for x in self.x_labels)][self.setting.center :]
        return [*names, *super().column_names[len(names) :]]

    def notes(self, values: Values) -> Iterator[str]:
        spans = np.ptp(self.ranges, axis=0)
        if spans.max() > _UNLIKE * spans.min():
            yield (
                f"{self.label} measures distance in one unit, but one column spans "
                f"{spans.max() / spans.min():,.0f} times the other's range. If their units differ, "
                f"use te({', '.join(self.x_labels)})."
            )
