"""Columns of Python objects or text, converted to a NumPy type."""

import datetime
import re
from typing import Any

import numpy as np

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
# pandas makes a date of nearly any text, by guessing. This is the text that needs no guess: the
# year comes first, the month is named, the day is past 12 or equals the month, or there is no day.
_DATE = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*{gap})?
    (?: -?\d\d\d\d (?:{gap}(?:{month}|{name})(?:{gap}\d\d?)? | (?:0[1-9]|1[0-2])\d\d)?
      | (?:{day}{gap}?{name}{gap}? | {name}{gap}(?:{day}{gap})?) \d\d\d\d
      | (?:{late}{gap}{month} | {month}{gap}{late} | 0?({month}){gap}0?\1) {gap}\d\d\d\d
      | {month}[-/]\d\d\d\d )
    (?:[T,\s]+\d[\d:.,\s]* (?:[ap]m\s*)? (?P<zone>Z|UTC|GMT|[+-][\d:]+)?)?""".format(
        gap=r"(?:[-/.,\\\s]+)",
        month="(?:1[0-2]|0?[1-9])",
        name="(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*",
        day=r"\d\d?(?:st|nd|rd|th)?",
        late=r"(?:1[3-9]|[23]\d)",
    ),
    re.IGNORECASE | re.VERBOSE,
)
# The commonest such text, which is read three times as fast.
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?P<zone>Z|[+-]\d\d:\d\d)?)?")
_DATE_ADVICE = (
    "Dates need a four-digit year, and a day that cannot be taken for the month. Write them year "
    "first, as in '2020-03-10 14:00', or convert them with pandas.to_datetime and their format, "
    "such as format='%d/%m/%Y'."
)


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
    if kind == "string" and (expected == "dates" or _is_date(known[0])):
        return _parse_dates(array, name, zone)
    if kind in ("datetime", "datetime64", "date"):
        zones = [getattr(item, "tzinfo", None) for item in known]
        if any(zones) and not all(zones):
            raise _mixed_zones(name)
        return pd.to_datetime(array, utc=True).tz_convert(None).to_numpy(), _one_zone(zones)
    culprit = next((item for item in known if isinstance(item, str)), known[0])
    what = "text" if isinstance(culprit, str) else type(culprit).__name__
    raise TypeError(
        f"{name} must hold numbers or dates, but holds {what}, such as {culprit!r}. Convert "
        f"numbers with pandas.to_numeric. {_DATE_ADVICE}"
    )


def _is_date(text: str) -> bool:
    """Whether text is a date, and no number or label as "2020", "2020.5" and "1001-2" may be."""
    text = text.strip()
    return bool(_DATE.fullmatch(text)) and not re.fullmatch(r"-?\d+(\.\d+|.\d)?", text)


def _one_zone(zones: list[Any]) -> Any:
    """The zone of all the dates, or UTC where they differ."""
    return zones[0] if len({str(zone) for zone in zones}) == 1 else datetime.UTC


def _mixed_zones(name: str) -> ValueError:
    return ValueError(f"{name} mixes dates with and without a time zone.")


def _offsets(text: Any, pattern: re.Pattern[str]) -> Any:
    """The zone in each text of a series: empty if it has none, and missing if it does not match."""
    import pandas as pd

    matches = map(pattern.fullmatch, text.tolist())
    return pd.Series([match and (match["zone"] or "") for match in matches], text.index, object)


def _parse_dates(array: np.ndarray, name: str, zone: Any) -> tuple[np.ndarray, Any]:
    """Read each date by itself, whatever the others are. Those with no zone are in `zone`."""
    import pandas as pd

    text = pd.Series(array, dtype=object).dropna().map(str.strip)
    offsets, form = _offsets(text, _ISO), "ISO8601"
    if offsets.hasnans:
        offsets, form = _offsets(text, _DATE), "mixed"
    dates = pd.to_datetime(text.where(offsets.notna()), format=form, errors="coerce", utc=True)
    if dates.hasnans:
        raise ValueError(f"{name} holds {text[dates.isna()].iloc[0]!r}. {_DATE_ADVICE}")
    dates, plain = dates.dt.tz_convert(None), offsets == ""
    if zone is not None:
        dates = dates.mask(plain, dates[plain].dt.tz_localize(zone).dt.tz_convert(None))
    elif not plain.all():
        if plain.any():
            raise _mixed_zones(name)
        zone = _one_zone([pd.Timestamp(date).tz for date in text[~offsets.duplicated()]])
    return dates.reindex(range(len(array))).to_numpy(), zone
