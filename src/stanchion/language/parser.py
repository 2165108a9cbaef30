"""Stan text to a tree, by recursive descent, with each name resolved to its declaration on the way.

The parser takes all that Stan takes, and checks no more than it needs to build the tree. Whether a program is valid
is for Stan to say.

Stan sets no limit on nesting and Python does, so the rules are generators. Where the grammar recurses, a rule yields
the rule that it needs, and `run` sends back the result, with the span of the text that the rule took.
"""

from collections.abc import Callable, Generator
from functools import lru_cache
from typing import Any

from stanchion.core.errors import ProgramError
from stanchion.language import tree
from stanchion.language.source import Source
from stanchion.language.tokens import Token, tokenise
from stanchion.language.tree import Expression, Index, Node, Statement

type Rule[T] = Generator[Any, Any, T]

KINDS = tree.PLAIN_KINDS | tree.SQUARE_KINDS | {
    "int", "tuple", "complex", "complex_vector", "complex_row_vector", "complex_matrix",
    "simplex", "unit_vector", "ordered", "positive_ordered", "sum_to_zero_vector", "sum_to_zero_matrix",
    "row_stochastic_matrix", "column_stochastic_matrix",
}  # fmt: skip
ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", ".*=", "./="}


def parse(source: Source) -> tree.Tree:
    parser = _Parser(source)
    return parser.run(parser.program())


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Expression:
    parser = _Parser(Source.from_text(text, "expression", ()))
    return parser.run(parser.expression())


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

    def run[T](self, rule: Rule[T]) -> T:
        """Apply a rule to the whole text."""
        unfinished: list[tuple[Rule[Any], int]] = [(rule, self.next.start)]
        result: Any = None
        while unfinished:
            try:
                unfinished.append((unfinished[-1][0].send(result), self.next.start))
                result = None
            except StopIteration as finished:
                result, start = finished.value, unfinished.pop()[1]
                if isinstance(result, Node):
                    self.spanning(start, result)
        if self.next.kind != "end":
            raise self.error("the end")
        return result

    def spanning[T: Node](self, start: int, node: T) -> T:
        """Give a new node the text from `start` to the last token taken."""
        last = self.tokens[self.position - 1]
        object.__setattr__(node, "span", (start, max(start, last.start + len(last.text))))
        return node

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
        place = self.source.place(self.source.line_at(self.next.start))
        found = repr(self.next.text[:40]) if self.next.text else "the end"
        return ProgramError(f"{place}: expected {expected}, but found {found}.")

    def listed[T](self, item: Callable[[], Rule[T]], closer: str) -> Rule[tuple[T, ...]]:
        """Items between commas, and the closing bracket. A tuple of one has a comma after it."""
        items = []
        while not self.accept(closer):
            items.append((yield item()))
            if self.next.text != closer:
                self.expect(",")
        return tuple(items)

    def separated[T](self, item: Callable[[], Rule[T]]) -> Rule[tuple[T, ...]]:
        """One item, and another after each comma."""
        items = [(yield item())]
        while self.accept(","):
            items.append((yield item()))
        return tuple(items)

    # Scopes

    def new_name(self, is_local: bool = True) -> tree.Name:
        start, identifier = self.next.start, self.word()
        if is_local:
            self.locals[identifier] = start
        return self.spanning(start, tree.Name(identifier, declared_at=self.locals.get(identifier)))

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
            blocks.append((yield self.block()))
        return tree.Tree(tuple(blocks))

    def block(self) -> Rule[tree.ProgramBlock]:
        name = self.word()
        if name in ("transformed", "generated"):
            name += " " + self.word()
        if name == "functions":
            return tree.ProgramBlock(name, (yield self.compound(lambda: self.scoped(self.function()))))
        return tree.ProgramBlock(name, (yield self.compound(lambda: self.statement(is_local=name == "model"))))

    def function(self) -> Rule[Statement]:
        returns = yield self.unsized_type()
        name = self.word()
        self.expect("(")
        arguments = yield from self.listed(self.argument, ")")
        body = None if self.accept(";") else (yield self.compound(self.statement))
        return tree.FunctionDefinition(returns, name, arguments, body)

    def argument(self) -> Rule[tree.Argument]:
        is_data = self.accept("data")
        return tree.Argument((yield self.unsized_type()), self.new_name(), is_data)

    # Types

    def unsized_type(self) -> Rule[tree.UnsizedType]:
        rank = len((yield from self.indices())) if self.accept("array") else 0
        kind = self.word()
        members = (yield from self.listed(self.unsized_type, ")")) if kind == "tuple" and self.accept("(") else ()
        return tree.UnsizedType(kind, rank, members)

    def sized_type(self) -> Rule[tree.Type]:
        array_sizes = (yield from self.expressions("[", "]")) if self.accept("array") else ()
        if self.next.text not in KINDS:
            raise self.error("a type")
        kind = self.advance()
        members = (yield from self.listed(self.sized_type, ")")) if kind == "tuple" and self.accept("(") else ()
        constraints = (yield from self.listed(self.bound, ">")) if self.accept("<") else ()
        element_sizes = (yield from self.expressions("[", "]")) if self.next.text == "[" else ()
        return tree.Type(kind, array_sizes, constraints, element_sizes, members)

    def bound(self) -> Rule[tree.Bound]:
        keyword = self.word()
        self.expect("=")
        return tree.Bound(keyword, (yield self.expression(tree.ADDITIVE)))  # A comparison would take the closing `>`.

    # Statements

    def compound(self, item: Callable[[], Rule[Statement]]) -> Rule[tree.Compound]:
        def braces() -> Rule[tree.Compound]:
            statements = []
            self.expect("{")
            while not self.accept("}"):
                statements.append((yield item()))
            return tree.Compound(tuple(statements))

        return self.scoped(braces())

    def statement(self, is_local: bool = True) -> Rule[Statement]:
        if self.next.text == "{" and self.next.start not in self.array_literals:
            return (yield self.compound(self.statement))
        if self.accept("if"):
            condition = yield from self.in_parentheses()
            then = yield self.scoped(self.statement())
            return tree.If(condition, then, (yield self.scoped(self.statement())) if self.accept("else") else None)
        if self.accept("while"):
            return tree.While((yield from self.in_parentheses()), (yield self.scoped(self.statement())))
        if self.accept("for"):
            return (yield self.scoped(self.for_loop()))
        if self.accept("profile"):
            if not isinstance(name := (yield from self.in_parentheses()), tree.String):
                raise self.error("a profile's name in quotes before this")
            return tree.Profile(name, (yield self.compound(self.statement)))
        simple = yield from self.simple_statement(is_local)
        self.expect(";")
        return simple

    def in_parentheses(self) -> Rule[Expression]:
        self.expect("(")
        inside = yield self.expression()
        self.expect(")")
        return inside

    def for_loop(self) -> Rule[Statement]:
        self.expect("(")
        variable = self.new_name()
        self.expect("in")
        first = yield self.expression()
        last = (yield self.expression()) if self.accept(":") else None
        self.expect(")")
        body = yield self.statement()
        return tree.For(variable, first, last, body) if last else tree.ForEach(variable, first, body)

    def simple_statement(self, is_local: bool) -> Rule[Statement]:
        """All of it but the semicolon."""
        match keyword := self.next.text:
            case ";":
                return tree.Skip()
            case _ if keyword == "array" or keyword in KINDS:
                declared = yield self.sized_type()
                return tree.Declaration(declared, (yield from self.separated(lambda: self.declarator(is_local))))
            case "print" | "reject" | "fatal_error":
                return tree.Message(self.advance(), (yield from self.expressions("(", ")")))
            case "break" | "continue":
                return tree.Jump(self.advance())
            case "return":
                return tree.Jump(self.advance(), (yield self.expression_unless(";")))
            case "target" | "jacobian" if self.tokens[self.position + 1].text == "+=":
                self.advance()
                self.expect("+=")
                return tree.Increment(keyword, (yield self.expression()))
        left = yield self.expression()
        if self.next.text in ASSIGNMENTS:
            return tree.Assignment(left, self.advance(), (yield self.expression()))
        if self.accept("~"):
            distribution = self.word()
            arguments = yield from self.expressions("(", ")")
            truncation = (yield self.truncation()) if self.next.text == "T" else None
            return tree.Tilde(left, distribution, arguments, truncation)
        if not isinstance(left, tree.Call):
            raise self.error("an assignment or '~'")
        return tree.CallStatement(left)

    def declarator(self, is_local: bool) -> Rule[tree.Declarator]:
        return tree.Declarator(self.new_name(is_local), (yield self.expression()) if self.accept("=") else None)

    def truncation(self) -> Rule[tree.Truncation]:
        self.expect("T")
        self.expect("[")
        low = yield self.expression_unless(",")
        self.expect(",")
        high = yield self.expression_unless("]")
        self.expect("]")
        return tree.Truncation(low, high)

    # Expressions

    def expressions(self, opener: str, closer: str) -> Rule[tuple[Expression, ...]]:
        self.expect(opener)
        return (yield from self.listed(self.expression, closer))

    def expression_unless(self, *followers: str) -> Rule[Expression | None]:
        return None if self.next.text in followers else (yield self.expression())

    def expression(self, weakest: int = tree.CONDITIONAL) -> Rule[Expression]:
        """The longest expression whose operators bind at least as tightly as `weakest`."""
        start = self.next.start
        left = yield from self.operand()
        while (precedence := tree.PRECEDENCE.get(self.next.text, -1)) >= weakest:
            operator = self.advance()
            right = yield self.expression(precedence if precedence == tree.POWER else precedence + 1)
            left = self.spanning(start, tree.Binary(operator, left, right))
        if weakest == tree.CONDITIONAL and self.accept("?"):
            if_true = yield self.expression()
            self.expect(":")
            return tree.Conditional(left, if_true, (yield self.expression()))
        return left

    def operand(self) -> Rule[Expression]:
        start = self.next.start
        if self.next.text in ("-", "+", "!"):
            return self.spanning(start, tree.Unary(self.advance(), (yield self.expression(tree.PREFIX))))
        base = yield from self.primary()
        while True:
            self.spanning(start, base)
            if self.next.text == "[":
                base = tree.Indexed(base, (yield from self.indices()))
            elif self.accept("'"):
                base = tree.Transpose(base)
            elif self.next.kind == "number" and self.next.text[0] == "." and self.next.text[1:].isdigit():
                base = tree.Projection(base, int(self.advance()[1:]))
            else:
                return base

    def indices(self) -> Rule[tuple[Index, ...]]:
        self.expect("[")
        found = yield from self.separated(self.index)
        self.expect("]")
        return found

    def index(self) -> Rule[Index]:
        low = yield from self.expression_unless(":", ",", "]")
        if self.accept(":"):
            return tree.Slice(low, (yield from self.expression_unless(",", "]")))
        return low or tree.OmittedIndex()

    def primary(self) -> Rule[Expression]:
        match self.next.kind, self.next.text:
            case "word", word:
                self.advance()
                if self.accept("("):
                    return (yield from self.call(word))
                return tree.Name(word, declared_at=self.locals.get(word))
            case "number", _:
                return tree.Number(self.advance())
            case "string", _:
                return tree.String(self.advance()[1:-1])
            case _, "[":
                return tree.RowVectorLiteral((yield from self.expressions("[", "]")))
            case _, "{":
                return tree.ArrayLiteral((yield from self.expressions("{", "}")))
            case _, "(":
                elements = yield from self.expressions("(", ")")
                if not elements:
                    raise self.error("an expression before this")
                is_tuple = len(elements) > 1 or self.tokens[self.position - 2].text == ","
                return tree.TupleLiteral(elements) if is_tuple else tree.Parenthesised(elements[0])
        raise self.error("an expression")

    def call(self, function: str) -> Rule[Expression]:
        if self.accept(")"):
            return tree.GetTarget() if function == "target" else tree.Call(function, ())
        first = yield self.expression()
        has_bar = self.accept("|")
        if not has_bar and self.next.text != ")":
            self.expect(",")
        others = yield from self.listed(self.expression, ")")
        return tree.Call(function, (first, *others), has_bar)
