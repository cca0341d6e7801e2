"""The distributions of the curve, of new rows and of the noise's sd, given what was learnt."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesspline.arrays import Floats, weigh
from bayesspline.curves import student
from bayesspline.curves.distribution import Mixture, NewRows
from bayesspline.curves.sampled import SampledSpline
from bayesspline.learning.learnt import Learnt
from bayesspline.progress import slices
from bayesspline.solvers.base import CHUNK
from bayesspline.solvers.varying.noise import NewNoise
from bayesspline.solvers.varying.process import VaryingProcess

_PIECES = 512


@dataclass(frozen=True)
class LearntMixture(Mixture):
    """A `Mixture` whose new rows have the local sd, and noise like their neighbours'."""

    process: VaryingProcess
    components: Learnt

    def limits(self, points: Floats, deriv: int, tail: float, new: NewRows | None) -> Floats:
        if new is None:
            return super().limits(points, deriv, tail, new)
        learnt, out = self.components, np.empty((3, len(new.place)))
        (variances, dof), (multiples, shares) = learnt.noise_variance, learnt.noise.mixture()
        weights = np.outer(shares, learnt.weights).ravel()
        for where, mean, curve, noise in self.process.predictions(
            points[new.place], new.variance, learnt.rho
        ):
            out[0, where] = weigh(mean, learnt.weights)
            for rows in slices(len(mean), 4 * CHUNK // len(weights)):
                scales = np.sqrt(
                    (curve[rows, None] + multiples[:, None] * noise[rows, None]) * variances
                )
                parts = np.tile(mean[rows], len(shares)), scales.reshape(len(scales), -1), weights
                out[1:, where][:, rows] = student.limits(*parts, dof, tail)
        return self.restore(out, 0)

    def sample_rows(
        self, points: Floats, new: NewRows, size: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Stream joint draws of new rows, each batch as (rows, draws)."""
        noise = NewNoise(self.process.series, points[new.place])
        y = self.process.series.y[noise.neighbours, None] * self.scale + self.offset
        x = self.process.series.x[noise.neighbours]
        needed, place = np.unique(np.append(points[new.place], x), return_inverse=True)
        for curves, sigma, node in self.sample(needed, 0, size, rng):
            at_rows, at_neighbours = np.split(curves[place], [len(new.place)])
            shocks = sigma * self.components.noise.draw((2, *at_rows.shape), rng)
            drawn = noise.draw(self.process.shapes.take(node), y - at_neighbours, shocks)
            yield at_rows + np.sqrt(new.variance[:, None]) * drawn


def noise_spline(learnt: Learnt, unit: float, size: int) -> SampledSpline:
    """About `size` draws of the noise's sd, linear on short pieces."""
    nodes, (variances, dof) = learnt.series.nodes, learnt.noise_variance
    places = np.linspace(0, len(nodes) - 1, _PIECES + 1)
    points = np.unique(np.interp(places, np.arange(len(nodes)), nodes))
    sd = unit * learnt.process.noise_sd(points) * np.sqrt(variances)
    sd = np.repeat(sd, size // len(variances), axis=1)
    return SampledSpline.through(
        points, sd * student.draw_scales(dof, sd.shape[1], np.random.default_rng(0))
    )
