"""Tables that the tests of `gam` share, and what they check of a fit."""

import numpy as np
import pandas as pd


def _table():
    """A curve for one level of f, a slope in z, and groups g."""
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 10, 240), rng.normal(size=240)
    f, g = np.resize(["a", "b"], 240), np.arange(240) // 20
    y = np.sin(x) * (f == "b") + 0.5 * z + rng.normal(size=12)[g] + 0.3 * rng.normal(size=240)
    count = rng.poisson(np.exp(0.6 * y))
    return pd.DataFrame({"x": x, "z": z, "f": f, "g": g, "y": y, "count": count})


D = _table()


def coverage(band, truth):
    return np.mean((band.lower <= truth) & (truth <= band.upper))


def sizes(model):
    """The number of functions in each smooth's basis."""
    terms = (term for design in model._model.specification.designs for term in design.terms)
    return [term.smooth.basis.n_basis for term in terms if term.smooth]
