"""Where the rows of changed data go in a program: which axes, indices and loops run over them."""

from collections.abc import Collection

from stanchion.language import tree
from stanchion.language.dependencies import SimpleStatement
from stanchion.language.printer import printed
from stanchion.language.program import DATA, Program
from stanchion.language.queries import header, identifiers, left_edge, measured, uses
from stanchion.language.tree import find

WINDOWS = {"row", "segment", "head", "tail", "block", "sub_row", "sub_col"}


class ChangedRows:
    """The rows of the data `changed`, which the declared `sizes` count.

    Attributes:
        arrays: The changed data that are not single numbers; `affected` adds all that is computed from them.
        counts: The data, such as N, that stand between spaces in those sizes; `resized` are the ones that changed.
    """

    def __init__(self, program: Program, changed: Collection[str], sizes: Collection[str]) -> None:
        self.program = program
        self.arrays = {name for name in changed if program.types[name].sizes}
        self.affected = program.descendants(self.arrays)
        # Where parameters have every size of a variable, its rows are still along the first.
        declared = [program.sizes[name] for name in self.arrays]
        self._sizes = {*sizes, *(own[0] for own in declared if set(own).isdisjoint(sizes))}
        self.counts = {word for size in self._sizes for word in size.split() if program.is_in(word, DATA)}
        self.resized = self.counts.intersection(changed)

    def _is_count(self, size: tree.Node, keys: set[str]) -> bool:
        """Whether a size, which reads `keys`, is the number of rows or is worked out from that alone."""
        calls = find(tree.Call, size)
        lengths = {name.identifier for call in calls if call.function != "cols" and (name := measured(call))}
        if printed(size) in self._sizes or lengths & self.affected:
            return True
        origins = self.program.ancestors(keys)
        is_width = any(call.function == "cols" for call in calls)
        return bool(origins & self.counts) and origins.isdisjoint(self.arrays) and not is_width

    def axis(self, key: str) -> int | None:
        """The axis of a variable that runs over the rows."""
        sizes = self.program.types[key].sizes if key in self.program.types else ()
        return next((axis for axis, size in enumerate(sizes) if self._is_count(size, identifiers(size))), None)

    def has_rows(self, key: str) -> bool:
        return key in self.affected and self.axis(key) is not None

    def loop(self, statement: SimpleStatement) -> tree.Span | None:
        """The place of the outermost loop around a statement that runs over the rows."""
        for loop in statement.around.loops:
            ends = list(tree.walk(*header(loop), into=_alternatives))
            keys = [self.program.reads(end) for end in ends]
            if (not isinstance(loop, tree.For) and keys[0] & self.affected) or any(map(self._is_count, ends, keys)):
                return loop.span
        return None

    def index(self, name: tree.Name, parent: tree.Node | None) -> tree.Node:
        """The index by which `parent` chooses among the rows of its child."""
        if isinstance(parent, tree.Indexed) and parent.base is name:
            axis = self.axis(name.key)
            if axis is not None and axis < len(parent.indices):
                return parent.indices[axis]
        return tree.OmittedIndex()

    def spanned(self, statement: SimpleStatement, *expressions: tree.Expression) -> set[str]:
        """The changed values of which these expressions take many rows, other than a window that moves with a loop."""
        calls = [call for call in find(tree.Call, *expressions) if call.function in WINDOWS and call.arguments]
        windows = {left_edge(call.arguments[0])[-1].span: call for call in calls}
        found = set()
        for name, parent in uses(*expressions):
            if self.has_rows(name.key):
                index = windows.get(name.span) or self.index(name, parent)
                is_range = any(isinstance(node, tree.Slice | tree.Conditional) for node in tree.walk(index))
                takes_many = is_range or name.span in windows or isinstance(index, tree.OmittedIndex)
                if takes_many and statement.loop_variables.isdisjoint(identifiers(index)):
                    found.add(name.key)
        return found


def _alternatives(end: tree.Node) -> list[tree.Node]:
    return [end.if_true, end.if_false] if isinstance(end, tree.Conditional) else []
