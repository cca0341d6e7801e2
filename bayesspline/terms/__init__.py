"""The terms of a model. A new kind is a subclass of `Term`, listed here by its name in formulas."""

from bayesspline.terms.base import Term
from bayesspline.terms.constants import Offset, RandomIntercept
from bayesspline.terms.smooth import Smooth

TERMS: dict[str, type[Term]] = {"s": Smooth, "re": RandomIntercept, "offset": Offset}
