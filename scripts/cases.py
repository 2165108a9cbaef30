"""A case is a folder with model.stan, data.json and, optionally, reference.json."""

import json
from pathlib import Path

import numpy as np

import stanchion as st

SHARED = Path(__file__).resolve().parents[2] / "shared"
REFERENCE_ERRORS = 5


def cases_in(folder: Path) -> list[Path]:
    return sorted(program.parent for program in folder.glob("*/model.stan"))


def errors_from_reference(case: Path, fit: st.Fit) -> float:
    """The largest gap to a reference mean, in the combined standard errors of both; NaN with no reference."""
    if not (case / "reference.json").exists():
        return np.nan
    reference = json.loads((case / "reference.json").read_text())["variables"]
    summary = fit.summary().loc[list(reference)]
    means, errors = np.array([(entry["mean"], entry["mcse_mean"]) for entry in reference.values()]).T
    return float(np.max(np.abs(summary["mean"] - means) / np.hypot(summary["mcse_mean"], errors)))


def table(header: list[str], rows: list[list[object]]) -> str:
    """A Markdown table with its first column on the left."""
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines) + "\n"
