"""What a colleague needs to repeat a fit, without the data's rows or the analyst's folders."""

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stanchion.language.builtins import builtin_name
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.request import Request

if TYPE_CHECKING:
    from stanchion.reporting.check_view import CheckView

# Data whose arrays hold more values than this in all are described, and not shown.
SHOWN_VALUES = 30
USUAL_OPTIONS = {"sample": {field.name: field.default for field in fields(Request)}}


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


def data(posterior: Posterior) -> DataSheet | None:
    if not posterior.problem or not (values := posterior.problem.data.values):
        return None
    complete = sum(map(_size, values.values())) <= SHOWN_VALUES
    rows = {}
    for name, value in values.items():
        shape = " by ".join(f"{n:,}" for n in getattr(value, "shape", [_size(value)]))
        rows[name] = _code(value) if complete or not _size(value) else f"{shape} values, not shown"
    return DataSheet(rows, complete, hashlib.sha256(posterior.problem.data.json).hexdigest())


def _arguments(method: str, options: Mapping[str, Any]) -> list[str]:
    usual = USUAL_OPTIONS.get(method, {})
    return [
        f"{name}={name if value is None or _size(value) > SHOWN_VALUES else _code(value)}"
        for name, value in options.items()
        if usual.get(name) is None or value != usual[name]
    ]


def script(posterior: Posterior, check: "CheckView | None") -> str:
    """Python that repeats the draws. A bare name stands for something that the page does not hold."""
    problem = posterior.problem
    if not problem or not posterior.history.calls or posterior.history.calls[0][0] == "extend":
        return ""
    builtin, sheet = builtin_name(problem.program.source), data(posterior)
    file = name if (name := problem.program.source.name).endswith(".stan") else f"{name}.stan"
    model = f"st.Model.builtin({builtin!r}" if builtin else f"st.Model({file!r}"
    lines = ["import stanchion as st", "", f"model = {model}, engine={problem.engine!r})"]
    if sheet and sheet.complete:
        lines.append(f"data = {_code(problem.data.values)}")
    (method, options), *later = posterior.history.calls
    given = ["data"] * bool(sheet) + [f"seed={problem.seed}", *_arguments(method, options)]
    given += [f"omit={_code(problem.omitted)}"] * bool(problem.omitted)
    given += ["allow_nan=True"] * any(np.isnan(values).any() for values in problem.data.arrays.values())
    lines.append(f"fit = model.{method}({', '.join(given)})")
    lines += [f"fit = fit.{method}({', '.join(_arguments(method, options))})" for method, options in later]
    return "\n".join(lines + ([f"check = st.crosscheck(fit, seed={check.seed})"] if check else []))


def without_folders(posterior: Posterior) -> Callable[[object], str]:
    """A filter for findings, which cite an included file as the program spelt it, perhaps with its whole path."""
    cited = {file for _, file, _ in posterior.problem.program.source.origins} if posterior.problem else set()

    def private(text: object) -> str:
        for file in sorted(cited, key=len, reverse=True):
            text = str(text).replace(file, PureWindowsPath(file).name)  # This kind splits at both slashes.
        return str(text)

    return private
