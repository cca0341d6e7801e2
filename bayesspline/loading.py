"""`load`: a fitted model from its file."""

import importlib
import os
from collections.abc import Mapping
from typing import Any

from bayesspline.data import arguments

_MODULES = {"fit": "bayesspline.single.storage", "gam": "bayesspline.additive.storage"}


def load(path: str | os.PathLike[str], functions: Mapping[str, Any] | None = None) -> Any:
    """Read a result of `fit` or `gam` that its ``save`` wrote. No code in the file is run.

    Parameters
    ----------
    path
        The file.
    functions
        Your own functions that the formula calls, by their names there. A prior of `fit` that is
        not one of SciPy's named distributions goes here too, as "lam" or "df".

    Returns
    -------
    Posterior or AdditiveModel
    """
    from bayesspline.storage.files import Stored

    stored = Stored.read(path)
    module = _MODULES[arguments.one_of("The kind of model", stored.kind, _MODULES)]
    return importlib.import_module(module).restore(stored, functions or {})
