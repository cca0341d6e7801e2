"""Names for the array types that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Always float64. NumPy's stubs lose that through arithmetic, so it is not declared.
type Floats = NDArray[Any]
type Ints = NDArray[np.intp]
