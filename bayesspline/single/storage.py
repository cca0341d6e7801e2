"""A result of `fit` in a file: its rows and arguments, from which it is computed again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from bayesspline.basis import evened, penalties, powers, splines
from bayesspline.curves.export import data_tree
from bayesspline.data.columns import Axis, Column
from bayesspline.data.observations import Observations, Rows
from bayesspline.learning import parts
from bayesspline.learning.request import Request
from bayesspline.single.fitting import fit_observations
from bayesspline.single.posterior import Posterior
from bayesspline.smoothing.distributions import is_distribution
from bayesspline.smoothing.noise import InverseGammaVariance
from bayesspline.storage import files
from bayesspline.storage.encoding import Form, Own, Vocabulary

# The classes that describe a basis and its x.
BASES = (
    Axis,
    Column,
    evened.EvenedSpline,
    penalties.Difference,
    powers.PiecewisePolynomial,
    powers.Polynomial,
    powers.TruncatedPower,
    splines.BSpline,
    splines.NaturalSpline,
    splines.PeriodicSpline,
)
_PRIORS = {name: own for name, own in vars(stats).items() if isinstance(own, stats.rv_continuous)}
_FROZEN = Form(
    type(stats.norm()),
    lambda prior: (prior.dist.name, prior.args, prior.kwds),
    lambda name, args, keywords: _PRIORS[name](*args, **keywords),
)
_KINDS = parts.Correlation, parts.NoiseWalk, parts.RoughnessWalk
_VOCABULARY = Vocabulary(
    (*BASES, Rows, Request, InverseGammaVariance),
    {kind.__name__: kind for kind in _KINDS},
    {"scipy prior": _FROZEN},
)
_GRID = 100


def _storable(name: str, value: Any) -> Any:
    known = type(getattr(value, "dist", None)) in map(type, _PRIORS.values())
    return Own(name) if is_distribution(value) and not known else value


def save(post: Posterior, path: files.Where) -> None:
    """As `Posterior.save`."""
    if not isinstance(post._data, Observations):
        raise ValueError(
            "A fit to a Dask data frame keeps no rows, which save needs. Store "
            "to_arviz(x=grid) instead."
        )
    grid = post._axis.restore(np.linspace(*post._range(None, None), _GRID))
    if post._smoothing.determines_sigma:
        tree = post.to_arviz(1000, x=grid)
    else:
        tree = data_tree({}, {}, "point", {}, {})
    arguments = {name: _storable(name, value) for name, value in post._arguments.items()}
    files.write(path, tree, "fit", {"rows": post._data.rows, "arguments": arguments}, _VOCABULARY)


def restore(stored: files.Stored, own: Mapping[str, Any]) -> Posterior:
    """The fit that `save` stored."""
    state = stored.state(_VOCABULARY, own)
    return fit_observations(Observations(state["rows"]), **state["arguments"])
