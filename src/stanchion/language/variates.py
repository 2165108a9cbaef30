"""What a log likelihood is a density of, as far as the tree shows.

Each value is described by the ways in which it may have been computed. Which elements are meant, the names of
variables, and how the parameters enter are all left out, so that two programs which score alike are described alike.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from stanchion.language import tree
from stanchion.language.dependencies import SimpleStatement
from stanchion.language.program import MODEL, PARAMETERS, Program
from stanchion.language.queries import SIZE_FUNCTIONS, header, outside_brackets

# Their result has the values of their first argument.
COPIES = {
    "to_vector", "to_row_vector", "to_matrix", "to_array_1d", "to_array_2d", "transpose", "row", "col", "head", "tail",
    "segment", "block", "sub_col", "sub_row", "rep_vector", "rep_row_vector", "rep_matrix", "rep_array",
}  # fmt: skip
JOINS = {"append_row", "append_col", "append_array"}
# Given log densities, these give the log density of a mixture, or of several observations.
ADDITIONS = {"+", "sum", "log_sum_exp", "log_mix"}
PROBABILITIES = ("_lpmf", "_lupmf", "_cdf", "_lcdf", "_lccdf")


@dataclass(frozen=True)
class Form:
    """One way to compute a value. `span` is where it is written, and `unshifted` the outcome's part of a sum."""

    identity: Hashable
    has_outcome: bool = False
    has_parameters: bool = False
    span: tree.Span = field(default=(0, 0), compare=False)
    unshifted: "Form | None" = field(default=None, compare=False)


ESTIMATE, ZERO, INDEX = Form("parameters", has_parameters=True), Form(0.0), Form("index")


@dataclass(frozen=True)
class Described:
    """A value may have any of the `forms`, or be a log density of `variates`, or a log probability of `events`.

    Whatever else is done to such a density, as when a Jacobian is added, stands among its `variates`.
    """

    forms: frozenset[Form] = frozenset()
    variates: frozenset[Form] = frozenset()
    events: frozenset[Form] = frozenset()

    @property
    def has_outcome(self) -> bool:
        return any(form.has_outcome for form in self.forms)


def scored(
    program: Program, name: str, data: Mapping[str, Hashable], outcomes: Collection[str]
) -> tuple[frozenset[Form], frozenset[Form]]:
    """The forms that the log likelihood `name` scores, and the conditions and indices that choose among them.

    Each of the `data` has the identity that is given for it.
    """
    values = {key: _of(Form(identity, key in outcomes)) for key, identity in data.items()}
    values |= {key: _of(ESTIMATE) for key in program.names(PARAMETERS)}
    statements = [s for s in program.statements if s.block != MODEL and s.assigned.isdisjoint(values)]
    (reader := _Reader(program)).run(statements, values)
    found = values[name]
    return (found.variates or found.events) | {form for form in found.forms if form.has_outcome}, frozenset(
        reader.choices
    )


def _of(form: Form) -> Described:
    return Described(frozenset({form}))


def _either(*values: Described) -> Described:
    return Described(
        frozenset().union(*(value.forms for value in values)),
        frozenset().union(*(value.variates for value in values)),
        frozenset().union(*(value.events for value in values)),
    )


def _is_constant(value: Described) -> bool:
    return not (value.has_outcome or value.variates or value.events or INDEX in value.forms)


def _applied(operation: str, operands: Sequence[Described], span: tree.Span) -> Described:
    whole = _either(*operands)
    if whole.variates or whole.events:
        # To add a term in the parameters alone is to weigh the parts of a mixture, or to allow for truncation.
        others = whole.forms - {ESTIMATE, ZERO}
        is_addition = operation in ADDITIONS or (operation == "-" and not operands[-1].variates)
        keeps_units = (is_addition and not others) or not (whole.variates or whole.has_outcome)
        changes = () if keeps_units else [_form(operation, [operand.forms - {ESTIMATE} for operand in operands], span)]
        return Described(variates=whole.variates.union(changes), events=whole.events)
    if not whole.has_outcome and any(form.has_parameters for form in whole.forms):
        return _of(ESTIMATE)
    form = _form(operation, [operand.forms for operand in operands], span)
    match [part for operand in operands if operand.has_outcome for part in operand.forms]:
        case [shifted] if operation in ("+", "-"):
            form = replace(form, unshifted=shifted.unshifted or shifted)
    return _of(form)


def _form(operation: str, operands: Sequence[frozenset[Form]], span: tree.Span) -> Form:
    forms = frozenset().union(*operands)
    identity = operation, hash(tuple(operands))
    return Form(identity, any(f.has_outcome for f in forms), any(f.has_parameters for f in forms), span)


