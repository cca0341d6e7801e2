"""`fit`: from the user's columns to a posterior."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis, bind, check_basis
from bayesspline.basis.penalties import Difference
from bayesspline.data import arguments
from bayesspline.data.columns import is_partitioned
from bayesspline.data.observations import Observations, Rows
from bayesspline.learning.choice import choose_what_settles
from bayesspline.learning.request import TEXTBOOK, Request
from bayesspline.learning.robust import resist_outliers, within_reach
from bayesspline.single.learnt import LearntPosterior
from bayesspline.single.posterior import Posterior
from bayesspline.smoothing import selection
from bayesspline.smoothing.distributions import is_distribution
from bayesspline.smoothing.lam import (
    ChosenSmoothing,
    FixedSmoothing,
    IntegratedSmoothing,
    MarginalLikelihood,
    Smoothing,
    check_lam,
)
from bayesspline.smoothing.noise import InverseGammaVariance, Noise
from bayesspline.smoothing.priors import DefaultPrior, DfPrior, LamPrior
from bayesspline.solvers.spectral.partitioned import PartitionedSpectral, SufficientStatistics
from bayesspline.solvers.spectral.solver import Spectral
from bayesspline.solvers.spectral.spectrum import UndeterminedError
from bayesspline.solvers.statespace.solver import StateSpace


def fit(
    x: Any,
    y: Any,
    *,
    data: Any = None,
    weights: Any = None,
    basis: Basis | None = None,
    penalty: int | Difference | None = None,
    lam: Any = None,
    df: Any = None,
    sigma: float | InverseGammaVariance | None = None,
    noise: str | Sequence[str] = "auto",
    adaptive: bool | str = "auto",
) -> Posterior:
    """Fit a Bayesian smoothing spline, in linear time and without MCMC.

    Where the data call for it, the noise's sd and lam change with x, and the noise is serially
    correlated. Otherwise, and whenever `basis`, `lam`, `df` or `sigma` is given, the model is the
    textbook one: given lam, the mean minimises sum w (y - f)^2 + lam * integral (f^(m))^2.

    Parameters
    ----------
    x, y
        Columns of equal length, or the names of columns of `data`. x may be unsorted or tied,
        and may hold dates or durations, which count in days. Rows with a missing value are
        left out.
    data
        A pandas or polars data frame, or a dict of columns. A Dask data frame needs a `basis`,
        and is read one partition at a time.
    weights
        Relative precisions, or the name of their column: row i has variance sigma^2 / weights[i].
    basis
        None for a knot at every distinct x, or a basis such as ``BSpline(n_basis=40)``.
    penalty
        m, the derivative that is penalised: 1, 2 (the cubic spline, and the default) or 3. A
        basis allows any m up to its degree, or a `Difference`; below degree 3 its default is 1.
    lam
        None for the default prior, which is free of units. A number from 0 to inf fixes lam,
        and with a basis 0 is least squares.
        "gcv", "loocv" and "reml" fix it at that criterion's global optimum.
        A frozen SciPy distribution or a PyMC ``.dist()`` is its prior.
    df
        Instead of `lam`: a number that fixes the trace of the smoother, or a prior on it.
    sigma
        None if the noise's sd is unknown, a number if it is known, or an `InverseGammaVariance`.
    noise
        "auto" for what the data call for, or "constant" for independent noise of one sd. Or one or
        a list of "varying" (the sd changes with x), "correlated" (serially, in x) and "student_t".
        The last resists outliers, which makes the curve a centre and not a mean.
    adaptive
        Whether lam changes with x, or "auto" for where the data call for it.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> post = fit([1, 2, 3, 4, 5, 6], [1.1, 3.9, 9.2, 15.8, 25.1, 36.0])
    >>> post.mean([2.5, 3.5]).round()
    array([ 6., 12.])
    """
    request = Request.read(noise, adaptive, basis=basis, lam=lam, df=df, sigma=sigma)
    if is_partitioned(data):
        return _fit_partitions(data, (x, y, weights), basis, penalty, lam, df, sigma)
    observations = Observations(Rows.read(x, y, weights, data))
    return fit_observations(observations, basis, penalty, lam, df, sigma, request)


def fit_observations(
    observations: Observations,
    basis: Any,
    penalty: Any,
    lam: Any,
    df: Any = None,
    sigma: Any = None,
    request: Request = TEXTBOOK,
) -> Posterior:
    """`fit`, for rows that are already read."""
    read = within_reach(observations) if request.robust else observations
    solver, bound = make_solver(read, basis, penalty, lam)
    textbook = smooth(MarginalLikelihood(read, solver, sigma), lam, df)
    if request.robust:
        post: Posterior = LearntPosterior(*resist_outliers(textbook, request))
    elif request != TEXTBOOK and (learnt := choose_what_settles(textbook, request)) is not None:
        post = LearntPosterior(textbook, learnt.with_own_rows_left_out(read))
    else:
        post = Posterior(textbook, bound)
    post._arguments = {"basis": basis, "penalty": penalty, "lam": lam, "df": df, "sigma": sigma}
    post._arguments["request"] = request
    return post


def make_solver(
    data: Observations, basis: Any, penalty: Any, lam: Any
) -> tuple[StateSpace | Spectral, Basis | None]:
    """The solver that `fit`'s arguments ask for, and the basis with its knots."""
    if basis is None:
        return StateSpace(data.x, data.y, data.weights, state_order(penalty, len(data.x))), None
    with _bound(basis, data, penalty, lam) as basis:
        return Spectral(data.x, data.y, data.weights, basis.space, basis.penalty), basis


