"""The solver for a curve in a basis, from rows that come in parts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats, Ints
from bayesspline.basis.penalties import Penalty
from bayesspline.basis.ppform import PPForm
from bayesspline.basis.spaces import FunctionSpace
from bayesspline.solvers.spectral.solver import Decomposed, decompose
from bayesspline.solvers.spectral.spectrum import triangle
from bayesspline.solvers.spectral.triangles import piece_triangles, reduce_rows

# The test of the basis's size sets it against polynomials on this many parts of each interval.
_PARTS = 4


def finer_pieces(ppform: PPForm) -> PPForm:
    """Separate polynomials on equal parts of a pp-form's intervals."""
    breaks = np.unique(np.linspace(ppform.breaks[:-1], ppform.breaks[1:], _PARTS + 1))
    return FunctionSpace.of_pieces(breaks, ppform.degree).ppform


class SufficientStatistics(NamedTuple):
    """All that a fit needs of some rows. Its size does not depend on their number.

    Attributes
    ----------
    rows, unweighted
        As `reduce_rows` gives them, with the weights and without.
    pieces, counts
        As `piece_triangles` gives them, for `finer_pieces`.
    """

    rows: Floats
    unweighted: Floats
    pieces: Floats
    counts: Ints

    @classmethod
    def of(cls, ppform: PPForm, x: Floats, y: Floats, weights: Floats) -> SufficientStatistics:
        """Reduce rows that are sorted by x."""
        rows, unweighted = (
            reduce_rows(ppform, piece_triangles(ppform, x, y, w)[0])
            for w in (weights, np.ones(len(x)))
        )
        order = slice(None) if ppform.period is None else np.argsort(x := ppform.wrap(x))
        return cls(
            rows,
            unweighted,
            *piece_triangles(finer_pieces(ppform), x[order], y[order], weights[order]),
        )

    @classmethod
    def merge(cls, parts: Sequence[SufficientStatistics]) -> SufficientStatistics:
        """The sums of all the parts' rows."""
        rows, unweighted, pieces, counts = zip(*parts, strict=True)
        return cls(
            triangle(np.vstack(rows)),
            triangle(np.vstack(unweighted)),
            np.linalg.qr(np.concatenate(pieces, axis=1), mode="r"),
            np.sum(counts, axis=0),
        )


class PartitionedSpectral(Decomposed):
    """`Spectral` without the rows. `distinct` is the number of distinct x."""

    def __init__(
        self,
        sums: SufficientStatistics,
        space: FunctionSpace,
        penalty: Penalty | None,
        distinct: int,
    ) -> None:
        super().__init__(space, penalty, decompose(space, penalty, sums.rows, distinct))
        self._sums, self._penalty, self._distinct = sums, penalty, distinct

    def null_log_det(self, weights: None) -> float:
        """As `Solver.null_log_det`, with a weight of one for each row."""
        return decompose(
            self.space, self._penalty, self._sums.unweighted, self._distinct
        ).null_log_det

    def misfit(self) -> tuple[Floats, Ints]:
        """`piece_triangles` of the least-squares residuals, on `finer_pieces`."""
        finer, pieces = finer_pieces(self.ppform), self._sums.pieces.copy()
        origins, widths = finer.origins[1:-1], finer.widths[1:-1]
        least_squares = self.polynomial(np.array([-np.inf]), np.ones(1))
        powers = np.arange(finer.degree + 1)
        taylor = np.column_stack([least_squares(origins, k) for k in powers.tolist()])
        taylor *= widths[:, None] ** powers / np.cumprod(np.maximum(powers, 1))
        pieces[..., -1] -= np.einsum("pij,pj->pi", pieces[..., :-1], taylor)
        return pieces, self._sums.counts
