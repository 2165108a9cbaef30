"""The error rates of the cross-check and of calibration, over many seeds, with real fits throughout.

Usage: python scripts/validation/crosscheck.py [RUNS [STUDY ...]], where a study is alarms, power, time or ranks.
"""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import stanchion as st
from stanchion.calibration.uniformity import DRAWS, FALSE_ALARMS, uniformity

SHARED = Path(__file__).resolve().parents[3] / "shared"
RUNS, ESS, FEW_PARAMETERS = 200, 1500, 10
COIN = {"successes": 9, "trials": 10, "prior_alpha": 2, "prior_beta": 2}
HEIGHTS = {"y": [168, 171, 174.5], "known_sd": 7, "prior_weight": 0.5, "prior_mean": [165, 178], "prior_sd": [1, 1]}
NORMAL = """
parameters { vector[10] x; }
model { x[1] ~ normal(0, 1); x[2:10] ~ normal(0.8 * x[1:9], 0.6); }
"""
SKEWED = """
parameters { vector<lower=0>[10] x; }
model {
  x[1:2] ~ exponential(1);
  x[3:4] ~ gamma(3, 2);
  x[5:6] ~ lognormal(0, 0.7);
  x[7:8] ~ student_t(4, 200, 1);
  x[9:10] ~ weibull(2, 1);
}
"""
MARGINS = [stats.expon(), stats.gamma(3, scale=0.5), stats.lognorm(0.7), stats.t(4, 200), stats.weibull_min(2)]
FAULTS = {"Shift of 0.15 sd": (0.15, 1), "Spread 20% too wide": (0, 1.2), "Spread 20% too narrow": (0, 0.8)}

type Fitter = Callable[..., st.Fit]


def program(code: str) -> Fitter:
    return st.Model.from_code(code, "embedded").sample


def banana(x: np.ndarray) -> np.ndarray:
    return -(x[:, 0] ** 2) / 2 - 2 * (x[:, 1] - x[:, 0] ** 2) ** 2


def right_fits() -> Iterator[tuple[str, Fitter, dict[str, object] | None]]:
    coin = st.Model.builtin("beta_binomial", "embedded")
    yield "Beta-Binomial", partial(coin.sample, COIN), None
    yield "Two modes", partial(st.Model.builtin("bimodal_prior", "embedded").sample, HEIGHTS), None
    yield "10 correlated normals", program(NORMAL), None
    yield "10 skewed or heavy-tailed, with `exact=`", program(SKEWED), {"x": list(np.repeat(MARGINS, 2))}
    yield "Banana, by `st.metropolis`", partial(st.metropolis, banana, [0, 0], vectorized=True, chains=8), None
    if (schools := SHARED / "posteriors" / "eight_schools").is_dir():
        yield "Eight schools", partial(st.Model(schools / "model.stan", "embedded").sample, schools / "data.json"), None


def alarms(runs: int) -> bool:
    print("| Right fits | Runs | agree | inconclusive | disagree |\n|---|--:|--:|--:|--:|")
    total: Counter[str] = Counter()
    for name, fitter, exact in right_fits():
        found = Counter(st.crosscheck(fitter(seed=seed), exact=exact).verdict for seed in range(runs))
        print(f"| {name} | {runs} | {found['agree']} | {found['inconclusive']} | {found['disagree']} |", flush=True)
        total += found
    rate = total["disagree"] / total.total()
    print(f"| All | {total.total():,} | {total['agree']:,} | {total['inconclusive']} | {rate:.2%} |\n")
    return rate <= 0.01


def spoilt(fit: st.Fit, column: int, shift: float, factor: float) -> st.Fit:
    """The fit with one element of x moved, and stretched about its mean."""
    x = fit["x"].copy()
    mean, sd = x[..., column].mean(), x[..., column].std()
    x[..., column] = mean + shift * sd + factor * (x[..., column] - mean)
    return st.Fit(replace(fit._posterior, draws={"x": x}))


