"""Pictures of a chain: its state diagram, its convergence, and the running averages of one path."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from stanchion.core.arrays import Array
from stanchion.core.errors import LimitError, StanchionError, whole_number
from stanchion.core.figures import COLOURS, literal, new_figure
from stanchion.markov.states import codes, is_state, name_at

if TYPE_CHECKING:
    from stanchion.markov.chain import MarkovChain

DIAGRAM_STATES = 30
MOST_LABELLED_LINKS = 60
POINTS = 400
LINK_COLOUR = "0.35"


class Plots:
    """Each method returns a matplotlib Figure."""

    def __init__(self, chain: "MarkovChain") -> None:
        self._chain = chain

    def diagram(self, threshold: float = 0.0) -> Figure:
        """States on a circle, with an arrow for each probability above `threshold`.

        Each recurrent class has a colour, and transient states are grey.
        """
        chain, size = self._chain, len(self._chain)
        if size > DIAGRAM_STATES:
            raise LimitError(f"A diagram of {size:,} states cannot be read; the limit is {DIAGRAM_STATES}.")
        side = 5 + size / 5
        figure = new_figure(side, side if size > 2 else side / 2.2)
        axes = figure.subplots()
        # Points in the plane are complex numbers.
        places = -np.exp(-2j * np.pi * np.arange(size) / size) * (1 if size < 3 else -1j)
        radius = min(0.27, 1.25 / size)
        colours = {
            state: COLOURS[i % 7] for i, members in enumerate(chain.recurrent_classes) for state in members
        }
        for state, place in zip(chain.states.tolist(), places, strict=True):
            colour = colours.get(state, "0.55")
            axes.add_patch(
                Circle(_xy(place), radius, facecolor=to_rgba(colour, 0.25), edgecolor=colour, linewidth=1.5)
            )
            points_across = 2 * radius * 72 * side / (2 + 6 * radius)
            fitting = float(np.clip(1.5 * points_across / max(len(str(state)), 1), 6, 12))
            axes.text(*_xy(place), literal(state), ha="center", va="center", fontsize=fitting)
        matrix = chain.step_matrix().to_numpy()
        links = np.argwhere(matrix > threshold)
        for source, target in links:
            curve = (
                _loop(places[source], radius)
                if source == target
                else _arc(places[source], places[target], radius)
            )
            _arrow(axes, curve, matrix[source, target], labelled=len(links) <= MOST_LABELLED_LINKS)
        reach = 1 + 3 * radius
        height = reach if size > 2 else reach / 2.2
        axes.set(xlim=(-reach, reach), ylim=(-height, height), aspect="equal")
        axes.set_axis_off()
        return figure

    def convergence(self, steps: int | None = None, starts: Iterable[Any] | None = None) -> Figure:
        """The distance to the stationary distribution over time, from each of `starts`."""
        chain = self._chain
        if starts is None:
            starts = chain.states[np.unique(np.linspace(0, len(chain) - 1, 6).astype(int))].tolist()
        starts = [starts] if is_state(chain.states, starts) else list(starts)
        if steps is None:
            try:
                steps = max(10, *(chain.mixing_time(0.01, start) for start in starts))
            except StanchionError:  # A chain that never mixes is worth seeing too.
                steps = 30
        steps = whole_number("steps", steps, 1, 2**62)
        times = range(0, steps + 1, -(-steps // 100))
        figure = new_figure()
        axes = figure.subplots()
        lines = []
        for number, start in enumerate(starts):
            distance = chain.distance(times, start)
            marker = "o" if len(times) <= 40 else ""
            lines += axes.plot(
                distance.index, distance, color=COLOURS[number % 8], marker=marker, markersize=3
            )
        names = [
            start if is_state(chain.states, start) else f"start {i}" for i, start in enumerate(starts, 1)
        ]
        axes.set(xlabel="Step", ylabel="Total-variation distance to stationary", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        return _with_legend(figure, lines, names, "Start")

    def time_averages(self, path: Any) -> Figure:
        """The running share of time that `path` spends in its commonest states, and their limits, dashed."""
        chain = self._chain
        visited = codes(chain.states, path[0] if getattr(path, "ndim", 1) == 2 else path)
        counts = np.bincount(visited, minlength=len(chain))
        # A path that has been absorbed has the averages of the class that it is in.
        limits = chain.long_run(name_at(chain.states, visited[-1])).to_numpy()
        shown = np.sort(np.argsort(-counts, kind="stable")[:7])
        times = np.unique(np.geomspace(1, len(visited), POINTS).round().astype(int))
        figure = new_figure()
        axes = figure.subplots()
        lines = []
        for state, colour in zip(shown, COLOURS, strict=False):
            lines += axes.plot(
                times, np.searchsorted(np.flatnonzero(visited == state), times) / times, color=colour
            )
            axes.axhline(limits[state], color=colour, linestyle="--", linewidth=1)
        axes.set(xscale="log", xlabel="Steps", ylabel="Share of time (dashed: stationary)")
        return _with_legend(figure, lines, chain.states[shown].tolist(), "State")


def _with_legend(figure: Figure, lines: list[Line2D], names: list[Any], title: str) -> Figure:
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    figure.legend(
        lines, [literal(name) for name in names], title=title, loc="outside right upper", frameon=False
    )
    return figure


def _xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def _arc(source: complex, target: complex, radius: float) -> Array:
    """The four control points of a curve that bends left, clear of the one coming back."""
    along = (target - source) / abs(target - source)
    turn = np.exp(0.3j)
    first, last = source + radius * along * turn, target - radius * along / turn
    bend = abs(last - first) / 3 * along
    return np.array([first, first + bend * turn, last - bend / turn, last])


def _loop(place: complex, radius: float) -> Array:
    return place + place * radius * np.array([1, 2.6, 2.6, 1]) * np.exp(
        1j * np.array([0.45, 0.55, -0.55, -0.45])
    )


def _arrow(axes: Axes, curve: Array, probability: float, *, labelled: bool) -> None:
    path = Path([_xy(point) for point in curve], [Path.MOVETO, *[Path.CURVE4] * 3])
    width = 0.6 + 1.8 * probability
    axes.add_patch(
        FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=14, linewidth=width, color=LINK_COLOUR)
    )
    if labelled:
        is_loop = abs(curve[1] - curve[2]) > 1.5 * abs(curve[0] - curve[3])
        t = 0.5 if is_loop else 0.38  # Off centre, where arrows across the circle do not all meet.
        spot = curve @ np.array([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.text(*_xy(spot), f"{probability:.3g}", ha="center", va="center", fontsize=9, bbox=box)
