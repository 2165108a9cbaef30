"""Default fits of normal hierarchies, written both ways, against the exact posterior of their spread."""

import warnings
from itertools import product

import numpy as np
from cases import table

import stanchion as st
from stanchion.diagnostics.convergence import mcse_mean

SEEDS = 20
DATA = "data { int J; vector[J] y; vector[J] error; }"
PRIORS = "level ~ normal(0, 5); spread ~ normal(0, 2);"
PROGRAMS = {
    "non-centred": f"""{DATA} parameters {{ real level; real<lower=0> spread; vector[J] z; }}
        model {{ {PRIORS} z ~ std_normal(); y ~ normal(level + spread * z, error); }}""",
    "centred": f"""{DATA} parameters {{ real level; real<lower=0> spread; vector[J] effect; }}
        model {{ {PRIORS} effect ~ normal(level, spread); y ~ normal(effect, error); }}""",
}
# The number of groups, their true spread, and their sizes in turn.
DESIGNS = [(10, 1.0, (10, 40)), (24, 0.8, (2, 8, 30, 60)), (60, 0.15, (1, 2, 40)), (200, 0.5, (3, 100))]
TAIL = 0.05


def exact_posterior(y: np.ndarray, error: np.ndarray) -> tuple[float, float, float]:
    """The spread's mean and its two tail quantiles. Given the spread, all else is Gaussian."""
    spread = np.linspace(0, 8, 16_001)[1:] - 2.5e-4
    variances = spread[:, None] ** 2 + error**2
    precision, pull = 1 / 25 + (1 / variances).sum(axis=1), (y / variances).sum(axis=1)
    logs = pull**2 / precision - np.log(precision) - (y**2 / variances + np.log(variances)).sum(axis=1) - spread**2 / 4
    weights = np.exp((logs - logs.max()) / 2)
    low, high = np.interp([TAIL, 1 - TAIL], np.cumsum(weights) / weights.sum(), spread + 2.5e-4)
    return np.average(spread, weights=weights), low, high


def main() -> bool:
    warnings.simplefilter("ignore", st.FitWarning)
    rows, passed = [], True
    for (groups, spread, sizes), (form, code) in product(DESIGNS, PROGRAMS.items()):
        rng, error = np.random.default_rng(groups), np.resize(sizes, groups) ** -0.5
        y = rng.normal(1, np.hypot(spread, error))
        mean, low, high = exact_posterior(y, error)
        model = st.Model.from_code(code, "embedded")
        fits = [model.sample({"y": y, "error": error}, seed=seed) for seed in range(SEEDS)]
        trusted = [fit["spread"] for fit in fits if fit.diagnose().ok]
        gaps = [abs(draws.mean() - mean) / mcse_mean(draws) for draws in trusted]
        tails = np.mean([[(draws < low).mean(), (draws > high).mean()] for draws in trusted] or [[np.nan] * 2], axis=0)
        passed &= not trusted or (max(gaps) < 5 and np.abs(tails - TAIL).max() < 0.01)
        recentred = sum("recentred" in fit.settings for fit in fits)
        figures = [recentred, len(trusted), f"{max(gaps, default=np.nan):.1f}", *(f"{tail:.3f}" for tail in tails)]
        rows.append([f"{groups} groups, spread {spread:g}, {form}", *figures])
    print(table([f"Hierarchy, {SEEDS} seeds", "Recentred", "Ok", "Worst gap", "Lower tail", "Upper tail"], rows))
    return passed
