"""Stan text to a tree, by recursive descent, with each name resolved to its declaration on the way.

The parser takes all that Stan takes, and checks no more than it needs to build the tree. Whether a program is valid
is for Stan to say.

Stan sets no limit on nesting and Python does, so the rules are generators. Where the grammar recurses, a rule yields
the rule that it needs, and `_run` sends back the result.
"""

from collections.abc import Callable, Generator
from functools import lru_cache
from typing import Any

from stanchion.core.errors import ProgramError
from stanchion.language import tree
from stanchion.language.source import Source
from stanchion.language.tokens import Token, tokenise
from stanchion.language.tree import Expression, Span, Statement

type Rule[T] = Generator[Any, Any, T]

KINDS = tree.SQUARE_KINDS | {
    "int", "real", "complex", "vector", "row_vector", "matrix", "tuple",
    "complex_vector", "complex_row_vector", "complex_matrix",
    "simplex", "unit_vector", "ordered", "positive_ordered", "sum_to_zero_vector", "sum_to_zero_matrix",
    "row_stochastic_matrix", "column_stochastic_matrix",
}  # fmt: skip
ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", ".*=", "./="}


def parse(source: Source) -> tree.Tree:
    return _run(_Parser(source).program())


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Expression:
    parser = _Parser(Source.from_text(text, "expression", ()))
    expression = _run(parser.expression())
    if parser.next.kind != "end":
        raise parser.error("the end")
    return expression


def _run[T](rule: Rule[T]) -> T:
    unfinished: list[Rule[Any]] = [rule]
    result: Any = None
    while unfinished:
        try:
            unfinished.append(unfinished[-1].send(result))
            result = None
        except StopIteration as finished:
            unfinished.pop()
            result = finished.value
    return result


def _array_literals(tokens: list[Token]) -> set[int]:
    """Where a brace opens an array, as in `{1, 2} ~ poisson(1);`. Other braces are empty or end with a statement."""
    found, opened = set(), []
    in_expression = False
    for _, text, start in tokens:
        if text == "{":
            opened.append(start)
        if text != "}":
            in_expression = text not in ("{", ";")
        elif opened:
            opener = opened.pop()
            if in_expression:
                found.add(opener)
    return found


