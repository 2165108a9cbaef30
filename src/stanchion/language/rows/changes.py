"""Which of the changed data are the fit's rows, and which sizes count them."""

from collections.abc import Collection

from stanchion.language.printer import printed
from stanchion.language.program import DATA, PARAMETERS, Program
from stanchion.language.queries import identifiers


class Changes:
    """The data `changed`, told apart. `candidates` are the sizes that neither parameters nor groups have.

    Attributes:
        sizes: The declared sizes, as text, that count changed rows.
        counts: The changed numbers, such as N, that those sizes are written in.
        settings: The other changed data, such as a horizon or separate rows to predict. Nothing freezes them.
        columns: The data, changed or not, that have a value for each observation.
    """

    def __init__(self, program: Program, changed: Collection[str], candidates: Collection[str]) -> None:
        self.changed = set(changed)
        arrays = {name: program.sizes[name] for name in program.names(DATA) if program.sizes[name]}
        lone = {sizes[0] for name, sizes in arrays.items() if len(sizes) == 1 and name in program.fitted}

        def merit(size: str) -> tuple[bool, ...]:
            """If parameters or groups have every size of a variable, all tie, and its rows are along the first."""
            return (True, not size.isdigit(), size in lone) if size in candidates else ()

        along = {name: max(sizes, key=merit) for name, sizes in arrays.items()}
        observed = {along[name] for name in program.observed if name in along}
        # The widths of matrices, and short lists such as a pair of bounds, have no rows along them.
        widths = {size for name, sizes in arrays.items() for size in sizes if size != along[name]} - self.changed
        widths |= {size for size in along.values() if size.isdigit() and observed}
        fitted = {size for name, size in along.items() if name in program.fitted}
        self.sizes = {size for name, size in along.items() if name in changed and size in fitted} - (widths - observed)
        with_rows = {name for name, sizes in arrays.items() if self.sizes.intersection(sizes)}
        written = [size for name in with_rows for size in program.types[name].sizes if printed(size) in self.sizes]
        self.counts = {name for name in identifiers(*written) if name in changed and name not in arrays}
        self.settings = self.changed - with_rows - self.counts
        # A number that the fit used, such as a dose, may change the value of every row.
        if self.settings & program.fitted:
            self.sizes |= observed
        self.columns = {name for name, size in along.items() if size in observed}
        self.parameter_sizes = {size for name in program.names(PARAMETERS) for size in program.sizes[name]}
