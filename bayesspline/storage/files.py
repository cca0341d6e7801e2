"""A netCDF tree with a model in one more group."""

import json
import os
import uuid
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayesspline.storage import FORMAT_VERSION
from bayesspline.storage.encoding import Vocabulary, decode, encode

_GROUP = "bayesspline"

type Where = str | os.PathLike[str]


def write(path: Where, tree: xr.DataTree, kind: str, state: Any, vocabulary: Vocabulary) -> None:
    """Add the state of a `kind` of model to a tree, and replace a file by that in one step."""
    table, arrays = encode(state, vocabulary)
    arrays = [one.astype(one.dtype.newbyteorder("<"), "C", copy=False) for one in arrays]
    layout = [(one.dtype.str, one.shape) for one in arrays]
    text = np.frombuffer(json.dumps({"table": table, "arrays": layout}).encode(), np.uint8)
    content = np.concatenate([text[:0], *(one.reshape(-1).view(np.uint8) for one in arrays)])
    attrs = {"kind": kind, "checksum": zlib.crc32(content.data, zlib.crc32(text.data))}
    tree[_GROUP] = xr.Dataset({"json": ("letter", text), "arrays": ("byte", content)}, attrs=attrs)
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}.")
    partial = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        tree.to_netcdf(partial, engine="h5netcdf")
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Stored(NamedTuple):
    """What `write` put in a file."""

    kind: str
    table: list[Any]
    arrays: list[np.ndarray]

    @classmethod
    def read(cls, path: Where) -> Stored:
        """Read a file, and refuse one that is not a whole model of a known format."""
        path = Path(path).expanduser()
        with path.open("rb") as file:
            try:
                with xr.open_datatree(file, engine="h5netcdf") as tree:
                    attrs, group = tree.attrs, tree.children.get(_GROUP)
                    content = None if group is None else group.to_dataset().load()
            except (OSError, ValueError, KeyError, RuntimeError) as error:
                raise ValueError(
                    f"{path} is not a netCDF file, or is damaged or truncated."
                ) from error
        if attrs.get("format_version", 0) > FORMAT_VERSION:
            raise ValueError(
                f"{path} has the format version {attrs['format_version']}, which is newer than "
                f"this bayesspline's {FORMAT_VERSION}. Upgrade the package."
            )
        if content is None:
            raise ValueError(
                f"{path} holds no model that save() wrote. For draws alone, as from to_arviz(), "
                "use arviz.from_netcdf."
            )
        text, data = content["json"].to_numpy(), content["arrays"].to_numpy()
        if zlib.crc32(data.data, zlib.crc32(text.data)) != content.attrs["checksum"]:
            raise ValueError(f"{path} is damaged: its checksum does not match.")
        described, arrays, at = json.loads(text.tobytes()), [], 0
        for dtype, shape in described["arrays"]:
            array = np.frombuffer(data.data, dtype, int(np.prod(shape)), at)
            arrays.append(array.reshape(shape).copy())
            at += array.nbytes
        return cls(content.attrs["kind"], described["table"], arrays)

    def state(self, vocabulary: Vocabulary, own: Mapping[str, Any]) -> Any:
        """The model's state, with the user's `own` functions."""
        if missing := sorted({entry[1] for entry in self.table if entry[0] == "own"} - set(own)):
            pairs = ", ".join(f'"{name}": ...' for name in missing)
            raise ValueError(
                f"This model uses your own {', '.join(missing)}, and a file holds no code. Pass "
                f"functions={{{pairs}}}."
            )
        try:
            return decode(self.table, self.arrays, vocabulary, own)
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError(f"The file holds something that is not known: {error}.") from error
