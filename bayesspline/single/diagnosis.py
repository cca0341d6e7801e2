"""What a summary says of the residuals: outliers, cycles, and assumptions that the data reject."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from bayesspline.arrays import Floats
from bayesspline.data.columns import Axis
from bayesspline.data.observations import Observations
from bayesspline.learning import choice, outliers, sketch, whiteness
from bayesspline.learning.parts import Correlation, Kind, NoiseWalk, RoughnessWalk
from bayesspline.learning.request import Request
from bayesspline.learning.variational import UnsettledError
from bayesspline.smoothing.lam import default_smoothing

_LISTED = 5
# A curve nearly interpolates if it has this share of the possible df, and so many of them.
_ROUGH_SHARE, _ROUGH_DF = 0.25, 15
# A regular cycle repeats so often, and a sine of its period explains so much of the wiggles.
_LEAST_CYCLES, _LEAST_EXPLAINED = 4, 0.3
_REJECTED = "The bands can mislead, as the data reject this model"
_FAULTS: dict[Kind, str] = {
    NoiseWalk: "the noise's sd changes along x",
    Correlation: "the noise is serially correlated",
    RoughnessWalk: "the curve is rougher in some places than in others",
}


def _shown(axis: Axis, number: float) -> str:
    value = axis.restore(float(number))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def outlier_notes(data: Observations, residuals: Floats) -> list[str]:
    """Name the rows whose standardised residuals, one for each case, are beyond normal noise."""
    size = np.abs(outliers.excesses(data, residuals))
    gross = np.flatnonzero(size)
    if not len(gross):
        return []
    rows = data.case_rows[gross[np.argsort(-size[gross])[:_LISTED]]]
    listed = "; ".join(
        f"row {row} ({data.labels[0]} {_shown(data.axis, data.rows.x[row])}, "
        f"{data.labels[1]} {data.rows.y[row]:.4g})"
        for row in rows
    )
    more = f"; and {len(gross) - _LISTED:,} more" if len(gross) > _LISTED else ""
    return [
        f"Gross outliers, counting rows from 0: {listed}{more}. The curve is the mean, so they "
        'pull it. noise="student_t" resists them.'
    ]


def rejection_notes(
    x: Floats,
    y: Floats,
    weights: Floats,
    penalty: int,
    parts: Request,
    named: Container[Kind] = _FAULTS,
    remedy: str = "fit(x, y), with no other option, allows for that.",
) -> list[str]:
    """Say which of some parts the default fit of these sorted rows would add."""
    rows = sketch.block_rows(len(x))
    data = Observations.of(x[rows], y[rows], weights[rows]) if np.ptp(x[rows]) else None
    if data is None or data.count < choice.LEAST_CASES or data.distinct <= penalty:
        return []
    try:
        learnt = choice.choose(default_smoothing(data, penalty), parts)
    except UnsettledError:
        return [
            f"{_REJECTED}, but no richer one could be fitted. That happens where y has no noise "
            "over much of x."
        ]
    if learnt is None:
        return []
    faults = "; ".join(text for kind, text in _FAULTS.items() if kind in named and learnt.has(kind))
    return [f"{_REJECTED}: {faults}. {remedy}"] if faults else []


class _Cycle(NamedTuple):
    period: float
    explained: float


def _strongest_cycle(x: Floats, y: Floats) -> _Cycle:
    """The sine that best explains y about a cubic trend, by the periodogram on an even grid."""
    from scipy.signal import periodogram

    step = max(float(np.median(np.diff(x))), np.ptp(x) / (4 * len(x)))
    grid = np.arange(x[0], x[-1] + step / 2, step)
    even = np.interp(grid, x, y)
    even -= np.polynomial.Polynomial.fit(grid, even, 3)(grid)
    padding = int(np.clip(2**20 // len(grid), 2, 64))
    cycles, power = periodogram(even, len(grid), nfft=padding * len(grid))
    # A fit that spends its df on wiggles is judged by the wiggles, and not by the slow swings.
    power[cycles < _LEAST_CYCLES] = 0.0
    peak = int(np.argmax(power))
    near = np.abs(cycles - cycles[peak]) <= max(1.0, 0.05 * cycles[peak])
    # A random walk has most of its power at the slow end, but no peak.
    slower = (cycles > 0.5 * cycles[peak]) & (cycles < 0.8 * cycles[peak]) & (power > 0)
    stands_out = slower.any() and power[peak] > 4 * power[slower].max()
    return _Cycle(step * len(grid) / cycles[peak], stands_out * power[near].sum() / power.sum())


def _column(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


def _cycle_advice(data: Observations, values: Floats) -> str | None:
    """The period of a regular cycle in some values at the knots, with the model that suits it."""
    period, explained = _strongest_cycle(data.x, values)
    if explained < _LEAST_EXPLAINED:
        return None
    (x, y), unit = map(_column, data.labels), "" if data.axis.kind == "numbers" else " days"
    return (
        f"a cycle with a period of about {period:.4g}{unit}. For a trend plus a season, use "
        f'gam("{y} ~ s({x}) + s({x}, period={period:.4g})", data), with the exact period if you '
        "know it."
    )


def cycle_notes(data: Observations, df: float, residuals: Floats) -> list[str]:
    """Say if the curve nearly interpolates, and if it or its residuals follow a regular cycle."""
    if df >= max(_ROUGH_DF, _ROUGH_SHARE * data.distinct):
        note = (
            f"The curve nearly interpolates: it has {df:.0f} df for {data.distinct:,} distinct x."
        )
        advice = _cycle_advice(data, data.y)
        return [f"{note} It follows {advice}" if advice else note]
    means = np.bincount(data.cases[0], residuals) / data.case_counts
    swings = whiteness.swings(means[sketch.block_rows(len(means))])
    advice = _cycle_advice(data, means) if swings else None
    return [f"The residuals follow {advice}"] if advice else []
