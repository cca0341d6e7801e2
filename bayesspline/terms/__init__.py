"""The terms of a model. A new kind is a subclass of `Term`, listed here by its name in formulas."""

from bayesspline.terms.base import Term
from bayesspline.terms.constants import Offset, RandomIntercept
from bayesspline.terms.serial import Autoregression
from bayesspline.terms.smooth import Smooth
from bayesspline.terms.tensor import Tensor, TensorInteraction
from bayesspline.terms.thin_plate import ThinPlate

TERMS: dict[str, type[Term]] = {
    "s": Smooth,
    "te": Tensor,
    "ti": TensorInteraction,
    "re": RandomIntercept,
    "ar": Autoregression,
    "offset": Offset,
}
# What a name means with a certain number of columns, where that is another term.
OVERLOADS: dict[tuple[str, int], type[Term]] = {("s", 2): ThinPlate}
