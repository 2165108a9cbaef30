"""What a colleague needs to repeat a fit, without the data's rows or the analyst's folders."""

import hashlib
import math
import platform
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from stanchion.language.builtins import builtin_name
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.request import Request

LIBRARIES = ("stanchion", "stanli", "cmdstanpy", "numpy", "scipy", "pandas", "xarray", "arviz")
# Data whose arrays hold more values than this in all are described, and not shown.
SHOWN_VALUES = 30
SAMPLE_DEFAULTS = {field.name: field.default for field in fields(Request)}


class DataSheet(NamedTuple):
    """Each variable's value or shape, whether all are shown, and a checksum of all."""

    rows: dict[str, str]
    complete: bool
    sha256: str


def _size(value: Any) -> int:
    """How many values lie in arrays."""
    if isinstance(value, Mapping | list | tuple):
        return sum(max(1, _size(part)) for part in (value.values() if isinstance(value, Mapping) else value))
    return np.size(value) if np.ndim(value) else 0


def _code(value: Any) -> str:
    """A value as Python source."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key!r}: {_code(part)}' for key, part in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_code, value))}]"
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)


def data_sheet(posterior: Posterior) -> DataSheet | None:
    if not posterior.problem or not (values := posterior.problem.data.values):
        return None
    complete = sum(map(_size, values.values())) <= SHOWN_VALUES
    rows = {}
    for name, value in values.items():
        shape = " by ".join(f"{n:,}" for n in getattr(value, "shape", [_size(value)]))
        rows[name] = _code(value) if complete or not _size(value) else f"{shape} values, not shown"
    return DataSheet(rows, complete, hashlib.sha256(posterior.problem.data.json).hexdigest())


def _arguments(method: str, options: Mapping[str, Any]) -> list[str]:
    usual = SAMPLE_DEFAULTS if method == "sample" else {}
    return [
        f"{name}={name if value is None or _size(value) > SHOWN_VALUES else _code(value)}"
        for name, value in options.items()
        if usual.get(name) is None or value != usual[name]
    ]


def script(posterior: Posterior, sheet: DataSheet | None, check_seed: int | None) -> str:
    """Python that repeats the draws. A bare name stands for something that the page does not hold."""
    problem = posterior.problem
    if not problem or not posterior.history.calls or posterior.history.calls[0][0] == "extend":
        return ""
    builtin = builtin_name(problem.program.source)
    file = name if (name := problem.program.source.name).endswith(".stan") else f"{name}.stan"
    model = f"st.Model.builtin({builtin!r}" if builtin else f"st.Model({file!r}"
    lines = ["import stanchion as st", "", f"model = {model}, engine={problem.engine!r})"]
    if sheet and sheet.complete:
        lines.append(f"data = {_code(problem.data.values)}")
    (method, options), *later = posterior.history.calls
    given = ["data"] if sheet else []
    given += [f"seed={problem.seed}", *_arguments(method, options)]
    if problem.omitted:
        given.append(f"omit={_code(problem.omitted)}")
    if any(np.isnan(values).any() for values in problem.data.arrays.values()):
        given.append("allow_nan=True")
    lines.append(f"fit = model.{method}({', '.join(given)})")
    lines += [f"fit = fit.{method}({', '.join(_arguments(method, options))})" for method, options in later]
    if check_seed is not None:
        lines.append(f"check = st.crosscheck(fit, seed={check_seed})")
    return "\n".join(lines)


def without_folders(posterior: Posterior) -> Callable[[object], str]:
    """A filter for findings, which cite an included file as the program spelt it, perhaps with its whole path."""
    cited = {file for _, file, _ in posterior.problem.program.source.origins} if posterior.problem else set()

    def private(text: object) -> str:
        for file in sorted(cited, key=len, reverse=True):
            text = str(text).replace(file, PureWindowsPath(file).name)  # This kind splits at both slashes.
        return str(text)

    return private


def versions_of(posterior: Posterior) -> Mapping[str, str]:
    return posterior.history.versions or _installed_versions()


@cache
def _installed_versions() -> dict[str, str]:
    from importlib.metadata import version

    return {"python": platform.python_version(), "platform": platform.platform()} | {n: version(n) for n in LIBRARIES}
