"""Random programs with functions, loops, jumps, rejections and branches on data, parameters and random numbers.

Every loop ends and every index is in range. No expression draws twice, since C++ leaves the order of that open.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from differential.case import Case

COUNT = 4500
SIZE = 3
LONG_LOOP = 36  # From 32 iterations, stanli compiles a loop that branches in another way.
DEEPEST_EXPRESSION = 2
TYPES = {"real": "real", "int": "int", "vector": f"vector[{SIZE}]", "counts": f"array[{SIZE}] int"}
SIGNATURE = "(real p, vector q, int j)"


def cases(seed: int, count: int) -> list[Case]:
    """Each case depends on the seed and its own number alone."""
    return [Writer(random.Random(f"{seed} {number}")).case(f"{seed}.{number}") for number in range(count)]


class Function(NamedTuple):
    name: str
    returns: str


class Variable(NamedTuple):
    """The kind "index" is an integer from 1 to SIZE."""

    kind: str
    name: str
    is_settable: bool = False


@dataclass(frozen=True)
class Scope:
    """What a statement may read, set, call and jump to."""

    variables: tuple[Variable, ...]
    functions: tuple[Function, ...] = ()
    returns: str = ""
    has_target: bool = False
    may_call_lp: bool = False
    may_draw: bool = False
    may_reject: bool = True
    in_loop: bool = False
    depth: int = 0

    def adding(self, kind: str, name: str, is_settable: bool = False) -> "Scope":
        return replace(self, variables=(*self.variables, Variable(kind, name, is_settable)))

    def named(self, *kinds: str) -> list[str]:
        return [variable.name for variable in self.variables if variable.kind in kinds]

    def callable(self, returns: str) -> list[str]:
        names = [function.name for function in self.functions if function.returns == returns]
        return [name for name in names if self.may_call_lp or not name.endswith("_lp")]

    @property
    def unused_name(self) -> str:
        """Scopes that stand side by side use the same names, as people do."""
        return f"x{len(self.variables)}"


class ExpressionWriter:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    def pick(self, **weights: float) -> str:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def recent(self, names: list[str]) -> str:
        """Favours what was declared last, so that values are used."""
        return names[-1 - min(int(self.rng.expovariate(0.5)), len(names) - 1)]

    def number(self) -> str:
        return f"{self.rng.uniform(-1, 1):.3f}"

    def index(self, scope: Scope) -> str:
        match self.pick(name=8 * bool(scope.named("index")), number=2, looked_up=0.5, chosen=0.15):
            case "name":
                return self.recent(scope.named("index"))
            case "looked_up":
                return f"picks[{self.index(scope)}]"
            case "chosen":
                return f"({self.comparison(scope, DEEPEST_EXPRESSION)} ? 1 : {SIZE})"
        return str(self.rng.randint(1, SIZE))

    def call(self, scope: Scope, name: str, depth: int = 0) -> str:
        return f"{name}({self.real(scope, depth + 1)}, {self.rng.choice(scope.named('vector'))}, {self.index(scope)})"

    def value(self, kind: str, scope: Scope, depth: int = 0) -> str:
        if depth < DEEPEST_EXPRESSION and scope.callable(kind) and self.rng.random() < 0.25:
            return self.call(scope, self.recent(scope.callable(kind)), depth)
        return {"real": self._real, "int": self._integer, "vector": self._vector, "counts": self._counts}[kind](
            scope, depth + 1
        )

    def real(self, scope: Scope, depth: int = 0) -> str:
        return self.value("real", scope, depth)

    def _real(self, scope: Scope, depth: int) -> str:
        compound = {"sum": 2.5, "product": 1, "choice": 0.5, "total": 0.3, "part": 0.2, "integer": 0.4}
        match self.pick(name=4, element=2, number=1.2, **(compound if depth <= DEEPEST_EXPRESSION else {})):
            case "name":
                return self.recent(scope.named("real"))
            case "element":
                return f"{self.recent(scope.named('vector'))}[{self.index(scope)}]"
            case "sum":
                return f"({self.real(scope, depth)} {self.rng.choice('+-')} {self.real(scope, depth)})"
            case "product":
                return f"({self.real(scope, depth)} * tanh({self.real(scope, depth)}))"
            case "choice":
                return f"({self.condition(scope, depth)} ? {self.real(scope, depth)} : {self.real(scope, depth)})"
            case "total":
                return f"mean({self.value('vector', scope, depth)})"
            case "part":
                part = f"{self.recent(scope.named('vector'))}[1:{self.index(scope)}]"
                return self.rng.choice([f"mean({part})", f"mean({part}')"])
            case "integer":
                return f"(0.3 * {self.value('int', scope, depth)})"
        return f"({self.number()})"

    def _integer(self, scope: Scope, depth: int) -> str:
        compound = {"sum": 1, "test": 0.5}
        match self.pick(name=3, index=2, count=1, **(compound if depth <= DEEPEST_EXPRESSION else {})):
            case "name":
                return self.recent(scope.named("int", "index"))
            case "count":
                return f"{self.recent(scope.named('counts'))}[{self.index(scope)}]" if scope.named("counts") else "0"
            case "sum":
                return f"({self.value('int', scope, depth)} {self.rng.choice('+-')} {self.index(scope)})"
            case "test":
                return f"({self.condition(scope, depth)})"
        return self.index(scope)

    def _vector(self, scope: Scope, depth: int) -> str:
        compound = {"scaled": 1, "repeated": 1, "choice": 0.3}
        match self.pick(name=3, **(compound if depth <= DEEPEST_EXPRESSION else {})):
            case "scaled":
                return f"(tanh({self.real(scope, depth)}) * {self.value('vector', scope, depth)})"
            case "repeated":
                return f"rep_vector({self.real(scope, depth)}, {SIZE})"
            case "choice":
                name = self.recent(scope.named("vector"))  # C++ needs both to be data, or neither.
                return f"({self.condition(scope, depth)} ? {name} : -{name})"
        return self.recent(scope.named("vector"))

    def _counts(self, scope: Scope, depth: int) -> str:
        return self.rng.choice([f"rep_array(0, {SIZE})", f"{{2, {self.index(scope)}, 0}}"])

    def comparison(self, scope: Scope, depth: int) -> str:
        """The last digit keeps a sum of other numbers from being equal to it."""
        return f"{self.real(scope, depth)} {self.rng.choice('<>')} {self.number()}73"

    def condition(self, scope: Scope, depth: int = 0) -> str:
        compound = {"both": 1, "negated": 0.3}
        match self.pick(real=4, integer=3, **(compound if depth < DEEPEST_EXPRESSION else {})):
            case "real":
                return self.comparison(scope, depth + 1)
            case "integer":
                return f"{self.value('int', scope, depth + 1)} {self.rng.choice(['==', '!=', '<', '>'])} 2"
            case "both":
                operator = self.rng.choice(["&&", "||"])
                return f"({self.condition(scope, depth + 1)} {operator} {self.condition(scope, depth + 1)})"
        return f"!({self.condition(scope, depth + 1)})"


class Writer(ExpressionWriter):
    has_long_loop = False

    def returning(self, scope: Scope) -> str:
        return "return;" if scope.returns == "void" else f"return {self.value(scope.returns, scope)};"

    def jump(self, scope: Scope) -> str:
        options = ["break;", "continue;"] if scope.in_loop else []
        return self.rng.choice([*options, self.returning(scope)] if scope.returns else options)

    def declaration(self, kind: str, name: str, scope: Scope) -> str:
        match self.pick(given=5, later=1, branched=0.5, filled=3 * (kind == "vector")):
            case "later":
                return f"{TYPES[kind]} {name}; {name} = {self.value(kind, scope)};"
            case "branched":
                first, second = (f"{name} = {self.value(kind, scope)};" for _ in range(2))
                return f"{TYPES[kind]} {name}; if ({self.condition(scope)}) {first} else {second}"
            case "filled":
                return f"{TYPES[kind]} {name}; for (i in 1:{SIZE}) {name}[i] = {self.real(scope.adding('index', 'i'))};"
        return f"{TYPES[kind]} {name} = {self.value(kind, scope)};"

    def statements(self, scope: Scope, count: int, closing: Callable[[Scope], str]) -> str:
        written = []
        for _ in range(count):
            if self.rng.random() < 0.3:
                kind, name = self.pick(real=4, int=1.5, vector=1.5, counts=0.7), scope.unused_name
                written.append(self.declaration(kind, name, scope))
                scope = scope.adding(kind, name, is_settable=True)
            written.append(self.statement(scope))
        return " ".join([*written, closing(scope)])

    def body(self, scope: Scope, opening: str = "") -> str:
        def closing(scope: Scope) -> str:
            return self.jump(scope) if (scope.in_loop or scope.returns) and self.rng.random() < 0.15 else ""

        inner = replace(scope, depth=scope.depth + 1)
        return f"{{ {opening}{self.statements(inner, self.rng.randint(1, 2), closing)} }}"

    def statement(self, scope: Scope) -> str:
        nests = (1, 0.6, 0.3, 0)[scope.depth]
        form = self.pick(
            assignment=5, term=2.5 * scope.has_target, call=3 * bool(scope.callable("void")), draw=scope.may_draw,
            branch=2.5 * nests, loop=3 * nests, block=0.2 * nests, jump=2 * (scope.in_loop or bool(scope.returns)),
            reject=0.15 * scope.may_reject, unused=0.15 * scope.may_reject,
        )  # fmt: skip
        match form:
            case "term":
                return self.term(scope)
            case "call":
                return self.call(scope, self.recent(scope.callable("void"))) + ";"
            case "draw":
                return self.draw(scope)
            case "branch":
                otherwise = self.rng.choice(["", "", " else ", f" else if ({self.condition(scope)}) "])
                return f"if ({self.condition(scope)}) {self.body(scope)}{otherwise and otherwise + self.body(scope)}"
            case "loop":
                return self.loop(scope)
            case "block":
                return self.rng.choice(["", 'profile("part") '] if scope.depth == 0 else [""]) + self.body(scope)
            case "jump":
                return f"if ({self.condition(scope)}) {self.jump(scope)}"
            case "reject":
                return f'if ({self.real(scope, 1)} > 0.91373) reject("too far");'
            case "unused":
                return f"{{ real {scope.unused_name} = normal_lpdf(0 | 0, 0.91373 + {self.real(scope, 1)}); }}"
        kind, name, _ = self.rng.choice([variable for variable in scope.variables if variable.is_settable])
        others = replace(scope, variables=tuple(variable for variable in scope.variables if variable.name != name))
        if kind == "counts" or (kind == "vector" and self.rng.random() < 0.7):
            kind, name = "int" if kind == "counts" else "real", f"{name}[{self.index(others)}]"
        operator = self.rng.choice(["=", "+=", "+=", "-="])
        limited = " % 5" if kind == "int" else ""  # An integer that doubled in a loop would overflow.
        return f"{name} {operator} {self.value(kind, scope)}{limited};"

    def term(self, scope: Scope) -> str:
        variate, location = self.real(replace(scope, may_call_lp=False)), self.real(scope, DEEPEST_EXPRESSION)
        vector = self.recent(scope.named("vector"))
        match self.pick(
            sum=4, tilde=2, vectorised=0.7, truncated=0.4, own=3 * bool(scope.callable("density")), read=0.2
        ):
            case "tilde":
                return f"{variate} ~ normal({location}, 2);"
            case "vectorised":
                return f"{vector} ~ normal({location}, 2);"
            case "truncated":
                return f"tanh({vector}) ~ logistic(tanh({location}), 2) T[{self.rng.choice(['-1,', ',1', '-1,2'])}];"
            case "own":
                return (
                    f"{variate} ~ {scope.callable('density')[-1].removesuffix('_lpdf')}({vector}, {self.index(scope)});"
                )
            case "read":
                return "target += 0.1 * tanh(target());"
        return f"target += {self.real(scope)};"

    def draw(self, scope: Scope) -> str:
        name = self.rng.choice([v.name for v in scope.variables if v.is_settable and v.kind == "real"])
        match self.pick(normal=2, coin=1, own=4 * bool(scope.callable("draw"))):
            case "coin":
                return f"if (bernoulli_rng(0.5)) {name} += {self.real(scope)};"
            case "own":
                return f"{name} += {self.call(scope, scope.callable('draw')[-1])};"
        return f"{name} = normal_rng(tanh({self.real(scope)}), 0.5);"

    def loop(self, scope: Scope) -> str:
        name, inside = scope.unused_name, replace(scope, in_loop=True)
        counted = inside.adding("index", name)
        match self.pick(counted=4, ranged=1, each=1, conditional=2, endless=1, long=1.5 * (not self.has_long_loop)):
            case "counted":
                return f"for ({name} in 1:{SIZE}) {self.body(counted)}"
            case "ranged":  # Its body may move its end.
                end = self.rng.choice([self.index(scope), f"min(0 + {self.value('int', scope, 1)}, {SIZE})"])
                return f"for ({name} in {self.index(scope)}:{end}) {self.body(counted)}"
            case "each":
                container = self.value("vector", replace(scope, may_call_lp=False), 1)
                return f"for ({name} in {container}) {self.body(inside.adding('real', name))}"
            case "long":
                self.has_long_loop = True
                cyclic = inside.adding("int", name).adding("index", f"({name} % {SIZE} + 1)")
                return f"for ({name} in 1:{LONG_LOOP}) {self.body(cyclic)}"
            case "conditional":
                test = self.rng.choice([f"{name} < {SIZE}", f"{name} < {SIZE} && {self.condition(scope, 1)}"])
                return f"{{ int {name} = 0; while ({test}) {self.body(counted, f'{name} += 1; ')} }}"
        leave = self.returning(scope) if scope.returns and self.rng.random() < 0.5 else "break;"
        return f"{{ int {name} = 0; while (1) {self.body(counted, f'{name} += 1; if ({name} > {SIZE}) {leave} ')} }}"

    def function(self, caller: Scope) -> tuple[Function, str]:
        returns = self.pick(
            real=5, int=1, vector=1.5, void=2 if caller.may_call_lp else 0.4, density=caller.has_target,
            draw=2 * caller.may_draw, recursive=0.3,
        )  # fmt: skip
        name = f"f{len(caller.functions)}@"
        if returns == "recursive":
            step = f"real {name}step(real p, int j) {{ if (j == 1) return p; return sin({name}step(p, j - 1)); }}"
            return Function(name, "real"), f"{step} real {name}{SIGNATURE} {{ return {name}step(p, j); }}"
        is_lp = caller.may_call_lp and self.rng.random() < {"void": 0.9, "density": 0, "draw": 0}.get(returns, 0.15)
        name += "_lp" if is_lp else {"density": "_lpdf", "draw": "_rng"}.get(returns, "")
        declared = returns if returns in ("int", "vector", "void") else "real"
        kind = "real" if declared == "void" else declared
        arguments = (Variable("real", "p"), Variable("vector", "q"), Variable("index", "j"))
        scope = Scope(
            arguments, caller.functions, declared, is_lp, is_lp, returns == "draw", caller.may_reject, depth=1
        )

        def closing(scope: Scope) -> str:
            if returns == "void":
                return "target += own;" if is_lp else 'if (own > 0.91373) reject("too far");' * scope.may_reject
            last = f"return own + {self.value(kind, scope)};"
            return self.rng.choice([last, last, f"if ({self.condition(scope)}) {self.returning(scope)} else {last}"])

        opening = self.declaration(kind, "own", scope)
        body = self.statements(scope.adding(kind, "own", is_settable=True), self.rng.randint(1, 3), closing)
        text = f"{declared} {name}{SIGNATURE} {{ {opening} {body} }}"
        return Function(name, returns), text.replace("picks[", "{3, 1, 2}[")

    def block(self, scope: Scope, result: str) -> str:
        """Statements whose every value reaches `result`."""
        outer = len(scope.variables) + 1

        def closing(scope: Scope) -> str:
            parts = [name if kind in ("real", "int") else f"sum({name})" for kind, name, _ in scope.variables[outer:]]
            endings = [f"{result} += {part};" for part in parts]
            for name, returns in scope.functions[-1:]:
                call = self.call(scope, name, 1)
                endings += {
                    "void": [f"{call};"],
                    "vector": [f"{result} += sum({call});"],
                    "density": [f"target += {name.replace('lpdf', 'lupdf')}({result} | v, 2);"],
                }.get(returns, [f"{result} += {call};"])
            return " ".join(endings)

        opening = f"real {result} = {self.rng.choice(['0', '0.25', scope.named('real')[-1]])};"
        scope = scope.adding("real", result, is_settable=True)
        if self.rng.random() < 0.4:  # stanli treats a block's own statements apart from those in braces.
            return f"{opening} {self.statement(scope)} {self.statement(scope)} {closing(scope)}"
        return f"{opening} {{ {self.statements(scope, self.rng.randint(1, 3), closing)} }}"

    def case(self, name: str) -> Case:
        block = self.pick(model=5, transformed_parameters=1.5, generated=3, transformed_data=1)
        data = Scope((Variable("int", "N"), Variable("real", "da"), Variable("vector", "du")), may_reject=False)
        scope = replace(data, may_draw=True)
        if block != "transformed_data":
            scope = replace(
                data.adding("vector", "v").adding("real", "a").adding("real", "b"),
                has_target=block == "model",
                may_call_lp=block != "generated",
                may_draw=block == "generated",
                may_reject=True,
            )
        definitions = []
        for _ in range(self.rng.choice([0, 1, 1, 2])):
            function, text = self.function(scope)
            scope = replace(scope, functions=(*scope.functions, function))
            definitions.append(text)
        blocks = {block: self.block(scope, "result@")}
        if block != "generated":
            blocks["model"] = blocks.get("model", "") + " target += a * result@;"
        if block != "transformed_data" and self.rng.random() < 0.1:  # Its locals have the same names.
            blocks["transformed_data"] = self.block(data, "earlier@")
        functions = "\n".join(definitions)
        # A function's `~` adds its constants where it is sure to run, unless the target is read.
        is_relative = "~" in functions and "target()" not in " ".join([functions, *blocks.values()])
        return Case(f"control flow in {block.replace('_', ' ')}", name, functions, **blocks, is_relative=is_relative)
