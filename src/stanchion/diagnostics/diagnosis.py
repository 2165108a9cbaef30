"""All checks on one run, gathered into a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stanchion.core.arrays import element_names
from stanchion.core.run import Run
from stanchion.diagnostics import hamiltonian, mixing, shape
from stanchion.diagnostics.convergence import Columns, Namer
from stanchion.diagnostics.findings import Diagnosis, Finding, ranked
from stanchion.diagnostics.hamiltonian import DIVERGENT_SHARE, Funnel

# Derived variables converge with the parameters, so only this many of their elements are checked as well.
DERIVED_COLUMNS = 1000


@dataclass(frozen=True)
class Hints:
    """What is known about a run's model, beyond its draws.

    Attributes:
        pointwise: Variables with a value for each observation, which are left out unless asked for.
        tied: Parameters whose elements are correlated by construction, such as a simplex.
        magnitude: The largest number in the program and its data.
        known: Findings that follow from the program's text alone.
        generated: The generated quantities. Where one fails, for the reason `generation_failure`, all are NaN.
    """

    namer: Namer = element_names
    pointwise: Sequence[str] = ()
    tied: Sequence[str] = ()
    funnels: Sequence[Funnel] = ()
    prior_scales: Mapping[str, float] = field(default_factory=dict)
    magnitude: float = 1e3
    divergence_hint: str = ""
    known: Sequence[Finding] = ()
    generated: Sequence[str] = ()
    generation_failure: str = ""


def checked_columns(run: Run, hints: Hints) -> Columns:
    """The parameters, followed by as many derived variables as are cheap to check."""
    chosen, room = run.parameter_draws, DERIVED_COLUMNS
    for name, values in run.draws.items():
        if name not in chosen and name not in hints.pointwise and values[0, 0].size <= room:
            chosen[name] = values
            room -= values[0, 0].size
    return Columns(chosen, hints.namer)


def diagnose_run(run: Run, columns: Columns, hints: Hints, smallest_ess: float = mixing.SMALLEST_ESS) -> Diagnosis:
    findings = [*hints.known, *shape.not_a_number(run.draws, hints.generated, hints.generation_failure)]
    notes: list[Finding] = []
    width = sum(len(columns.spans[name]) for name in run.parameters)
    if not width:
        return Diagnosis(ranked(findings))
    convergence = columns.convergence
    unmixed = [*mixing.disagreement(columns), *mixing.slow_mixing(columns, convergence, smallest_ess)]
    slow = convergence.ess < min(mixing.SMALLEST_ESS, len(columns.pooled) / 20)
    mixes_badly = bool(slow[:width].any())
    free = [name for name in run.parameters if name not in hints.tied]
    findings += [*unmixed, *mixing.stuck(columns, width), *shape.ridge(columns, free, hints.prior_scales, mixes_badly)]
    for index, finding in shape.heavy_tails(columns, width):
        (findings if index > shape.MEANLESS_TAIL_INDEX else notes).append(finding)
    diverging = run.stats.get("diverging")
    if unmixed or (diverging is not None and diverging.any()):
        findings += shape.runaway(columns, width, hints.magnitude)
    if diverging is not None:
        energy = list(hamiltonian.low_energy(columns, width, run.stats["energy"]))
        funnels = list(hamiltonian.funnels(columns, hints.funnels, diverging, slow | bool(energy)))
        findings += energy + funnels
        divergences = hamiltonian.divergences(columns, width, diverging, hints.divergence_hint)
        (findings if funnels or diverging.mean() >= DIVERGENT_SHARE else notes).extend(divergences)
        (findings if unmixed else notes).extend(hamiltonian.tree_depth(columns, run.stats))
    return Diagnosis(ranked(findings), ranked(notes))
