"""The form in which a program is handed to stanli.

stanli computes some legal programs wrongly, and in silence. Each program is brought down to the forms that the
differential study (docs/validation.md) shows it to run as CmdStan does. The original cannot be the judge of these
rewrites, since it is what stanli gets wrong; CmdStan is, in that study and wherever it is installed.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from operator import is_

from stanchion.engines.embedded.compiler import defining
from stanchion.engines.embedded.lowering import functions, regions
from stanchion.engines.embedded.lowering.calls import refuse_mistaken_recursion, with_calls_in_regions, without_void
from stanchion.engines.embedded.lowering.changing_sizes import changing_sizes, refuse_chosen_slices
from stanchion.engines.embedded.lowering.constants import refuse_kept_constants, with_a_copy_for_each_use
from stanchion.engines.embedded.lowering.each import with_data_indexed, with_loops_over_calls_counted
from stanchion.engines.embedded.lowering.measures import with_measures_inlined
from stanchion.engines.embedded.lowering.size_checks import with_size_checks
from stanchion.engines.embedded.lowering.truncation import with_explicit_normalisers
from stanchion.engines.embedded.lowering.truth import with_truths_as_data
from stanchion.engines.embedded.lowering.unrolling import with_loops_unrolled
from stanchion.engines.embedded.refusals import refusal
from stanchion.language import tree
from stanchion.language.jumps import ZERO, has_early_return, jumps, with_one_exit, without_loop_jumps
from stanchion.language.printer import printed
from stanchion.language.program import FUNCTIONS, TRANSFORMED_DATA, Program, read_program
from stanchion.language.rewriting import edited

DEFINITIONS = regions.DEFINITIONS | functions.DEFINITIONS


@lru_cache(maxsize=64)
def lowered(program: Program, with_flags: bool = False) -> Program:
    """The same program, in forms that stanli is known to run rightly.

    Flags in the place of every `break` and early `return` let it load more programs, but cost loops their early exit.
    """
    _refuse_sizing_by_call(program)
    refuse_chosen_slices(program)
    refuse_mistaken_recursion(program)
    refuse_kept_constants(program)
    program = with_measures_inlined(functions.mended(_with_definitions(program)))
    program = with_data_indexed(with_explicit_normalisers(_with_definitions(program)))
    program = _without_namesakes(with_a_copy_for_each_use(with_truths_as_data(program)))
    program = _with_bodies(program, partial(_structured, program, with_flags))
    program = _with_definitions(with_calls_in_regions(_unrolled(program)))
    program = with_loops_over_calls_counted(program)
    found = regions.settled_regions(program)
    program = _with_bodies(program, lambda block: found[block.name].guarded())
    return with_size_checks(_with_definitions(program))


def _unrolled(program: Program) -> Program:
    """In a loop that it keeps whole, stanli pads sizes, and adds the constants of a function's `~` statements."""
    spans = changing_sizes(program)
    # It also rejects every point at a truncation that has vectors among its arguments.
    spans |= {tilde.span for tilde in tree.find(tree.Tilde, *program.blocks.values()) if tilde.truncation}
    if program.functions:
        spans |= {tilde.span for tilde in tree.find(tree.Tilde, program.blocks[FUNCTIONS])}
    return with_loops_unrolled(program, lambda node: node.span in spans) if spans else program


def _structured(program: Program, with_flags: bool, block: tree.ProgramBlock) -> tree.Compound:
    """stanli can lose iterations after a `continue`, and what an `_lp` function adds after any jump."""

    def needs_flags(unit: tree.Node) -> bool:
        adds = isinstance(unit, tree.FunctionDefinition) and unit.name.endswith(("_lp", "_jacobian"))
        return with_flags or adds or regions.calls_lp(unit)

    def structured(unit: tree.Statement) -> tree.Statement:
        is_flagged = needs_flags(unit)
        unit = without_loop_jumps(unit, keep_breaks=not is_flagged)
        if not isinstance(unit, tree.FunctionDefinition):
            return unit
        is_scalar = unit.returns.kind in ("int", "real") and not unit.returns.array_rank
        if is_flagged and (is_scalar or not any(map(program.calls_own, jumps(unit, "return")))):
            return with_one_exit(unit)
        return tree.rewritten(unit, _not_last, tree.inner_statements) if has_early_return(unit) else unit

    body = without_void(block.body)
    if block.name == TRANSFORMED_DATA:  # It is interpreted, jumps and all.
        return body
    units = tuple(map(structured, body.statements))
    return body if all(map(is_, units, body.statements)) else replace(body, statements=units)


def _not_last(node: tree.Node) -> tree.Node:
    """Where both branches end in `return`, stanli would test the condition again after running one."""
    return tree.Compound((node, tree.Compound(()))) if isinstance(node, tree.Jump) else node


def _refuse_sizing_by_call(program: Program) -> None:
    """A container that is declared empty takes the size of its first value. stanli loses one that a call gives."""
    statements = program.all_statements if program.functions else []
    declarations = [s for s in statements if isinstance(s.node, tree.Declaration) and ZERO in s.node.type.sizes]
    empty = {key for statement in declarations if statement.block != TRANSFORMED_DATA for key in statement.declared}
    for statement in statements:
        if statement.assigned & empty and program.calls_own(statement.node):
            place = program.source.place(statement.line)
            raise refusal(program, f"it cannot give a function's result to a variable of size 0 ({place})")


def _with_bodies(program: Program, new_body: Callable[[tree.ProgramBlock], tree.Compound]) -> Program:
    pairs: list[tuple[tree.Statement, tree.Statement]] = []
    for block in program.blocks.values():
        before, after = block.body, new_body(block)
        # One statement at a time, where that can be done, keeps each on its own line.
        is_aligned = len(before.statements) == len(after.statements)
        pairs += zip(before.statements, after.statements, strict=True) if is_aligned else [(before, after)]
    return edited(program, [(old.span, printed(new)) for old, new in pairs if new is not old])


def _without_namesakes(program: Program) -> Program:
    """stanli may take a local variable or an argument for another of that name, from an earlier scope or a caller."""
    blocks = program.blocks.values()
    counters = {loop.variable.key for loop in tree.find(tree.For, *blocks)}
    names = tree.find(tree.Name, *blocks)
    keys = defaultdict(set)
    for name in names:
        keys[name.identifier].add(name.key)
    shared = {identifier for identifier, own in keys.items() if len(own) > 1 and not own <= counters}
    renamed = [name for name in names if name.identifier in shared and name.declared_at is not None]
    return edited(program, [(name.span, f"{name.identifier}_local{name.declared_at}") for name in renamed])


def _with_definitions(program: Program) -> Program:
    """Define those of our own functions that have come to be called."""
    called = [name for name in DEFINITIONS if name in program.source.text and name not in program.functions]
    if not called:
        return program
    text = defining(" ".join(DEFINITIONS[name] for name in called), program.source.text)
    return read_program(replace(program.source, text=text))
