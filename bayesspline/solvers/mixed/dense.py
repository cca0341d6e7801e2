"""The Gaussian system with no groups, one prior at a time. LAPACK is quickest for a large one."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from bayesspline.arrays import Floats
from bayesspline.progress import track
from bayesspline.solvers.mixed.system import GaussianSystem, Solved


class Dense(GaussianSystem):
    """A Cholesky factor of the whole precision."""

    def _factors(self, prior: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each prior the upper factor, which is NaN if there is none, and the products of y."""
        diagonal = np.diag_indices(len(prior))
        for k in track(range(prior.shape[1]), "Weighing"):
            shared = self.shared[..., k] if self.shared.ndim == 3 else self.shared
            precision = shared[:-1, :-1].copy()
            precision[diagonal] += prior[:, k]
            upper, failed = lapack.dpotrf(precision.T, overwrite_a=True)
            yield (upper * np.nan if failed else upper), shared[-1]

    def _solve(self, prior: Floats, rng: np.random.Generator | None) -> Solved:
        size, total = prior.shape
        log_det, squares = np.empty((2, total))
        draws = np.empty((0 if rng is None else size, 2, total)).swapaxes(0, 1)
        for k, (upper, products) in enumerate(self._factors(prior)):
            z = lapack.dtrtrs(upper, products[:-1], trans=1)[0]
            log_det[k], squares[k] = 2 * np.log(upper.diagonal()).sum(), products[-1] - z @ z
            if rng is not None:
                sides = np.column_stack([z, rng.standard_normal(size)])
                draws[..., k] = lapack.dtrtrs(upper, sides)[0].T
        return Solved(log_det, squares, draws)

    def variances(self, prior: Floats) -> Floats:
        inverses = (lapack.dtrtri(upper, overwrite_c=True)[0] for upper, _ in self._factors(prior))
        return np.column_stack([np.einsum("ij,ij->i", inverse, inverse) for inverse in inverses])
