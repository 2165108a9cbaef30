"""The places in a program that stanli evaluates in different ways."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from differential.case import SHARED_POINTS, Case, Twin
from differential.signatures import Kind

PLACES = ("straight", "branch", "long loop", "generated", "generated branch", "transformed data", "constant")
# Each runs its statement once at every point, but stanli cannot know that. It has another way with a long loop.
GUARDS = {"branch": "if (c > -10)", "long loop": "for (turn in 1:36) if (c + 100 * abs(turn - 20) < 10)"}
FIRST = SHARED_POINTS[0].tolist()
FIRST_POINT = {
    **{name: ("real", FIRST[place]) for place, name in enumerate("abc")},
    **{name: ("vector[3]", FIRST[3 * place : 3 * place + 3]) for place, name in enumerate("uvw", 1)},
    "M": ("matrix[3, 3]", [FIRST[row::3] for row in (12, 13, 14)]),
}
PARAMETER = re.compile(rf"\b[{''.join(FIRST_POINT)}]\b")


@dataclass(frozen=True)
class Snippet:
    """`statements`, after the declarations that come `before`. `base` has the name, the data and the functions."""

    base: Case
    before: str
    statements: str

    def _case(self, place: str, twin: Twin | None = None, **fields: Any) -> Case:
        return replace(self.base, name=f"{self.base.name}, {place}", twin=twin, **fields)

    def _body(self, guard: str = "") -> str:
        return f"{self.before}{guard} {{ {self.statements} }}"

    def _output(self, guard: str = "") -> str:
        return f"real result@ = 0; {{ {self._body(guard).replace('result', 'result@')} }}"

    def _constant(self, place: str, block: str, twin: Twin | None) -> Case:
        """With data in the place of the parameters."""
        data = {f"first_{name}": FIRST_POINT[name] for name in PARAMETER.findall(self._body())}
        text = PARAMETER.sub(r"first_\g<0>", self._output())
        blocks = {block: text}
        if block == "transformed_data":
            blocks = {block: text.replace("result@", "early@"), "generated": "real result@ = early@;"}
        return self._case(place, twin, data={**self.base.data, **data}, **blocks)

    def _straight(self) -> Case:
        return self._case("straight", transformed_parameters=self._output(), model="target += result@;")

    def valued(self, places: Sequence[str] = PLACES[1:]) -> Iterator[Case]:
        """For statements that set the real `result`: the straight case, and its twins in these other places."""
        yield (straight := self._straight())
        for place in places:
            if place in GUARDS:
                model = f"real result = 0; {self._body(GUARDS[place])} target += result;"
                yield self._case(place, Twin(straight, "density"), model=model)
            elif place.startswith("generated"):
                guard = GUARDS["branch"] if place == "generated branch" else ""
                yield self._case(place, Twin(straight, "outputs"), generated=self._output(guard))
            else:
                block = "transformed_parameters" if place == "constant" else "transformed_data"
                yield self._constant(place, block, Twin(straight, "constants"))

    def with_jacobian(self) -> Iterator[Case]:
        yield (straight := self._straight())
        for place, guard in GUARDS.items():
            yield self._case(place, Twin(straight), transformed_parameters=self._output(guard), model=straight.model)

    def drawn(self) -> Iterator[Case]:
        """For statements that set `result` at random."""
        yield (straight := self._case("generated", generated=self._output()))
        for place, guard in GUARDS.items():
            yield self._case(f"generated {place}", Twin(straight), generated=self._output(guard))
        yield self._constant("transformed data", "transformed_data", None)

    def added(self, **equals: str) -> Iterator[Case]:
        """For statements that add to the target. The `equals` are other statements that add just the same."""
        yield (straight := self._case("straight", model=self._body()))
        for place, guard in GUARDS.items():
            yield self._case(place, Twin(straight), model=self._body(guard))
        for label, statements in equals.items():
            yield self._case(label, Twin(straight), model=self.before + statements)


def digest(kind: Kind, value: str) -> tuple[str, str]:
    """An expression that turns a value into one real, which shows its elements, order and shape; and its functions."""
    if kind.is_scalar:
        return value, ""
    if kind == Kind("matrix"):
        needed, body = "", "for (i in 1:rows(x)) for (j in 1:cols(x)) total += (1 + 0.3 * i + 0.07 * j * j) * x[i, j];"
    else:
        element, needed = digest(kind.inner if kind.array_rank else Kind("real"), "x[i]")
        body = f"for (i in 1:size(x)) total += (1 + {0.3 + 0.11 * kind.array_rank:.2f} * i) * {element};"
    definition = f"real digest_{kind.word}({kind} x) {{ real total = 0.5; {body} return total; }}\n"
    return f"digest_{kind.word}({value})", needed + definition
