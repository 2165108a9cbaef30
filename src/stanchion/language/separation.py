"""The prior and the likelihood of a Stan program, which the program itself does not tell apart.

A statement belongs to the likelihood if each density in it is of something that no parameter affects, and to the
prior if each is of parameters. A statement that is neither, such as a hand-written density, is taken for likelihood if
it uses data arrays and all its parameters have priors elsewhere; the figure then says so. Otherwise the prior is
unknown.

The tree shows that each statement which is removed does nothing but add its own term. The shared check confirms it.
"""

from typing import NamedTuple

from stanchion.core.errors import UnsupportedError
from stanchion.language import tree
from stanchion.language.dependencies import TARGET, SimpleStatement
from stanchion.language.printer import printed
from stanchion.language.program import (
    DATA,
    FUNCTIONS,
    MODEL,
    PARAMETERS,
    TRANSFORMED_DATA,
    TRANSFORMED_PARAMETERS,
    Program,
)
from stanchion.language.queries import header, identifiers
from stanchion.language.rewriting import Edit, appended, density_only, edited, reads_target, removed

WAY_OUT = 'Give it yourself, as in prior={"mu": scipy.stats.norm(0, 1)}.'
# With no statement, these have a uniform prior over a bounded set.
COMPACT_KINDS = {
    "simplex", "unit_vector", "corr_matrix", "cholesky_factor_corr", "row_stochastic_matrix",
    "column_stochastic_matrix",
}  # fmt: skip


class Separation(NamedTuple):
    """Forms of one program, and what is known of its prior.

    Attributes:
        program: Samples the prior, and means nothing for the `improper` parameters, of which `flat` have none.
        prior: Without the likelihood, and with nothing in the place of a flat prior.
        doubled: With the likelihood twice. The whole log density lies midway between this and `prior`.
        assumed: The places of statements that were taken for likelihood without being plainly so.
    """

    program: Program
    prior: Program
    doubled: Program
    flat: set[str]
    improper: set[str]
    assumed: list[str]


def _terms(program: Program) -> list[SimpleStatement]:
    return [statement for statement in program.statements if TARGET in statement.assigned]


def _origins(program: Program, statement: SimpleStatement) -> set[str]:
    return program.ancestors(statement.inputs - {TARGET})


def _subjects(program: Program, statement: SimpleStatement) -> list[set[str]]:
    """For each density that a statement adds, directly or through a local variable, what its left side depends on."""
    feeding = _origins(program, statement) - {TARGET}
    subjects = []
    for left, _, _, source in program.distributed:
        if source is statement or source.assigned & feeding:
            loops = [loop for loop in source.around.loops if isinstance(loop, tree.ForEach)]
            containers = [loop.container for loop in loops if loop.variable.identifier in identifiers(left)]
            subjects.append(program.ancestors(program.reads(left, *containers)))
    return subjects


def _unknown(program: Program, node: tree.Node, cause: str) -> UnsupportedError:
    place = program.source.place(program.source.line_at(node.span[0]))
    return UnsupportedError(f"{place} {cause}, so the prior is unknown. {WAY_OUT}")


def _adds_unseen(*nodes: tree.Node) -> bool:
    return any(call.function.endswith(("_lp", "_jacobian")) for call in tree.find(tree.Call, *nodes))


def _require_separate_terms(program: Program) -> None:
    if reads_target(program):
        raise _unknown(program, tree.find(tree.GetTarget, *program.blocks.values())[0], "reads target()")
    for block in program.blocks.values():
        for statement in tree.find(tree.Statement, block) if block.name != FUNCTIONS else ():
            if _adds_unseen(*header(statement)):
                raise _unknown(program, statement, "adds to the density from a condition or a range")


def _may_hide_prior(program: Program, statement: SimpleStatement, parameters: set[str], data: set[str]) -> bool:
    """Whether it may add a prior beside its densities: by a call, or as a summand that no data enter."""
    node = statement.node
    if statement.around.loops or not isinstance(node, tree.Increment):
        return _adds_unseen(node)
    parts = tree.walk(node.value, into=lambda part: tree.children(part) if _is_sum(part) else ())
    origins = [program.ancestors(program.reads(part)) for part in parts if not _is_sum(part)]
    return _adds_unseen(node) or any(own & parameters and not own & data for own in origins)


