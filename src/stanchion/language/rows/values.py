"""What is known of a value without computing it, and the record that is kept of a program's run on such values."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.rows.axes import broadcast, has_rows

# Beside the names of data and parameters, a value's origins may hold this, and COUNT.
DRAWN_AFRESH = "a random number in generated quantities"
# Beside the names of functions and operators, a summary's operation may be one of these.
COUNT, ONE_ROW, TOTAL, LEFT_BY_LOOP = "number of rows", "one row", "total over a loop", "left by a loop"

# The calls that lead into a function's body. The program's own blocks have none.
type Site = tuple[tree.Span, ...]


class Place(NamedTuple):
    """An expression at a site or, with a `variable`, what a loop leaves in that."""

    site: Site
    span: tree.Span
    variable: str = ""


class Summary(NamedTuple):
    """A value that is computed from many rows, from one fixed row, or from their number.

    Attributes:
        holder: The variable whose statement it stands in.
        steps: The functions and operators that its data went through first.
        within: The summaries that it is made of, if it is a call of the program's own function.
        is_of_rows: False if it is of other changed data, such as a short list.
    """

    node: tree.Node
    operation: str
    origins: frozenset[str]
    holder: str
    steps: frozenset[str]
    within: frozenset[Place] = frozenset()
    is_of_rows: bool = True

    @property
    def row(self) -> str:
        """The indices that choose the one row. The first may be an origin while the last starts a forecast."""
        return printed(*tree.children(self.node)[1:]) if self.operation == ONE_ROW else ""


class Doubt(NamedTuple):
    """Why a value is not proved to be computed row by row: an operation at `span`, or a `variable` to be checked."""

    span: tree.Span
    is_order: bool = False
    variable: str = ""


@dataclass(frozen=True)
class Value:
    """Attributes:
    origins: The data and parameters that it is computed from, by the functions and operators in `steps`.
    is_new: Whether new data change it other than through its `summaries`.
    is_count: Whether it is worked out from the number of rows and constants alone.
    position: The loop over rows whose variable it is.
    loops: The loops that it changes with. In those of `row_loops`, it belongs to one row.
    summaries: All that it depends on. The `applied` have been combined with rows, and the `bare` not yet.
    """

    axes: str = ""
    origins: frozenset[str] = frozenset()
    is_new: bool = False
    is_count: bool = False
    position: tree.Span | None = None
    loops: frozenset[tree.Span] = frozenset()
    row_loops: frozenset[tree.Span] = frozenset()
    summaries: frozenset[Place] = frozenset()
    applied: frozenset[Place] = frozenset()
    bare: frozenset[Place] = frozenset()
    doubts: frozenset[Doubt] = frozenset()
    steps: frozenset[str] = frozenset()

    @property
    def differs(self) -> bool:
        """Whether it may be other than in the fit, if nothing is frozen."""
        return self.is_new or bool(self.summaries)

    @property
    def is_row_wise(self) -> bool:
        return has_rows(self.axes) or bool(self.row_loops)

    @property
    def is_random(self) -> bool:
        return DRAWN_AFRESH in self.origins

    @property
    def is_checkable(self) -> bool:
        """Whether it has changing rows, whose values in the fit a prediction must be able to repeat."""
        return has_rows(self.axes) and self.differs and not self.is_random

    def doubting(self, node: tree.Node, is_order: bool) -> "Value":
        """A simulated series may depend on itself, since the fit has no values for it to keep."""
        return self if self.is_random else replace(self, doubts=self.doubts | {Doubt(node.span, is_order)})

    def after(self, step: str) -> "Value":
        return replace(self, steps=self.steps | {step.lstrip(".")})

    def as_size(self) -> "Value":
        """A number of rows that only says how many there are is always the new one."""
        return Value(is_new=self.differs, loops=self.loops, row_loops=self.row_loops)


def joined(*values: Value, axes: str | None = None) -> Value:
    """A value that depends on all of these. Without `axes`, it has those of an elementwise result."""
    differing = [value for value in values if value.differs]
    return Value(
        broadcast(*(value.axes for value in values)) if axes is None else axes,
        frozenset().union(*(value.origins for value in values)),
        any(value.is_new for value in values),
        bool(differing) and all(v.is_count or not (v.differs or v.is_row_wise or v.axes) for v in values),
        None,
        frozenset().union(*(value.loops for value in values)),
        frozenset().union(*(value.row_loops for value in values)),
        frozenset().union(*(value.summaries for value in values)),
        frozenset().union(*(value.applied for value in values)),
        frozenset().union(*(value.bare for value in values)),
        frozenset().union(*(value.doubts for value in values)),
        frozenset().union(*(value.steps for value in values)),
    )


@dataclass
class Frame:
    """The run of the program's blocks, or of one call of a function.

    Attributes:
        values: Each variable's latest value, by key.
        differing: The variables that ever differ from the fit's.
        headers: What decides whether, and how often, each loop and branch runs its body.
        control: The same for the statement in hand.
        series: For each variable, the doubts that come only of the order in which its own rows are set.
    """

    site: Site = ()
    function: tree.FunctionDefinition | None = None
    values: dict[str, Value] = field(default_factory=dict)
    types: dict[str, tree.Type] = field(default_factory=dict)
    differing: set[str] = field(default_factory=set)
    headers: dict[tree.Span, Value] = field(default_factory=dict)
    control: Value = Value()
    loops: list[tree.Loop] = field(default_factory=list)
    holder: str = ""
    series: defaultdict[str, set[Doubt]] = field(default_factory=lambda: defaultdict(set))
    returned: list[Value] = field(default_factory=list)


@dataclass
class Flow:
    """Where the rows went.

    Attributes:
        posterior: What the log density depends on, and `declared` what the parameters' declarations do.
        observed: Summaries that are given a distribution, as sufficient statistics are.
        companions: For each summary, those that it was combined with before either met the rows.
    """

    frames: dict[Site, Frame] = field(default_factory=dict)
    summaries: dict[Place, Summary] = field(default_factory=dict)
    posterior: Value = Value()
    declared: Value = Value()
    observed: set[Place] = field(default_factory=set)
    companions: dict[Place, set[Place]] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, Value]:
        """The last value of each of the program's variables."""
        return self.frames[()].values