def _fit_partitions(
    frame: Any, names: tuple[Any, Any, Any], basis: Any, penalty: Any, lam: Any, df: Any, sigma: Any
) -> Posterior:
    """`fit` for a Dask data frame: one pass to place the knots, and one to reduce the rows."""
    from bayesspline.data.partitions import Partitions

    if basis is None:
        raise ValueError(
            "A Dask data frame needs a basis, such as basis=BSpline(n_basis=100): a knot at every "
            "x needs all the rows in memory. If they fit there, pass data.compute()."
        )
    # Mistakes in the arguments should not wait for a pass over the data.
    check_basis(basis, penalty, _least_squares(lam))
    Noise.read(sigma, 1, sigma if arguments.is_number(sigma) else 1.0)
    _check_smoothing(lam, df)
    if isinstance(lam, str) and lam.lower() == "loocv":
        raise ValueError('lam="loocv" needs the rows, which a Dask fit does not keep. Use "gcv".')
    data = Partitions(frame, *names)
    with _bound(basis, data, penalty, lam) as basis:
        sums = data.gather(
            partial(SufficientStatistics.of, basis.ppform), SufficientStatistics.merge
        )
        solver = PartitionedSpectral(sums, basis.space, basis.penalty, data.distinct)
    return Posterior(smooth(MarginalLikelihood(data, solver, sigma), lam, df), basis)


def _least_squares(lam: Any) -> bool:
    return arguments.is_number(lam) and lam == 0


@contextmanager
def _bound(basis: Any, data: Any, penalty: Any, lam: Any) -> Iterator[Basis]:
    """The basis with its knots, for a solver whose failure is then explained."""
    bound = bind(basis, data.x, data.axis, penalty, _least_squares(lam))
    try:
        yield bound
    except UndeterminedError as error:
        raise ValueError(_why_undetermined(bound, data.x, error.direction)) from None


def state_order(penalty: Any, distinct: int = 3) -> int:
    """Check the argument `penalty` of a fit with a knot at every x."""
    if isinstance(penalty, Difference):
        raise ValueError("A Difference penalty needs a basis, such as basis=BSpline(n_basis=20).")
    order = 2 if penalty is None else arguments.whole("penalty", penalty, 1, 3)
    if distinct < order:
        raise ValueError("penalty=3 needs at least 3 distinct x, but there are 2. Use penalty=2.")
    return order


def _why_undetermined(basis: Basis, x: Floats, direction: Floats) -> str:
    """Name the interval in which the data leave the curve most free."""
    ppform = basis.ppform
    breaks = ppform.breaks
    counts = np.histogram(np.unique(ppform.wrap(x)), breaks)[0]
    probes = np.linspace(breaks[:-1], breaks[1:], 9)[1:-1].T
    freedom = (
        np.abs(ppform.evaluate(probes.ravel(), basis.space.expand(direction)[:, None]))
        .reshape(probes.shape)
        .max(axis=1)
    )
    worst = int(np.argmax(freedom * np.where(counts == 0, 1e6, 1.0)))
    a, b = (
        f"{end:.6g}" if isinstance(end, float) else end
        for end in basis.axis.restore(breaks[worst : worst + 2])
    )
    holds = f"has only {counts[worst]} distinct x" if counts[worst] else "is empty"
    remedy = "a positive lam, " if basis.penalty is None and basis.degree > 0 else ""
    return (
        f"The data do not determine the curve in {basis!r}: the interval [{a}, {b}) {holds}. "
        f"Use {remedy}fewer functions or other knots."
    )


def _check_smoothing(lam: Any, df: Any) -> None:
    """Check as much of the arguments `lam` and `df` as does not depend on the data."""
    if lam is not None and df is not None:
        raise ValueError("lam and df set the same thing. Give only one of them.")
    if isinstance(lam, str):
        arguments.one_of("lam", lam.lower(), selection.CRITERIA)
    elif lam is not None and not is_distribution(lam):
        check_lam(lam)


def smooth(model: MarginalLikelihood, lam: Any, df: Any) -> Smoothing:
    """Fix lam or integrate over it, as the arguments `lam` and `df` ask."""
    _check_smoothing(lam, df)
    solver = model.solver
    if is_distribution(lam):
        return IntegratedSmoothing(model, LamPrior(lam, solver, model.log_unit))
    if is_distribution(df):
        return IntegratedSmoothing(model, DfPrior(df, solver))
    if df is not None:
        return FixedSmoothing(model, model.rho_at_df(df), "fixed by df")
    if lam is None:
        return IntegratedSmoothing(model, DefaultPrior(solver, model.observations.count))
    if isinstance(lam, str):
        return ChosenSmoothing(
            model, selection.choose(model, lam.lower()), f"chosen by {lam.upper()}"
        )
    return FixedSmoothing(model, model.rho_at_lam(lam), "fixed", float(lam))
