"""What a diagnosis says."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# Causes come before their symptoms, and what makes an answer wrong before what makes it imprecise.
RANKING = (
    "improper", "nan", "stuck", "label_switching", "missed_modes", "funnel", "ridge", "divergences", "trend",
    "disagreement", "heavy_tails", "energy", "slow_mixing", "tree_depth", "search",
)  # fmt: skip


@dataclass(frozen=True)
class Finding:
    """One thing seen in a fit: its `kind` (one of RANKING), where, the evidence, and what to do next."""

    kind: str
    variable: str | None
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.evidence} {self.advice}".strip()


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """`findings` are reasons not to trust the fit, worst first. `notes` are worth knowing, but are not."""

    findings: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.findings

    @property
    def kinds(self) -> set[str]:
        return {finding.kind for finding in self.findings}

    def __repr__(self) -> str:
        count = len(self.findings)
        lines = ["ok: no problem found" if self.ok else f"NOT OK: {count} problem{'s' if count > 1 else ''}"]
        lines += [f"{rank}. {finding}" for rank, finding in enumerate(self.findings, 1)]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Order findings, keeping the first of each kind for each variable."""
    first: dict[tuple[str, str | None], Finding] = {}
    for finding in findings:
        first.setdefault((finding.kind, finding.variable), finding)
    return tuple(sorted(first.values(), key=lambda finding: RANKING.index(finding.kind)))


def combined(parts: Sequence[Diagnosis]) -> Diagnosis:
    findings = ranked(finding for part in parts for finding in part.findings)
    return Diagnosis(findings, ranked(note for part in parts for note in part.notes))