def power(runs: int) -> bool:
    """Only Metropolis can see these faults, which is the hardest case. Thinning makes each draw worth about one."""
    print("| One of 10 parameters | Fits that were ok | Median ESS | " + " | ".join(FAULTS) + " |\n|---|" + "--:|" * 5)
    held = True
    for name, fitter in ("Correlated normals", program(NORMAL)), ("Skewed or heavy-tailed", program(SKEWED)):
        caught, sizes = [], []
        for seed in range(runs):
            fit, column, sign = fitter(seed=seed, draws=ESS // 4, thin=6), seed % 10, (-1) ** (seed // 10)
            if fit.diagnose().ok:
                checks = [st.crosscheck(spoilt(fit, column, sign * shift, factor)) for shift, factor in FAULTS.values()]
                caught.append([f"x[{column + 1}]" in check.flagged for check in checks])
                sizes.append(fit.summary().ess_bulk.iloc[column])
        rates = np.mean(caught, axis=0)
        cells = " | ".join(f"{rate:.1%}" for rate in rates)
        print(f"| {name} | {len(caught)} of {runs} | {np.median(sizes):,.0f} | {cells} |", flush=True)
        held &= rates.min() >= 0.9
    print()
    return held


def timing(runs: int) -> bool:
    """Times are shown, and only the verdicts are held to anything."""
    print("| Program | Parameters | agree | Median seconds | Most seconds | Shift seen, sd |\n|---|" + "--:|" * 5)
    held, seeds = True, range(max(1, runs // 40))
    for path in [*sorted(SHARED.glob("posteriors/*/model.stan")), *sorted(SHARED.glob("modes/*.stan"))]:
        data = path.with_name("data.json") if path.stem == "model" else None
        model = st.Model(path, "embedded")
        if (dim := model.density(data).dim) > FEW_PARAMETERS:
            continue
        checks, seconds = [], []
        for seed in seeds:
            fit, started = model.sample(data, seed=seed), time.perf_counter()
            checks.append(st.crosscheck(fit))
            seconds.append(time.perf_counter() - started)
        agreed = sum(check.verdict == "agree" for check in checks)
        print(
            f"| {path.parent.name if data else path.stem} | {dim} | {agreed} of {len(seeds)} | "
            f"{np.median(seconds):.2f} | {max(seconds):.2f} | {np.median([c.smallest_shift for c in checks]):.3f} |",
            flush=True,
        )
        held &= agreed >= len(seeds) - 1
    print()
    return held


def ranks(runs: int) -> bool:
    """Calibration's tests, on the ranks that normal posteriors with a known fault would give."""
    print("| 200 simulations; one posterior of five is | Verdicts of fail |\n|---|--:|")
    rng, rates = np.random.default_rng(1), []
    faults = {"Right": (0, 1), "Off by 0.4 sd": (0.4, 1), "25% too narrow": (0, 0.75), "40% too wide": (0, 1.4)}
    for name, (shift, factor) in faults.items():
        truths = rng.standard_normal((10 * runs, 200, 5))
        truths[..., 0] = (truths[..., 0] - shift) / factor
        found = rng.binomial(DRAWS, stats.norm.cdf(truths))
        rates.append(np.mean([uniformity(one).p_values.min() < FALSE_ALARMS for one in found]))
        print(f"| {name} | {rates[-1]:.1%} of {len(found):,} |", flush=True)
    print()
    return rates[0] <= 0.01 + 2 * np.sqrt(0.01 / (10 * runs)) and min(rates[1:]) >= 0.9


STUDIES = {"alarms": alarms, "power": power, "time": timing, "ranks": ranks}


def main(runs: int | str = RUNS, *studies: str) -> bool:
    with warnings.catch_warnings(action="ignore", category=st.FitWarning):
        held = [STUDIES[name](int(runs)) for name in studies or STUDIES]
    return all(held)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
