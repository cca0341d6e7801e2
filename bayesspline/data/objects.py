"""Columns of Python objects or text, converted to a NumPy type."""

import datetime
import re
from typing import Any

import numpy as np

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
# Without its day, "2010-11" could be a month or a season.
_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")
# What follows the time, if it is a zone.
_OFFSET = r"[T ]\d[^Z+-]*([Z+-].*)"


def read_objects(array: np.ndarray, name: str, expected: str, zone: Any) -> tuple[np.ndarray, Any]:
    """Convert a vector of objects, and return their time zone too.

    Text is read as dates or durations if those are `expected`, and dates with no zone are then in
    `zone`.
    """
    import pandas as pd

    missing = pd.isna(array)
    known = array[~missing]
    kind = pd.api.types.infer_dtype(known)
    array = np.where(missing, None, array)  # type: ignore[call-overload]
    mixed = kind.startswith("mixed")
    if kind in _NUMERIC or (mixed and all(isinstance(v, int | float | np.number) for v in known)):
        return array.astype(np.float64), None
    if kind in ("timedelta", "timedelta64") or (kind, expected) == ("string", "durations"):
        return pd.to_timedelta(array).to_numpy(), None
    if kind == "period":
        return pd.PeriodIndex(array).to_timestamp().to_numpy(), None
    if kind == "string" and (expected == "dates" or _DATE.match(known[0])):
        return _parse_dates(array, name, zone)
    if kind in ("datetime", "datetime64", "date"):
        zones = [getattr(item, "tzinfo", None) for item in known]
        if any(zones) and not all(zones):
            raise _mixed_zones(name)
        return pd.to_datetime(array, utc=True).tz_convert(None).to_numpy(), _one_zone(zones)
    culprit = next((item for item in known if isinstance(item, str)), known[0])
    what = "text" if isinstance(culprit, str) else type(culprit).__name__
    raise TypeError(
        f"{name} must hold numbers or dates, but holds {what}, such as {culprit!r}. "
        "Convert it first, for instance with pandas.to_numeric or pandas.to_datetime."
    )


def _one_zone(zones: list[Any]) -> Any:
    """The zone of all the dates, or UTC where they differ."""
    return zones[0] if len({str(zone) for zone in zones}) == 1 else datetime.UTC


def _mixed_zones(name: str) -> ValueError:
    return ValueError(f"{name} mixes dates with and without a time zone.")


def _parse_dates(array: np.ndarray, name: str, zone: Any) -> tuple[np.ndarray, Any]:
    """Read ISO 8601 dates. Those with no zone of their own are in `zone`."""
    import pandas as pd

    text = pd.Series(array, dtype="string").dropna().str.strip()
    offsets = text.str.extract(_OFFSET, expand=False)
    zoned = offsets.notna()
    own, plain = (
        pd.to_datetime(part, format="ISO8601", errors="coerce", utc=True).dt.tz_convert(None)
        for part in (text[zoned], text[~zoned])
    )
    if zone is not None:
        plain = plain.dt.tz_localize(zone).dt.tz_convert(None)
    elif len(own) and len(plain):
        raise _mixed_zones(name)
    dates = pd.concat([part for part in (own, plain) if len(part)]).sort_index()
    if dates.hasnans:
        raise ValueError(
            f"{name} holds {text[dates.isna()].iloc[0]!r}. Write dates year first, as in "
            "'2020-03-10 14:00'."
        )
    if zone is None and len(own):
        zone = _one_zone([pd.Timestamp(date).tz for date in text[~offsets.duplicated()]])
    return dates.reindex(range(len(array))).to_numpy(), zone