def _is_sum(node: tree.Node) -> bool:
    return isinstance(node, tree.Parenthesised) or (isinstance(node, tree.Binary) and node.operator in ("+", "-"))


def separate(program: Program) -> Separation:
    _require_separate_terms(program)
    parameters = set(program.names(PARAMETERS))
    data = set(program.names(DATA, TRANSFORMED_DATA))
    real_arrays = {n for n in data if program.types[n].sizes and program.types[n].kind != "int"}
    likelihood, priors, unclear = [], [], []
    for statement in _terms(program):
        subjects, inputs = _subjects(program, statement), _origins(program, statement)
        if subjects and not any(subject & parameters for subject in subjects):
            if _may_hide_prior(program, statement, parameters, data):
                unclear.append((statement, inputs))
            else:
                likelihood.append(statement)
        elif subjects and all(subject & parameters and not subject & real_arrays for subject in subjects):
            priors.append((set().union(*subjects) & parameters, inputs))
        elif not subjects and not inputs & data:
            priors.append((inputs & parameters, inputs))
        else:
            unclear.append((statement, inputs))
    flat = {name for name in parameters.difference(*(own for own, _ in priors)) if not _is_bounded(program, name)}
    assumed = [program.source.place(statement.line) for statement, _ in unclear]
    for statement, inputs in unclear:
        if inputs & flat or not any(program.types[name].sizes for name in inputs & data):
            raise _unknown(program, statement.node, "may belong to the prior or the likelihood")
        likelihood.append(statement)
    remaining = [s for s in program.statements_in(TRANSFORMED_PARAMETERS, MODEL) if s not in likelihood]
    needed = set(program.names(TRANSFORMED_PARAMETERS)).union(*(s.inputs for s in remaining)) - {TARGET}
    for statement in likelihood:
        if statement.assigned & needed:
            raise _unknown(program, statement.node, "both adds to the likelihood and gives a variable its value")
    if not likelihood:
        raise UnsupportedError(f"No statement gives data a distribution, so the prior cannot be told apart. {WAY_OUT}")
    improper, size = set(flat), -1
    while size != len(improper):
        size = len(improper)
        improper |= {name for own, inputs in priors if inputs & improper for name in own}
        improper |= {name for name in parameters if program.ancestors([name]) & improper}
    prior = density_only(edited(program, removed(likelihood)))
    doubled = density_only(edited(program, [_twice(statement.node) for statement in likelihood]))
    anchors = " ".join(_anchor(program, name) for name in sorted(flat))
    return Separation(edited(prior, [appended(prior.blocks[MODEL], anchors)]), prior, doubled, flat, improper, assumed)


def _twice(statement: tree.Statement) -> Edit:
    both = f"{{ {printed(statement)} }} {printed(statement)}"
    return statement.span, both if isinstance(statement, tree.Declaration) else f"{{ {both} }}"


def _is_bounded(program: Program, name: str) -> bool:
    declared = program.types[name]
    return declared.kind in COMPACT_KINDS or {"lower", "upper"} <= declared.bounds.keys()


def _anchor(program: Program, name: str) -> str:
    """A statement that keeps a parameter with no prior from wandering while the others are sampled."""
    declared, loops, element = program.types[name], "", name
    for depth in range(declared.array_rank):
        loops += f"for (anchored_{depth} in 1:size({element})) "
        element += f"[anchored_{depth}]"
    return f"{loops}target += -{'' if declared.kind == 'real' else 'sum'}(square({element}));"


def linked_parameters(program: Program) -> list[set[str]]:
    """For each statement that adds to the density, the parameters that it depends on."""
    parameters = set(program.names(PARAMETERS))
    return [_origins(program, statement) & parameters for statement in _terms(program)]
