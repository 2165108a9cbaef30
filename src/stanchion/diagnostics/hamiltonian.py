"""Findings from NUTS's own statistics: divergences, funnels, energy and tree depth."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.diagnostics.convergence import Columns
from stanchion.diagnostics.findings import Finding

# Fewer divergences than this share of draws, unless in the neck of a funnel, are a note.
DIVERGENT_SHARE = 0.0025
# One chain's E-BFMI is noisy, so it gets more room than their mean.
SMALLEST_BFMI, SMALLEST_CHAIN_BFMI = 0.3, 0.2
SATURATED_SHARE = 0.05
# A scale must range this widely, between its 2% and 98% quantiles, to make a funnel.
FUNNEL_RANGE = 5.0


class Funnel(NamedTuple):
    """A place where the program is written so that a funnel could form. `elements` of the scale count from 0."""

    scale: str
    effect: str
    place: str
    advice: str
    elements: slice = slice(100)


def _ranks(columns: Columns, chosen: Sequence[int], diverging: Array) -> Array:
    """The mean quantile of the divergent draws in each chosen column."""
    ordered = np.sort(columns.pooled[:, chosen], axis=0)
    found = columns.values[diverging][:, chosen]
    return np.array([np.searchsorted(o, x).mean() for o, x in zip(ordered.T, found.T, strict=True)]) / len(ordered)


def divergences(columns: Columns, width: int, diverging: Array, hint: str) -> Iterator[Finding]:
    if count := int(diverging.sum()):
        ranks = _ranks(columns, range(min(width, 1000)), diverging)
        column = int(np.abs(ranks - 0.5).argmax())
        name = columns.names[column]
        gathered = count >= 3 and abs(ranks[column] - 0.5) > 0.25
        where = f", mostly where {name} is {'small' if ranks[column] < 0.5 else 'large'}" if gathered else ""
        yield Finding(
            "divergences",
            name,
            f"{count:,} of {diverging.size:,} transitions were divergent{where}.",
            hint or "Divergences mark a region that the chains may miss. Raise target_accept, or reparameterise.",
        )


def funnels(columns: Columns, candidates: Sequence[Funnel], diverging: Array, troubled: Array) -> Iterator[Finding]:
    """A wide-ranging scale of a centred hierarchy, at which chains diverge or are `troubled` (by column)."""
    if not (diverging.any() or troubled.any()):
        return
    for funnel in candidates:
        if not (span := list(columns.spans[funnel.scale][funnel.elements])):
            continue
        low, high = np.quantile(columns.pooled[:, span], [0.02, 0.98], axis=0)
        wide = np.where(low > 0, high > FUNNEL_RANGE * low, high - low > np.log(FUNNEL_RANGE))
        ranks = _ranks(columns, span, diverging) if diverging.any() else np.full(len(span), 0.5)
        at_neck = (ranks < 0.3) | ((low <= 0) & (ranks > 0.7))
        if (suspect := wide & (at_neck | troubled[span])).any():
            position = int(suspect.argmax())
            name = columns.names[span[position]]
            gathering = f"{int(diverging.sum()):,} divergences gather in its neck"
            symptom = gathering if at_neck[position] else "the chains cross it slowly"
            evidence = f"The scale {name} and {funnel.effect} form a funnel ({funnel.place}), and {symptom}."
            yield Finding("funnel", name, evidence, funnel.advice)


def low_energy(columns: Columns, width: int, energy: Array) -> Iterator[Finding]:
    if energy.shape[1] < 50:
        return
    with np.errstate(all="ignore"):
        bfmi = np.square(np.diff(energy)).mean(axis=1) / energy.var(axis=1)
        if bfmi.mean() < SMALLEST_BFMI or (bfmi < SMALLEST_CHAIN_BFMI).any():
            pooled = columns.pooled[:, :width]
            link = (energy.ravel() - energy.mean()) @ (pooled - pooled.mean(axis=0)) / pooled.std(axis=0)
            name = columns.names[int(np.abs(np.nan_to_num(link)).argmax())]
            yield Finding(
                "energy",
                name,
                f"E-BFMI is {np.nanmin(bfmi):.2f} in chain {np.nanargmin(bfmi) + 1}, under {SMALLEST_BFMI}, and "
                f"the energy follows {name} most closely.",
                "The tails are explored slowly. Reparameterise (non-centre a hierarchy) or use lighter-tailed priors.",
            )


def tree_depth(columns: Columns, stats: Mapping[str, Array]) -> Iterator[Finding]:
    if (share := stats["reached_max_treedepth"].mean()) > SATURATED_SHARE:
        yield Finding(
            "tree_depth",
            columns.names[int(np.nan_to_num(columns.convergence.ess_bulk, nan=np.inf).argmin())],
            f"{share:.0%} of transitions stopped at the maximum tree depth of {stats['tree_depth'].max()}.",
            "Centre and scale the predictors, look for unidentified parameters, or raise max_depth.",
        )