class _Parser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.tokens = tokenise(source.text)
        self.array_literals = _array_literals(self.tokens)
        self.position = 0
        self.next = self.tokens[0]
        self.locals: dict[str, int] = {}  # Stan forbids shadowing, so one table serves all open scopes.

    # Tokens

    def advance(self) -> str:
        text = self.next.text
        self.position += 1
        self.next = self.tokens[self.position]
        return text

    def accept(self, text: str) -> bool:
        if self.next.text != text:
            return False
        self.advance()
        return True

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.error(repr(text))

    def word(self) -> str:
        if self.next.kind != "word":
            raise self.error("a name")
        return self.advance()

    def error(self, expected: str) -> ProgramError:
        place = self.source.place(self.source.text.count("\n", 0, self.next.start) + 1)
        found = repr(self.next.text[:40]) if self.next.text else "the end"
        return ProgramError(f"{place}: expected {expected}, but found {found}.")

    def since(self, start: int) -> Span:
        last = self.tokens[self.position - 1]
        return start, last.start + len(last.text)

    def listed[T](self, item: Callable[[], Rule[T]], closer: str) -> Rule[tuple[T, ...]]:
        """Items between commas, and the closing bracket. A tuple of one has a comma after it."""
        items = []
        while not self.accept(closer):
            items.append((yield item()))
            if self.next.text != closer:
                self.expect(",")
        return tuple(items)

    # Scopes

    def new_name(self, is_local: bool = True) -> tree.Name:
        start = self.next.start
        identifier = self.word()
        if is_local:
            self.locals[identifier] = start
        return tree.Name(identifier, declared_at=self.locals.get(identifier), span=self.since(start))

    def scoped[T](self, rule: Rule[T]) -> Rule[T]:
        """Forget afterwards what the rule declares."""
        outer = len(self.locals)
        result = yield rule
        while len(self.locals) > outer:
            self.locals.popitem()
        return result

    # Blocks and functions

    def program(self) -> Rule[tree.Tree]:
        blocks = []
        while self.next.kind != "end":
            start, name = self.next.start, self.word()
            if name in ("transformed", "generated"):
                name += " " + self.word()
            if name == "functions":
                body = yield self.compound(lambda: self.scoped(self.function()))
            elif name == "model":
                body = yield self.compound(self.statement)
            else:
                body = yield self.compound(lambda: self.statement(is_local=False))
            blocks.append(tree.ProgramBlock(name, body, span=self.since(start)))
        return tree.Tree(tuple(blocks), span=(0, len(self.source.text)))

    def function(self) -> Rule[Statement]:
        start = self.next.start
        returns = yield self.unsized_type()
        name = self.word()
        self.expect("(")
        arguments = yield from self.listed(self.argument, ")")
        body = None if self.accept(";") else (yield self.compound(self.statement))
        return tree.FunctionDefinition(returns, name, arguments, body, span=self.since(start))

    def argument(self) -> Rule[tree.Argument]:
        start, is_data = self.next.start, self.accept("data")
        declared = yield self.unsized_type()
        return tree.Argument(declared, self.new_name(), is_data, span=self.since(start))

    # Types

    def unsized_type(self) -> Rule[tree.UnsizedType]:
        start, rank = self.next.start, 0
        if self.accept("array"):
            self.expect("[")
            rank = 1
            while self.accept(","):
                rank += 1
            self.expect("]")
        kind = self.word()
        members = (yield from self.listed(self.unsized_type, ")")) if kind == "tuple" and self.accept("(") else ()
        return tree.UnsizedType(kind, rank, members, span=self.since(start))

    def sized_type(self) -> Rule[tree.Type]:
        start = self.next.start
        array_sizes = (yield from self.sizes()) if self.accept("array") else ()
        if self.next.text not in KINDS:
            raise self.error("a type")
        kind = self.advance()
        members = (yield from self.listed(self.sized_type, ")")) if kind == "tuple" and self.accept("(") else ()
        constraints = (yield from self.listed(self.bound, ">")) if self.accept("<") else ()
        element_sizes = (yield from self.sizes()) if self.next.text == "[" else ()
        return tree.Type(kind, array_sizes, constraints, element_sizes, members, span=self.since(start))

    def sizes(self) -> Rule[tuple[Expression, ...]]:
        self.expect("[")
        return self.listed(self.expression, "]")

    def bound(self) -> Rule[tree.Bound]:
        start, keyword = self.next.start, self.word()
        self.expect("=")
        value = yield self.expression(tree.ADDITIVE)  # A comparison would take the closing `>`.
        return tree.Bound(keyword, value, span=self.since(start))

    # Statements

    def compound(self, item: Callable[[], Rule[Statement]]) -> Rule[tree.Compound]:
        def braces() -> Rule[tree.Compound]:
            start, statements = self.next.start, []
            self.expect("{")
            while not self.accept("}"):
                statements.append((yield item()))
            return tree.Compound(tuple(statements), span=self.since(start))

        return self.scoped(braces())

    def statement(self, is_local: bool = True) -> Rule[Statement]:
        """The rule for the statement that comes next."""
        match self.next.text:
            case "{" if self.next.start not in self.array_literals:
                return self.compound(self.statement)
            case "if":
                return self.if_statement()
            case "while":
                return self.while_statement()
            case "for":
                return self.scoped(self.for_statement())
            case "profile":
                return self.profile()
            case word if word == "array" or word in KINDS:
                return self.declaration(is_local)
            case "print" | "reject" | "fatal_error":
                return self.message()
            case "break" | "continue" | "return":
                return self.jump()
            case "target" | "jacobian" if self.tokens[self.position + 1].text == "+=":
                return self.increment()
        return self.expression_statement()

    def ended(self, start: int) -> Span:
        self.expect(";")
        return self.since(start)

    def heading(self, keyword: str) -> Rule[Expression]:
        """`keyword (expression)`"""
        self.expect(keyword)
        self.expect("(")
        inside = yield self.expression()
        self.expect(")")
        return inside

    def if_statement(self) -> Rule[Statement]:
        start = self.next.start
        condition = yield from self.heading("if")
        then = yield self.scoped(self.statement())
        otherwise = (yield self.scoped(self.statement())) if self.accept("else") else None
        return tree.If(condition, then, otherwise, span=self.since(start))

    def while_statement(self) -> Rule[Statement]:
        start = self.next.start
        condition = yield from self.heading("while")
        body = yield self.scoped(self.statement())
        return tree.While(condition, body, span=self.since(start))

    def for_statement(self) -> Rule[Statement]:
        start = self.next.start
        self.expect("for")
        self.expect("(")
        variable = self.new_name()
        self.expect("in")
        first = yield self.expression()
        last = (yield self.expression()) if self.accept(":") else None
        self.expect(")")
        body = yield self.statement()
        if last is None:
            return tree.ForEach(variable, first, body, span=self.since(start))
        return tree.For(variable, first, last, body, span=self.since(start))

    def profile(self) -> Rule[Statement]:
        start = self.next.start
        name = yield from self.heading("profile")
        if not isinstance(name, tree.String):
            raise self.error("a profile's name in quotes before this")
        body = yield self.compound(self.statement)
        return tree.Profile(name, body, span=self.since(start))

    def declaration(self, is_local: bool) -> Rule[Statement]:
        start = self.next.start
        declared = yield from self.sized_type()
        declarators: list[tree.Declarator] = []
        while not declarators or self.accept(","):
            name = self.new_name(is_local)
            value = (yield self.expression()) if self.accept("=") else None
            declarators.append(tree.Declarator(name, value, span=self.since(name.span[0])))
        return tree.Declaration(declared, tuple(declarators), span=self.ended(start))

    def message(self) -> Rule[Statement]:
        start, keyword = self.next.start, self.advance()
        self.expect("(")
        parts = yield from self.listed(self.expression, ")")
        return tree.Message(keyword, parts, span=self.ended(start))

    def jump(self) -> Rule[Statement]:
        start, keyword = self.next.start, self.advance()
        value = (yield from self.expression_unless(";")) if keyword == "return" else None
        return tree.Jump(keyword, value, span=self.ended(start))

    def increment(self) -> Rule[Statement]:
        start, keyword = self.next.start, self.advance()
        self.expect("+=")
        value = yield self.expression()
        return tree.Increment(keyword, value, span=self.ended(start))

    def expression_statement(self) -> Rule[Statement]:
        start = self.next.start
        left = yield from self.expression_unless(";")
        if left is None:
            return tree.Skip(span=self.ended(start))
        if self.next.text in ASSIGNMENTS:
            operator = self.advance()
            value = yield self.expression()
            return tree.Assignment(left, operator, value, span=self.ended(start))
        if self.accept("~"):
            distribution = self.word()
            self.expect("(")
            arguments = yield from self.listed(self.expression, ")")
            truncation = (yield from self.truncation()) if self.next.text == "T" else None
            return tree.Tilde(left, distribution, arguments, truncation, span=self.ended(start))
        if not isinstance(left, tree.Call):
            raise self.error("an assignment or '~'")
        return tree.CallStatement(left, span=self.ended(start))

    def truncation(self) -> Rule[tree.Truncation]:
        start = self.next.start
        self.expect("T")
        self.expect("[")
        low = yield from self.expression_unless(",")
        self.expect(",")
        high = yield from self.expression_unless("]")
        self.expect("]")
        return tree.Truncation(low, high, span=self.since(start))

    # Expressions

    def expression_unless(self, *followers: str) -> Rule[Expression | None]:
        return None if self.next.text in followers else (yield self.expression())

    def expression(self, weakest: int = tree.CONDITIONAL) -> Rule[Expression]:
        """The longest expression whose operators bind at least as tightly as `weakest`."""
        start = self.next.start
        left: Expression
        if self.next.text in ("-", "+", "!"):
            operator = self.advance()
            operand = yield self.expression(tree.PREFIX)
            left = tree.Unary(operator, operand, span=self.since(start))
        else:
            left = yield from self.postfixed()
        while (precedence := tree.PRECEDENCE.get(self.next.text, -1)) >= weakest:
            operator = self.advance()
            right = yield self.expression(precedence if precedence == tree.POWER else precedence + 1)
            left = tree.Binary(operator, left, right, span=self.since(start))
        if weakest == tree.CONDITIONAL and self.accept("?"):
            if_true = yield self.expression()
            self.expect(":")
            if_false = yield self.expression()
            return tree.Conditional(left, if_true, if_false, span=self.since(start))
        return left

    def postfixed(self) -> Rule[Expression]:
        start = self.next.start
        base = yield from self.primary()
        while True:
            if self.accept("["):
                indices = [(yield from self.index())]
                while self.accept(","):
                    indices.append((yield from self.index()))
                self.expect("]")
                base = tree.Indexed(base, tuple(indices), span=self.since(start))
            elif self.accept("'"):
                base = tree.Transpose(base, span=self.since(start))
            elif self.next.kind == "number" and self.next.text[0] == "." and self.next.text[1:].isdigit():
                base = tree.Projection(base, int(self.advance()[1:]), span=self.since(start))
            else:
                return base

    def index(self) -> Rule[Expression | tree.Slice | tree.OmittedIndex]:
        start = self.next.start
        low = yield from self.expression_unless(":", ",", "]")
        if not self.accept(":"):
            return low or tree.OmittedIndex(span=(start, start))
        high = yield from self.expression_unless(",", "]")
        return tree.Slice(low, high, span=self.since(start))

    def primary(self) -> Rule[Expression]:
        kind, text, start = self.next
        if kind not in ("word", "number", "string") and text not in ("(", "[", "{"):
            raise self.error("an expression")
        self.advance()
        if kind == "word" and self.accept("("):
            return (yield from self.call(text, start))
        if kind == "word":
            return tree.Name(text, declared_at=self.locals.get(text), span=self.since(start))
        if kind == "number":
            return tree.Number(text, span=self.since(start))
        if kind == "string":
            return tree.String(text[1:-1], span=self.since(start))
        if text == "[":
            return tree.RowVectorLiteral((yield from self.listed(self.expression, "]")), span=self.since(start))
        if text == "{":
            return tree.ArrayLiteral((yield from self.listed(self.expression, "}")), span=self.since(start))
        first = yield self.expression()
        if self.accept(")"):
            return tree.Parenthesised(first, span=self.since(start))
        self.expect(",")
        others = yield from self.listed(self.expression, ")")
        return tree.TupleLiteral((first, *others), span=self.since(start))

    def call(self, function: str, start: int) -> Rule[Expression]:
        if self.accept(")"):
            span = self.since(start)
            return tree.GetTarget(span=span) if function == "target" else tree.Call(function, (), span=span)
        first = yield self.expression()
        has_bar = self.accept("|")
        if not has_bar and self.next.text != ")":
            self.expect(",")
        others = yield from self.listed(self.expression, ")")
        return tree.Call(function, (first, *others), has_bar, span=self.since(start))
