"""Effective draws a second of default `st.metropolis` beside vectorised emcee.

Each score is the worst bulk or tail ESS over the time of the call. Stanchion's time includes its search,
warm-up and diagnosis. emcee's is that of `run_mcmc` alone, from walkers that already follow the target, with
nothing discarded, and with the better of two numbers of walkers.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import emcee
import numpy as np

import stanchion as st
from stanchion.diagnostics.convergence import convergence

DIMENSIONS = (1, 2, 5, 10, 20)
SEEDS = (1, 2, 3)
EMCEE_STEPS = 4000
STUDENT_DOF = 5


class Target(NamedTuple):
    name: str
    dim: int
    log_density: Callable[[np.ndarray], np.ndarray]
    draw: Callable[[np.random.Generator, int], np.ndarray]


def targets(dim: int) -> list[Target]:
    index = np.arange(dim)
    scales = np.geomspace(0.2, 5, dim)
    factor = np.linalg.cholesky(0.9 ** np.abs(index[:, None] - index) * np.outer(scales, scales))
    whitener = np.linalg.inv(factor).T

    def squares(x: np.ndarray) -> np.ndarray:
        return np.sum(((x - 3) @ whitener) ** 2, axis=1)

    def normal(rng: np.random.Generator, n: int) -> np.ndarray:
        return 3 + rng.standard_normal((n, dim)) @ factor.T

    def student(rng: np.random.Generator, n: int) -> np.ndarray:
        return 3 + (normal(rng, n) - 3) * np.sqrt(STUDENT_DOF / rng.chisquare(STUDENT_DOF, (n, 1)))

    def banana_density(x: np.ndarray) -> np.ndarray:
        bent = x[:, 1] + 0.03 * (x[:, 0] ** 2 - 100)
        return -(x[:, 0] ** 2 / 100 + bent**2 + np.sum(x[:, 2:] ** 2, axis=1)) / 2

    def banana(rng: np.random.Generator, n: int) -> np.ndarray:
        x = rng.standard_normal((n, dim))
        x[:, 0] *= 10
        x[:, 1] -= 0.03 * (x[:, 0] ** 2 - 100)
        return x

    power = -(STUDENT_DOF + dim) / 2
    found = [
        Target("Gaussian", dim, lambda x: -squares(x) / 2, normal),
        Target("Student-t", dim, lambda x: power * np.log1p(squares(x) / STUDENT_DOF), student),
    ]
    return [*found, Target("banana", dim, banana_density, banana)] if dim > 1 else found


def worst_ess(draws: np.ndarray) -> float:
    measured = convergence(draws)
    return float(min(measured.ess_bulk.min(), measured.ess_tail.min()))


def emcee_rate(target: Target, walkers: int) -> float:
    start = target.draw(np.random.default_rng(1), walkers)
    sampler = emcee.EnsembleSampler(walkers, target.dim, target.log_density, vectorize=True)
    sampler.random_state = np.random.RandomState(1).get_state()
    started = time.perf_counter()
    sampler.run_mcmc(start, EMCEE_STEPS)
    seconds = time.perf_counter() - started
    return worst_ess(sampler.get_chain().swapaxes(0, 1)) / seconds


def stanchion_rate(target: Target, seed: int) -> tuple[float, float, bool]:
    started = time.perf_counter()
    fit = st.metropolis(target.log_density, np.zeros(target.dim), vectorized=True, seed=seed)
    ok = fit.diagnose().ok
    seconds = time.perf_counter() - started
    return worst_ess(fit["x"]) / seconds, seconds, ok


def main() -> None:
    stanchion_rate(targets(1)[0], 0)  # Imports are not timed, for either.
    print("| Target | Dimensions | Seconds | Stanchion ESS/s | emcee ESS/s | Ratio | Runs ok |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for target in (target for dim in DIMENSIONS for target in targets(dim)):
        rates, seconds, ok = zip(*(stanchion_rate(target, seed) for seed in SEEDS), strict=True)
        peer = max(emcee_rate(target, walkers) for walkers in (max(32, 2 * target.dim + 2), 128))
        ratios.append(np.median(rates) / peer)
        print(
            f"| {target.name} | {target.dim} | {np.median(seconds):.2f} | {np.median(rates):,.0f} "
            f"| {peer:,.0f} | {ratios[-1]:.0f} | {sum(ok)} of {len(ok)} |",
            flush=True,
        )
    print(f"\nGeometric mean of the ratios: {np.exp(np.mean(np.log(ratios))):.0f} (target 30).")


if __name__ == "__main__":
    main()
