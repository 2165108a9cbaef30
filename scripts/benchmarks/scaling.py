"""Time and peak memory as the data grow. Each measurement has a process of its own."""

import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from timeit import repeat, timeit

import numpy as np
import pandas as pd
from memory import peak_bytes

import stanchion as st
from stanchion.data.binding import bind

PROGRAM = """
data { int N; int J; array[N] int<lower=1, upper=J> group; vector[N] x; vector[N] y; }
parameters { real slope; real<lower=0> noise; vector[J] level; }
model { y ~ normal(level[group] + slope * x, noise); }
generated quantities { array[N] real y_rep = normal_rng(level[group] + slope * x, noise); }
"""
LARGE, SMALL = (10_000, 100_000, 1_000_000), (1_000, 10_000)
STEPS = {
    "bind a DataFrame": LARGE, "bind a CSV file": LARGE, "bind a JSON file": LARGE,
    "sample on embedded": LARGE, "sample on cmdstan": LARGE,
    "predict on embedded": SMALL, "predict on cmdstan": SMALL, "save": SMALL, "load": SMALL, "report": SMALL,
}  # fmt: skip


def table_of(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    group, x = rng.integers(5, size=rows), rng.normal(size=rows)
    return pd.DataFrame({"group": np.array(list("vwxyz"))[group], "x": x, "y": group + 2 * x + rng.normal(size=rows)})


def prepared(step: str, rows: int, folder: Path) -> Callable[[], object]:
    """The call to measure, with all that it needs already made."""
    table, model = table_of(rows), st.Model.from_code(PROGRAM, "cmdstan" if "cmdstan" in step else "embedded")
    if step.startswith("bind"):
        source = folder / "data.csv" if "CSV" in step else folder / "data.json" if "JSON" in step else table
        if "CSV" in step:
            table.to_csv(source, index=False)
        elif "JSON" in step:
            source.write_bytes(bind(model._program, table).json)
        return lambda: bind(model._program, source)
    if step.startswith("sample"):
        return lambda: model.sample(table, seed=1, chains=2, draws=200, omit="y_rep")
    fit = model.sample(table, seed=1, draws=250)
    if step == "load":
        fit.save(folder / "fit.nc")
    return {
        "predict": lambda: fit.predict(table.drop(columns="y")),
        "save": lambda: fit.save(folder / "fit.nc"),
        "load": lambda: st.load(folder / "fit.nc"),
        "report": lambda: fit.report(folder / "fit.html"),
    }[step.split()[0]]


def measure(step: str, rows: int) -> tuple[float, float]:
    """Seconds, and the peak megabytes of this process or of its largest child. A small run first does the imports."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        prepared(step, 100, Path(folder))()
        call = prepared(step, rows, Path(folder))
        times = [timeit(call, number=1)]
        # A quick call is repeated, since the first use of fresh memory can take longer than the call itself.
        times += repeat(call, number=1, repeat=2 * (times[0] < 3))
    return float(np.median(times)), peak_bytes() / 1e6


def measured_apart(step: str, rows: int) -> list[float]:
    return json.loads(subprocess.check_output([sys.executable, __file__, step, str(rows)]))


def main() -> None:
    for step in ("sample on cmdstan", "predict on cmdstan"):  # So that no measurement includes a compiler.
        measured_apart(step, 100)
    print("| Step | Rows | Seconds | Peak MB |\n|---|---:|---:|---:|")
    for step, sizes in STEPS.items():
        for rows in sizes:
            seconds, megabytes = measured_apart(step, rows)
            print(f"| {step} | {rows:,} | {seconds:.3f} | {megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2])))) if sys.argv[1:] else main()
