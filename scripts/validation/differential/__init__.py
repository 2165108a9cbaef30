"""The embedded engine against CmdStan: log density, gradient, rejections and every derived variable."""

from collections import Counter
from collections.abc import Sequence

from cases import table

from differential.case import Case
from differential.comparison import Outcome, compare

__all__ = ["Case", "Outcome", "compare", "main", "report"]

COLUMNS = {
    "agree": "Agree",
    "rejected": "Both reject",
    "refused": "Refused",
    "unbuilt": "CmdStan cannot build",
    "explained": "Explained",
    "differ": "Unexplained",
}


def report(outcomes: Sequence[Outcome]) -> bool:
    """Print the counts and each unexplained difference, and say whether there is none."""
    families: dict[str, Counter[str]] = {}
    for case, verdict, _ in outcomes:
        families.setdefault(case.family, Counter())[verdict] += 1
    families["All"] = sum(families.values(), Counter())
    rows = [[family, counts.total(), *(counts[verdict] for verdict in COLUMNS)] for family, counts in families.items()]
    print(table(["Family", "Cases", *COLUMNS.values()], rows))
    for case, verdict, detail in outcomes:
        if verdict == "differ":
            print(f"{case.family}, {case.name}: {detail}")
    return not families["All"]["differ"]


def main() -> bool:
    return report(compare([]))
