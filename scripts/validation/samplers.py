"""The numpy samplers over many seeds: mode weights, real posteriors, and targets with exact quantiles.

Usage: python scripts/validation/samplers.py [FOLDER], where FOLDER holds modes/ and posteriors/.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import stats

import stanchion as st
from stanchion.checking.references import reference_lengths
from stanchion.core.arrays import element_names
from stanchion.core.budget import Budget
from stanchion.core.density import Density
from stanchion.core.run import Run
from stanchion.diagnostics.convergence import convergence, ess_mean, mcse_mean
from stanchion.samplers.metropolis import Metropolis

SHARED = Path(__file__).resolve().parents[3] / "shared"
SEEDS = range(10)
# The cross-check is held to its time and power up to this many parameters.
FEW_PARAMETERS = 10
MOST_PARAMETERS = 30

type LogDensity = Callable[[np.ndarray], np.ndarray]


def sample_reference(density: Density, seed: int) -> Run:
    return Metropolis(density).sample(seed=seed, budget=Budget(200_000), **reference_lengths())


SAMPLERS = {
    "default": lambda density, seed: Metropolis(density).sample(seed=seed),
    "tempering": lambda density, seed: Metropolis(density).sample(seed=seed, tempering=True),
    "reference": sample_reference,
}


def columns(run: Run) -> dict[str, np.ndarray]:
    return {
        element: values.reshape(run.chains, run.length, -1)[..., k]
        for name, values in run.draws.items()
        for k, element in enumerate(element_names(name, values.shape[2:]))
    }


def converged(run: Run) -> bool:
    r_hat, bulk, tail = convergence(run.unconstrained)
    return bool(r_hat.max() <= 1.01 and min(bulk.min(), tail.min()) >= 400)


def modes(folder: Path) -> bool:
    print(f"Worst error in a mode's weight over {len(SEEDS)} seeds (target 0.03):\n")
    print("| Program | " + " | ".join(SAMPLERS) + " |\n|---|" + "--:|" * len(SAMPLERS))
    worst = 0.0
    for name, answers in json.loads((folder / "answers.json").read_text()).items():
        density = st.Model(folder / f"{name}.stan", engine="embedded").density({})
        errors = []
        for sampler in SAMPLERS.values():
            # In each program x is the first coordinate.
            draws = [next(iter(columns(sampler(density, seed=seed)).values())) for seed in SEEDS]
            errors.append(max(abs(np.mean(x < a["x_below"]) - a["probability"]) for x in draws for a in answers))
        print(f"| {name} | " + " | ".join(f"{error:.3f}" for error in errors) + " |", flush=True)
        worst = max(worst, *errors)
    return worst <= 0.03


def posteriors(folder: Path) -> bool:
    print("\nThe reference sampler, as medians. Errors are in combined standard errors, in converged runs:\n")
    print("| Posterior | Parameters | Converged | Evaluations | Seconds | Most seconds | ESS | Worst error |")
    print("|---|" + "--:|" * 7)
    held = True
    for case in sorted(path for path in folder.iterdir() if path.is_dir()):
        density = st.Model(case / "model.stan", engine="embedded").density(case / "data.json")
        if density.dim > MOST_PARAMETERS:
            continue
        known = json.loads((case / "reference.json").read_text())["variables"]
        runs, seconds = [], []
        for seed in SEEDS:
            started = time.perf_counter()
            runs.append(sample_reference(density, seed=seed))
            seconds.append(time.perf_counter() - started)
        passed = [run for run in runs if converged(run)]
        errors = [
            abs(x.mean() - known[name]["mean"]) / np.hypot(mcse_mean(x), known[name]["mcse_mean"])
            for run in passed
            for name, x in columns(run).items()
            if name in known
        ]
        evaluations = np.median([run.settings.evaluations for run in runs])
        ess = np.median([convergence(run.unconstrained).ess_bulk.min() for run in runs])
        print(
            f"| {case.name} | {density.dim} | {len(passed)} of {len(runs)} | {evaluations:,.0f} "
            f"| {np.median(seconds):.2f} | {max(seconds):.2f} | {ess:,.0f} "
            f"| {max(errors, default=np.nan):.1f} |",
            flush=True,
        )
        held &= max(errors, default=0) < 5 and (len(passed) >= 0.9 * len(runs) or density.dim > FEW_PARAMETERS)
    return held


def exact_targets() -> dict[str, tuple[int, LogDensity, stats.rv_continuous]]:
    """Each target's dimension, log density, and the distribution of its first coordinate."""

    def normal(x: np.ndarray) -> np.ndarray:
        return -np.sum(x**2, axis=1) / 2

    def funnel(x: np.ndarray) -> np.ndarray:
        return normal(x[:, :1] / 3) + normal(x[:, 1:] * np.exp(-x[:, :1] / 2)) - 2 * x[:, 0]

    return {
        "random walk": (20, lambda x: normal(np.diff(x, prepend=0)), stats.norm()),
        "Student-t, 3 dof": (20, lambda x: -11.5 * np.log1p(-2 * normal(x) / 3), stats.t(3)),
        "Cauchy": (1, lambda x: -np.log1p(x[:, 0] ** 2), stats.cauchy()),
        "ten bananas": (
            20,
            lambda x: normal(x[:, ::2]) + 4 * normal(x[:, 1::2] - x[:, ::2] ** 2),
            stats.norm(),
        ),
        "log-gamma": (10, lambda x: np.sum(2 * x - np.exp(x), axis=1), stats.loggamma(2)),
        "Laplace": (10, lambda x: -np.abs(x).sum(axis=1), stats.laplace()),
        "box with hard edges": (
            5,
            lambda x: np.where(np.abs(x).max(axis=1) < 1, 0, -np.inf),
            stats.uniform(-1, 2),
        ),
        "funnel": (5, funnel, stats.norm(0, 3)),
    }


def quantiles() -> bool:
    print("\nDefault runs on Python densities. The errors of three quantiles should have an RMS near 1:\n")
    print("| Target | Dimensions | Converged | RMS error | Worst error |\n|---|--:|--:|--:|--:|")
    held, probabilities = True, np.array([0.05, 0.5, 0.95])
    for name, (dim, log_density, exact) in exact_targets().items():
        with warnings.catch_warnings(action="ignore", category=st.FitWarning):
            runs = [st.metropolis(log_density, np.zeros(dim), vectorized=True, seed=seed)._posterior for seed in SEEDS]
        below = [run.draws["x"][..., :1] < exact.ppf(probabilities) for run in runs if converged(run)]
        errors = np.array([(b.mean(axis=(0, 1)) - probabilities) * np.sqrt(ess_mean(b)) for b in below])
        errors = np.abs(errors) / np.sqrt(probabilities * (1 - probabilities))
        rms = np.sqrt(np.mean(errors**2))
        print(f"| {name} | {dim} | {len(below)} of {len(runs)} | {rms:.2f} | {errors.max():.1f} |", flush=True)
        held &= len(below) >= 0.9 * len(runs) and rms < 1.5
    return held


def main(folder: Path = SHARED) -> bool:
    studies = [modes(folder / "modes"), posteriors(folder / "posteriors")] if folder.is_dir() else []
    return all([*studies, quantiles()])


if __name__ == "__main__":
    sys.exit(not main(*map(Path, sys.argv[1:])))