class _Reader:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.callers: set[str] = set()
        self.returned = cache(self._returned)
        self.choices: set[Form] = set()

    def _conditions(self, statement: SimpleStatement, values: Mapping[str, Described]) -> list[Described]:
        ranges = {
            end.span for loop in statement.around.loops if not isinstance(loop, tree.While) for end in header(loop)
        }
        return [self._described(test, values) for test in statement.around.headers if test.span not in ranges]

    def _choose(self, chosen: Described, *deciding: Described) -> None:
        if chosen.has_outcome or chosen.variates:
            self.choices.update(*(value.forms for value in deciding if _is_constant(value)))
            self.choices.discard(ESTIMATE)

    def run(self, statements: Sequence[SimpleStatement], values: dict[str, Described]) -> Described:
        """Update `values`, and return what the statements return."""
        returned = []
        for statement in statements:
            for loop in statement.around.loops:
                if isinstance(loop, tree.ForEach):
                    values[loop.variable.key] = self._described(loop.container, values)
            match statement.node:
                case tree.Declaration(_, declarators):
                    values |= {
                        d.name.key: self._described(d.value, values) if d.value else Described() for d in declarators
                    }
                case tree.Assignment(left, operator, right) as node:
                    value = self._described(right, values)
                    if operator != "=":
                        value = _applied(operator[:-1].lstrip("."), [self._described(left, values), value], node.span)
                    self._choose(value, *(conditions := self._conditions(statement, values)))
                    replaces = not conditions and (isinstance(left, tree.Name) or operator != "=")
                    for key in (name.key for name in outside_brackets(left) if isinstance(name, tree.Name)):
                        values[key] = value if replaces else _either(values[key], value)
                case tree.Jump("return", tree.Expression() as result):
                    returned.append(self._described(result, values))
                    self._choose(returned[-1], *self._conditions(statement, values))
        return _either(*returned)

    def _described(self, root: tree.Node, values: Mapping[str, Described]) -> Described:
        def combine(node: tree.Node, operands: list[Described]) -> Described:
            match node:
                case tree.Name():
                    return values.get(node.key, _of(INDEX))
                case tree.Number():
                    return _of(Form(node.value))
                case tree.Indexed() if _is_constant(_either(*operands)):
                    return _applied("[]", operands, node.span)
                case tree.Indexed() | tree.Parenthesised() | tree.Transpose() | tree.Projection():
                    self._choose(Described(operands[0].forms), *operands[1:])
                    return operands[0]
                case tree.Conditional():
                    self._choose(either := _either(*operands[1:]), operands[0])
                    return either
                case tree.Unary(operator) | tree.Binary(operator):
                    return _applied(operator.lstrip("."), operands, node.span)
                case tree.Call():
                    return self._called(node, operands)
            return _either(*operands)

        return tree.fold(root, combine)

    def _called(self, call: tree.Call, arguments: list[Described]) -> Described:
        function = call.function.replace("_lupdf", "_lpdf").replace("_lupmf", "_lpmf")
        if function in self.callers:
            return _applied(function, arguments, call.span)
        if function in self.program.functions:
            return self.returned(function, tuple(arguments))
        if function in SIZE_FUNCTIONS:
            return _of(INDEX)
        if function in COPIES | JOINS:
            return arguments[0] if function in COPIES else _either(*arguments)
        if function == "log_mix" and len(arguments) == 3 and not arguments[0].has_outcome:
            arguments = [_of(ESTIMATE), *arguments[1:]]  # Whatever the weight is, the two add up to 1.
        if not function.endswith(("_lpdf", *PROBABILITIES)):
            return _applied(function, arguments, call.span)
        forms = frozenset(replace(form.unshifted or form, span=call.span) for form in arguments[0].forms)
        if function.endswith(PROBABILITIES):
            return Described(events=forms) if arguments[0].has_outcome else _of(ESTIMATE)
        # A density of something else, such as a latent effect, may hide the outcome among its arguments.
        hides_outcome = not arguments[0].has_outcome and _either(*arguments).has_outcome
        return _applied(function, arguments, call.span) if hides_outcome else Described(variates=forms - {ESTIMATE})

    def _returned(self, function: str, arguments: tuple[Described, ...]) -> Described:
        self.callers.add(function)
        returned = [
            self.run(overload.statements, {name.key: x for name, x in zip(overload.arguments, arguments, strict=True)})
            for overload in self.program.functions[function]
            if len(overload.arguments) == len(arguments)
        ]
        self.callers.remove(function)
        return _either(*returned)
