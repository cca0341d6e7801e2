"""A column of group labels."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.arrays import Ints
from bayesspline.data.columns import read_column

if TYPE_CHECKING:
    import pandas as pd


def read_labels(values: Any, name: str) -> "pd.Index":
    """Read labels of any hashable type."""
    import pandas as pd

    values = getattr(values, "__wrapped__", values)  # formulaic wraps the result of C().
    if getattr(getattr(values, "dtype", None), "time_zone", None):
        values = read_column(values, name).given()
    if not isinstance(values, pd.Series | pd.Index | pd.Categorical | list):
        values = np.atleast_1d(np.asarray(values))
        if values.ndim > 1:
            raise ValueError(f"{name} must be one column of labels, but has shape {values.shape}.")
    labels = pd.Index(values, tupleize_cols=False)
    if labels.dtype.kind == "f" and labels.hasnans and (abs(labels) >= 2**53).any():
        raise ValueError(
            f"{name} holds floats too large to tell labels apart, as long whole numbers become "
            "when one is missing. Drop the missing ones, or store the labels as text."
        )
    return labels


def is_factor(values: Any) -> bool:
    """Whether a column holds labels, and not numbers."""
    marked = getattr(getattr(values, "__formulaic_metadata__", None), "kind", None)
    return str(marked).endswith("CATEGORICAL") or read_labels(values, "").dtype.kind not in "iuf"


def spelling(label: Any) -> str:
    """A label as text, alike for a whole number of any type, and for a day in any zone."""
    if isinstance(label, tuple):
        return ", ".join(map(spelling, label))
    return re.sub(r"\.0$|( 00:00:00)?([+-]\d\d:\d\d)?$", "", str(label))


def storable(values: Any) -> np.ndarray:
    """Values as a file can hold them: numbers or plain dates as they are, and else text."""
    values = np.asarray(values)
    return values if values.dtype.kind in "biufmM" else np.array(list(map(str, values)))


@dataclass(frozen=True)
class Levels:
    """The distinct labels of a column: sorted, or in a categorical's own order."""

    labels: "pd.Index"

    @classmethod
    def of(cls, labels: "pd.Index") -> Levels:
        """The labels that occur."""
        import pandas as pd

        return cls(pd.Index(list(labels.factorize(sort=True)[1]), tupleize_cols=False))

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, labels: "pd.Index") -> Ints:
        """The place of each label among the levels. New labels get the places after them."""
        places, labels = labels.factorize(use_na_sentinel=False)
        codes = self.labels.get_indexer(labels)
        if (codes < 0).any():
            known = set(map(spelling, self.labels))
            known |= {"0", "1"} if self.labels.dtype == bool else set()
            for label in labels[codes < 0]:
                if spelling(label) in known:
                    raise ValueError(
                        f"The label {label!r} looks like a known one, but has another type. Use "
                        "the type that was fitted."
                    )
        codes[codes < 0] = len(self) + np.arange(np.count_nonzero(codes < 0))
        return np.asarray(codes[places])

    def known_codes(self, labels: "pd.Index", name: str) -> Ints:
        """`codes`, for a factor that cannot take new levels."""
        codes = self.codes(labels)
        if labels.hasnans:
            raise ValueError(f"{name} is undefined in some rows.")
        if (codes >= len(self)).any():
            (new,) = labels[[codes.argmax()]].tolist()
            raise ValueError(
                f"{name} has a level that the fit never saw: {new!r}. It knows "
                f"{self.labels[:20].tolist()}. Only re() and groups= predict new levels."
            )
        return codes
