"""The prior and the likelihood of a Stan program, which the program itself does not tell apart.

A statement belongs to the likelihood if each density in it is of something that no parameter affects, and to the
prior if each is of parameters. A statement that is neither, such as a hand-written density, is taken for likelihood if
it uses data arrays and all its parameters have priors elsewhere; the figure then says so. Otherwise the prior is
unknown. The program without its likelihood is sampled like any other.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.engines.selection import open_density
from stanchion.inference.job import Job
from stanchion.inference.request import Request
from stanchion.program.program import DATA, MODEL, PARAMETERS, TARGET, TRANSFORMED_DATA, Program
from stanchion.program.rewriting import density_only, edited
from stanchion.program.syntax import Statement

PRIOR_DRAWS, PRIOR_VALUES, DEEPEST_TREE = (1000, 4000), 200_000, 6
BIASING = {"improper", "stuck", "funnel", "divergences"}
WAY_OUT = 'Give it yourself, as in prior={"mu": scipy.stats.norm(0, 1)}.'
# With no statement, these have a uniform prior over a bounded set.
COMPACT_KINDS = {
    "simplex", "unit_vector", "corr_matrix", "cholesky_factor_corr", "row_stochastic_matrix",
    "column_stochastic_matrix",
}  # fmt: skip


class Separation(NamedTuple):
    """`program` samples the prior, and means nothing for the `improper` parameters, of which `flat` have none.

    `assumed` are the places of statements that were taken for likelihood without being plainly so.
    """

    program: Program
    flat: set[str]
    improper: set[str]
    assumed: list[str]


def _subjects(program: Program, statement: Statement) -> list[set[str]]:
    """For each density that a statement adds, directly or through a local variable, what its left side depends on."""
    feeding = program.ancestors(program.inputs(statement) - {TARGET}) - {TARGET}
    subjects = []
    for left, _, _, source in program.distributed:
        if source is statement or program.assigned(source) & feeding:
            headers = [c.header for c in source.controls if c.keyword == "for" and c.header[0] in left]
            named = left + tuple(token for header in headers if ":" not in header for token in header)
            subjects.append(program.ancestors(program.mentioned(MODEL, named)))
    return subjects


def separate(program: Program) -> Separation:
    program = density_only(program)
    parameters = set(program.names(PARAMETERS))
    data = set(program.names(DATA, TRANSFORMED_DATA))
    real_arrays = {n for n in data if program.variables[n].type.sizes and program.variables[n].type.kind != "int"}
    likelihood, priors, unclear = [], [], []
    for statement in (s for s in program.statements if TARGET in program.assigned(s)):
        subjects, inputs = _subjects(program, statement), program.ancestors(program.inputs(statement) - {TARGET})
        if subjects and not any(subject & parameters for subject in subjects):
            likelihood.append(statement)
        elif subjects and all(subject & parameters and not subject & real_arrays for subject in subjects):
            priors.append((set().union(*subjects) & parameters, inputs))
        elif not subjects and not inputs & data:
            priors.append((inputs & parameters, inputs))
        else:
            unclear.append((statement, inputs))
    flat = {name for name in parameters.difference(*(own for own, _ in priors)) if not _is_bounded(program, name)}
    assumed = [program.source.place(statement.line) for statement, _ in unclear]
    for place, (statement, inputs) in zip(assumed, unclear, strict=True):
        if inputs & flat or not any(program.variables[name].type.sizes for name in inputs & data):
            raise UnsupportedError(
                f"{place} may belong to the prior or the likelihood, so the prior is unknown. {WAY_OUT}"
            )
        likelihood.append(statement)
    if not likelihood:
        raise UnsupportedError(f"No statement gives data a distribution, so the prior cannot be told apart. {WAY_OUT}")
    improper, size = set(flat), -1
    while size != (size := len(improper)):
        improper |= {name for own, inputs in priors if inputs & improper for name in own}
        improper |= {name for name in parameters if program.ancestors([name]) & improper}
    end = program.blocks[MODEL][1] - 1
    anchors = " ".join(_anchor(program, name) for name in sorted(flat))
    edits = [(statement.span, "{}") for statement in likelihood]
    return Separation(edited(program, [*edits, ((end, end), anchors)]), flat, improper, assumed)


def _is_bounded(program: Program, name: str) -> bool:
    declared = program.variables[name].type
    return declared.kind in COMPACT_KINDS or {"lower", "upper"} <= declared.bounds.keys()


def _anchor(program: Program, name: str) -> str:
    """A statement that keeps a parameter with no prior from wandering while the others are sampled."""
    declared, loops, element = program.variables[name].type, "", name
    for depth in range(declared.array_rank):
        loops += f"for (anchored_{depth} in 1:size({element})) "
        element += f"[anchored_{depth}]"
    return f"{loops}target += -{'' if declared.kind == 'real' else 'sum'}(square({element}));"


@dataclass(frozen=True, eq=False)
class Prior:
    job: Job
    separation: Separation
    draws: Mapping[str, Array]

    def is_proper(self, variable: str) -> bool:
        return variable in self.draws and not self.job.program.ancestors([variable]) & self.separation.improper

    def log_likelihood(self, x: Array) -> tuple[Array, Array]:
        """For a program with one scalar parameter, points near `x` and the log likelihood at each."""
        job = self.job
        whole = open_density(job.program, job.data, job.seed)

        def constrained(points: Array) -> Array:
            return next(iter(whole.constrain(points[:, None]).values())).ravel()

        low, high = np.full(len(x), -700.0), np.full(len(x), 700.0)
        direction = 1 if np.diff(constrained(np.array([0.0, 1.0])))[0] > 0 else -1
        for _ in range(60):  # Bisection on a scale that reaches every float.
            middle = (low + high) / 2
            below = direction * constrained(np.sinh(middle)) < direction * x
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        points = np.sinh(low)
        # Without any statement the density is the Jacobian alone.
        silent = [(s.span, "{}") for s in job.program.statements if TARGET in job.program.assigned(s)]
        rest = edited(job.program, silent) if self.separation.flat else self.separation.program
        with np.errstate(invalid="ignore"):
            heights = whole.log_density(points[:, None])
            return constrained(points), heights - open_density(rest, job.data, job.seed).log_density(points[:, None])


def sample_prior(job: Job, size: int = 1) -> Prior:
    """Draw the `size` parameters, and transformed ones, from their prior; on the embedded engine if it can."""
    separation = separate(job.program)
    prior_job = replace(job, program=separation.program, omitted=())
    # Shallow trees and fewer draws bound the work, since a vague prior can be far harder than its posterior.
    request = Request(draws=int(np.clip(PRIOR_VALUES // size, *PRIOR_DRAWS)), max_depth=DEEPEST_TREE)
    with Monitor(None) as monitor:
        try:
            result = replace(prior_job, engine="embedded").sample(request, monitor)
        except UnsupportedError:
            if job.engine == "embedded":
                raise
            result = prior_job.runnable().sample(request, monitor)
    measured = result.measured
    unmixed = (measured.r_hat > 1.05) | (measured.ess_bulk < 100)
    failed = {name for name, span in result.columns.spans.items() if unmixed[span].any()}
    failed |= {str(f.variable).partition("[")[0] for f in result.diagnosis.findings if f.kind in BIASING}
    # A failure spoils all that share a statement with it, however well they seem to mix.
    program = separation.program
    parameters = set(program.names(PARAMETERS))
    statements = [s for s in program.statements if TARGET in program.assigned(s)]
    groups = [program.ancestors(program.inputs(s) - {TARGET}) & parameters for s in statements]
    while spoilt := [group for group in groups if group & failed and group - failed]:
        failed = failed.union(*spoilt)
    return Prior(job, separation, {n: x for n, x in result.run.draws.items() if not program.ancestors([n]) & failed})
