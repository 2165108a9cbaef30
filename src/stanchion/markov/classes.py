"""The labelled matrix, its classes and its equilibrium: the part of MarkovChain that needs no start."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, listing
from stanchion.markov.balance import Balance, worst_pair
from stanchion.markov.inputs import labelled_matrix, stochastic
from stanchion.markov.kernel import Kernel
from stanchion.markov.matrices import Matrix, require_dense
from stanchion.markov.states import name_at, weights


class ChainStructure:
    def __init__(self, transitions: Any, states: Iterable[Hashable] | None = None) -> None:
        matrix, self._states = labelled_matrix(transitions, states)
        matrix = stochastic(matrix, self._states)
        # Results are cached, so the matrix must not change under them.
        (matrix if isinstance(matrix, np.ndarray) else matrix.data).flags.writeable = False
        self._kernel = Kernel(matrix)

    def __len__(self) -> int:
        return self._kernel.size

    def __repr__(self) -> str:
        storage = "dense" if isinstance(self.matrix, np.ndarray) else "sparse"
        head = f"{type(self).__name__} with {len(self):,} states, {storage}"
        if len(self) > 12:
            return head
        return f"{head}\n{self._square(self._kernel.graph.toarray()).to_string(float_format='{:.4g}'.format)}"

    @property
    def states(self) -> pd.Index:
        return self._states

    @property
    def matrix(self) -> Matrix:
        """The transition probabilities, read-only: a numpy array, or a CSR array if they were sparse."""
        return self._kernel.matrix

    @property
    def communicating_classes(self) -> list[list[Hashable]]:
        """The groups of states that can reach each other."""
        return self._classes(np.arange(len(self._kernel.sizes)))

    @property
    def recurrent_classes(self) -> list[list[Hashable]]:
        """The communicating classes that cannot be left."""
        return self._classes(np.flatnonzero(self._kernel.closed))

    @property
    def recurrent_states(self) -> list[Hashable]:
        return self.states[self._kernel.recurrent].tolist()

    @property
    def transient_states(self) -> list[Hashable]:
        return self.states[~self._kernel.recurrent].tolist()

    @property
    def absorbing_states(self) -> list[Hashable]:
        kernel = self._kernel
        return self.states[kernel.recurrent & (kernel.sizes[kernel.labels] == 1)].tolist()

    @property
    def is_irreducible(self) -> bool:
        return len(self._kernel.sizes) == 1

    @property
    def period(self) -> int:
        """The period; with several recurrent classes, the least common multiple of theirs."""
        return self._kernel.period

    @property
    def periods(self) -> pd.Series:
        """The period of each state: 0 if it cannot be returned to."""
        return self._series(self._kernel.periods[self._kernel.labels], "period")

    @property
    def is_ergodic(self) -> bool:
        """Whether the chain is irreducible and aperiodic."""
        return self.is_irreducible and self.period == 1

    @property
    def is_reversible(self) -> bool:
        """Whether every stationary distribution is in detailed balance, to a relative 1e-9."""
        return self._kernel.is_reversible

    def detailed_balance(self, target: Any = None) -> Balance:
        """Test detailed balance with the weights `target`, by default the stationary distribution."""
        if target is None:
            if self.is_reversible:
                return Balance(holds=True)
            given = self._kernel.weights
        else:
            given = weights(self.states, target, "target")
        if (worst := worst_pair(self.matrix, given / given.sum())) is None:
            return Balance(holds=target is not None)
        return Balance(False, (name_at(self.states, worst[0]), name_at(self.states, worst[1])), *worst[2:])

    @property
    def stationary(self) -> pd.Series:
        """The distribution that one step leaves unchanged. Refused if there are several."""
        self._require_one_class()
        return self._series(self._kernel.weights, "probability")

    @property
    def stationary_distributions(self) -> pd.DataFrame:
        """The stationary distribution (a row) of each recurrent class. Every mixture is stationary too."""
        kernel, classes = self._kernel, np.flatnonzero(self._kernel.closed)
        require_dense(len(classes), len(self), "A distribution per class", "long_run(start) gives one.")
        rows = kernel.weights * (kernel.labels == classes[:, None])
        return pd.DataFrame(rows, index=self._class_names(), columns=self.states)

    def _classes(self, labels: Array) -> list[list[Hashable]]:
        names, offsets = self.states[self._kernel.members].tolist(), self._kernel.offsets.tolist()
        return [names[offsets[label] : offsets[label + 1]] for label in labels.tolist()]

    def _class_names(self) -> pd.Index:
        """Each recurrent class goes by its first state."""
        kernel = self._kernel
        return self.states[kernel.members[kernel.offsets[:-1][kernel.closed]]]

    def _require_one_class(self, what: str = "single stationary distribution") -> None:
        if (count := self._kernel.closed.sum()) > 1:
            raise ComputationError(
                f"There is no {what}: the chain is reducible, with {count:,} recurrent classes (those of "
                f"{listing(self._class_names(), 4)}). See stationary_distributions, or limit(start)."
            )

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, index=self.states, name=name, copy=True)

    def _square(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.states.rename("from"), columns=self.states.rename("to"), copy=False)
