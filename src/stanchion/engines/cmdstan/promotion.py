"""CmdStan 2.39 cuts some functions of an array of integers to integers, so that `log({3, 1})` is `{1, 0}`.

Such an array is made one of reals first. The list is what the differential study finds.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from stanchion.core.errors import ProgramError
from stanchion.language import tree
from stanchion.language.program import Program, read_program
from stanchion.language.queries import is_whole_number
from stanchion.language.rewriting import edited, enclosed
from stanchion.language.source import Source
from stanchion.language.tree import Call, Node, find

CUT = {
    "acos", "atan", "cos", "cosh", "exp", "inv", "inv_cloglog", "inv_logit", "inv_sqrt", "inv_square", "log", "log10",
    "sin", "sinh", "sqrt", "tan", "tanh",
}  # fmt: skip
# These give integers, in an array of the same rank, if all their arguments are integers.
KEEPING = {"abs", "append_array", "cumulative_sum", "head", "reverse", "segment", "sort_asc", "sort_desc", "tail"}
# These give a list of integers whatever they are given.
LISTING = {"dims", "linspaced_int_array", "ones_int_array", "sort_indices_asc", "sort_indices_desc", "zeros_int_array"}


@lru_cache(maxsize=64)
def promoted(source: Source) -> Source:
    program = read_program(source)
    try:
        calls = [call for call in find(Call, *program.blocks.values()) if call.function in CUT]
    except ProgramError:  # stanc will say what is wrong.
        return source
    ranks = _IntegerRanks(program)
    arrays = [argument for call in calls for argument in call.arguments[:1] if ranks.of(argument)]
    edits = [edit for array in arrays for edit in enclosed(array.span, "fmax(", ", negative_infinity())")]
    return edited(program, edits).source


@dataclass
class _IntegerRanks:
    program: Program

    def of(self, expression: Node) -> int | None:
        """How many axes it has, or None unless it is known to be made of integers."""
        return tree.fold(expression, self._combined)

    @cached_property
    def _declared(self) -> dict[str, int]:
        """By a variable's key, or a function's name with brackets."""
        blocks = self.program.blocks.values()
        types: dict[str, tree.Type | tree.UnsizedType] = {a.name.key: a.type for a in find(tree.Argument, *blocks)}
        types |= {d.name.key: node.type for node in find(tree.Declaration, *blocks) for d in node.declarators}
        definitions = find(tree.FunctionDefinition, *blocks)
        types |= {f"{function.name}()": function.returns for function in definitions}
        ambiguous = {f"{function.name}()" for function in definitions if function.returns.kind != "int"}
        return {key: kind.array_rank for key, kind in types.items() if kind.kind == "int" and key not in ambiguous}

    @cached_property
    def _containers(self) -> dict[str, Node]:
        return {loop.variable.key: loop.container for loop in find(tree.ForEach, *self.program.blocks.values())}

    def _combined(self, node: Node, parts: list[int | None]) -> int | None:
        first = parts[0] if parts else None
        match node:
            case tree.Name() if node.key in self._containers:
                return rank - 1 if (rank := self.of(self._containers[node.key])) else None
            case tree.Name():
                return self._declared.get(node.key)
            case tree.Number():
                return 0 if is_whole_number(node) else None
            case tree.Indexed(_, indices) if first is not None:
                pairs = zip(indices, parts[1:], strict=True)
                return first - sum(isinstance(index, tree.Expression) and not rank for index, rank in pairs)
            case tree.Parenthesised() | tree.Unary("-" | "+"):
                return first
            case tree.Binary("+" | "-" | "*" | "/" | "%" | "%/%") if None not in parts:
                return 0
            case tree.Conditional() if None not in parts[1:]:
                return parts[1]
            case tree.ArrayLiteral() if first is not None and None not in parts:
                return first + 1
            case Call(function):
                return self._of_call(function, parts)
        return None

    def _of_call(self, function: str, arguments: list[int | None]) -> int | None:
        if function in LISTING:
            return 1
        if arguments and (first := arguments[0]) is not None:
            if function in KEEPING and (function != "append_array" or None not in arguments):
                return first
            if function in ("rep_array", "to_array_1d"):
                return first + len(arguments) - 1 if function == "rep_array" else 1
        return self._declared.get(f"{function}()")
