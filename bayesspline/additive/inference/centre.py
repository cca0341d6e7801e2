"""Finding the bulk of the hyperparameters' posterior, with the quadratics that go with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesspline.additive.design import Design
from bayesspline.additive.inference.approximation import Approximation
from bayesspline.arrays import Floats, Ints
from bayesspline.lanes import LANES
from bayesspline.progress import track
from bayesspline.terms.priors import Hyperparameter

_STEPS = 40
# Distances from the centre at which a slice is read: fine near it, for sharp posteriors.
_OFFSETS = 0.02 * np.sinh(np.linspace(-6.6, 6.6, 45))
_LOG_WIDTHS = np.log(np.gradient(_OFFSETS))
# The search ends when no hyperparameter moves by more than this many of its sds.
_SETTLED = 0.2


@dataclass(frozen=True)
class Slice:
    """The posterior of one scale, with the others at the centre, from one factorisation there.

    Each coefficient is taken to be independent of the rest, with a likelihood of its own that has
    a `precision` and a squared `score`. That gives the exact gradient at the centre, and nearly the
    whole slice, since a smooth's columns are orthogonal, and so are different groups'.

    Attributes
    ----------
    known, loadings
        Each coefficient's prior precision is known + loadings / scale^2.
    """

    scale: Hyperparameter
    precision: Floats
    score: Floats
    known: Floats
    loadings: Floats

    def __call__(self, theta: Floats) -> Floats:
        """The log density."""
        prior = self.known[:, None] + np.outer(self.loadings, self.scale.value(theta) ** -2)
        inverse = 1 / (prior + self.precision[:, None])
        log_likelihood = (np.log(prior * inverse).sum(axis=0) + self.score @ inverse) / 2
        return np.asarray(self.scale.log_prior(theta) + log_likelihood)


def _slices(
    design: Design, theta: Floats, mean: Floats, variances: Floats, noise: float
) -> dict[int, Slice]:
    """The slice of each of a design's scales whose coefficients have independent priors."""
    prior, found = design.marginal_precisions(theta[:, None])[:, 0], {}
    for k, (members, slots) in design.members.items():
        inverse, loadings = 1 / variances[members], design.loadings[slots, k]
        known = np.maximum(prior[slots] - loadings * design.scales[k].value(theta[k]) ** -2, 0)
        known[known < 1e-12 * prior[slots]] = 0
        score = (mean[members] * inverse) ** 2 / noise
        found[k] = Slice(
            design.scales[k], np.maximum(inverse - prior[slots], 0), score, known, loadings
        )
    return found


class _Normal:
    """A normal fitted by regression to the exact density of the hyperparameters with no `Slice`."""

    def __init__(self, places: Ints) -> None:
        count = len(places)
        self.places, self.root = places, 0.3 * np.eye(count)
        self._pairs = np.tril_indices(count)
        half = LANES * math.ceil((count + 1) * (count + 2) / LANES) // 2
        normals = np.random.default_rng(0).standard_normal((count, half))
        self._points = np.hstack([normals, -normals])
        products = self._points[self._pairs[0]] * self._points[self._pairs[1]]
        self._regression = np.linalg.pinv(np.vstack([np.ones(2 * half), self._points, products]).T)

    def step(self, approximation: Approximation, centre: Floats) -> Floats:
        """Refit around the centre, and return Newton's step."""
        count, theta = len(self.places), centre[:, None].repeat(self._points.shape[1], axis=1)
        theta[self.places] += self.root @ self._points
        heights = approximation.log_marginal(theta)
        finite = np.isfinite(heights)
        if not finite.all():
            self.root /= 2
            return np.zeros(count)
        coef, hessian = self._regression @ heights, np.zeros((count, count))
        hessian[self._pairs] = coef[count + 1 :]
        values, vectors = np.linalg.eigh(-hessian - hessian.T)
        turn = vectors / np.sqrt(np.maximum(np.abs(values), 0.3))
        step = self.root @ turn @ turn.T @ coef[1 : count + 1]
        # The points stay where a quadratic can hold, and keep their directions.
        values, vectors = np.linalg.eigh(self.root @ turn @ (self.root @ turn).T)
        self.root = vectors * np.sqrt(values.clip(1e-10, 1)) @ vectors.T
        return np.asarray(step / max(1.0, np.abs(step).max()))


@dataclass
class Centre:
    """A typical value of the hyperparameters, and what was found there.

    Attributes
    ----------
    covariance
        A rough one of theta.
    slices
        By the place in theta.
    modes, degrees
        Each predictor's coefficients, and their degrees of freedom.
    """

    theta: Floats
    covariance: Floats
    slices: dict[int, Slice]
    modes: list[Floats]
    degrees: list[Floats]


def find_centre(approximation: Approximation, start: Floats | None = None) -> Centre:
    """Move the hyperparameters to the middles of their slices, and the quadratics with them."""
    model, count = approximation.model, len(approximation.hyperparameters)
    theta = (
        np.array([one.start for one in approximation.hyperparameters]) if start is None else start
    )
    places: Sequence[Ints] = model.split(np.arange(count))
    sliced = [
        own[k] for design, own in zip(model.designs, places, strict=False) for k in design.members
    ]
    normal = _Normal(np.setdiff1d(np.arange(count), sliced))
    gains, last = np.ones(count), np.zeros(count)
    for _ in track(range(_STEPS), "Searching"):
        factors = [approximation.factors(k, theta[:, None]) for k in range(len(model.designs))]
        settled = True
        centre, step = Centre(theta, np.zeros((count, count)), {}, [], []), np.zeros(count)
        for number, (own, at) in enumerate(zip(factors, places, strict=False)):
            mean, (variances, degrees) = own.mean()[:, 0], own.variances_and_degrees()
            design, noise = (
                approximation.predictors[number].design,
                approximation.noise_variance(own),
            )
            slices = _slices(design, theta[at], mean, variances[:, 0], noise)
            centre.slices |= {at[k]: one for k, one in slices.items()}
            centre.modes.append(mean)
            centre.degrees.append(degrees[:, 0])
            settled &= approximation.adjust_priors(number, mean, degrees[:, 0])
        settled &= approximation.improve(theta[:, None], factors)
        if sliced:
            heights = (
                np.array([centre.slices[k](theta[k] + _OFFSETS) for k in sliced]) + _LOG_WIDTHS
            )
            shares = np.nan_to_num(np.exp(heights - heights.max(axis=1, keepdims=True)), nan=1.0)
            shares /= shares.sum(axis=1, keepdims=True)
            step[sliced] = shares @ _OFFSETS
            variances = shares @ _OFFSETS**2 - step[sliced] ** 2
            centre.covariance[sliced, sliced] = np.maximum(variances, 1e-6)
        if len(normal.places):
            step[normal.places] = normal.step(approximation, theta)
            centre.covariance[np.ix_(normal.places, normal.places)] = normal.root @ normal.root
        # Terms that can stand in for each other would take turns for ever.
        gains = np.where(step * last < -0.5 * last**2, gains / 2, np.minimum(1.3 * gains, 1))
        last = step
        step = gains * step.clip(-3, 3)
        if settled and (np.abs(step) <= _SETTLED * np.sqrt(centre.covariance.diagonal())).all():
            break
        theta = theta + step
    return centre
