"""A Gaussian approximation of a likelihood, as a chain of diagonal conditionals.

Coefficients come in blocks. Each block is rotated so that, with the later blocks integrated out
and the earlier ones given, both the likelihood's and the prior's precision are diagonal. Its
conditional mean and sd then follow any change in those precisions at little cost. A block of
per-group coefficients has a leading axis of groups, so cost is linear in their number.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesspline.arrays import Floats


def times(matrix: Any, vector: Any) -> Any:
    """A matrix times a vector, or stacks of them, for arrays or tensors."""
    return (
        matrix @ vector
        if matrix.ndim == 2 and vector.ndim == 1
        else (matrix * vector[..., None, :]).sum(axis=-1)
    )


@dataclass(frozen=True)
class Conditional:
    """One block, whose coefficients are ``rotation @ c``.

    The log likelihood of c is ``(pull - coupling @ earlier) . c - curvature . c**2 / 2``.
    """

    rotation: Floats
    curvature: Floats
    pull: Floats
    coupling: Floats


@dataclass(frozen=True)
class Quadratic:
    """A log likelihood's gradient and minus its Hessian, at the coefficients `centre`."""

    centre: Floats
    gradient: Floats
    precision: Floats

    def eliminate(self, root: Floats) -> tuple[Conditional, Quadratic]:
        """Integrate out the last coefficients, whose prior covariance is root @ root.T."""
        kept = slice(-root.shape[-1])
        last = slice(-root.shape[-1], None)
        own = root.mT @ self.precision[..., last, last] @ root
        values = np.diagonal(own, axis1=-2, axis2=-1)
        vectors = np.broadcast_to(np.eye(own.shape[-1]), own.shape)
        # A block that is diagonal already needs no rotation, which spares the sampler a product.
        sizes = np.sqrt(np.abs(values) + 1e-2)[..., None]
        if (np.abs(own * (1 - vectors)) / (sizes * sizes.mT)).sum(axis=-1).max() > 0.05:
            values, vectors = np.linalg.eigh(own)
        # Where the likelihood is not concave, the size of its curvature still gives the scale.
        rotation, curvature = root @ vectors, np.abs(values)
        coupling = rotation.mT @ self.precision[..., last, kept]
        here = times(vectors.mT @ np.linalg.inv(root), self.centre[..., last])
        slope = times(rotation.mT, self.gradient[..., last])
        pull = slope + curvature * here + times(coupling, self.centre[..., kept])
        passed = (coupling / (curvature + 1)[..., None]).mT
        rest = Quadratic(
            self.centre[..., kept],
            self.gradient[..., kept] - times(passed, slope - here),
            self.precision[..., kept, kept] - passed @ coupling,
        )
        return Conditional(rotation, curvature, pull, coupling), rest

    def chain(self, roots: Sequence[Floats]) -> tuple[list[Conditional], Quadratic]:
        """Integrate out the last blocks, and return their conditionals, first to last."""
        conditionals, rest = [], self
        for root in reversed(roots):
            conditional, rest = rest.eliminate(root)
            conditionals.append(conditional)
        return conditionals[::-1], rest
