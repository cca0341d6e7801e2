"""What the summary of an exact fit says."""

import math

import numpy as np

from bayesspline.posterior.smoothing import FixedSmoothing, IntegratedSmoothing, Smoothing
from bayesspline.posterior.summary import Summary

_NAMES = {1: "linear", 2: "cubic", 3: "quintic"}
_LEAST_MODE_MASS = 1e-6


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def summarise(smoothing: Smoothing, prob: float) -> Summary:
    """The summary of a fit."""
    model, data = smoothing.model, smoothing.model.observations
    title = f"Bayesian smoothing spline of {data.rows.y_label} on {data.rows.x_label}"
    facts = {
        "data": f"{counted(data.n_rows, 'row')} at {len(data.x):,} distinct x"
        + ", weighted" * (data.rows.weights is not None),
        "curve": f"{_NAMES[model.solver.null_size]} spline with a knot at every x",
        "lam": smoothing.description,
    }
    marginals, notes = {"lam": smoothing.lam, "df": smoothing.df}, _data_notes(smoothing)
    if isinstance(smoothing, FixedSmoothing) and not smoothing.determines_sigma:
        notes.append(
            "The fit passes through every point, so sigma is not determined. Bands need sigma=."
        )
    else:
        marginals["sigma"] = smoothing.sigma
    if isinstance(smoothing, IntegratedSmoothing):
        notes += _lam_notes(smoothing)
    return Summary.of(title, facts, marginals, prob, notes)


def _data_notes(smoothing: Smoothing) -> list[str]:
    data, notes = smoothing.model.observations, []
    weightless = len(data.rows.x) - data.n_rows - data.n_missing
    if data.n_missing:
        notes.append(f"Left out: {counted(data.n_missing, 'row')} with a missing value.")
    if weightless:
        notes.append(f"Left out: {counted(weightless, 'row')} with a weight of zero.")
    if data.count < data.n_rows:
        notes.append(
            "y never varies within tied x, so the ties are taken for duplicates. Each counts as "
            "one "
            f"row with the summed weight: {data.count:,} in all."
        )
    if data.rows.axis.kind != "numbers":
        notes.append("x counts in days, in lam and in derivatives.")
    return notes


def _lam_notes(smoothing: IntegratedSmoothing) -> list[str]:
    model = smoothing.model
    if model.noiseless:
        return [
            "y lies exactly on a curve with no penalty, so sigma is 0 and lam is not identified."
        ]
    if model.solver.max_df == model.solver.null_size or model.noise.dof == 1:
        return ["With so few points lam is not identified: its posterior is its prior."]
    modes = smoothing.quadrature.modes(_LEAST_MODE_MASS)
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
