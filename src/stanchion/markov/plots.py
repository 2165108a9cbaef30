"""Pictures of a chain: its state diagram, its convergence, and the running averages of one path."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from stanchion.core.arguments import whole_number
from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, LimitError
from stanchion.core.figures import COLOURS, despine, literal, new_figure
from stanchion.markov import dynamics
from stanchion.markov.kernel import TransitionKernel
from stanchion.markov.matrices import dense
from stanchion.markov.states import codes, distribution, is_state, require_one_class

DIAGRAM_STATES = 30
MOST_LABELLED_LINKS = 60
POINTS = 400
LINK_COLOUR = "0.35"


class ChainPlots:
    """Each method returns a matplotlib Figure."""

    def __init__(self, kernel: TransitionKernel, states: pd.Index) -> None:
        self._kernel, self._states = kernel, states

    def diagram(self, threshold: float = 0.0) -> Figure:
        """States on a circle, with an arrow for each probability above `threshold`.

        Each recurrent class has a colour, and transient states are grey.
        """
        kernel, size = self._kernel, self._kernel.size
        if size > DIAGRAM_STATES:
            raise LimitError(f"A diagram of {size:,} states cannot be read; the limit is {DIAGRAM_STATES}.")
        side = 5 + size / 5
        figure = new_figure(side, side if size > 2 else side / 2.2)
        axes = figure.subplots()
        # Points in the plane are complex numbers.
        places = -np.exp(-2j * np.pi * np.arange(size) / size) * (1 if size < 3 else -1j)
        radius = min(0.27, 1.25 / size)
        colours = {label: COLOURS[i % 7] for i, label in enumerate(np.flatnonzero(kernel.closed))}
        for state, label, place in zip(self._states.tolist(), kernel.labels, places, strict=True):
            colour = colours.get(label, "0.55")
            axes.add_patch(Circle(_xy(place), radius, facecolor=to_rgba(colour, 0.25), edgecolor=colour, linewidth=1.5))
            points_across = 2 * radius * 72 * side / (2 + 6 * radius)
            fitting = float(np.clip(1.5 * points_across / max(len(str(state)), 1), 6, 12))
            axes.text(*_xy(place), literal(state), ha="center", va="center", fontsize=fitting)
        matrix = dense(kernel.matrix)
        links = np.argwhere(matrix > threshold)
        curves = [_loop(places[i], radius) if i == j else _arc(places[i], places[j], radius) for i, j in links]
        for curve, probability in zip(curves, matrix[matrix > threshold], strict=True):
            _arrow(axes, curve, probability)
        if 0 < len(links) <= MOST_LABELLED_LINKS:
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            for spot, probability in zip(_clear_spots(curves, places), matrix[matrix > threshold], strict=True):
                axes.text(*_xy(spot), f"{probability:.3g}", ha="center", va="center", fontsize=9, bbox=box)
        reach = 1 + 3 * radius
        height = reach if size > 2 else reach / 2.2
        axes.set(xlim=(-reach, reach), ylim=(-height, height), aspect="equal")
        axes.set_axis_off()
        return figure

    def convergence(self, steps: int | None = None, starts: Iterable[Any] | None = None) -> Figure:
        """The distance to the stationary distribution over time, from each of `starts`."""
        kernel, states = self._kernel, self._states
        if starts is None:
            starts = states[np.unique(np.linspace(0, kernel.size - 1, 6).astype(int))].tolist()
        starts = [starts] if is_state(states, starts) else list(starts)
        require_one_class(states, kernel)
        if not starts:
            raise InputError("starts must name at least one start.")
        rows = np.array([distribution(states, start) for start in starts])
        if steps is None:
            # A chain that never mixes is worth seeing too.
            steps = 30 if kernel.period > 1 else max(10, dynamics.mixing_time(kernel, rows, 0.01))
        steps = whole_number("steps", steps, 1, 2**62)
        times = np.arange(0, steps + 1, -(-steps // 100))
        figure = new_figure()
        axes = figure.subplots()
        axes.set_prop_cycle(color=COLOURS)
        distances = np.array(list(dynamics.distances_over_time(kernel, rows, times)))
        lines = axes.plot(times, distances, marker="o" if len(times) <= 40 else "", markersize=3)
        names = [start if is_state(states, start) else f"start {i}" for i, start in enumerate(starts, 1)]
        axes.set(xlabel="Step", ylabel="Total-variation distance to stationary", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        return _with_legend(figure, lines, names, "Start")

    def time_averages(self, path: Any) -> Figure:
        """The running share of time that `path` spends in its commonest states, and their limits, dashed."""
        kernel, states = self._kernel, self._states
        visited = codes(states, path[0] if getattr(path, "ndim", 1) == 2 else path)
        counts = np.bincount(visited, minlength=kernel.size)
        # A path that has been absorbed has the averages of the class that it is in.
        limits = kernel.long_run((np.arange(kernel.size) == visited[-1]).astype(float))
        shown = np.sort(np.argsort(-counts, kind="stable")[:7])
        times = np.unique(np.geomspace(1, len(visited), POINTS).round().astype(int))
        figure = new_figure()
        axes = figure.subplots()
        lines = []
        for state, colour in zip(shown, COLOURS, strict=False):
            lines += axes.plot(times, np.searchsorted(np.flatnonzero(visited == state), times) / times, color=colour)
            axes.axhline(limits[state], color=colour, linestyle="--", linewidth=1)
        axes.set(xscale="log", xlabel="Steps", ylabel="Share of time (dashed: stationary)")
        return _with_legend(figure, lines, states[shown].tolist(), "State")


def _with_legend(figure: Figure, lines: list[Line2D], names: list[Any], title: str) -> Figure:
    despine(figure.axes[0])
    figure.legend(lines, [literal(name) for name in names], title=title, loc="outside right upper", frameon=False)
    return figure


def _xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def _arc(source: complex, target: complex, radius: float) -> Array:
    """The four control points of a curve that bends left, clear of the one coming back."""
    along = (target - source) / abs(target - source)
    # On a crowded circle, a chord also leans inwards to miss the states that it passes.
    passes_states = radius < 0.2 and abs(target - source) > 6 * radius
    turn = np.exp(0.15j - 0.6j * ((source + target) / 2 / along).imag) if passes_states else np.exp(0.3j)
    first, last = source + radius * along * turn, target - radius * along / turn
    bend = abs(last - first) / 3 * along
    return np.array([first, first + bend * turn, last - bend / turn, last])


def _loop(place: complex, radius: float) -> Array:
    return place + place * radius * np.array([1, 2.6, 2.6, 1]) * np.exp(1j * np.array([0.45, 0.55, -0.55, -0.45]))


def _arrow(axes: Axes, curve: Array, probability: float) -> None:
    path = Path([_xy(point) for point in curve], [Path.MOVETO, *[Path.CURVE4] * 3])
    width = 0.6 + 1.8 * probability
    axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=14, linewidth=width, color=LINK_COLOUR))


def _clear_spots(curves: list[Array], places: Array) -> list[complex]:
    """A place on each curve for its label: near the middle, and away from other labels, curves and states."""
    t = np.linspace(0, 1, 41)
    points = np.array(curves) @ np.array([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    spots: list[complex] = []
    for number, own in enumerate(points):
        others = np.append(np.delete(points, number, axis=0), places)
        room = np.minimum(np.abs(own[:, None] - others).min(axis=1), 0.12)
        if spots:
            room += np.minimum(np.abs(own[:, None] - spots).min(axis=1), 0.3)
        spots.append(own[8 + np.argmax((room - 0.05 * np.abs(t - 0.5))[8:-8])])
    return spots
