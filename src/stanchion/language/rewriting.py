"""Variants of a program. Each keeps the original's line numbers, so that messages still point home.

One that is "an identity by the tree" drops only what cannot bear on its result. The tests put those through the
shared check of `engines/equivalence.py`, and a fit puts the others through it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from stanchion.language import tree
from stanchion.language.dependencies import TARGET, SimpleStatement, reachable
from stanchion.language.printer import printed
from stanchion.language.program import GENERATED, MODEL, TRANSFORMED_PARAMETERS, Program, read_program
from stanchion.language.queries import header, identifiers, measured

COPY_PREFIX = "stanchion_copy_of_"
# Each evaluates an expression once and ignores it. stanli drops plainer forms, with any rejection in them, or refuses
# a branch that holds nothing else. The first loop never runs. Stan cannot measure tuples, which take the second.
EVALUATING = 'for (stanchion_unprinted in 2:dims({size({%s})})[1]) reject("");'
EVALUATING_TUPLE = "for (stanchion_unprinted in {%s}) {}"
TUPLE_FUNCTIONS = {
    "qr", "qr_thin", "svd", "eigendecompose", "eigendecompose_sym", "complex_schur_decompose", "csr_extract",
}  # fmt: skip

# One line of text, to stand in the place of a span of characters.
type Edit = tuple[tree.Span, str]


def edited(program: Program, edits: Iterable[Edit]) -> Program:
    text, pieces, position = program.source.text, [], 0
    for (start, end), replacement in sorted(edits):
        pieces += [text[position:start], replacement, "\n" * text.count("\n", start, end)]
        position = end
    return read_program(replace(program.source, text="".join(pieces) + text[position:])) if pieces else program


def inserted(position: int, text: str) -> Edit:
    return (position, position), text


def enclosed(span: tree.Span, opening: str, closing: str) -> list[Edit]:
    return [inserted(span[0], opening), inserted(span[1], closing)]


def appended(block: tree.ProgramBlock, text: str) -> Edit:
    return inserted(block.body.span[1] - 1, text)


def removed(statements: Iterable[SimpleStatement]) -> list[Edit]:
    """Each leaves empty braces, since it may be the whole body of a loop or a branch."""
    return [(statement.node.span, "{}") for statement in statements]


def declaration(declared: tree.Type, *names: str) -> str:
    return f"{printed(declared)} {', '.join(names)};"


def without_bounds(declared: tree.Type) -> tree.Type:
    def loosened(node: tree.Node) -> tree.Node:
        if not isinstance(node, tree.Type):
            return node
        kind = "matrix" if node.kind in tree.SQUARE_KINDS else node.kind
        return replace(node, kind=kind, constraints=(), element_sizes=node.sizes[node.array_rank :])

    return tree.rewritten(declared, loosened)


def reads_target(program: Program) -> bool:
    """Whether `target()` is used other than in a message. If so, to add or drop one term can change the others."""
    messages = [s.node for s in program.all_statements if isinstance(s.node, tree.Message)]
    shown = tree.find(tree.GetTarget, *(message for message in messages if not tree.find(tree.Call, message)))
    return len(tree.find(tree.GetTarget, *program.blocks.values())) > len(shown)


def silenced(program: Program, spared: Collection[str] = ()) -> Program:
    """Printing nothing, except in the blocks `spared`. An identity by the tree unless it `prints_computed_values`.

    Those are still computed, in order: a call may add to the density, draw or reject, and an index may fail.
    """
    prints = [statement for statement in program.prints if statement.block not in spared]
    tuples = _tuple_names(program) if prints else set()

    def evaluating(part: tree.Node) -> str:
        words = identifiers(part) | {call.function for call in tree.find(tree.Call, part)}
        has_tuple = words & tuples or tree.find(tree.TupleLiteral, part)
        return (EVALUATING_TUPLE if has_tuple else EVALUATING) % printed(part)

    return edited(program, [(s.node.span, "{" + " ".join(map(evaluating, _computed_parts(s))) + "}") for s in prints])


def prints_computed_values(program: Program) -> bool:
    """Whether a print that can bear on the density has more in it than literals and plain variables."""
    return any(_computed_parts(statement) for statement in program.prints if statement.block != GENERATED)


def _computed_parts(statement: SimpleStatement) -> list[tree.Node]:
    plain = tree.String | tree.Number | tree.Name | tree.GetTarget
    return [part for part in tree.children(statement.node) if not (isinstance(part, plain) or measured(part))]


def _tuple_names(program: Program) -> set[str]:
    """The variables and functions that give tuples."""
    names = set(TUPLE_FUNCTIONS)
    for node in tree.find(tree.Node, *program.blocks.values()):
        match node:
            case tree.Declaration(declared, declarators) if declared.members:
                names |= {declarator.name.identifier for declarator in declarators}
            case tree.Argument(declared, tree.Name(name)) | tree.FunctionDefinition(declared, name) if declared.members:
                names.add(name)
    return names


def _without(program: Program, *blocks: str) -> Program:
    return edited(program, [(program.blocks[block].span, "") for block in blocks if block in program.blocks])


@lru_cache(maxsize=64)
def density_only(program: Program) -> Program:
    """The same density, with nothing printed and no generated quantities, to drop which is an identity by the tree."""
    return _without(silenced(program), GENERATED)


def transforms_only(program: Program) -> Program:
    """The same parameters and constraints, with no model. An identity by the tree for those."""
    return _without(silenced(program), TRANSFORMED_PARAMETERS, MODEL, GENERATED)


def without_model(program: Program) -> Program:
    """All that computes derived variables from given parameters. An identity by the tree for those."""
    return _without(program, MODEL)


def without_generated(program: Program, unwanted: Collection[str]) -> Program:
    """Stop computing the unwanted generated quantities that no wanted one needs.

    By the tree, the wanted ones are computed as before, though from other random numbers, and are no longer lost
    where an unwanted one fails.
    """
    needed = program.ancestors(name for name in program.outputs if name not in unwanted)
    block = program.statements_in(GENERATED)
    # A name that shares a statement with a needed one, or stands in a condition, has to stay.
    pinned = {key for s in block if s.assigned & needed for key in s.assigned}
    pinned |= _header_reads(program, GENERATED)
    removable = set(unwanted).intersection(program.names(GENERATED)) - program.ancestors(pinned | needed)
    doomed = program.descendants(removable)
    if any(s.assigned & doomed and s.assigned - doomed for s in block):
        return program
    return edited(program, removed(s for s in block if doomed & (s.assigned | s.inputs)))


def _header_reads(program: Program, block: str) -> set[str]:
    """What a block's conditions and ranges name, even those around no statement."""
    statements = tree.find(tree.Statement, program.blocks[block]) if block in program.blocks else []
    return {name.key for statement in statements for name in tree.find(tree.Name, *header(statement))}


