"""Modes that are mirror images of one another."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from stanchion.core.arrays import Array
from stanchion.diagnostics.findings import Diagnosis, Finding
from stanchion.nuts.modes.mode import Mode

# In standard deviations. It allows for the Jacobian of a simplex, and for modes located from draws.
SAME_PLACE = 0.5


def label_switching(modes: Sequence[Mode]) -> Diagnosis:
    """Equally heavy modes whose parameters are a permutation of each other (a finding) or differ in sign (a note)."""
    centres = [_centre(mode) for mode in modes[:8]]
    notes: tuple[Finding, ...] = ()
    for (one, first), (other, second) in combinations(zip(modes, centres, strict=False), 2):
        if (
            not 0.7 < one.weight / max(other.weight, 1e-300) < 1 / 0.7
            or abs(one.peak.log_density - other.peak.log_density) > 0.05
        ):
            continue
        run = one.restricted
        spread = {name: run.draws[name].std(axis=(0, 1)).ravel() for name in run.parameters}
        moved = {name: np.abs(first[name] - second[name]) > SAME_PLACE * spread[name] for name in first}
        names = [name for name in moved if moved[name].any()]
        if not names:
            continue
        here, there, width = (np.concatenate([part[n][moved[n]] for n in names]) for part in (first, second, spread))
        owners = np.repeat(names, [moved[name].sum() for name in names])
        # An element has swapped places if another has taken its value, and it the other's.
        taken = np.abs(here[:, None] - there) < SAME_PLACE * width[:, None]
        if (swapped := taken.any(axis=0) & taken.any(axis=1)).any():
            name = str(owners[np.argmax(swapped * np.abs(here - there) / width)])
            evidence = (
                f"Label switching: the {len(modes)} modes include mirror images in which the components of {name} "
                "swap places, so each component's summary mixes them all."
            )
            advice = f"Put the components in order, by declaring {name} as `ordered` or `positive_ordered`."
            return Diagnosis((Finding("label_switching", name, evidence, advice),))
        if (np.abs(here + there) < SAME_PLACE * width).all():
            evidence = f"Label switching by sign: two modes are mirror images in which {names[0]} changes sign."
            advice = "If the sign means nothing, order it against zero with <lower=0>."
            notes = (Finding("label_switching", names[0], evidence, advice),)
    return Diagnosis(notes=notes)


def _centre(mode: Mode) -> Mapping[str, Array]:
    run = mode.restricted
    return {name: np.median(run.draws[name], axis=(0, 1)).ravel() for name in run.parameters}
