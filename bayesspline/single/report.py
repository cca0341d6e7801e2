"""What the summary of a fit says."""

import math
from collections.abc import Mapping

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.basis.base import Basis
from bayesspline.curves.marginals import Marginal
from bayesspline.curves.summary import Summary, tabulate
from bayesspline.learning.learnt import Learnt
from bayesspline.learning.parts import Correlation, NoiseWalk, RoughnessWalk
from bayesspline.single import adequacy
from bayesspline.smoothing.lam import ChosenSmoothing, IntegratedSmoothing, Smoothing
from bayesspline.solvers.spectral.partitioned import PartitionedSpectral

_NAMES = {1: "linear", 2: "cubic", 3: "quintic"}
_NOISELESS = "y lies exactly on a curve with no penalty, so sigma is 0 and lam is not identified."
_LEAST_MODE_MASS = 1e-6
OUTLIER_WEIGHT = 0.1


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def missing_note(rows: int) -> str:
    """What a summary says of rows that lack a value."""
    return f"Left out: {counted(rows, 'row')} with a missing value."


def duplicates_note(cases: int) -> str:
    """What a summary says of ties that were merged."""
    return (
        "y never varies within a tie, so the ties are taken for duplicates. Each counts as one row "
        f"with the summed weight: {cases:,} in all."
    )


def downweighted_notes(weights: Floats) -> list[str]:
    """What a summary says of the rows that Student-t noise has set aside."""
    count = np.count_nonzero(weights < OUTLIER_WEIGHT)
    note = (
        f"Outliers: {counted(int(count), 'row')} with robustness_weights() below {OUTLIER_WEIGHT}."
    )
    return [note] if count else []


def _heading(smoothing: Smoothing, basis: Basis | None) -> tuple[str, dict[str, str]]:
    model, data = smoothing.model, smoothing.model.observations
    title = f"Bayesian smoothing spline of {data.labels[1]} on {data.labels[0]}"
    about = "about " if len(data.x) < data.distinct < data.count else ""
    facts = {
        "data": f"{counted(data.n_rows, 'row')} at {about}{data.distinct:,} distinct x"
        + (", weighted" if data.weighted else ""),
        "curve": _describe(basis, model.solver.null_size),
        "lam": smoothing.description,
    }
    return title, facts


def summarise_learnt(
    textbook: Smoothing,
    learnt: Learnt,
    marginals: Mapping[str, Marginal],
    prob: float,
    diagnosis: list[str],
) -> Summary:
    """The summary of a fit that adds some parts to the textbook model."""
    (title, facts), data = _heading(textbook, None), textbook.model.observations
    shapes, along, noise = learnt.process.shapes, f"along {data.labels[0]}", learnt.noise.describe()
    if learnt.has(RoughnessWalk):
        decades = np.ptp(shapes.log_diffusion.mean(axis=1)) / math.log(10)
        facts["lam"] += f"; changes by {decades:.1f} powers of ten {along}"
    if learnt.has(NoiseWalk):
        sd = np.exp(shapes.log_sd.mean(axis=1)) * marginals["sigma"].median()
        noise.append(f"sd from {sd.min():.3g} to {sd.max():.3g} {along}")
    if learnt.has(Correlation):
        noise.append(f"correlation {np.median(learnt.correlation):.2f} at the median gap")
    if noise:
        facts["noise"] = ", ".join(noise)
    return tabulate(title, facts, marginals, prob, _data_notes(textbook) + diagnosis)


def summarise(
    smoothing: Smoothing, basis: Basis | None, prob: float, diagnosis: list[str]
) -> Summary:
    """The summary of a fit."""
    model, (title, facts) = smoothing.model, _heading(smoothing, basis)
    marginals = {"lam": smoothing.lam, "df": smoothing.df}
    notes = _data_notes(smoothing)
    if not smoothing.determines_sigma:
        notes.append(
            "The fit passes, or nearly passes, through every point, so sigma is not determined. "
            "Bands need sigma=."
        )
    else:
        marginals["sigma"] = smoothing.sigma
    if isinstance(smoothing, IntegratedSmoothing):
        notes += _lam_notes(smoothing)
    elif isinstance(smoothing, ChosenSmoothing):
        notes += _choice_notes(smoothing)
    if basis is not None and not model.unpenalised:
        notes += _size_notes(smoothing)
    return tabulate(title, facts, marginals, prob, notes + diagnosis)


def _describe(basis: Basis | None, null_size: int) -> str:
    if basis is None:
        return f"{_NAMES[null_size]} spline with a knot at every x"
    return f"{basis!r}, " + ("no penalty" if basis.penalty is None else f"penalty={basis.penalty}")


def _size_notes(smoothing: Smoothing) -> list[str]:
    data, solver = smoothing.model.observations, smoothing.model.solver
    if isinstance(solver, PartitionedSpectral):
        chance = adequacy.p_value(*solver.misfit(), solver.max_df)
    else:
        knot, deviation, weights = data.cases
        residuals = data.y - solver.mean(data.x, np.array([-np.inf]), np.ones(1), 0)
        chance = adequacy.lack_of_fit(
            solver.ppform, solver.max_df, data.x[knot], residuals[knot] + deviation, weights
        )
    if chance < adequacy.LEVEL:
        return [
            "The basis is too small for the data: freer curves fit them clearly better, so the "
            "mean is biased and the bands do not allow for it. Use more functions, or no basis. "
            "Noise that is correlated along x looks the same, and also makes the bands too narrow."
        ]
    room = solver.max_df - solver.null_size
    if chance < 0.1 and smoothing.typical_df() - solver.null_size > 0.9 * room > 0:
        return ["The basis may be too small: the fit uses nearly all of its degrees of freedom."]
    return []


def _data_notes(smoothing: Smoothing) -> list[str]:
    data, notes = smoothing.model.observations, []
    weightless = data.n_given - data.n_rows - data.n_missing
    if data.n_missing:
        notes.append(missing_note(data.n_missing))
    if weightless:
        notes.append(f"Left out: {counted(weightless, 'row')} with a weight of zero.")
    if data.count < data.n_rows:
        notes.append(duplicates_note(data.count))
    if data.axis.kind != "numbers":
        notes.append("x counts in days, in lam and in derivatives.")
    return notes


def _lam_notes(smoothing: IntegratedSmoothing) -> list[str]:
    model = smoothing.model
    if model.noiseless:
        return [_NOISELESS]
    if model.solver.max_df == model.solver.null_size or model.noise.dof == 1:
        return [
            "These data say nothing of roughness, so lam is not identified: its posterior is its "
            "prior."
        ]
    modes = smoothing.density.modes(_LEAST_MODE_MASS)
    if len(modes) < 2:
        return []
    df = model.solver.degrees(np.array([rho for rho, _ in modes])).df
    listed = "; ".join(
        f"df {value:.1f} (lam {math.exp(rho + model.log_unit):.3g}) with probability {mass:.3g}"
        for value, (rho, mass) in zip(df, modes, strict=True)
    )
    return [
        f"The posterior of lam has {len(modes)} modes: {listed}. The curve and its bands average "
        "over them."
    ]


def _choice_notes(smoothing: ChosenSmoothing) -> list[str]:
    if smoothing.model.noiseless:
        return [_NOISELESS]
    if smoothing.typical_df() < 0.9 * smoothing.model.observations.count:
        return []
    return [
        "The criterion is best at or near the interpolant, so it takes y to have almost no "
        "noise. With noisy data that is a known failure of such criteria. The default prior on "
        "lam avoids it."
    ]
