"""A fit as one netCDF file. docs/saving.md describes the format.

ArviZ's groups hold the draws. The group "stanchion" holds a JSON manifest with all else, and the arrays to
which it points. Reading builds plain values from these and runs nothing.
"""

import io
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, StanchionError
from stanchion.core.files import PathLike, replacing
from stanchion.core.run import Run
from stanchion.data.binding import Data, checked_values
from stanchion.data.factors import Factor
from stanchion.data.labels import Labels
from stanchion.data.supplied import Supplied
from stanchion.diagnostics.diagnosis import Context
from stanchion.diagnostics.findings import Diagnosis, Finding
from stanchion.language.program import read_program
from stanchion.language.source import Source
from stanchion.nuts.diagnosis import context_of
from stanchion.nuts.modes.peaks import Peak
from stanchion.nuts.modes.weights import Mode
from stanchion.nuts.pipeline import Job
from stanchion.nuts.posterior import Result
from stanchion.reporting.record import Record

FORMAT_VERSION = 2
VERSION_ATTRIBUTE, OWN_GROUP, ARRAY = "stanchion_format", "stanchion", "$array"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
PLAIN_HISTORY = ("search", "repairs", "non_centred", "unused_chain", "locations")


def save(record: Record, path: PathLike) -> None:
    import xarray as xr

    from stanchion.reporting.tree import placements, to_tree

    tree, run = to_tree(record), record.result.run
    known: dict[int, str] = {}
    for prefix, draws in (("", run.draws), ("warmup_", run.warmup_draws)):
        known |= {
            id(draws[name]): f"{prefix}{group}/{as_}" for name, (group, as_) in placements(record).items() if draws
        }
    own: dict[str, Any] = {}

    def reference(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value.size and id(value) not in known:
            stored = value[..., None].view(float) if value.dtype.kind == "c" else value
            name = f"array{len(own)}"
            own[name] = ([f"{name}_{axis}" for axis in range(stored.ndim)], stored)
            known[id(value)] = f"{OWN_GROUP}/{name}"
        return {
            ARRAY: known[id(value)] if value.size else None,
            "shape": value.shape,
            "type": value.dtype.name,
            "crc32": _checksum(value),
        }

    manifest = json.dumps(_manifest(record), default=reference).encode()
    own["manifest"] = (["manifest_byte"], np.frombuffer(manifest, np.uint8), {"crc32": zlib.crc32(manifest)})
    tree[OWN_GROUP] = xr.Dataset(own)
    tree.attrs[VERSION_ATTRIBUTE] = FORMAT_VERSION
    # HDF5 does not recover cleanly from a full disk, so it writes to memory.
    tree.to_netcdf(content := io.BytesIO(), engine="h5netcdf")
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())  # A view, caught in a traceback, can crash the garbage collector.


def _checksum(array: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data) if array.size else 0


def _shallow(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _manifest(record: Record) -> dict[str, Any]:
    result, job = record.result, record.job
    return {
        "versions": record.versions,
        "calls": record.calls,
        "run": _shallow(result.run),
        "modes": [_shallow(mode) | {"run": _shallow(mode.run), "peak": _shallow(mode.peak)} for mode in result.modes],
        "peak": result.peak and _shallow(result.peak),
        "evidence": asdict(result.evidence),
        **{name: getattr(result, name) for name in PLAIN_HISTORY},
        "job": job and {
            "source": asdict(job.program.source), "engine": job.engine, "seed": job.seed, "omitted": job.omitted,
            "data": job.data.values, "labels": _shallow(job.data.labels),
            "factors": {size: asdict(factor) for size, factor in job.data.factors.items()},
        },
    }  # fmt: skip


def load(path: PathLike) -> Record:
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
            version = np.asarray(tree.attrs[VERSION_ATTRIBUTE]).item() if VERSION_ATTRIBUTE in tree.attrs else None
            if version is None:
                raise InputError(
                    f"{path} was not saved by Stanchion. If ArviZ wrote it, open it with arviz.from_netcdf."
                )
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {version}, newer than this release's {FORMAT_VERSION}. Upgrade Stanchion."
                )
            stored = tree[OWN_GROUP]["manifest"]
            if zlib.crc32(manifest := stored[...].tobytes()) != stored.attrs["crc32"]:
                raise ValueError("its manifest fails its checksum")
            return _record(json.loads(manifest, object_hook=lambda entry: _dereferenced(tree, entry)))
    except StanchionError:
        raise
    except Exception as error:  # HDF5 reports damage as almost any kind of error.
        raise InputError(f"{path} is truncated or damaged: {str(error).strip()[:200]}") from None


def _dereferenced(tree: h5py.File, entry: dict[str, Any]) -> Any:
    if ARRAY not in entry:
        return entry
    if entry[ARRAY] is None:
        return np.empty(entry["shape"], entry["type"])
    array = tree[entry[ARRAY]][...].ravel().view(entry["type"]).reshape(entry["shape"])
    if _checksum(array) != entry["crc32"]:
        raise ValueError(f"{entry[ARRAY]} fails its checksum")
    return array


def _run(saved: Mapping[str, Any]) -> Run:
    return Run(**{**saved, "parameters": tuple(saved["parameters"])})


def _record(saved: Mapping[str, Any]) -> Record:
    job = saved["job"] and _job(saved["job"])
    history: dict[str, Any] = {
        name: tuple(saved[name]) if isinstance(saved[name], list) else saved[name] for name in PLAIN_HISTORY
    }
    result = Result(
        _run(saved["run"]),
        context_of(job.program, job.data) if job else Context(),
        [Mode(**mode | {"run": _run(mode["run"]), "peak": Peak(**mode["peak"])}) for mode in saved["modes"]],
        saved["peak"] and Peak(**saved["peak"]),
        evidence=Diagnosis(**{kind: tuple(Finding(**x) for x in found) for kind, found in saved["evidence"].items()}),
        **history,
    )
    return Record(result, job, saved["versions"], tuple(map(tuple, saved["calls"])))


def _job(saved: Mapping[str, Any]) -> Job:
    source = saved["source"]
    program = read_program(Source(source["name"], source["text"], tuple(map(tuple, source["origins"]))))
    values = checked_values(program, Supplied(saved["data"]), allow_nan=True)
    factors = {size: Factor(**factor) for size, factor in saved["factors"].items()}
    return Job(
        program,
        Data(values, Labels(**saved["labels"]), factors),
        saved["engine"],
        int(saved["seed"]),
        tuple(saved["omitted"]),
    )
