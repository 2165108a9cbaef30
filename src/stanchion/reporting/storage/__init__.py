"""A fit as one netCDF file. docs/saving.md describes the format.

ArviZ's groups hold the draws. The group "stanchion" holds a JSON manifest with all else, and the arrays to
which it points. Reading builds plain values from these and runs nothing.
"""

import io
import json
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, StanchionError
from stanchion.core.files import PathLike, replacing
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.storage.schema import read_posterior, write_posterior

FORMAT_VERSION = 2
VERSION_ATTRIBUTE, OWN_GROUP, ARRAY = "stanchion_format", "stanchion", "$array"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def save(posterior: Posterior, path: PathLike) -> None:
    import xarray as xr

    from stanchion.reporting.tree import placements, to_tree

    tree = to_tree(posterior)
    paths = {name: "/".join(place) for name, place in placements(posterior).items()}
    known = {id(values): paths[name] for name, values in posterior.draws.items()}
    known |= {id(values): f"warmup_{paths[name]}" for name, values in posterior.warmup_draws.items()}
    own: dict[str, Any] = {}

    def reference(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value.size and id(value) not in known:
            stored = value[..., None].view(float) if value.dtype.kind == "c" else value
            name = f"array{len(own)}"
            own[name] = ([f"{name}_{axis}" for axis in range(stored.ndim)], stored)
            known[id(value)] = f"{OWN_GROUP}/{name}"
        place = known[id(value)] if value.size else None
        return {ARRAY: place, "shape": value.shape, "type": value.dtype.name, "crc32": _checksum(value)}

    manifest = json.dumps(write_posterior(posterior), default=reference).encode()
    own["manifest"] = (["manifest_byte"], np.frombuffer(manifest, np.uint8), {"crc32": zlib.crc32(manifest)})
    tree[OWN_GROUP] = xr.Dataset(own)
    tree.attrs[VERSION_ATTRIBUTE] = FORMAT_VERSION
    # HDF5 does not recover cleanly from a full disk, so it writes to memory.
    tree.to_netcdf(content := io.BytesIO(), engine="h5netcdf")
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())  # A view, caught in a traceback, can crash the garbage collector.


def _checksum(array: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data) if array.size else 0


def load(path: PathLike) -> Posterior:
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            signature = file.read(len(HDF5_SIGNATURE))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if signature != HDF5_SIGNATURE:
        raise InputError(f"{path} is not a saved fit: it is {'not a netCDF-4 file' if signature else 'empty'}.")
    try:
        # A netCDF reader would parse the text and dimensions too, where damage can make HDF5 loop for ever.
        with h5py.File(path, "r") as tree:
            _require_known_format(path, tree.attrs)
            stored = tree[OWN_GROUP]["manifest"]
            if zlib.crc32(manifest := stored[...].tobytes()) != stored.attrs["crc32"]:
                raise ValueError("its manifest fails its checksum")
            return read_posterior(json.loads(manifest, object_hook=lambda entry: _dereferenced(tree, entry)))
    except StanchionError:
        raise
    except Exception as error:  # HDF5 reports damage as almost any kind of error.
        raise InputError(f"{path} is truncated or damaged: {str(error).strip()[:200]}") from None


def _require_known_format(path: Path, attributes: Any) -> None:
    if VERSION_ATTRIBUTE not in attributes:
        raise InputError(f"{path} was not saved by Stanchion. If ArviZ wrote it, open it with arviz.from_netcdf.")
    if (version := np.asarray(attributes[VERSION_ATTRIBUTE]).item()) > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, newer than this release's {FORMAT_VERSION}. Upgrade Stanchion.")


def _dereferenced(tree: h5py.File, entry: dict[str, Any]) -> Any:
    if ARRAY not in entry:
        return entry
    if entry[ARRAY] is None:
        return np.empty(entry["shape"], entry["type"])
    array = tree[entry[ARRAY]][...].ravel().view(entry["type"]).reshape(entry["shape"])
    if _checksum(array) != entry["crc32"]:
        raise ValueError(f"{entry[ARRAY]} fails its checksum")
    return array
