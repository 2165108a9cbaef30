"""The prior and the likelihood of a Stan program, which the program itself does not tell apart.

A statement belongs to the likelihood if each density in it is of something that no parameter affects, and to the
prior if each is of parameters. A statement that is neither, such as a hand-written density, is taken for likelihood if
it uses data arrays and all its parameters have priors elsewhere; the figure then says so. Otherwise the prior is
unknown.
"""

from typing import NamedTuple

from stanchion.core.errors import UnsupportedError
from stanchion.language.program import DATA, MODEL, PARAMETERS, TARGET, TRANSFORMED_DATA, Program
from stanchion.language.rewriting import density_only, edited
from stanchion.language.syntax import Statement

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


def without_terms(program: Program) -> Program:
    """Without any statement that adds to the density, which leaves the Jacobian alone."""
    return edited(program, [(s.span, "{}") for s in program.statements if TARGET in program.assigned(s)])


def linked_parameters(program: Program) -> list[set[str]]:
    """For each statement that adds to the density, the parameters that it depends on."""
    parameters = set(program.names(PARAMETERS))
    statements = [s for s in program.statements if TARGET in program.assigned(s)]
    return [program.ancestors(program.inputs(s) - {TARGET}) & parameters for s in statements]
