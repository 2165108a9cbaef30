"""stanli's complaints as our errors: gaps in stanli, and faults in the user's data or program."""

import re
import textwrap
from collections.abc import Callable, Sequence

from stanchion.core.errors import InputError, ShapeError, StanchionError, UnsupportedError, out_of_memory
from stanchion.engines.embedded.complaints import Cause, Complaint, read
from stanchion.language import tree
from stanchion.language.bisection import Step
from stanchion.language.printer import printed
from stanchion.language.program import Program
from stanchion.language.queries import identifiers, measured
from stanchion.language.tree import Node, find

LONGEST_QUOTATION = 80
OUR_PREFIX = "stanchion_"
FAULTS = {Cause.INDEX: "an index is out of range", Cause.SIZE: "sizes do not match"}

type Wording = Callable[[Program, Complaint, Sequence[Step]], StanchionError]


def refusal(program: Program, cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"The embedded engine cannot run {program.source.name}: {cause}. "
        "CmdStan can; install it with `stanchion install-cmdstan`.",
        cause,
    )


def unsupported(program: Program, node: Node, where: str = "") -> UnsupportedError:
    quoted = textwrap.shorten(printed(node).rstrip(";"), LONGEST_QUOTATION, placeholder=" ...")
    return refusal(program, f"it does not support {f'`{quoted}` {where}'.strip()} ({_place(program, node, [])})")


def explained(program: Program, error: Exception | str) -> StanchionError:
    """The error to raise where the statement has not been looked for."""
    return error_for(program, read(str(error)), [])


def error_for(program: Program, complaint: Complaint, steps: Sequence[Step]) -> StanchionError:
    """`steps` lead to the statement at fault, as `culprits` gives them."""
    if complaint.cause is Cause.MEMORY:
        return out_of_memory()
    if complaint.cause is Cause.REJECTION:
        return InputError(f"{program.source.name} rejects the data: {reason_for(program, complaint, steps)}")
    steps = _as_deep_as_shown(complaint, steps)
    if complaint.cause is Cause.GAP:
        return refusal(program, _gap(program, complaint, steps))
    fault, particulars = FAULTS[complaint.cause], _in_users_names(program, complaint.particulars)
    particulars = particulars and f" ({particulars})"
    if not steps and complaint.is_speculative:
        return refusal(program, f"it compiles branches that may never be taken, and in one {fault}")
    if not steps:
        return ShapeError(f"{program.source.name}: {fault}{particulars}.")
    place, quoted = _place(program, steps[-1].node, steps), _quoted(steps[-1])
    if complaint.is_speculative and _may_be_guarded(program, steps[-1]):
        return refusal(program, f"it compiles branches that may never be taken, and {fault} in {quoted} ({place})")
    return ShapeError(f"{place}: {fault} in {quoted}{particulars}.")


def lost_outputs(program: Program, complaint: Complaint, steps: Sequence[Step]) -> StanchionError:
    """stanli tries the derived variables at points of its own. A rejection there says nothing of the posterior's."""
    if complaint.cause is not Cause.REJECTION:
        return error_for(program, complaint, steps)
    reason = reason_for(program, complaint, steps)
    return refusal(program, f"it needs generated quantities to succeed at its trial points: {reason}")


def reason_for(program: Program, complaint: Complaint, steps: Sequence[Step]) -> str:
    """Stan's reason for a rejection, with its line."""
    if complaint.line:
        return f"{complaint.particulars} ({program.source.place(complaint.line)})"
    reason = _in_users_names(program, complaint.particulars)
    if steps := _as_deep_as_shown(complaint, steps):
        node = _named_call(complaint, steps[-1]) or steps[-1].node
        return f"{reason} ({_place(program, node, steps)})"
    return reason


def lacking_output(program: Program, columns: Sequence[str]) -> UnsupportedError:
    """stanli loaded the program, but has not these columns."""
    name = columns[0].partition(".")[0]
    what = f"lacks {feature}" if (feature := _feature(program.types[name])) else f"cannot compute {name}"
    return refusal(program, f"it {what} ({program.source.place(program.variables[name].line)})")


def _as_deep_as_shown(complaint: Complaint, steps: Sequence[Step]) -> Sequence[Step]:
    """A statement in a function may only have returned a bad value. It is blamed if it holds what is complained of."""
    if named := [depth for depth, step in enumerate(steps) if _named_call(complaint, step)]:
        return steps[: named[-1] + 1]
    if complaint.cause is Cause.INDEX:
        return steps[: max((depth for depth, s in enumerate(steps) if find(tree.Indexed, *s.parts)), default=0) + 1]
    return steps if complaint.cause is Cause.GAP else steps[:1]


