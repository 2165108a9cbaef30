"""A case is a small piece of Stan. Both engines evaluate it at the same points."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import TRANSFORMED_DATA, Program, read_program
from stanchion.language.source import Source

SEED, POINT_COUNT = 13, 5
SHARED_PARAMETERS = "real a, b, c; vector[3] u, v, w; matrix[3, 3] M;"
SHARED_POINTS = np.random.default_rng(SEED).uniform(-1.5, 1.5, (POINT_COUNT, 21))
SHARED_DATA: dict[str, tuple[str, Any]] = {
    "N": ("int", 3),
    "ns": ("array[3] int", [2, 0, 3]),
    "picks": ("array[4] int", [3, 1, 3, 2]),
    "da": ("real", 0.7),
    "db": ("real", -0.4),
    "dc": ("real", 1.3),
    "du": ("vector[3]", [0.3, -1.1, 0.8]),
    "dv": ("vector[3]", [-0.6, 0.2, 1.4]),
    "dw": ("vector[3]", [0.9, 0.5, -0.25]),
    "dM": ("matrix[3, 3]", [[1.2, -0.3, 0.5], [0.4, 0.9, -0.7], [-0.8, 0.1, 1.1]]),
}


@dataclass(frozen=True)
class Case:
    """The bodies of Stan's blocks. Every function and every variable of a block has `@` in its name.

    Only functions and data that are declared alike in all cases may go without.

    Attributes:
        data: Further data, as {name: (type, value)}.
        parameters: These replace the shared ones. The log density is then compared up to a constant.
        excuse: Why the engines may differ on this case.
        twin: What CmdStan evaluates in its stead. Only stanli cares where a statement stands, and builds are slow.
        subject: The built-in function that the case is about, if any.
        is_relative: Whether the log density is compared up to a constant, though the parameters are the shared ones.
    """

    family: str
    name: str
    functions: str = ""
    data: Mapping[str, tuple[str, Any]] = field(default_factory=dict)
    transformed_data: str = ""
    parameters: str = ""
    transformed_parameters: str = ""
    model: str = ""
    generated: str = ""
    tolerance: float = 1e-9
    excuse: str = ""
    twin: "Twin | None" = field(default=None, repr=False)
    subject: str = field(default="", repr=False)
    is_relative: bool = field(default=False, repr=False)

    @property
    def for_cmdstan(self) -> "Case":
        return self.twin.case if self.twin else self

    def _declared_data(self) -> dict[str, tuple[str, Any]]:
        texts = [self.transformed_data, self.parameters, self.transformed_parameters, self.model, self.generated]
        words = set(re.findall(r"[\w@]+", " ".join([*texts, *(kind for kind, _ in self.data.values())])))
        return {name: entry for name, entry in SHARED_DATA.items() if name in words} | dict(self.data)

    def values(self, mark: str = "_") -> dict[str, Any]:
        return {name.replace("@", mark): value for name, (_, value) in self._declared_data().items()}

    def program(self, mark: str = "_") -> Program:
        """The case on its own, with `mark` for each `@`. Transformed data are copied to where they can be seen."""
        copies = ""
        if self.transformed_data:
            bare = self._program(mark, "")
            for name in bare.names(TRANSFORMED_DATA):
                copies += f"\n{plain(bare.types[name])} seen_{name} = {name};"
        return self._program(mark, copies)

    def _program(self, mark: str, copies: str) -> Program:
        blocks = {
            "functions": self.functions,
            "data": " ".join(f"{kind} {name};" for name, (kind, _) in self._declared_data().items()),
            "transformed data": self.transformed_data,
            "parameters": self.parameters or SHARED_PARAMETERS,
            "transformed parameters": self.transformed_parameters,
            "model": self.model,
            "generated quantities": self.generated + copies,
        }
        text = "".join(f"{block} {{\n{body}\n}}\n" for block, body in blocks.items() if body)
        return read_program(Source.from_text(text.replace("@", mark), "case.stan", ()))


def plain(declared: tree.Type) -> str:
    """The type without its constraints."""
    sizes = declared.sizes[declared.array_rank :]
    kind = declared.kind if not sizes or declared.kind == "row_vector" else ("vector", "matrix")[len(sizes) - 1]
    return printed(replace(declared, kind=kind, constraints=(), element_sizes=sizes))


type Outputs = dict[str, float] | None


class Evaluation(NamedTuple):
    """What an engine makes of a case.

    Attributes:
        density: For each point, the log density and then its gradient. NaN if the point is rejected.
        outputs: For each point, the values of the columns, or None if they are rejected.
        error: Why the engine stopped before the first point.
    """

    points: Array
    density: Array
    outputs: list[Outputs]
    error: str = ""


class Twin(NamedTuple):
    """A case, and the part of its evaluation that another shares. "constants" are the outputs at the first point."""

    case: Case
    part: Literal["all", "density", "outputs", "constants"] = "all"

    def shared(self, whole: Evaluation) -> Evaluation:
        count = len(whole.outputs)
        if self.part == "all" or whole.error:
            return whole
        if self.part == "density":
            return whole._replace(outputs=[{}] * count)
        if self.part == "outputs":
            return whole._replace(density=np.zeros_like(whole.density))
        return whole._replace(density=np.zeros_like(whole.density), outputs=whole.outputs[:1] * count)


def stopped(error: str) -> Evaluation:
    return Evaluation(np.empty((0, 0)), np.empty((0, 1)), [], error)
