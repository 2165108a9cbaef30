"""Finite Markov chains beside QuantEcon, deeptime and networkx, each timed from the same input."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from memory import peak_bytes
from scipy import sparse

from stanchion import MarkovChain, pagerank

STEPS = 10_000_000


def random_dense(size: int) -> Any:
    return np.random.default_rng(1).dirichlet(np.ones(size), size)


def random_sparse(size: int) -> Any:
    """Eight links from each state. One follows a random cycle, since deeptime needs an irreducible chain."""
    rng = np.random.default_rng(2)
    targets, cycle = rng.integers(size, size=(size, 8)), rng.permutation(size)
    targets[cycle, 0] = np.roll(cycle, 1)
    entries = rng.dirichlet(np.ones(8), size).ravel(), targets.ravel(), np.arange(size + 1) * 8
    matrix = sparse.csr_matrix(entries, shape=(size, size))
    matrix.sum_duplicates()
    return matrix


def birth_death(size: int) -> Any:
    up, down = np.random.default_rng(3).uniform(0.3, 0.31, (2, size - 1))
    return sparse.diags_array([down, 1 - np.append(up, 0) - np.append(0, down), up], offsets=[-1, 0, 1])


def seconds(task: Callable[[], object]) -> float:
    """The best of up to five runs, after one that leaves out any compiling."""
    task()
    times: list[float] = []
    while len(times) < 5 and sum(times) < 2:
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
    return min(times)


def row(task: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object]) -> None:
    own, other = seconds(ours), seconds(theirs)
    print(f"| {task} | {own:.3g} | {peer} | {other:.3g} | {other / own:.2f} |", flush=True)


def compare_stationary() -> None:
    from deeptime.markov.tools.analysis import stationary_distribution
    from quantecon import MarkovChain as QuantEcon

    full, thin = random_dense(2000), random_sparse(5000)
    for task, matrix, peer, solve in [
        ("dense, 2,000", full, "QuantEcon", lambda P: QuantEcon(P).stationary_distributions[0]),
        ("dense, 2,000", full, "deeptime", stationary_distribution),
        ("sparse, 5,000", thin, "deeptime", stationary_distribution),
    ]:
        np.testing.assert_allclose(MarkovChain(matrix).stationary, solve(matrix), rtol=1e-5)
        row(
            f"Stationary, {task} states",
            lambda P=matrix: MarkovChain(P).stationary,
            peer,
            lambda P=matrix, f=solve: f(P),
        )


def compare_pagerank(pages: int) -> None:
    import networkx

    pairs = np.unique(np.random.default_rng(4).integers(pages, size=(8 * pages, 2)), axis=0)
    edges = list(map(tuple, pairs.tolist()))
    graph = networkx.DiGraph(edges)  # Building the graph is left out of networkx's time.
    np.testing.assert_allclose(pagerank(edges), list(networkx.pagerank(graph, tol=1e-15).values()), rtol=1e-5)
    row(f"PageRank, {pages:,} pages", lambda: pagerank(edges), "networkx", lambda: networkx.pagerank(graph))


def compare_simulation(kind: str, matrix: Any, walkers: int | None) -> None:
    from quantecon import MarkovChain as QuantEcon

    steps = STEPS // (walkers or 1)
    who = f"{walkers:,} walkers" if walkers else "One path"
    row(
        f"{who}, {STEPS:,} steps, {matrix.shape[0]:,} {kind} states",
        lambda: MarkovChain(matrix).simulate(steps, 0, walkers=walkers, seed=1),
        "QuantEcon",
        lambda: QuantEcon(matrix).simulate(steps + 1, 0, walkers, np.random.default_rng(1)),
    )


def million_states(build: Callable[[int], Any]) -> str:
    matrix = build(1_000_000)
    start = time.perf_counter()
    stationary = MarkovChain(matrix).stationary.to_numpy()
    elapsed = time.perf_counter() - start
    gigabytes = peak_bytes() / 1e9
    residual = np.abs(stationary @ matrix / stationary - 1).max()
    return f"{elapsed:.2f} | {gigabytes:.2f} | {residual:.0e}"


def main() -> None:
    print("| Stationary, a million states | Seconds | Peak GB | Worst relative residual |")
    print("|---|--:|--:|--:|")
    for name, build in (("8 random links each", random_sparse), ("Birth-death", birth_death)):
        # A fresh process, so that the peak memory is this task's own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(f"| {name} | {pool.submit(million_states, build).result()} |", flush=True)

    print("\n| Task | Stanchion (s) | Peer | Peer (s) | Times as fast |\n|---|--:|---|--:|--:|")
    compare_stationary()
    for pages in (50, 1000, 100_000):
        compare_pagerank(pages)
    chains = [("dense", random_dense(size)) for size in (3, 100, 2000)]
    chains += [("sparse", random_sparse(size)) for size in (5000, 200_000)]
    chains += [("birth-death", sparse.csr_matrix(birth_death(1000)))]
    for walkers in (None, 1000, 100_000):
        for kind, matrix in chains:
            compare_simulation(kind, matrix, walkers)


if __name__ == "__main__":
    main()
