"""Where the rows of changed data go in a program: which axes, indices and loops run over them."""

from collections.abc import Collection

from stanchion.language.program import DATA, Program, is_measured
from stanchion.language.syntax import Control, Expression, Statement, bracketed, spelled, split

WINDOWS = {"row", "segment", "head", "tail", "block", "sub_row", "sub_col"}
ALL = (":",)


class Rows:
    """The rows of the data `changed`, which the declared `sizes` count.

    Attributes:
        arrays: The changed data that are not single numbers; `affected` adds all that is computed from them.
        counts: The data, such as N, in those sizes; `resized` are the ones that changed.
    """

    def __init__(self, program: Program, changed: Collection[str], sizes: Collection[str]) -> None:
        self.program = program
        self.arrays = {name for name in changed if program.types[name].sizes}
        self.affected = program.descendants(self.arrays)
        # Where parameters have every size of a variable, its rows are still along the first.
        declared = [[spelled(size) for size in program.types[name].sizes] for name in self.arrays]
        self._sizes = {*sizes, *(own[0] for own in declared if set(own).isdisjoint(sizes))}
        self.counts = {token for size in self._sizes for token in size.split() if program.is_in(token, DATA)}
        self.resized = self.counts.intersection(changed)

    def _is_count(self, size: Expression, keys: set[str]) -> bool:
        """Whether a size, which reads `keys`, is the number of rows or is worked out from that alone."""
        measured = {token for i, token in enumerate(size) if is_measured(size, i) and size[i - 2] != "cols"}
        origins = self.program.ancestors(keys)
        is_derived = bool(origins & self.counts) and origins.isdisjoint(self.arrays) and "cols" not in size
        return spelled(size) in self._sizes or bool(measured & self.affected) or is_derived

    def axis(self, key: str) -> int | None:
        """The axis of a variable that runs over the rows."""
        sizes = self.program.types[key].sizes if key in self.program.types else ()
        return next((axis for axis, size in enumerate(sizes) if self._is_count(size, set(size))), None)

    def loop(self, statement: Statement) -> Control | None:
        """The outermost loop around a statement that runs over the rows."""
        for control in (control for control in statement.controls if control.is_loop):
            ends = split(control.header[2:], ":") if control.keyword == "for" else [control.header]
            keys = [self.program.read_by(statement, end) for end in ends]
            if (len(ends) == 1 and keys[0] & self.affected) or any(map(self._is_count, ends, keys)):
                return control
        return None

    def index(self, statement: Statement, tokens: Expression, position: int) -> Expression | None:
        """Which rows are taken of the changed values at this position. None if there are no such values."""
        key = self.program.key(statement, tokens[position])
        if key not in self.affected or (axis := self.axis(key)) is None or is_measured(tokens, position):
            return None
        if position > 1 and tokens[position - 2] in WINDOWS and tokens[position - 1] == "(":
            return bracketed(tokens, position - 1)[2:] + ALL
        indices = split(bracketed(tokens, position + 1)) if tokens[position + 1 : position + 2] == ("[",) else []
        return (indices[axis] if axis < len(indices) else ()) or ALL

    def spanned(self, statement: Statement, tokens: Expression) -> set[str]:
        """The changed values of which these tokens take many rows, other than a window that moves with a loop."""
        indices = ((token, self.index(statement, tokens, position)) for position, token in enumerate(tokens))
        return {
            self.program.key(statement, token)
            for token, index in indices
            if index and ":" in index and statement.loop_variables.isdisjoint(index)
        }
