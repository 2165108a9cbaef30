"""Random paths, by inversion on an integer scale.

Row i owns the integers from i * 2^bits up to (i + 1) * 2^bits, shared among its links in proportion to
their probabilities. A step draws one of them. The last link ends exactly where the row does, so rounding
can never produce an invalid state or an impossible move.
"""

import array
from bisect import bisect_right

import numpy as np

from stanchion.core.arrays import Array
from stanchion.markov.matrices import Sparse, entry_rows

CHUNK = 1 << 16
MOST_CELLS = 1 << 22
# With fewer walkers, numpy's cost per call outweighs that of joining pieces.
MANY_WALKERS = 400
LONGEST_PIECE = 100
POOL_STEPS = 1 << 24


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
        widths[largest[np.searchsorted(largest, firsts)]] += (1 << self.bits) - np.add.reduceat(widths, firsts)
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


class Pieces:
    """Joins long paths from short pieces that were simulated side by side.

    Each state has a stock of independent pieces that start from it. A path takes the next one from the stock
    of the state that it is in. No piece is looked at before it is taken, or taken twice, so the path has
    exactly the law of the chain, and Python runs once per piece rather than once per step.
    """

    def __init__(self, stepper: Stepper, draws: int, length: int) -> None:
        self.stepper, self.length = stepper, length
        self.wanted, self.taken = draws // length + 1, 0
        self.pool = array.array("i")
        # Each state's stock lies in the pool after `cursor` and before `stop`.
        self.cursor, self.stop, self.stocked, self.missed = np.zeros((4, stepper.size), dtype=np.int32)
        if share := int(0.8 * self.wanted / stepper.size):
            self._stock(np.arange(stepper.size), np.full(stepper.size, share))

    def walk(self, state: int, steps: int) -> Array:
        """The `steps` states after `state`."""
        stepper, length, pool = self.stepper, self.length, self.pool
        cursor, stop, missed = self.cursor.data, self.stop.data, self.missed.data
        ends, targets, offsets = stepper.ends.data, stepper.targets.data, stepper.offsets.data
        bits = stepper.bits
        lasts: list[int] = []
        while (needed := -(-steps // length) - len(lasts)) > 0:
            # Where the stock is out, steps are taken one by one, until that has cost as much as restocking.
            patience = min(needed, (1000 + stepper.size // 4) // length + 1)
            points = stepper.rng.integers(1 << bits, size=(patience, length)).tolist()
            before = len(lasts)
            for _ in range(needed):
                last = cursor[state] + length
                if last < stop[state]:
                    cursor[state] = last
                    lasts.append(last)
                    state = pool[last]
                    continue
                missed[state] += 1
                for point in points.pop():
                    link = bisect_right(ends, (state << bits) + point, offsets[state], offsets[state + 1] - 1)
                    pool.append(state := targets[link])
                lasts.append(len(pool) - 1)
                if not points:
                    break
            self.taken += len(lasts) - before
            if len(lasts) - before < needed:
                self._restock()
        return np.frombuffer(pool, np.intc).reshape(-1, length)[np.array(lasts) // length].ravel()[:steps]

    def _restock(self) -> None:
        left = np.maximum(self.stop - self.cursor - 1, 0) // self.length
        used = self.stocked - left + self.missed
        growth = np.clip(1.2 * self.wanted / self.taken - 1.1, 0.1, 1.0)
        low = np.flatnonzero((left <= 0.25 * growth * used) & (used > 2))
        self.stocked[low] -= left[low]
        self._stock(low, (growth * (used[low] + 2 * np.sqrt(used[low]))).astype(np.int64) + 1)

    def _stock(self, states: Array, counts: Array) -> None:
        self.stop[states] = len(self.pool) + np.cumsum(counts) * self.length
        self.cursor[states] = self.stop[states] - counts * self.length - 1
        self.stocked[states] += counts
        starts = np.repeat(states, counts)
        for first in range(0, len(starts), CHUNK // 8):
            pieces = _side_by_side(self.stepper, starts[first : first + CHUNK // 8], self.length)
            self.pool.frombytes(np.ascontiguousarray(pieces[:, 1:]).data.cast("B"))


def simulate(graph: Sparse, starts: Array, steps: int, rng: np.random.Generator) -> Array:
    """A (walker, steps + 1) array of state numbers."""
    stepper = Stepper(graph, len(starts) * steps, rng)
    if len(starts) >= MANY_WALKERS or not steps:
        return _side_by_side(stepper, starts, steps)
    paths = np.empty((len(starts), steps + 1), dtype=np.int32)
    paths[:, 0] = starts
    span = POOL_STEPS // len(starts)
    for done in range(0, steps, span):
        count = min(span, steps - done)
        draws = count * len(starts)
        # Longer pieces mean less Python, but fewer in each stock and so more left over.
        length = int(np.clip(np.sqrt(draws / stepper.size), 1, min(count, LONGEST_PIECE)))
        pieces = Pieces(stepper, draws, length)
        for path in paths:
            path[done + 1 : done + count + 1] = pieces.walk(int(path[done]), count)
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
