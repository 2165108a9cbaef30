"""The constants that `~` and `_lupdf` leave out inside the program's own functions.

They change the posterior wherever a parameter decides whether the term is added. C++ compiles a function anew for each
way in which it is called: with or without constants, and with data or parameters for each argument. stanli goes by the
declaration alone, so here each way of calling gets a copy that declares it.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from stanchion.engines.embedded.compiler import is_valid
from stanchion.engines.embedded.lowering.regions import maybe_in_regions
from stanchion.engines.embedded.refusals import unsupported
from stanchion.language import tree
from stanchion.language.extents import TRUTH_OPERATORS
from stanchion.language.jumps import ZERO, declared
from stanchion.language.printer import printed
from stanchion.language.program import DATA, FUNCTIONS, TRANSFORMED_DATA, Program
from stanchion.language.queries import SIZE_FUNCTIONS
from stanchion.language.rewriting import appended, edited
from stanchion.language.tree import Node, find

UNNORMALISED, NORMALISED = ("_lupdf", "_lupmf"), ("_lpdf", "_lpmf")
KEEPING_CONSTANTS = {
    "wishart", "wishart_cholesky", "inv_wishart", "inv_wishart_cholesky", "lkj_cov", "multi_gp", "multi_gp_cholesky",
    "multi_student_t", "multi_student_t_cholesky",
}  # fmt: skip


class Use(NamedTuple):
    """A way of calling a function. `are_data` has an entry for each argument."""

    function: str
    keeps_constants: bool
    are_data: tuple[bool, ...]

    @property
    def prefix(self) -> str:
        return f"stanchion_{int(self.keeps_constants)}{''.join('pd'[is_data] for is_data in self.are_data)}_"


def is_unnormalised(node: Node) -> bool:
    match node:
        case tree.Call(name) | tree.Name(name):
            return name.endswith(UNNORMALISED)
    return isinstance(node, tree.Tilde)


def refuse_kept_constants(program: Program) -> None:
    """stanli leaves out other constants than CmdStan in a few densities. That matters if a parameter can skip one."""
    keeping = [node for node in find(Node, *program.density_blocks) if _keeps_constants(node)]
    inside = maybe_in_regions(program) if keeping else set()
    for node in keeping:
        if node.span in inside:
            raise unsupported(program, node, "where a parameter can skip it, unless it is written with `_lpdf`")


def _keeps_constants(node: Node) -> bool:
    match node:
        case tree.Tilde(_, name) | tree.Call(name):
            return is_unnormalised(node) and name.removesuffix("_lupdf") in KEEPING_CONSTANTS
    return False


def data_keys(program: Program) -> set[str]:
    """The variables that are data by their types. A real local variable never is."""
    blocks = program.blocks.values()
    keys = {*program.names(DATA, TRANSFORMED_DATA), *(loop.variable.key for loop in find(tree.For, *blocks))}
    keys |= {a.name.key for a in find(tree.Argument, *blocks) if a.is_data or a.type.kind == "int"}
    integers = [node for node in find(tree.Declaration, *blocks) if node.type.kind == "int"]
    return keys | {declarator.name.key for node in integers for declarator in node.declarators}


def with_a_copy_for_each_use(program: Program) -> Program:
    if not (holding := program.functions_holding(is_unnormalised)):
        return program
    copier = _Copier(program, holding)
    edits = []
    for statement in (s for name, block in program.blocks.items() if name != FUNCTIONS for s in block.body.statements):
        if (new := tree.rewritten(statement, partial(copier.redirected, None))) is not statement:
            edits.append((statement.span, printed(new)))
    copies = []
    for use in copier.uses:  # Copying a function adds the uses that it makes.
        copies += [printed(copier.copied(definition, use)) for definition in copier.definitions(use)]
    copied = edited(program, [*edits, appended(program.blocks[FUNCTIONS], " ".join(copies))])
    # It is not where the program overloads one of Stan's densities, since a name then stands for both.
    return copied if is_valid(copied.source.text) else program


class _Copier:
    def __init__(self, program: Program, holding: Collection[str]) -> None:
        self.program, self.holding = program, holding
        self.uses: list[Use] = []
        self._data = data_keys(program)

    def definitions(self, use: Use) -> list[tree.FunctionDefinition]:
        every = find(tree.FunctionDefinition, self.program.blocks[FUNCTIONS])
        return [f for f in every if f.body and f.name == use.function and len(f.arguments) == len(use.are_data)]

    def copied(self, definition: tree.FunctionDefinition, use: Use) -> tree.FunctionDefinition:
        arguments = tuple(
            replace(argument, is_data=argument.is_data or (is_data and argument.type.kind != "int"))
            for argument, is_data in zip(definition.arguments, use.are_data, strict=True)
        )
        copy = tree.rewritten(definition, partial(self.redirected, use))
        return replace(copy, name=use.prefix + definition.name, arguments=arguments)

    def redirected(self, within: Use | None, node: Node) -> Node:
        """The node as it stands in that copy, or else in a block."""
        if within and within.keeps_constants:
            node = _normalised(node)
        match node:
            case tree.Tilde(left, distribution, arguments, None) if prefix := self._use(within, node, left, *arguments):
                node = replace(node, distribution=prefix + distribution)
            case tree.Call(function, arguments) if prefix := self._use(within, node, *arguments):
                node = replace(node, function=prefix + function)
            case tree.Call("reduce_sum" | "reduce_sum_static", (tree.Name(name) as summed, part, *shared)):
                prefix = self._use(within, summed, part, ZERO, *shared)
                return replace(node, arguments=(tree.Name(prefix + name), part, *shared)) if prefix else node
        return _worth_nothing(node) if within and all(within.are_data) else node

    def _use(self, within: Use | None, callee: Node, *given: Node) -> str:
        """Note the use, and give its prefix if the function needs copies."""
        if (function := self.program.callee(callee)) not in self.holding:
            return ""
        assert function is not None
        keeps_constants = function.endswith(NORMALISED) and not is_unnormalised(callee)
        overloads = [f for f in self.program.functions[function] if len(f.arguments) == len(given)]
        declared_data = [all(f.arguments[place].key in self._data for f in overloads) for place in range(len(given))]
        are_data = tuple(
            not keeps_constants and (is_declared or self._is_data(within, value))
            for value, is_declared in zip(given, declared_data, strict=True)
        )
        if (use := Use(function, keeps_constants, are_data)) not in self.uses:
            self.uses.append(use)
        return use.prefix

    def _is_data(self, within: Use | None, value: Node) -> bool:
        data = set(self._data)
        for definition in self.definitions(within) if within else ():
            assert within is not None
            data |= {a.name.key for a, is_data in zip(definition.arguments, within.are_data, strict=True) if is_data}
        if find(tree.GetTarget, value) or any(call.function.endswith("_lp") for call in find(tree.Call, value)):
            return False
        names = [node for node in tree.walk(value, into=_outside_integers) if isinstance(node, tree.Name)]
        return all(name.key in data or self.program.callee(name) for name in names)


def _outside_integers(node: Node) -> list[Node]:
    """Stay out of sizes, and of the comparisons that `with_truths_as_data` has made data."""
    match node:
        case tree.Call(function) if function in SIZE_FUNCTIONS:
            return []
        case tree.Call("abs", (tree.Binary("*", tree.Number("1"), tree.Parenthesised(test)),)) if is_truth(test):
            return []
    return tree.children(node)


def is_truth(node: Node) -> bool:
    return isinstance(node, tree.Binary | tree.Unary) and node.operator in TRUTH_OPERATORS


def _normalised(node: Node) -> Node:
    def spelt(name: str) -> str:
        return name[: -len("_lupdf")] + NORMALISED[UNNORMALISED.index(name[-len("_lupdf") :])]

    if isinstance(node, tree.Call) and is_unnormalised(node):
        return replace(node, function=spelt(node.function))
    if isinstance(node, tree.Name) and is_unnormalised(node):
        return replace(node, identifier=spelt(node.identifier))
    return node


def _worth_nothing(node: Node) -> Node:
    """A function of data alone has data for its local variables too, so a built-in density only checks them."""
    if isinstance(node, tree.Call) and is_unnormalised(node) and not node.function.startswith("stanchion_"):
        return tree.Binary("*", ZERO, node)
    if isinstance(node, tree.Tilde) and not node.truncation and not node.distribution.startswith("stanchion_"):
        before = tree.Name("stanchion_before")
        undoing = tree.Increment("target", tree.Binary("-", before, tree.GetTarget()))
        return tree.Compound((declared(tree.Type("real"), before, tree.GetTarget()), node, undoing))
    return node
