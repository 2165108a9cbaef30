"""The embedded engine against CmdStan: log density, gradient, rejections and every derived variable."""

from collections import Counter
from collections.abc import Sequence

from cases import table

from differential import (
    calls,
    constraints,
    control_flow,
    corpus,
    expressions,
    higher_order,
    indexing,
    long_loops,
    observations,
)
from differential.case import Case
from differential.comparison import Outcome, compare
from stanchion.engines.embedded.lowering.shown import LACKED, SHOWN_RIGHT

__all__ = ["Case", "Outcome", "compare", "main", "report"]

CATALOGUE = (calls, expressions, indexing, observations, constraints, higher_order, corpus)
RANDOM_PROGRAMS, SEED = (control_flow, long_loops), 1
COLUMNS = {
    "agree": "Agree",
    "rejected": "Both reject",
    "refused": "Refused",
    "unbuilt": "CmdStan cannot build",
    "explained": "Explained",
    "differ": "Unexplained",
}


def report(outcomes: Sequence[Outcome]) -> bool:
    """Print the counts, the explanations and each unexplained difference, and say whether there is none."""
    families: dict[str, Counter[str]] = {}
    for case, verdict, _ in outcomes:
        families.setdefault(case.family, Counter())[verdict] += 1
    families["All"] = sum(families.values(), Counter())
    rows = [[family, counts.total(), *(counts[verdict] for verdict in COLUMNS)] for family, counts in families.items()]
    print(table(["Family", "Cases", *COLUMNS.values()], rows))
    if reasons := Counter(detail for _, verdict, detail in outcomes if verdict == "explained"):
        print(table(["Explanation", "Cases"], [list(row) for row in reasons.most_common()]))
    for case, verdict, detail in outcomes:
        if verdict == "differ":
            print(f"{case.family}, {case.name}: {detail}")
    return not families["All"]["differ"]


def listed_functions(outcomes: Sequence[Outcome]) -> tuple[set[str], set[str]]:
    """Those that agree somewhere and differ nowhere, and those for which stanli never gives a number."""
    verdicts: dict[str, set[str]] = {}
    for case, verdict, _ in outcomes:
        if case.subject:
            verdicts.setdefault(case.subject, set()).add(verdict)
    right = {name for name, found in verdicts.items() if "agree" in found and "differ" not in found}
    return right, {name for name, found in verdicts.items() if found <= {"refused", "rejected"}}


def lists_are_exact(outcomes: Sequence[Outcome]) -> bool:
    """Whether the engine's lists of functions are what these outcomes show. It prints what should change."""
    lists = list(zip(("SHOWN_RIGHT", "LACKED"), (SHOWN_RIGHT, LACKED), listed_functions(outcomes), strict=True))
    for title, listed, found in lists:
        for advice, names in (("Add to", found - listed), ("Take from", listed - found)):
            if names:
                print(f"{advice} {title} in engines/embedded/lowering/shown.py: {' '.join(sorted(names))}")
    return all(listed == found for _, listed, found in lists)


def main() -> bool:
    outcomes = [outcome for family in CATALOGUE for outcome in compare(list(family.cases()))]
    outcomes += [outcome for family in RANDOM_PROGRAMS for outcome in compare(family.cases(SEED, family.COUNT))]
    return all([report(outcomes), lists_are_exact(outcomes)])
