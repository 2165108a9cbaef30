"""Reading and writing every kind of container through every kind of index, in range and out of it."""

from collections.abc import Iterator
from itertools import product
from random import Random
from typing import Any

from differential.case import Case
from differential.places import PLACES, Snippet, digest
from differential.signatures import Kind

WIDE = "append_col(M, u)"
TALL = "append_row(M, u')", "append_row(M', v')", "append_row(2 * M, w')"
LONG = "append_row(u, a)", "append_row(v, b)", "append_row(w, c)"
# No two neighbouring axes have one size, so that a wrong stride shows.
CONTAINERS = {
    Kind("vector"): f"vector[4] x = {LONG[0]};",
    Kind("row_vector"): f"row_vector[4] x = {LONG[0]}';",
    Kind("real", 1): "array[4] real x = {a, b, c, a * b};",
    Kind("int", 1): "array[4] int x = {5, 7, 2, 9};",
    Kind("matrix"): f"matrix[3, 4] x = {WIDE};",
    Kind("real", 2): "array[3, 4] real x = {{a, b, c, 1}, {u[1], u[2], u[3], 2}, {v[1], v[2], v[3], 3}};",
    Kind("int", 2): "array[3, 4] int x = {{1, 2, 3, 4}, {8, 7, 6, 5}, {9, 11, 13, 15}};",
    Kind("vector", 1): f"array[3] vector[4] x = {{{', '.join(LONG)}}};",
    Kind("row_vector", 1): f"array[3] row_vector[4] x = {{{', '.join(each + chr(39) for each in LONG)}}};",
    Kind("matrix", 1): f"array[3] matrix[4, 3] x = {{{', '.join(TALL)}}};",
    Kind(
        "vector", 2
    ): f"array[3, 3] vector[4] x = {{{', '.join(f'{{{", ".join(LONG[k:] + LONG[:k])}}}' for k in range(3))}}};",
}
INDICES = ("at#", "many#", "low#:high#", "low#:", ":high#", ":")
FORMS_EACH = 8  # Vectors and matrices get them all.
USUAL = {"at": 2, "many": [3, 1, 3], "low": 2, "high": 3}
# The source of an assignment overlaps its destination.
OVERLAPPING = {"at": 3, "many": [1, 3, 2], "low": 1, "high": 2}
VARIANTS: dict[str, dict[str, Any]] = {
    "in range": {},
    "single": {"many": [2], "low": 2, "high": 2},
    "empty": {"many": [], "low": 3, "high": 2},
    "backwards": {"low": 6, "high": 0},
    "too low": {"at": 0, "many": [1, 0, 2], "low": 0, "high": 1},
    "too high": {"at": 5, "many": [1, 5, 2], "low": 4, "high": 5},
}


def cases() -> Iterator[Case]:
    for kind, declaration in CONTAINERS.items():
        random = Random(str(kind))
        rank = kind.array_rank + {"vector": 1, "row_vector": 1, "matrix": 2}.get(kind.element, 0)
        forms = [form for count in range(1, rank + 1) for form in product(INDICES, repeat=count)]
        for form in random.sample(forms, min(FORMS_EACH, len(forms))) if kind.array_rank else forms:
            yield from _uses(kind, declaration, [index.replace("#", str(axis)) for axis, index in enumerate(form)])


def _selected(kind: Kind, indices: list[str]) -> Kind:
    is_single = [index.startswith("at") for index in indices]
    outer, inner = is_single[: kind.array_rank], (*is_single[kind.array_rank :], False, False)[:2]
    if kind.element == "matrix":
        element = {(True, True): "real", (True, False): "row_vector", (False, True): "vector"}.get(inner, "matrix")
    else:
        element = "real" if inner[0] else kind.element
    return Kind(element, kind.array_rank - sum(outer))


def _data(prefix: str, axis: int, values: dict[str, Any]) -> dict[str, tuple[str, Any]]:
    count = f"{prefix}count{axis}"
    return {count: ("int", len(values["many"]))} | {
        f"{prefix}{name}{axis}": (f"array[{count}] int" if name == "many" else "int", value)
        for name, value in values.items()
    }


def _uses(kind: Kind, declaration: str, indices: list[str]) -> Iterator[Case]:
    written = f"x[{', '.join(indices)}]"
    random = Random(f"{kind} {written}")
    sources = [
        index if index[0] == ":" or index[-1] == ":" else "from_" + index.replace(":", ":from_") for index in indices
    ]
    (part, part_functions), (whole, whole_functions) = digest(_selected(kind, indices), written), digest(kind, "x")
    uses = {
        written: (f"result = {part};", part_functions),
        f"{written} =": (f"{written} = x[{', '.join(sources)}]; result = {whole};", whole_functions),
    }
    for (label, (statements, functions)), (how, changes) in product(uses.items(), VARIANTS.items()):
        changed = random.choice([axis for axis, index in enumerate(indices) if index != ":"] or [0])
        if changes and not any(name in indices[changed] for name in changes):
            continue
        data: dict[str, tuple[str, Any]] = {}
        for axis in range(len(indices)):
            own = changes if axis == changed else {}
            data |= _data("", axis, USUAL | own) | _data("from_", axis, OVERLAPPING | ({} if "too" in how else own))
        snippet = Snippet(Case("indexing", f"{kind} {label}, {how}", functions, data), declaration, statements)
        yield from snippet.valued(random.sample(PLACES[1:], 2) if changes else PLACES[1:])
