"""The verdict on a posterior: on its draws, within each of its modes, and on what was seen on the way."""

from dataclasses import replace

from stanchion.diagnostics.diagnosis import checked_columns, diagnose_run
from stanchion.diagnostics.findings import Diagnosis, Finding, combined
from stanchion.diagnostics.mixing import slow_mixing
from stanchion.nuts.modes.label_switching import label_switching
from stanchion.nuts.posterior import Posterior


def diagnose(posterior: Posterior) -> Diagnosis:
    if posterior.symptoms is None:
        posterior.symptoms = _symptoms(posterior)
    notes = tuple(note for note in posterior.history.notes if note.kind != "nan")
    return combined([posterior.symptoms, Diagnosis(posterior.history.findings, notes)])


def _symptoms(posterior: Posterior) -> Diagnosis:
    reasons = [note.evidence for note in posterior.history.notes if note.kind == "nan"]
    hints = replace(posterior.hints, generation_failure=reasons[-1]) if reasons else posterior.hints
    if not posterior.modes:
        return diagnose_run(posterior, posterior.columns, hints)
    within = [diagnose_run(run, checked_columns(run, hints), hints, smallest_ess=0) for run in posterior.judged_runs]
    whole = Diagnosis(tuple(slow_mixing(posterior.columns, posterior.convergence)), _undrawn(posterior))
    return combined([*within, whole, label_switching([mode for mode in posterior.modes if mode.inside.any()])])


def _undrawn(posterior: Posterior) -> tuple[Finding, ...]:
    weight = sum(mode.weight for row, mode in enumerate(posterior.modes, 1) if row not in posterior.stats["mode"])
    evidence = f"Modes of weight {weight:.1g} are too light for one draw, so means and their errors leave them out."
    return (Finding("missed_modes", None, evidence, "See fit.modes, and extend the fit."),) if weight else ()