def omitting(program: Program, unwanted: Collection[str]) -> Program:
    """Stop storing the unwanted variables, as far as no wanted one, and no statement that may reject, needs them."""
    guards = [s for s in program.statements_in(GENERATED) if isinstance(s.node, tree.Message | tree.CallStatement)]
    guarded = program.ancestors(key for s in guards if s not in program.prints for key in s.inputs)
    program = without_generated(program, set(unwanted) - guarded)
    # Stan stores every transformed parameter. If none is wanted, their block becomes the start of the model.
    names = program.names(TRANSFORMED_PARAMETERS)
    if (
        not names
        or MODEL not in program.blocks
        or not set(names) <= set(unwanted)
        or any(program.types[name].bounds or program.types[name].kind not in tree.PLAIN_KINDS for name in names)
        or any(TARGET in s.assigned for s in program.statements_in(TRANSFORMED_PARAMETERS))
        or (GENERATED in program.blocks and not identifiers(program.blocks[GENERATED]).isdisjoint(names))
    ):
        return program
    transformed, model = program.blocks[TRANSFORMED_PARAMETERS], program.blocks[MODEL]
    heading = transformed.span[0], transformed.body.span[0] + 1
    seam = transformed.span[1] - 1, model.body.span[0] + 1
    return edited(program, [(heading, "model {"), (seam, "")])


def drops_checks(program: Program, reduced: Program) -> bool:
    """Whether generated quantities that `reduced` lacks have a constraint, or call a function that may `reject`."""
    dropped = program.descendants(set(program.names(GENERATED)) - set(reduced.outputs))
    rejecting = _rejecting_functions(program)
    return any(
        s.words & rejecting
        or any(t.bounds or t.kind not in {"int", *tree.PLAIN_KINDS} for t in tree.find(tree.Type, s.node))
        for s in program.statements_in(GENERATED)
        if dropped & (s.assigned | s.inputs)
    )


def _rejecting_functions(program: Program) -> set[str]:
    """Those with a `reject` or a `fatal_error`, and those that call them."""
    callers = defaultdict(set)
    for function in tree.find(tree.FunctionDefinition, *program.blocks.values()):
        words = identifiers(function) | {call.function for call in tree.find(tree.Call, function)}
        for word in words | {message.keyword for message in tree.find(tree.Message, function)}:
            callers[word.replace("_lup", "_lp")].add(function.name)
    return reachable(callers, ["reject", "fatal_error"])


def copying_transformed(program: Program) -> Program:
    """Copy the transformed parameters to generated quantities, which is all that CmdStan writes for given draws.

    An identity by the tree: the copies come last, and nothing reads them.
    """
    copies = " ".join(
        f"{printed(without_bounds(program.types[name]))} {COPY_PREFIX}{name} = {name};"
        for name in program.names(TRANSFORMED_PARAMETERS)
    )
    if not copies:
        return program
    if GENERATED in program.blocks:
        return edited(program, [appended(program.blocks[GENERATED], copies)])
    end = max(block.span[1] for block in program.blocks.values())
    return edited(program, [inserted(end, f" {GENERATED} {{ {copies} }}")])


def without_empty_draws(program: Program, constants: Mapping[str, Any]) -> Program:
    """Draw nothing for a variable that has no elements: `normal_rng(empty_vector, 1)` crashes CmdStan.

    An identity by the tree, since such a variable has only one value.
    """
    edits = []
    for statement in program.statements_in(GENERATED):
        draws_once = statement.calls("_rng") and not statement.loop_variables
        is_empty = statement.assigned and all(0 in program.shape(key, constants) for key in statement.assigned)
        if not (draws_once and is_empty):
            continue
        if isinstance(node := statement.node, tree.Declaration):
            names = [declarator.name.identifier for declarator in node.declarators]
            edits.append((node.span, declaration(without_bounds(node.type), *names)))
        else:
            edits += removed([statement])
    return edited(program, edits)
