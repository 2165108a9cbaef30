"""Stan's messages, shortened and pointed at the user's own file and line."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from stanchion.core.errors import ProgramError, listing
from stanchion.language import tree
from stanchion.language.dependencies import TARGET
from stanchion.language.printer import printed
from stanchion.language.program import PARAMETERS, Program
from stanchion.language.queries import leading_name, left_edge
from stanchion.language.source import Source

LOCATION = r"in '[^']*', line (\d+), column (\d+)(?: to (?:line \d+, )?column \d+)?"
OLD_SPELLINGS = (
    (r"^(\s*)((?:int|real|\w*vector|\w*matrix|simplex|\w*ordered)\b.*?[\s>\]])\s*(\w+)\s*\[(.+?)\](\s*[;=])",
     lambda m: f"{m[1]}array[{m[4]}] {m[2].strip()} {m[3]}{m[5]}"),
    (r"^([^(]*?[\w\]])\s*<-\s*", r"\1 = "),
    (r"#(?!include)", "//"),
    (r"\bincrement_log_prob\s*\((.*)\)\s*;", r"target += \1;"),
    (r"\b(\w+)_log\(([^,()]+),", r"\1_lpdf(\2 |"),
    (r"\bfabs\b", "abs"),
    (r"\bcov_exp_quad\b", "gp_exp_quad_cov"),
    (r"\b(real|int)\s*\[(\s*,?\s*)\]", r"array[\2] \1"),
)  # fmt: skip
POSITIVE = {"lognormal", "gamma", "inv_gamma", "exponential", "chi_square", "inv_chi_square", "weibull", "rayleigh"}


def compile_error(source: Source, message: str) -> ProgramError:
    """Turn the Stan compiler's complaint into the place, the line, the reason and any modern spelling."""
    found = re.search(rf"error {LOCATION}", message)
    if not found:
        return ProgramError(f"{source.name}: {message.strip()[-600:]}")
    line, column = int(found[1]), int(found[2])
    text = "".join(source.text.split("\n")[line - 1 : line])
    reasons = re.split(r"^\s*-{20,}$", message[found.start() :], flags=re.MULTILINE)[-1].strip().splitlines()
    reasons = [reason for reason in reasons if not reason.startswith("make")][:6]
    if not reasons:  # stanli cuts its message short, and a very long line leaves no room for the reason.
        reasons = ["Stan does not accept this."]
    if "Invalid character" in message and (odd := re.search(r"[^\x00-\x7f]", text)):
        reasons = [f"Stan does not accept the character {odd[0]!r} ({unicodedata.name(odd[0], 'unnamed')})."]
    modern = text
    for pattern, replacement in OLD_SPELLINGS:
        modern = re.sub(pattern, replacement, modern)
    if modern != text and len(text) < 200:
        reasons = [reasons[0], f"If this is old Stan syntax, it is now written: {modern.strip()}"]
    start = max(0, column - 80)
    shown = [f"    {text[start : start + 160]}", "    " + " " * (column - start) + "^"]
    return ProgramError("\n".join([f"{source.place(line)}: {reasons[0]}", *shown, *reasons[1:]]))


def located(source: Source, message: str) -> str:
    """Rewrite the locations in a run-time message."""
    return re.sub(LOCATION, lambda found: source.place(int(found[1])), message.replace("Exception: ", ""))


def missing_bounds(program: Program) -> list[str]:
    """Say where a parameter may take values at which its own distribution has no density."""
    hints = []
    for left, distribution, arguments, statement in program.distributed:
        name = leading_name(left)
        if not program.is_in(name, PARAMETERS) or program.types[name].kind not in ("real", "vector", "row_vector"):
            continue
        support = {"lower": "0"} if distribution in POSITIVE else {}
        if distribution in ("uniform", "beta"):
            ends = map(printed, arguments) if distribution == "uniform" else "01"
            support = dict(zip(("lower", "upper"), ends, strict=False))
        is_direct = isinstance(left, tree.Name) or isinstance(left_edge(left)[-2], tree.Indexed)
        if is_direct and any(side not in program.types[name].bounds for side in support):
            bounds = ", ".join(f"{side}={end}" for side, end in support.items())
            hints.append(
                f"{program.source.place(statement.line)}: {name} has the {distribution} distribution, "
                f"but its declaration lacks the bound. Declare it with <{bounds}>."
            )
    return hints


def unused_parameters(program: Program, constants: Mapping[str, Any]) -> list[str]:
    """Parameters with an unbounded range that the model never mentions."""
    used = program.ancestors([TARGET])
    open_kinds = tree.PLAIN_KINDS | {"ordered", "positive_ordered", "cov_matrix"}
    return [
        name
        for name in program.names(PARAMETERS)
        if name not in used
        and 0 not in program.shape(name, constants)
        and program.types[name].kind in open_kinds
        and not {"lower", "upper"} <= program.types[name].bounds.keys()
    ]


def non_finite_data(program: Program, data: Mapping[str, Any]) -> str:
    """Name the first infinite or NaN value of each data variable that the density depends on."""
    found = []
    for name, values in data.items():
        if name in program.fitted and isinstance(values, np.ndarray) and (odd := ~np.isfinite(values)).any():
            index = np.argwhere(odd)[0]
            position = str((index + 1).tolist()) if values.ndim else ""
            more = f" (as are {odd.sum() - 1:,} more of its values)" if odd.sum() > 1 else ""
            found.append(f"{name}{position} = {values[tuple(index)]}{more}")
    return f" Not finite in the data: {listing(found, 4)}." if found else ""


def improper_posterior(program: Program) -> str:
    names = ", ".join(unused_parameters(program, {}) or program.names(PARAMETERS))
    return f"The posterior may be improper: the density is flat in {names}. Give each a prior."


def start_failure(program: Program, reason: str, data: Mapping[str, Any] | None = None) -> str:
    """Explain why no chain could start, with one reason."""
    if reason == "improper":
        return improper_posterior(program)
    has_other_cause = re.search(r"must|not a valid|out of", reason) and "Random variable" not in reason
    hints = [] if has_other_cause else missing_bounds(program)
    cause = hints[0] if hints else located(program.source, reason)
    return f"No starting point with a finite log density and gradient was found. {cause.rstrip('.')}." + (
        non_finite_data(program, data or {})
    )


def how_to_replicate(program: Program) -> str:
    for left, distribution, arguments, _ in program.distributed:
        if isinstance(left, tree.Name) and left.key in program.observed:
            return f", such as {left.key}_rep = {distribution}_rng({printed(*arguments)})"
    return ", named like y_rep for the data y"


def generation_failed(reason: str) -> str:
    return f"The generated quantities failed in every draw: {reason}"
