"""Effective draws a second of a whole default call, beside CmdStanPy, stanli and nutpie."""

import sys
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from cases import cases_in, errors_from_reference, table
from contenders import OURS, PEERS, Contender, built_by_cmdstanpy

import stanchion as st
from stanchion.core.figures import COLOURS, new_figure
from stanchion.diagnostics.convergence import convergence
from stanchion.language.program import PARAMETERS, read_program
from stanchion.language.source import Source

SEEDS = (1, 2, 3)
# Idle threads of the previous contender spin for a while, and would be charged to the next.
REST_SECONDS = 0.12


@dataclass
class Scores:
    name: str
    rates: dict[str, float] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    reference_errors: list[float] = field(default_factory=list)
    ok: list[bool] = field(default_factory=list)
    repaired: list[bool] = field(default_factory=list)

    @property
    def against_best(self) -> float:
        return self.rates["Embedded"] / max(self.rates[peer] for peer in PEERS)

    def against_cmdstanpy(self, ours: str) -> float:
        return self.rates[ours] / self.rates["CmdStanPy"]


def timed(contender: Contender, case: Path, seed: int, scores: Scores) -> tuple[float, float]:
    """The worst bulk or tail ESS of any parameter, and the seconds it took. A failed call scores 0."""
    time.sleep(REST_SECONDS)
    started = time.perf_counter()
    try:
        draws = contender(case, seed)
    except BaseException as error:  # nutpie's panics are not Exceptions.
        if isinstance(error, KeyboardInterrupt):
            raise
        print(f"{case.name}, seed {seed}: {str(error)[:200]}", file=sys.stderr)
        return 0.0, time.perf_counter() - started
    seconds = time.perf_counter() - started
    if isinstance(draws, st.Fit):
        scores.reference_errors.append(errors_from_reference(case, draws))
        scores.ok.append(draws.diagnose().ok)
        scores.repaired.append(bool(draws.repairs))
    parameters = read_program(Source.from_file(case / "model.stan")).names(PARAMETERS)
    sizes = np.concatenate([np.ravel(convergence(draws[name])[1:]) for name in parameters])
    return float(np.nan_to_num(np.fmin.reduce(sizes))), seconds


def score(case: Path) -> Scores:
    scores = Scores(case.name)
    built_by_cmdstanpy(case / "model.stan")
    for engine in ("embedded", "cmdstan"):
        st.Model(case / "model.stan", engine)
    for name, contender in (OURS | PEERS).items():
        sizes, seconds = np.array([timed(contender, case, seed, scores) for seed in SEEDS]).T
        scores.rates[name], scores.seconds[name] = np.median(sizes / seconds), np.median(seconds)
    print(case.name, {name: round(rate) for name, rate in scores.rates.items()}, file=sys.stderr, flush=True)
    return scores


def geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def main(folder: Path) -> list[Scores]:
    warnings.simplefilter("ignore")
    cases = cases_in(folder)
    smallest = min(cases, key=lambda case: (case / "data.json").stat().st_size)
    for contender in (OURS | PEERS).values():  # Imports are not timed, for anyone.
        timed(contender, smallest, 0, Scores(""))
    results = [score(case) for case in cases]
    ratios = [[s.against_best, s.against_cmdstanpy("Embedded"), s.against_cmdstanpy("CmdStan")] for s in results]
    rows: list[list[object]] = [
        [
            s.name,
            f"{s.seconds['Embedded']:.3f}",
            *(f"{rate:,.0f}" for rate in s.rates.values()),
            *(f"{r:.{1 + (r < 3)}f}" for r in own),
        ]
        for s, own in zip(results, ratios, strict=True)
    ]
    rows.append(["**Geometric mean**", *[""] * 7, *(f"**{geometric_mean(x):.2f}**" for x in np.transpose(ratios))])
    ratio_names = ["Embedded / best peer", "Embedded / CmdStanPy", "CmdStan / CmdStanPy"]
    print(table(["Case", "Embedded, seconds", *OURS, *PEERS, *ratio_names], rows))
    ok, repaired = [ok for s in results for ok in s.ok], sum(sum(s.repaired) for s in results)
    print(f"Of Stanchion's {len(ok)} runs, {sum(ok)} were diagnosed ok and {repaired} had been repaired.")
    if np.isfinite(worst := np.fmax.reduce([error for s in results for error in s.reference_errors])):
        print(f"The mean farthest from its reference was {worst:.1f} combined standard errors away.")
    return results


def chart(sets: dict[str, list[Scores]], path: Path) -> None:
    figure = new_figure(4.2 * len(sets), 4.6)
    for axes, (title, results) in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets.items(), strict=True):
        results = sorted(results, key=lambda scores: scores.against_best)
        names = [scores.name for scores in results]
        axes.scatter([s.against_best for s in results], names, c=COLOURS[0], label="Embedded / best peer")
        cmdstan = [s.against_cmdstanpy("CmdStan") for s in results]
        axes.scatter(cmdstan, names, c=COLOURS[1], marker="s", label="CmdStan engine / CmdStanPy")
        axes.axvline(1, color="black", linewidth=1)
        axes.set(title=title, xscale="log", xlabel="Effective draws a second, as a multiple")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xticks([0.3, 1, 3, 10, 30, 100, 300])
        axes.minorticks_off()
        axes.grid(axis="y", alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=90)
