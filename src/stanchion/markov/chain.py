"""A finite Markov chain with named states: the labelled face of this package."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sized
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stanchion.core.arguments import number, whole_number
from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError, LimitError, listing
from stanchion.core.limits import STORED_VALUES, memory_bytes
from stanchion.core.streams import stream
from stanchion.markov import dynamics, estimation, passage, simulation
from stanchion.markov import states as named
from stanchion.markov.detailed_balance import Balance, worst_pair
from stanchion.markov.estimation import DirichletRows, NeverLeft
from stanchion.markov.inputs import labelled_matrix, stochastic
from stanchion.markov.kernel import TransitionKernel
from stanchion.markov.matrices import Matrix, require_dense
from stanchion.markov.metropolis_hastings import metropolis_hastings
from stanchion.markov.sequences import observe
from stanchion.markov.spectral_gap import spectral_gap

if TYPE_CHECKING:
    from stanchion.markov.plots import ChainPlots

MOST_TIMES = 10_000_000


class MarkovChain:
    """A chain in which `transitions[i][j]` is the probability of moving from state i to state j.

    Args:
        transitions: Rows that sum to 1: an array, sparse matrix, DataFrame, nested dict or CSV path.
        states: Names for the states, or the order of those that `transitions` names. By default 0, 1, ...

    A `start` is one state, or probabilities given by name or in the order of `states`.
    """

    def __init__(self, transitions: Any, states: Iterable[Hashable] | None = None) -> None:
        matrix, self._states = labelled_matrix(transitions, states)
        matrix = stochastic(matrix, self._states)
        # Results are cached, so the matrix must not change under them.
        (matrix if isinstance(matrix, np.ndarray) else matrix.data).flags.writeable = False
        self._kernel = TransitionKernel(matrix)

    @staticmethod
    def fit(
        sequences: Any,
        *,
        order: int = 1,
        prior: Any = None,
        never_left: NeverLeft | None = None,
        states: Iterable[Hashable] | None = None,
        column: Hashable | None = None,
        by: Hashable | None = None,
    ) -> "FittedChain":
        """Estimate a chain from one sequence of states, several, a DataFrame or a file.

        Args:
            order: How many past states the next depends on. Above 1, states are tuples of that length.
            prior: Dirichlet pseudo-counts: one number for every transition, or a table. Without it the
                estimate is by maximum likelihood.
            never_left: What follows a state that is never left: "absorbing", "uniform" or "restart".
            states: Every possible state, in order, including any that were not seen.
            column, by: In a table with a row per observation, the columns of the state and of its owner.
        """
        return FittedChain(estimation.from_sequences(observe(sequences, states, column, by), order, prior, never_left))

    @staticmethod
    def from_counts(
        counts: Any,
        states: Iterable[Hashable] | None = None,
        *,
        prior: Any = None,
        never_left: NeverLeft | None = None,
    ) -> "FittedChain":
        """Estimate a chain from a table of transition counts, with the options of `fit`."""
        return FittedChain(estimation.from_counts(counts, states, prior, never_left))

    @staticmethod
    def metropolis_hastings(target: Any, proposal: Any = None, *, log: bool = False) -> "MarkovChain":
        """The chain in detailed balance with `target`, which holds weights or, with `log`, their logarithms.

        `proposal` is a chain or anything that makes one. By default it proposes all states equally.
        """
        if not isinstance(target, Sized):
            raise InputError("target must hold a weight for each state, as a list or a mapping.")
        names = list(target.keys()) if isinstance(target, Mapping | pd.Series) else None
        if proposal is None:
            size = len(target)
            require_dense(size, size, "The uniform proposal", "Give a sparse proposal.")
            proposal = np.ones((size, size)) / size
        moves = MarkovChain(proposal, names)
        if log:
            log_target = named.per_state(moves.states, target, "target", missing=-np.inf)
        else:
            with np.errstate(divide="ignore"):
                log_target = np.log(named.weights(moves.states, target, "target"))
        return MarkovChain(metropolis_hastings(log_target, moves.matrix), moves.states)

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
            given = self._kernel.stationary
        else:
            given = named.weights(self.states, target, "target")
        if (worst := worst_pair(self.matrix, given / given.sum())) is None:
            return Balance(holds=target is not None)
        first, second, forward, backward = worst
        pair = named.name_at(self.states, first), named.name_at(self.states, second)
        return Balance(False, pair, forward, backward)

    @property
    def stationary(self) -> pd.Series:
        """The distribution that one step leaves unchanged. Refused if there are several."""
        named.require_one_class(self.states, self._kernel)
        return self._series(self._kernel.stationary, "probability")

    @property
    def stationary_distributions(self) -> pd.DataFrame:
        """The stationary distribution (a row) of each recurrent class. Every mixture is stationary too."""
        kernel, classes = self._kernel, np.flatnonzero(self._kernel.closed)
        require_dense(len(classes), len(self), "A distribution per class", "long_run(start) gives one.")
        rows = kernel.stationary * (kernel.labels == classes[:, None])
        return pd.DataFrame(rows, index=named.recurrent_class_names(self.states, self._kernel), columns=self.states)

    def reversed(self) -> "MarkovChain":
        """The chain run backwards in equilibrium."""
        if transient := self.transient_states:
            raise ComputationError(f"A chain with transient states has no reversal: {listing(transient)}.")
        return MarkovChain(self._kernel.reversed(), self.states)

    def step_matrix(self, steps: int = 1) -> pd.DataFrame:
        """The probability of being in each state (columns) `steps` after each state (rows)."""
        require_dense(len(self), len(self), "The step matrix", "distribution(start, steps) gives one row.")
        return self._square(dynamics.step_matrix(self._kernel, whole_number("steps", steps, 0)))

    def distribution(self, start: Any, steps: int = 1) -> pd.Series:
        """The probability of each state `steps` after `start`."""
        row = named.distribution(self.states, start)[None]
        return self._series(dynamics.advance(self._kernel, row, whole_number("steps", steps, 0))[0], "probability")

    def limit(self, start: Any) -> pd.Series:
        """The distribution that the chain tends to from `start`. If there is none, the error says why."""
        self._require_limit(named.distribution(self.states, start), "limit from this start")
        return self.long_run(start)

    def long_run(self, start: Any) -> pd.Series:
        """The expected share of time in each state from `start`, which exists even without a limit."""
        return self._series(self._kernel.long_run(named.distribution(self.states, start)), "probability")

    def distance(self, steps: int | Iterable[int], start: Any = None) -> pd.Series:
        """The total-variation distance to `stationary` at times 0 to `steps`, or at the times listed.

        Without a `start`, the largest distance from any state.
        """
        named.require_one_class(self.states, self._kernel)
        if isinstance(steps, Iterable):
            times = np.array(sorted({whole_number("steps", time, 0, 2**62) for time in steps}), dtype=np.int64)
        else:
            times = np.arange(whole_number("steps", steps, 0, MOST_TIMES) + 1)
        rows = self._starts(start, "The worst start")
        largest = [each.max() for each in dynamics.distances_over_time(self._kernel, rows, times)]
        return pd.Series(largest, index=pd.Index(times, name="step"), name="distance")

    def mixing_time(self, epsilon: float = 0.25, start: Any = None) -> int:
        """The first time at which `distance` is at most `epsilon`."""
        epsilon = number("epsilon", epsilon, "between 0 and 1")
        named.require_one_class(self.states, self._kernel, "mixing time")
        rows = self._starts(start, "The mixing time from the worst start")
        self._require_limit(rows[0 if start is not None else self._kernel.recurrent.argmax()], "mixing time")
        return dynamics.mixing_time(self._kernel, rows, epsilon)

    @property
    def spectral_gap(self) -> float:
        """1 minus the second largest modulus of an eigenvalue: 0 if the chain never forgets its start."""
        return spectral_gap(self._kernel)

    def hitting_probabilities(self, targets: Any, avoid: Any = ()) -> pd.Series:
        """From each state, the probability of reaching `targets` without first reaching `avoid`."""
        wanted, avoided = self._targets(targets), named.mask(self.states, avoid)
        named.refuse_where(self.states, wanted & avoided, "targets and avoid overlap")
        return self._series(passage.hitting_probabilities(self._kernel, wanted, avoided), "probability")

    def hitting_times(self, targets: Any) -> pd.Series:
        """From each state, the expected steps to `targets`: infinite if they may never be reached."""
        return self._series(passage.hitting_times(self._kernel, self._targets(targets)), "steps")

    def passage_times(self) -> pd.DataFrame:
        """The expected steps from each state (rows) to each (columns), with 0 on the diagonal."""
        require_dense(len(self), len(self), "All passage times", "hitting_times(target) gives one column.")
        return self._square(passage.passage_times(self._kernel))

    def return_times(self) -> pd.Series:
        """The expected steps until each state is next visited from itself: infinite if it is transient."""
        with np.errstate(divide="ignore", over="ignore"):
            return self._series(1 / self._kernel.stationary, "steps")

    def absorption_probabilities(self) -> pd.DataFrame:
        """From each transient state (rows), the probability of ending in each recurrent class (columns)."""
        transient, classes = self._transient(), named.recurrent_class_names(self.states, self._kernel)
        require_dense(len(transient), len(classes), "Absorption", "hitting_probabilities gives one column.")
        return pd.DataFrame(passage.absorption_probabilities(self._kernel), index=transient, columns=classes)

    def absorption_times(self) -> pd.Series:
        """From each transient state, the expected steps to a recurrent class."""
        times = passage.hitting_times(self._kernel, self._kernel.recurrent)
        return pd.Series(times[~self._kernel.recurrent], index=self._transient(), name="steps")

    def expected_visits(self) -> pd.DataFrame:
        """The fundamental matrix: visits to each transient state (columns) from each (rows)."""
        transient = self._transient()
        require_dense(len(transient), len(transient), "The fundamental matrix", "Try expected_reward.")
        return pd.DataFrame(passage.expected_visits(self._kernel), index=transient, columns=transient)

    def expected_reward(self, rewards: Any, discount: float = 1.0, steps: int | None = None) -> pd.Series:
        """From each state, the expected sum of discount^t times the reward of the state at t = 0, 1, ...

        States left out of a mapping earn 0. With `steps`, only that many rewards are counted.
        """
        earned = named.per_state(self.states, rewards, "The reward")
        discount = number("discount", discount, "from 0 to 1")
        if steps is not None:
            values = passage.reward_within(self._kernel, earned, discount, whole_number("steps", steps, 0))
            return self._series(values, "value")
        if discount == 1 and (endless := self._kernel.recurrent & (earned != 0)).any():
            raise ComputationError(
                f"The total reward is not finite: {named.name_at(self.states, endless.argmax())!r} is "
                "recurrent and earns for ever. Give a discount below 1, or a number of steps."
            )
        return self._series(passage.expected_reward(self._kernel, earned, discount), "value")

    def simulate(self, steps: int, start: Any = None, *, walkers: int | None = None, seed: int | None = None) -> Array:
        """An array of the start and `steps` further states; with `walkers`, a row for each.

        Without a `start`, each walker's is drawn from `stationary`.
        """
        steps = whole_number("steps", steps, 0)
        count = 1 if walkers is None else whole_number("walkers", walkers, 1)
        if count * (steps + 1) > (most := min(STORED_VALUES, memory_bytes() / 24)):
            raise LimitError(f"{count * (steps + 1):,} simulated states are past the limit here of {most:,.0f}.")
        if start is None:
            named.require_one_class(self.states, self._kernel, "default start")
        first = self._kernel.stationary if start is None else named.distribution(self.states, start)
        rng = stream(seed)
        paths = simulation.simulate(self._kernel.graph, rng.choice(len(self), count, p=first), steps, rng)
        if not self.states.equals(pd.RangeIndex(len(self))):
            paths = self.states.to_numpy()[paths]
        return paths[0] if walkers is None else paths

    def time_averages(self, paths: Any) -> pd.Series:
        """The share of time that a path, or several together, spend in each state."""
        counts = np.bincount(named.codes(self.states, paths), minlength=len(self))
        return self._series(counts / counts.sum(), "share")

    @property
    def plot(self) -> "ChainPlots":
        """`diagram()`, `convergence()` and `time_averages()`, each a matplotlib Figure."""
        from stanchion.markov.plots import ChainPlots

        return ChainPlots(self._kernel, self.states)

    def _classes(self, labels: Array) -> list[list[Hashable]]:
        names, offsets = self.states[self._kernel.members].tolist(), self._kernel.offsets.tolist()
        return [names[offsets[label] : offsets[label + 1]] for label in labels.tolist()]

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, index=self.states, name=name, copy=True)

    def _square(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.states.rename("from"), columns=self.states.rename("to"), copy=False)

    def _starts(self, start: Any, what: str) -> Array:
        if start is not None:
            return named.distribution(self.states, start)[None]
        require_dense(len(self), len(self), what, "Start from one state or distribution instead.")
        return np.eye(len(self))

    def _targets(self, targets: Any) -> Array:
        wanted = named.mask(self.states, targets)
        if not wanted.any():
            raise InputError("targets must name at least one state.")
        return wanted

    def _transient(self) -> pd.Index:
        if self._kernel.recurrent.all():
            raise ComputationError("Every state is recurrent, so nothing is absorbed. Try hitting_times(targets).")
        return self.states[~self._kernel.recurrent]

    def _require_limit(self, start: Array, what: str) -> None:
        if (label := self._kernel.oscillating_class(start)) is not None:
            members = listing(self.states[self._kernel.labels == label], 4)
            raise ComputationError(
                f"There is no {what}: the class of {members} has period {self._kernel.periods[label]}, so "
                "the distribution keeps cycling. long_run(start) gives the time average."
            )


class FittedChain(MarkovChain):
    """An estimated chain, which remembers its counts and its prior."""

    def __init__(self, rows: DirichletRows) -> None:
        super().__init__(rows.mean(), rows.states)
        self._rows = rows

    @property
    def counts(self) -> pd.DataFrame:
        """How often each transition, from (rows) to (columns), was seen."""
        require_dense(len(self), len(self), "The table of counts")
        return self._square(self._rows.counts.toarray())

    @property
    def log_likelihood(self) -> float:
        """The log probability of the observed transitions under the estimate."""
        seen = self._rows.counts.tocoo()
        return float(seen.data @ np.log(self._kernel.graph[seen.row, seen.col]))

    def intervals(self, probability: float = 0.9) -> pd.DataFrame:
        """The exact posterior mean, sd and central interval of each transition that is estimated."""
        self._require_prior()
        return self._rows.intervals(number("probability", probability, "between 0 and 1"))

    def posterior(self, quantity: Callable[[MarkovChain], Any], draws: int = 1000, *, seed: int | None = None) -> Any:
        """Independent posterior draws of `quantity(chain)`.

        A number gives a Series of draws; a Series or DataFrame gives a DataFrame with a row per draw and a
        column per entry; an array gives an array with the draws first.
        """
        self._require_prior()
        rng, draws = stream(seed), whole_number("draws", draws, 1)
        values = [quantity(MarkovChain(self._rows.draw(rng), self.states)) for _ in range(draws)]
        if isinstance(values[0], pd.DataFrame):
            values = [frame.stack() for frame in values]
        index = pd.RangeIndex(len(values), name="draw")
        if isinstance(values[0], pd.Series):
            return pd.concat(values, axis=1, ignore_index=True).T.set_axis(index)
        return np.array(values) if isinstance(values[0], np.ndarray) else pd.Series(values, index=index)

    def _require_prior(self) -> None:
        if not self._rows.has_prior:
            raise InputError("A posterior needs a prior. Fit again with, for example, prior=1 or prior=0.5.")
