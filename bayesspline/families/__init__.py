"""The distributions that y can have. A new one is a subclass of `Family`, listed here."""

from bayesspline.families.base import Family
from bayesspline.families.binomial import Binomial
from bayesspline.families.counts import NegativeBinomial, Poisson
from bayesspline.families.gaussian import Gaussian

FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "poisson": Poisson(),
    "negative_binomial": NegativeBinomial(),
    "binomial": Binomial(),
    "bernoulli": Binomial(),
}
