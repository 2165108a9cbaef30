"""A Stan program: its variables, and what its statements say about them."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from stanchion.language.expressions import evaluate, evaluate_size
from stanchion.language.source import Source
from stanchion.language.syntax import Expression, Function, Statement, Type, bracketed, calls, outline, split, targets

DATA, TRANSFORMED_DATA = "data", "transformed data"
PARAMETERS, TRANSFORMED_PARAMETERS = "parameters", "transformed parameters"
MODEL, GENERATED = "model", "generated quantities"
TARGET = "target"
ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", ".*=", "./="}
DENSITY_SUFFIXES = ("_lpdf", "_lupdf", "_lpmf", "_lupmf")
SIZE_FUNCTIONS = {"size", "rows", "cols", "num_elements", "dims"}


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
    functions: Mapping[str, list[Function]]

    def names(self, *blocks: str) -> list[str]:
        return [name for name, variable in self.variables.items() if variable.block in blocks]

    def is_in(self, name: str, *blocks: str) -> bool:
        return name in self.variables and self.variables[name].block in blocks

    @property
    def outputs(self) -> list[str]:
        return self.names(PARAMETERS, TRANSFORMED_PARAMETERS, GENERATED)

    def block_text(self, block: str) -> str:
        return self.source.text[slice(*self.blocks.get(block, (0, 0)))]

    @cached_property
    def types(self) -> dict[str, Type]:
        """The type of every variable, local ones included, by key."""
        return {
            name if _is_global(statement) else f"{name}@{statement.scope[-1]}": statement.type
            for statement in self.statements
            if statement.type
            for name in statement.declared
        }

    def key(self, statement: Statement, name: str) -> str:
        """What a name means in a statement: a global variable is its own key, and namesakes have different ones."""
        for brace in statement.scope:
            if (local := f"{name}@{brace}") in self.types:
                return local
        is_global = name in self.variables and self.variables[name].statement.span[0] <= statement.span[0]
        return name if is_global or name == TARGET else f"{name}@"

    def mentioned(self, block: str, tokens: Expression) -> set[str]:
        """The keys of all that these tokens could mean somewhere in a block."""
        last_in_scope = {statement.scope: statement for statement in self.statements if statement.block == block}
        return {key for statement in last_in_scope.values() for key in self.read_by(statement, tokens)}

    def read_by(self, statement: Statement, tokens: Expression) -> set[str]:
        """The keys of what these tokens of a statement read. To measure a data variable is to read its sizes."""
        names: set[str] = set()
        for position, token in enumerate(tokens):
            if is_measured(tokens, position) and self.is_in(token, DATA):
                names.update(*self.variables[token].type.sizes)
            else:
                names.add(token)
        return {self.key(statement, name) for name in names if name[0].isalpha()}

    def assigned(self, statement: Statement) -> set[str]:
        """The keys of what a statement gives a value to."""
        tokens = statement.tokens
        adds_to_density = tokens[0] == TARGET or tokens[:2] == ("jacobian", "+=") or "~" in tokens
        if statement.type:
            names = set(statement.declared)
        elif adds_to_density or (tokens[0] == "reject" and statement.block in (TRANSFORMED_PARAMETERS, MODEL)):
            names = {TARGET}
        else:
            names = set() if ASSIGNMENTS.isdisjoint(tokens) else set(targets(tokens))
        if statement.block != GENERATED and any(name.endswith(("_lp", "_jacobian")) for name, _ in calls(tokens)):
            names.add(TARGET)
        return {self.key(statement, name) for name in names}

    def inputs(self, statement: Statement) -> set[str]:
        """The keys of what a statement reads, the conditions around it included."""
        headers = tuple(token for control in statement.controls for token in control.header)
        own = {self.key(statement, name) for name in statement.declared}
        return self.read_by(statement, statement.tokens + headers) - own

    @cached_property
    def _direct_inputs(self) -> dict[str, set[str]]:
        jumps: dict[int, set[str]] = defaultdict(set)  # What decides whether the rest of each loop is run.
        for statement in (s for s in self.statements if s.tokens in (("break",), ("continue",))):
            for loop in [control for control in statement.controls if control.is_loop][-1:]:
                jumps[loop.position] |= self.inputs(statement)
        graph: dict[str, set[str]] = defaultdict(set)
        for statement in self.statements:
            inputs = self.inputs(statement).union(*(jumps.get(c.position, ()) for c in statement.controls))
            for key in self.assigned(statement):
                graph[key] |= inputs
        return dict(graph)

    @cached_property
    def _direct_outputs(self) -> dict[str, set[str]]:
        graph: dict[str, set[str]] = defaultdict(set)
        for key, inputs in self._direct_inputs.items():
            for source in () if self.is_in(key, DATA, PARAMETERS) else inputs:
                graph[source].add(key)
        return dict(graph)

    def ancestors(self, keys: Iterable[str], given: Collection[str] = ()) -> set[str]:
        """These variables and all that their values may depend on, once the values of those `given` are fixed."""
        return _reached(self._direct_inputs, keys, given)

    def descendants(self, keys: Iterable[str]) -> set[str]:
        """These variables and all that is computed from them."""
        return _reached(self._direct_outputs, keys, ())

    @cached_property
    def fitted(self) -> set[str]:
        """All that the posterior depends on."""
        return self.ancestors([TARGET, *self.names(PARAMETERS)])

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
                headers = [c.header for c in statement.controls if c.keyword == "for" and set(c.header[:1]) & set(left)]
                first = next((token for header in headers for token in header if token in self.variables), None)
            if first and self.variables[first].block == DATA:
                found[first] = None
            elif first and self.variables[first].block == TRANSFORMED_DATA:
                origins = self.ancestors([first])
                found |= {n: None for n in self.names(DATA) if n in origins and self.variables[n].type.sizes}
        return list(found)

    @property
    def has_random_data(self) -> bool:
        """Whether transformed data draw random numbers."""
        return any(t.endswith("_rng") for s in self.statements if s.block == TRANSFORMED_DATA for t in s.tokens)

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
            if variable.block == TRANSFORMED_DATA and name not in reassigned
            if variable.type.kind in ("int", "real") and not variable.type.sizes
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

    def width(self, names: Iterable[str], constants: Mapping[str, Any]) -> int:
        """How many numbers these variables hold, at least."""
        return sum(math.prod(max(size or 0, 0) for size in self.shape(name, constants)) for name in names)


def is_measured(tokens: Expression, position: int) -> bool:
    """Whether the variable at this position is only asked for its size."""
    return (
        position > 1
        and tokens[position - 2] in SIZE_FUNCTIONS
        and tokens[position - 1 : position + 2 : 2] == ("(", ")")
    )


def _is_global(declaration: Statement) -> bool:
    return len(declaration.scope) == 1 and declaration.block != MODEL


def _reached(graph: Mapping[str, set[str]], starts: Iterable[str], ends: Collection[str]) -> set[str]:
    found = set(starts)
    frontier = list(found)
    while frontier:
        if (key := frontier.pop()) in graph and key not in ends:
            fresh = graph[key] - found
            found |= fresh
            frontier.extend(fresh)
    return found


def _distributed(statement: Statement) -> Iterator[Distributed]:
    left, *right = split(statement.tokens, "~")
    if left and right and len(right[0]) > 1:
        yield Distributed(left, right[0][0], split(bracketed(right[0], 1)), statement)
    for function, inside in calls(statement.tokens):
        if function.endswith(DENSITY_SUFFIXES) and inside[:1] not in ((), ("|",)):
            left, *given = split(inside, "|")
            yield Distributed(left, function.rpartition("_")[0], split(given[0]) if given else [], statement)


@lru_cache(maxsize=64)
def read_program(source: Source) -> Program:
    blocks, statements, prints, functions = outline(source.text)
    variables = {
        name: Variable(name, statement.block, statement.type, statement)
        for statement in statements
        if statement.type and _is_global(statement)
        for name in statement.declared
    }
    return Program(source, blocks, statements, variables, prints, functions)
