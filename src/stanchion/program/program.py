"""A Stan program: its variables, and what its statements say about them."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from stanchion.program.expressions import evaluate, evaluate_size
from stanchion.program.source import Source
from stanchion.program.syntax import Expression, Statement, Type, bracketed, calls, outline, split

DATA, TRANSFORMED_DATA = "data", "transformed data"
PARAMETERS, TRANSFORMED_PARAMETERS = "parameters", "transformed parameters"
MODEL, GENERATED = "model", "generated quantities"
TARGET = "target"
ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", ".*=", "./="}
DENSITY_SUFFIXES = ("_lpdf", "_lupdf", "_lpmf", "_lupmf")


class Variable(NamedTuple):
    name: str
    block: str
    type: Type
    statement: Statement


class Distributed(NamedTuple):
    """`left ~ distribution(arguments)`, however it was spelt."""

    left: Expression
    distribution: str
    arguments: list[Expression]
    statement: Statement


@dataclass(frozen=True, eq=False)
class Program:
    source: Source
    blocks: Mapping[str, tuple[int, int]]
    statements: list[Statement]
    variables: Mapping[str, Variable]
    prints: list[tuple[int, int]]
    function_bodies: Mapping[str, Expression]

    def names(self, *blocks: str) -> list[str]:
        return [name for name, variable in self.variables.items() if variable.block in blocks]

    @property
    def outputs(self) -> list[str]:
        return self.names(PARAMETERS, TRANSFORMED_PARAMETERS, GENERATED)

    def block_text(self, block: str) -> str:
        return self.source.text[slice(*self.blocks.get(block, (0, 0)))]

    def key(self, block: str, name: str) -> str:
        """A name that tells a local variable from its namesakes in other blocks."""
        is_global = name in self.variables and self.variables[name].statement.span[0] < self.blocks[block][1]
        return name if is_global or name == TARGET else f"{block}:{name}"

    def mentioned(self, block: str, tokens: Expression) -> set[str]:
        return {self.key(block, token) for token in set(tokens) if token[0].isalpha()}

    def assigned(self, statement: Statement) -> set[str]:
        """The keys of what a statement gives a value to."""
        tokens, block = statement.tokens, statement.block
        if statement.type:
            names = set(statement.declared)
        elif tokens[0] in (TARGET, "jacobian") or "~" in tokens or (tokens[0] == "reject" and block != GENERATED):
            names = {TARGET}
        elif ASSIGNMENTS.isdisjoint(tokens):
            names = set()
        else:
            names = {part[0] for part in split(bracketed(tokens, 0) if tokens[0] == "(" else tokens[:1]) if part}
        if any(token.endswith(("_lp", "_jacobian")) for token in tokens):
            names.add(TARGET)
        return {self.key(block, name) for name in names}

    def inputs(self, statement: Statement) -> set[str]:
        """The keys of what a statement reads, the conditions around it included."""
        headers = tuple(token for control in statement.controls for token in control.header)
        return self.mentioned(statement.block, statement.tokens + headers) - {
            self.key(statement.block, name) for name in statement.declared
        }

    @cached_property
    def _direct_inputs(self) -> dict[str, set[str]]:
        graph: dict[str, set[str]] = defaultdict(set)
        for statement in self.statements:
            for key in self.assigned(statement):
                graph[key] |= self.inputs(statement)
        return dict(graph)

    def ancestors(self, keys: Iterable[str]) -> set[str]:
        """The given variables and all that their values may depend on."""
        found = set(keys)
        frontier = list(found)
        while frontier:
            fresh = self._direct_inputs.get(frontier.pop(), set()) - found
            found |= fresh
            frontier.extend(fresh)
        return found

    @cached_property
    def distributed(self) -> list[Distributed]:
        return [found for s in self.statements if s.block == MODEL for found in _distributed(s)]

    @cached_property
    def observed(self) -> list[str]:
        """The data that the model gives a distribution to, directly or through transformed data."""
        found: dict[str, None] = {}
        for left, _, _, statement in self.distributed:
            first = next((token for token in left if token in self.variables), None)
            if first is None:  # A loop variable, as in `for (v in y) v ~ ...`, stands for what it runs over.
                headers = [c.header for c in statement.controls if c.keyword == "for" and c.header[0] in left]
                first = next((token for header in headers for token in header if token in self.variables), None)
            if first and self.variables[first].block == DATA:
                found[first] = None
            elif first and self.variables[first].block == TRANSFORMED_DATA:
                origins = self.ancestors([first])
                found |= {n: None for n in self.names(DATA) if n in origins and self.variables[n].type.sizes}
        return list(found)

    @cached_property
    def literals(self) -> list[float]:
        """The numbers written in the program, generated quantities aside."""
        numbers = set()
        for statement in self.statements:
            for token in statement.tokens if statement.block != GENERATED else ():
                if not token[0].isalpha():
                    with contextlib.suppress(ValueError):
                        numbers.add(float(token))
        return sorted(number for number in numbers if 0 < number < math.inf)

    @cached_property
    def _constant_definitions(self) -> dict[str, Expression]:
        reassigned = {key for s in self.statements if not s.type for key in self.assigned(s)}
        return {
            name: variable.statement.declared[name]
            for name, variable in self.variables.items()
            if variable.block == TRANSFORMED_DATA and name not in reassigned and not variable.type.sizes
        }

    def constants(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """The data, with those scalars of transformed data that can be worked out without Stan."""
        known = dict(data)
        for name, definition in self._constant_definitions.items():
            if definition and (value := evaluate(definition, known)) is not None:
                known[name] = value if self.variables[name].type.kind == "int" else value * 1.0
        return known

    def shape(self, name: str, constants: Mapping[str, Any]) -> tuple[int | None, ...]:
        return tuple(evaluate_size(size, constants) for size in self.variables[name].type.sizes)


def _distributed(statement: Statement) -> Iterator[Distributed]:
    left, *right = split(statement.tokens, "~")
    if right and len(right[0]) > 1:
        yield Distributed(left, right[0][0], split(bracketed(right[0], 1)), statement)
    for function, inside in calls(statement.tokens):
        if function.endswith(DENSITY_SUFFIXES):
            left, *given = split(inside, "|")
            yield Distributed(left, function.rpartition("_")[0], split(given[0]) if given else [], statement)


@lru_cache(maxsize=64)
def read_program(source: Source) -> Program:
    blocks, statements, prints, functions = outline(source.text)
    variables = {
        name: Variable(name, statement.block, statement.type, statement)
        for statement in statements
        if statement.type and statement.top_level and statement.block != MODEL
        for name in statement.declared
    }
    return Program(source, blocks, statements, variables, prints, functions)
