import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from reporting.plots.reading import titles, words
from support import SHARED, needs_shared

import stanchion as st
from stanchion.reporting.plots import Plots

FIGURES = [name for name in vars(Plots) if not name.startswith("_")]
NOT_STAN = {"prior_posterior": "prior", "predictive_check": "replicated data"}
ALONE = {"pairs": "at least two"}
REFUSALS = {
    "two_peaks": ALONE,
    "python": NOT_STAN,
    "oddities": NOT_STAN,
    "parts": NOT_STAN,
    "simulation": NOT_STAN | ALONE,
    "tiny": ALONE,
}

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("kind", REFUSALS)
def test_every_figure_is_drawn_or_refused_with_the_cause(fitted, kind):
    fit = fitted(kind)
    for name in FIGURES:
        if name in REFUSALS[kind]:
            with pytest.raises(st.StanchionError, match=REFUSALS[kind][name]):
                getattr(fit.plot, name)()
        else:
            figure = getattr(fit.plot, name)(*[["pair.1", "z"]] * (kind == "parts"))
            assert isinstance(figure, Figure)
            figure.draw_without_rendering()
    assert not plt.get_fignums()


def test_labels_stay_text(fitted):
    plot = fitted("hostile").plot
    for name in set(FIGURES) - {"predictive_check"}:
        figure = getattr(plot, name)("level")
        figure.draw_without_rendering()  # Read as mathematics, the unclosed \frac would raise.
        assert "level[=1+1]" in words(figure)
        assert r"level[\$x_1\$ \frac{\$]" in words(figure)


def test_selection_by_name(fitted):
    fit = fitted("county")
    figure = fit.plot.histogram(["level[WRIGHT]", "slope", "level[1]"])
    assert titles(figure) == ["level[WRIGHT]", "slope", f"{fit.summary('level').index[0]}"]
    assert np.mean(figure.axes[0].get_xlim()) == pytest.approx(30, abs=0.5)
    assert len(fit.plot.density().axes) == 5  # Not the 60 values of `expected`.
    with pytest.raises(st.StanchionError, match="Did you mean 'slope'"):
        fit.plot.trace("slop")
    with pytest.raises(st.StanchionError, match="can show 12 values"):
        fit.plot.pairs("expected")


def test_modes_are_shown_apart(fitted):
    fit = fitted("two_peaks")
    *panels, weights = fit.plot.modes().axes
    assert [bar.get_height() for bar in weights.patches] == list(fit.modes["weight"])
    for axes, place in zip(panels, fit.modes["mu"], strict=True):
        assert np.mean(axes.get_xlim()) == pytest.approx(place, abs=1)
    assert titles(fit.plot.rank()) == ["mu, mode 1", "mu, mode 2"]
    assert all(np.ptp(path.get_ydata()) < 10 for path in fit.plot.trace().axes[0].lines)


@needs_shared
def test_175_parameters_stay_legible():
    case = SHARED / "posteriors" / "radon"
    plot = st.Model(case / "model.stan", engine="embedded").sample(case / "data.json", seed=1).plot
    forest = plot.forest()
    forest.draw_without_rendering()
    names = [name for axes in forest.axes for name in axes.get_yticklabels()]
    boxes = [name.get_window_extent() for name in names]
    assert len(names) == 175 and min(name.get_fontsize() for name in names) >= 8
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    density = plot.density()
    assert len(density.axes) == 12 and "noise" in titles(density) and "12 of 175" in words(density)
