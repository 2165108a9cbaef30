"""Random paths, by inversion on an integer scale.

Row i owns the integers from i * 2^bits up to (i + 1) * 2^bits, shared among its links in proportion to
their probabilities. A step draws one of them. The last link ends exactly where the row does, so rounding
can never produce an invalid state or an impossible move.
"""

import array
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from stanchion.core.arrays import Array
from stanchion.markov.matrices import Sparse, entry_rows

CHUNK = 1 << 16
MOST_CELLS = 1 << 22
# With fewer walkers, numpy's cost per call outweighs a Python loop's cost per step.
MANY_WALKERS = 200
# Drawing a state's successors in batches pays once each state is visited about this often.
MANY_VISITS = 500


class Stepper:
    """Draws next states. The leading random bits pick a cell of a table, which usually settles the step."""

    def __init__(self, graph: Sparse, draws: int, rng: np.random.Generator) -> None:
        self.rng, self.size = rng, graph.shape[0]
        self.targets, self.offsets = graph.indices.astype(np.int32), graph.indptr
        self.bits = 62 - self.size.bit_length()
        widths = (graph.data * 2.0**self.bits).astype(np.int64)
        # The likeliest link of each row takes up what rounding left over.
        firsts, rows = graph.indptr[:-1], entry_rows(graph)
        largest = np.flatnonzero(widths == np.maximum.reduceat(widths, firsts)[rows])
        widths[largest[np.searchsorted(largest, firsts)]] += (1 << self.bits) - np.add.reduceat(
            widths, firsts
        )
        self.ends = np.cumsum(widths)

        cells_per_row = min(min(draws // 8, MOST_CELLS) // self.size, 4096 * graph.nnz // self.size)
        self.cell_bits = min(16, max(cells_per_row, 1).bit_length() - 1)
        self.rest_bits = self.bits - self.cell_bits
        cells = self.size << self.cell_bits
        self.first = np.cumsum(np.bincount(-(-self.ends >> self.rest_bits), minlength=cells + 1))
        last = np.cumsum(np.bincount(self.ends >> self.rest_bits, minlength=cells + 1))[:-1]
        self.table = np.where(self.first[:-1] == last, self.targets[self.first[:-1]], np.int32(-1))

    def leading_bits(self, count: int) -> Array:
        raw = self.rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)[:count]
        return raw >> np.uint16(16 - self.cell_bits)

    def step(self, states: Array, leading: Array, out: Array) -> Array:
        cells = (states << self.cell_bits) | leading
        self.table.take(cells, out=out, mode="wrap")  # The default mode would buffer the output.
        unsettled = (out < 0).nonzero()[0]
        if unsettled.size:
            out[unsettled] = self.targets[self._links(cells[unsettled].astype(np.int64))]
        return out

    def _links(self, cells: Array) -> Array:
        rest = self.rng.bit_generator.random_raw(len(cells)) >> np.uint64(64 - self.rest_bits)
        points = (cells << self.rest_bits) | rest.view(np.int64)
        if len(cells) < 200:
            return self.ends.searchsorted(points, side="right")
        links = self.first[cells]
        # All cells are bisected at once, so that their reads from memory overlap.
        for power in reversed(range(int((self.first[cells + 1] - links).max()).bit_length())):
            links += (self.ends.take(links + ((1 << power) - 1), mode="clip") <= points) << power
        return links

    def successors(self, state: int, batch: int) -> Iterator[memoryview]:
        """Endless batches of independent successors of one state."""
        while True:
            count = min(max(batch, 64), CHUNK // 4)
            yield self.step(
                np.full(count, state, np.int32), self.leading_bits(count), np.empty(count, np.int32)
            ).data
            batch = count + count // 8


def simulate(graph: Sparse, starts: Array, steps: int, rng: np.random.Generator) -> Array:
    """A (walker, steps + 1) array of state numbers."""
    draws = len(starts) * steps
    stepper = Stepper(graph, draws, rng)
    if len(starts) >= MANY_WALKERS:
        return _side_by_side(stepper, starts, steps)
    paths = np.empty((len(starts), steps + 1), dtype=np.int32)
    paths[:, 0] = starts
    visits = draws // stepper.size
    states = range(stepper.size if visits >= MANY_VISITS else 0)
    streams = [chain.from_iterable(stepper.successors(state, visits // 4)) for state in states]
    for path in paths:
        for done in range(0, steps, CHUNK):
            state, count = int(path[done]), min(CHUNK, steps - done)
            walk = _follow_streams(streams, state, count) if streams else _bisect_rows(stepper, state, count)
            path[done + 1 : done + count + 1] = np.frombuffer(array.array("I", walk), dtype=np.uintc)
    return paths


def _side_by_side(stepper: Stepper, starts: Array, steps: int) -> Array:
    paths = np.empty((steps + 1, len(starts)), dtype=np.int32)
    paths[0] = starts
    for first in range(0, len(starts), CHUNK):
        group = paths[:, first : first + CHUNK]
        width = group.shape[1]
        for done in range(0, steps, CHUNK // width):
            count = min(CHUNK // width, steps - done)
            for time, leading in enumerate(stepper.leading_bits(count * width).reshape(count, width), done):
                stepper.step(group[time], leading, group[time + 1])
    return paths.T


def _follow_streams(streams: "list[chain[int]]", state: int, count: int) -> list[int]:
    walk = [state]
    # The list is read while it grows, so the whole loop runs without a line of Python per step.
    walk.extend(islice(map(next, map(streams.__getitem__, walk)), count))
    return walk[1:]


def _bisect_rows(stepper: Stepper, state: int, count: int) -> list[int]:
    ends, targets, offsets, bits = stepper.ends.data, stepper.targets.data, stepper.offsets.data, stepper.bits
    return [
        state := targets[bisect_right(ends, (state << bits) + point, offsets[state], offsets[state + 1] - 1)]
        for point in stepper.rng.integers(1 << bits, size=count).tolist()
    ]
