"""Objects as JSON and arrays, and back. Only listed classes are rebuilt, and none of them runs.

A plain value stands for itself. Any other is a list of its kind and its parts, in which a number
in a list of its own refers to an entry of the table of such lists.
"""

import dataclasses
import datetime
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from scipy.sparse import csr_array


class Own(NamedTuple):
    """Stands for something of the user's, such as a function, which they must pass to `load`."""

    name: str


class Form(NamedTuple):
    """How to take some kind of value apart, and how to put it together."""

    kind: Any
    parts: Callable[[Any], Iterable[Any]]
    whole: Callable[..., Any]


def _zone(zone: Any) -> Any:
    """A fixed offset, or the name of a zone."""
    if (offset := zone.utcoffset(None)) is not None:
        return offset
    if str(zone) not in available_timezones():
        raise ValueError(
            f"A file cannot name the time zone {zone}. Give the dates one by its name, as in "
            'tz_convert("Europe/Paris").'
        )
    return str(zone)


def _values(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _extension(array: Any) -> tuple[Any, ...]:
    codes, distinct = array.factorize()
    return codes, list(distinct), array.dtype


def _objects(items: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _frame(columns: dict[str, Any], index: Any) -> pd.DataFrame:
    series = {name: pd.Series(own, dtype=own.dtype) for name, own in columns.items()}
    return pd.DataFrame(series, pd.RangeIndex(len(index))).set_axis(index)


FORMS = {
    "tuple": Form(tuple, iter, lambda *items: items),
    "list": Form(list, iter, lambda *items: list(items)),
    "set": Form(set | frozenset, iter, lambda *items: set(items)),
    "dict": Form(
        dict, lambda d: (list(d), list(d.values())), lambda k, v: dict(zip(k, v, strict=True))
    ),
    "slice": Form(slice, lambda s: (s.start, s.stop, s.step), slice),
    "range": Form(range, lambda s: (s.start, s.stop, s.step), range),
    "objects": Form(np.ndarray, lambda a: (a.ravel().tolist(), a.shape), _objects),
    "number": Form(np.generic, lambda v: [np.asarray(v)], lambda array: array[()]),
    "sparse": Form(csr_array, lambda a: ((a.data, a.indices, a.indptr), a.shape), csr_array),
    "missing": Form(type(pd.NA), lambda _: (), lambda: pd.NA),
    "no time": Form(type(pd.NaT), lambda _: (), lambda: pd.NaT),
    "time": Form(
        datetime.datetime,
        lambda t: (pd.Timestamp(t).to_datetime64(), t.tzinfo),
        lambda t, zone: (
            pd.Timestamp(t, tz=zone and "UTC").tz_convert(zone) if zone else pd.Timestamp(t)
        ),
    ),
    "date": Form(datetime.date, lambda d: (d.year, d.month, d.day), datetime.date),
    "duration": Form(
        datetime.timedelta, lambda t: [pd.Timedelta(t).to_timedelta64()], pd.Timedelta
    ),
    "zone": Form(
        datetime.tzinfo,
        lambda z: [_zone(z)],
        lambda z: datetime.timezone(z) if isinstance(z, pd.Timedelta) else ZoneInfo(z),
    ),
    "period": Form(
        pd.Period, lambda p: (p.ordinal, p.freqstr), lambda k, f: pd.Period(ordinal=k, freq=f)
    ),
    "interval": Form(pd.Interval, lambda i: (i.left, i.right, i.closed), pd.Interval),
    "decimal": Form(Decimal, lambda d: [str(d)], Decimal),
    "categories": Form(
        pd.CategoricalDtype, lambda d: (d.categories, d.ordered), pd.CategoricalDtype
    ),
    "zoned type": Form(pd.DatetimeTZDtype, lambda d: (d.unit, d.tz), pd.DatetimeTZDtype),
    "type": Form(
        np.dtype | pd.api.extensions.ExtensionDtype, lambda d: [str(d)], pd.api.types.pandas_dtype
    ),
    "column": Form(
        pd.api.extensions.ExtensionArray,
        _extension,
        lambda codes, distinct, dtype: pd.array(distinct, dtype).take(codes, allow_fill=True),
    ),
    "range index": Form(pd.RangeIndex, lambda i: (i.start, i.stop, i.step), pd.RangeIndex),
    "levels index": Form(
        pd.MultiIndex,
        lambda i: [[i.get_level_values(k) for k in range(i.nlevels)]],
        pd.MultiIndex.from_arrays,
    ),
    "index": Form(
        pd.Index,
        lambda i: (_values(i), i.name),
        lambda own, name: pd.Index(own, own.dtype, name=name, tupleize_cols=False),
    ),
    "series": Form(pd.Series, lambda s: (_values(s), s.index), pd.Series),
    "table": Form(pd.DataFrame, lambda f: ({k: _values(f[k]) for k in f}, f.index), _frame),
}


class Vocabulary(NamedTuple):
    """What a file may hold beside `FORMS`.

    Attributes
    ----------
    classes
        Those whose attributes, or items, are their whole state.
    named
        Functions and other fixed objects, by their names.
    forms
        For classes that need more care.
    """

    classes: Iterable[type]
    named: Mapping[str, Any]
    forms: Mapping[str, Form]


def _state(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple):
        return dict(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    kind = type(value)
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    # A default that is a sentinel stays with its class.
    defaults = {field.name: field.default for field in fields}
    return {
        name: own
        for name, own in vars(value).items()
        if not isinstance(getattr(kind, name, None), cached_property)
        and not (own is defaults.get(name) and not isinstance(own, int | float | tuple | None))
    }


def encode(value: Any, vocabulary: Vocabulary) -> tuple[list[Any], list[np.ndarray]]:
    """A table whose last entry is the value's, and the arrays to which it refers."""
    table: list[Any] = []
    arrays: list[np.ndarray] = []
    seen: dict[int, tuple[int, Any]] = {}
    names = {id(own): name for name, own in vocabulary.named.items()}
    classes = set(vocabulary.classes)
    names |= {id(kind): kind.__name__ for kind in classes}

    def entry(value: Any) -> list[Any]:
        if id(value) in names:
            return ["named", names[id(value)]]
        if isinstance(value, Own):
            return ["own", value.name]
        if type(value) in classes:
            return ["object", type(value).__name__, refer(_state(value))]
        if isinstance(value, np.ndarray) and value.dtype != object:
            arrays.append(value)
            return ["array", len(arrays) - 1]
        for name, form in (*vocabulary.forms.items(), *FORMS.items()):
            if isinstance(value, form.kind):
                return [name, *map(refer, form.parts(value))]
        raise TypeError(f"This model holds a {type(value).__name__}, which a file cannot.")

    def refer(value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) not in seen:
            table.append(entry(value))
            seen[id(value)] = len(table) - 1, value
        return [seen[id(value)][0]]

    refer(value)
    return table, arrays


def decode(
    table: list[Any], arrays: list[np.ndarray], vocabulary: Vocabulary, own: Mapping[str, Any]
) -> Any:
    """The inverse of `encode`. `own` has what the user passes for each `Own`."""
    classes = {kind.__name__: kind for kind in vocabulary.classes}
    forms, named = {**vocabulary.forms, **FORMS}, {**vocabulary.named, **classes}
    values: list[Any] = []

    def instance(name: str, state: dict[str, Any]) -> Any:
        if issubclass(kind := classes[name], tuple):
            return kind(**state)
        made = object.__new__(kind)
        vars(made).update(state)
        return made

    makers: dict[str, Any] = {
        "named": named.__getitem__,
        "own": own.__getitem__,
        "array": arrays.__getitem__,
    }
    makers |= {"object": instance} | {name: form.whole for name, form in forms.items()}
    for kind, *parts in table:
        values.append(makers[kind](*(values[p[0]] if isinstance(p, list) else p for p in parts)))
    return values[-1]
