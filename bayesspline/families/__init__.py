"""The distributions that y can have. A new one is a subclass of `Family`, listed here."""

import re

from bayesspline.data import arguments
from bayesspline.families.base import Family
from bayesspline.families.beta import Beta
from bayesspline.families.binomial import Binomial
from bayesspline.families.counts import NegativeBinomial, Poisson
from bayesspline.families.gamma import Gamma
from bayesspline.families.gaussian import Gaussian
from bayesspline.families.ordinal import Ordinal
from bayesspline.families.student import StudentT
from bayesspline.families.tweedie import Tweedie

FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "poisson": Poisson(),
    "negative_binomial": NegativeBinomial(),
    "binomial": Binomial(),
    "bernoulli": Binomial(),
    "gamma": Gamma(),
    "tweedie": Tweedie(),
    "beta": Beta(),
    "student_t": StudentT(),
    "ordinal": Ordinal(),
}
_FOR_COUNTS = 'For counts that vary too much, use family="negative_binomial" or "tweedie".'
_ADVICE = {
    "quasipoisson": _FOR_COUNTS,
    "quasi": _FOR_COUNTS,
    "quasibinomial": 'Use family="beta" for shares, or "binomial" with re() of a row label.',
    **{
        theirs: f'Write family="{ours}".'
        for theirs, ours in [
            ("nb", "negative_binomial"),
            ("tw", "tweedie"),
            ("betar", "beta"),
            ("scat", "student_t"),
            ("ocat", "ordinal"),
        ]
    },
}


def find(name: object) -> Family:
    """The family of this name. One of R's gets advice."""
    if advice := _ADVICE.get(re.sub(r"[\W_]", "", str(name)).lower()):
        raise ValueError(f"There is no family {name!r}. {advice}")
    return FAMILIES[arguments.one_of("family", name, FAMILIES)]
