"""A table with a curve for one level of f, a slope in z, and groups g."""

import numpy as np
import pandas as pd

RNG = np.random.default_rng(0)
D = pd.DataFrame(
    {
        "x": RNG.uniform(0, 10, 240),
        "z": RNG.normal(size=240),
        "f": np.resize(["a", "b"], 240),
        "g": np.arange(240) // 20,
    }
)
D["y"] = (
    np.sin(D.x) * (D.f == "b") + 0.5 * D.z + RNG.normal(size=12)[D.g] + 0.3 * RNG.normal(size=240)
)
D["count"] = RNG.poisson(np.exp(0.6 * D.y))
