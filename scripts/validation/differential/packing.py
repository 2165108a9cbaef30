"""Many cases as one Stan program, in which the data integer `which` turns one of them on."""

from collections.abc import Sequence
from dataclasses import replace

from differential.case import SHARED_DATA, SHARED_PARAMETERS, Case, plain
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import (
    DATA,
    FUNCTIONS,
    GENERATED,
    MODEL,
    PARAMETERS,
    TRANSFORMED_DATA,
    TRANSFORMED_PARAMETERS,
    Program,
)
from stanchion.language.rewriting import COPY_PREFIX
from stanchion.language.shapes import Shapes

BLOCKS = (FUNCTIONS, DATA, TRANSFORMED_DATA, PARAMETERS, TRANSFORMED_PARAMETERS, MODEL, GENERATED)


def mark(number: int) -> str:
    return f"_k{number}k"


def packed(cases: Sequence[Case]) -> str:
    """The cases are numbered from 1. Either all have parameters of their own, or none has."""
    lines: dict[str, list[str]] = {block: [] for block in BLOCKS}
    lines[DATA] = ["int which;", *(f"{kind} {name};" for name, (kind, _) in SHARED_DATA.items())]
    lines[PARAMETERS] = [] if cases[0].parameters else [SHARED_PARAMETERS]
    lines[GENERATED] = ["real finished = 1;"]
    for number, case in enumerate(cases, 1):
        program, is_on = case.program(mark(number)), f"which == {number}"
        for block, node in program.blocks.items():
            if block in (FUNCTIONS, DATA):  # What has no mark may be shared between cases.
                lines[block] += [line for line in map(printed, node.body.statements) if line not in lines[block]]
            elif case.parameters and block in (TRANSFORMED_DATA, PARAMETERS):
                # Parameters may need the transformed data for their sizes, even while their case is off.
                lines[block] += map(printed, node.body.statements)
            elif block == MODEL:
                lines[block].append(f"if ({is_on}) {printed(node.body)}")
            elif block != PARAMETERS:
                lines[block] += _switched(program, block, is_on)
        for name in program.names(TRANSFORMED_PARAMETERS):
            declared = plain(_sized(program, program.types[name], is_on))
            lines[GENERATED].append(f"{declared} {COPY_PREFIX}{name} = {name};")
    return "".join(f"{block} {{\n{'\n'.join(body)}\n}}\n" for block, body in lines.items())


def _switched(program: Program, block: str, is_on: str) -> list[str]:
    """Declarations must stay at the top level. Their constraints move to a copy that is empty when the case is off."""
    lines, checks = [], []
    for statement in program.blocks[block].body.statements:
        if not isinstance(statement, tree.Declaration):
            lines.append(f"if ({is_on}) {{ {printed(statement)} }}")
            continue
        declared = statement.type
        for declarator in statement.declarators:
            name = declarator.name.identifier
            lines.append(f"{plain(_sized(program, declared, is_on))} {name};")
            if declarator.value:
                lines.append(f"if ({is_on}) {name} = {printed(declarator.value)};")
            if declared.constraints or declared.kind not in {"int", *tree.PLAIN_KINDS}:
                checked = _sized(program, declared, is_on)
                bounds = tuple(_for_array(program, bound, is_on) for bound in checked.constraints)
                checked = replace(checked, array_sizes=(tree.Name(is_on), *checked.array_sizes), constraints=bounds)
                checks.append(f"{printed(checked)} checked_{name}; if ({is_on}) checked_{name}[1] = {name};")
    return lines + checks


def _for_array(program: Program, bound: tree.Bound, size: str) -> tree.Bound:
    if not ((shape := Shapes(program).of(bound.value)) and shape.sizes):
        return bound
    return replace(bound, value=tree.Call("rep_array", (bound.value, tree.Name(size))))


def _sized(program: Program, declared: tree.Type, is_on: str) -> tree.Type:
    """A size that rests on transformed data is unknown while the case is off."""

    def switched(size: tree.Expression) -> tree.Expression:
        if any(program.is_in(name.identifier, TRANSFORMED_DATA) for name in tree.find(tree.Name, size)):
            return tree.Conditional(tree.Name(is_on), size, tree.Number("1"))
        return size

    outer, inner = (tuple(map(switched, sizes)) for sizes in (declared.array_sizes, declared.element_sizes))
    return replace(declared, array_sizes=outer, element_sizes=inner)
