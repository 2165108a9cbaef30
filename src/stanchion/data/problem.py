"""What is to be fitted. It runs nothing."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from stanchion.data.binding import Data
from stanchion.data.layout import variable_of
from stanchion.language.hierarchy import non_centred
from stanchion.language.program import Program
from stanchion.language.rewriting import omitting


@dataclass(frozen=True, eq=False)
class Problem:
    """A program with its data and seed.

    Attributes:
        engine: The name of the engine that is to run it, which only `engines` looks at.
        omitted: Variables to leave out of the draws.
        non_centred: Effects to sample in units of their scale.
        computes_omitted: Whether the omitted variables are dropped only after sampling. It is not saved.
    """

    program: Program
    data: Data
    seed: int
    engine: str
    omitted: tuple[str, ...] = ()
    non_centred: tuple[str, ...] = ()
    computes_omitted: bool = False

    @cached_property
    def constants(self) -> dict[str, Any]:
        """The data, with the transformed data that can be worked out without Stan."""
        return self.program.constants(self.data.values)

    @property
    def outputs(self) -> list[str]:
        """The variables that a fit keeps, in the order of their declarations."""
        return [name for name in self.program.outputs if name not in self.omitted]

    def in_declared_order(self, parts: Iterable[str]) -> list[str]:
        """Those of a run's variables, or of their parts, that a fit keeps."""
        position = {name: number for number, name in enumerate(self.outputs)}
        return sorted(
            (part for part in parts if variable_of(part) in position), key=lambda part: position[variable_of(part)]
        )

    def variant(self, program: Program, data: Data | None = None) -> "Problem":
        """Another program, to be run as it stands, with the same seed and engine."""
        return Problem(program, data or self.data, self.seed, self.engine)

    def as_sampled(self) -> "Problem":
        """With `omitted` and `non_centred` written into the program."""
        if not self.omitted and not self.non_centred:
            return self
        program = omitting(self.program, self.omitted) if self.omitted and not self.computes_omitted else self.program
        return self.variant(non_centred(program, self.non_centred))