def _gap(program: Program, complaint: Complaint, steps: Sequence[Step]) -> str:
    call = _named_call(complaint, steps[-1]) if steps else None
    for node in () if call else tree.walk(*(steps[-1].parts if steps else program.blocks.values())):
        if feature := _feature(node):
            return f"it lacks {feature} ({_place(program, node, steps)})"
    if not steps:
        named = [call.function for call in find(tree.Call, *program.blocks.values()) if complaint.names(call.function)]
        if named:
            return f"it does not support a call of {named[-1]}"
        return _in_users_names(program, complaint.words[:200])
    what = f"{_quoted(steps[-1], call)} {complaint.particulars}".strip()
    return f"it does not support {what} ({_place(program, call or steps[-1].node, steps)})"


def _feature(node: Node) -> str | None:
    """The part of the language that this node needs, if stanli has none of it."""
    match node:
        case tree.Type("tuple") | tree.UnsizedType("tuple") | tree.TupleLiteral() | tree.Projection():
            return "tuples"
        case tree.Type(kind) | tree.UnsizedType(kind) if kind.startswith("complex"):
            return "complex numbers"
        case tree.Number() if isinstance(node.value, complex):
            return "complex numbers"
        case tree.Type("row_stochastic_matrix" | "column_stochastic_matrix"):
            return "stochastic matrices"
        case tree.Increment("jacobian"):
            return "`jacobian +=`"
        case tree.Message("fatal_error"):
            return "fatal_error"
    return None


def _named_call(complaint: Complaint, step: Step) -> Node | None:
    """The innermost, since stanli may name the calls around it too."""
    named = [node for function, node in step.calls if complaint.names(function)]
    return min(named, key=lambda node: node.span[1], default=None)


def _may_be_guarded(program: Program, step: Step) -> bool:
    """Whether a condition that can skip it tests an integer, a size, or a variable that its indices use."""
    earlier = [node for node in find(tree.If, *step.around[:1]) if node.span < step.node.span]
    skipping = [*step.around, *(node for node in earlier if find(tree.Jump, node))]
    conditions = [node.condition for node in skipping if isinstance(node, tree.If | tree.While)]
    conditions += [choice.condition for choice in find(tree.Conditional, *step.parts)]
    conditions += [test.left for test in find(tree.Binary, *step.parts) if test.operator in ("&&", "||")]
    indices = [index for indexed in find(tree.Indexed, *step.parts) for index in indexed.indices]
    types = program.types | {a.name.key: a.type for a in find(tree.Argument, *step.around[:1])}
    return (
        any(map(measured, tree.walk(*conditions)))
        or any(name.key in types and types[name.key].kind == "int" for name in find(tree.Name, *conditions))
        or not identifiers(*conditions).isdisjoint(identifiers(*indices))
    )


def _place(program: Program, node: Node, steps: Sequence[Step]) -> str:
    lines = [program.source.line_at(each.span[0]) for each in [node, *(step.node for step in steps[:-1][:1])]]
    return ", called from ".join(dict.fromkeys(map(program.source.place, lines)))


def _quoted(step: Step, call: Node | None = None) -> str:
    """The step, or a call in it. Of one that a rewrite has put in, only the user's own text is shown."""
    text = ":".join(map(printed, [call] if call else step.parts)).rstrip(";")
    if OUR_PREFIX in text or (not call and isinstance(step.node, tree.For) and OUR_PREFIX in step.node.variable.key):
        indexed = [printed(part) for part in find(tree.Indexed, *step.parts) if isinstance(part.base, tree.Name)]
        if not (text := max((part for part in indexed if OUR_PREFIX not in part), key=len, default="")):
            return "a statement"
    return f"`{textwrap.shorten(text, LONGEST_QUOTATION, placeholder=' ...')}`"


def _in_users_names(program: Program, words: str) -> str:
    """Undo the renaming of local variables, and hide the names that rewrites have made."""
    own = identifiers(*program.blocks.values())
    words = re.sub(r"\b(\w+)_local\d+\b", lambda found: found[0] if found[0] in own else found[1], words)
    return re.sub(rf"\b{OUR_PREFIX}\w+", "a value", words)
