import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import signal, stats
from support import COUNTY_MODEL, SHARED, county_table, needs_shared

import stanchion as st
from stanchion.core.figures import new_figure
from stanchion.reporting.plots import Plots
from stanchion.reporting.plots.chains import draw_rank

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


def line(axes, label):
    return next(found for found in axes.lines if found.get_label() == label).get_data()


def titles(figure):
    return [axes.get_title() for axes in figure.axes]


def words(figure):
    return " | ".join(text.get_text() for text in figure.findobj(Text))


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


def test_odd_variables_say_what_they_are(fitted):
    plot = fitted("oddities").plot
    fixed, never, sometimes, heads, huge = plot.density(["fixed", "never", "sometimes", "heads", "huge"]).axes
    assert (fixed.texts[0].get_text(), never.texts[0].get_text()) == ("constant at 3", "no finite draws")
    assert re.search(r"\(1\d% not finite\)", sometimes.get_title())
    assert [bar.get_height() for bar in heads.patches] == pytest.approx([0.7, 0.3], abs=0.05)
    assert huge.get_xscale() == "log"
    plot.pairs(["fixed", "never", "sometimes", "heads", "huge"]).draw_without_rendering()
    with pytest.raises(st.StanchionError, match="no elements"):
        plot.trace("nothing")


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


def test_the_trace_shows_warm_up_and_every_extreme(fitted):
    fit = fitted("coin")
    x, y = line(fit.plot.trace().axes[0], "chain 2")
    assert (x[0], x[-1]) == (-149, fit.draws)
    np.testing.assert_array_equal(y[150:], fit["pi"][1])
    assert line(fit.plot.trace(warmup=False).axes[0], "chain 2")[0][0] == 1
    long = fit.extend(20_000)
    _, y = line(long.plot.trace(warmup=False).axes[0], "chain 1")
    assert len(y) < 3000 and (y.min(), y.max()) == (long["pi"][0].min(), long["pi"][0].max())
    with pytest.raises(st.StanchionError, match="save_warmup=True"):
        fitted("county").plot.trace(warmup=True)


def test_exact_curves_are_known_or_given(fitted):
    x, y = line(fitted("coin").plot.density().axes[0], "exact")
    np.testing.assert_allclose(y, stats.beta(11, 3).pdf(x))
    figure = fitted("county").plot.histogram("level", exact={"level": stats.norm([1, 2, 3], 1)})
    x, y = line(figure.axes[2], "exact")
    np.testing.assert_allclose(y, stats.norm(3, 1).pdf(x))
    assert figure.axes[2].get_xlim()[0] < 3  # A wrong answer is not cropped away.
    with pytest.raises(st.StanchionError, match="no variable 'mu'"):
        fitted("coin").plot.density(exact={"mu": stats.norm()})


@pytest.mark.parametrize("kind", ["two_peaks", "metropolis"])
def test_nothing_is_drawn_in_the_valley(fitted, kind):
    plot = fitted(kind).plot
    assert np.interp(171.5, *line(plot.density().axes[0], "draws")) < 1e-4
    axes = plot.forest().axes[0]
    spans = [segment[:, 0] for bars in axes.collections for segment in bars.get_segments()]
    assert len(spans) == 4 and not any(low < 171.5 < high for low, high in spans)
    assert line(axes, "median")[0] == pytest.approx([165.3, 177.6], abs=0.2)


def test_modes_are_shown_apart(fitted):
    fit = fitted("two_peaks")
    *panels, weights = fit.plot.modes().axes
    assert [bar.get_height() for bar in weights.patches] == list(fit.modes["weight"])
    for axes, place in zip(panels, fit.modes["mu"], strict=True):
        assert np.mean(axes.get_xlim()) == pytest.approx(place, abs=1)
    assert titles(fit.plot.rank()) == ["mu, mode 1", "mu, mode 2"]
    assert all(np.ptp(path.get_ydata()) < 10 for path in fit.plot.trace().axes[0].lines)


def test_pairs_mark_every_divergence(fitted):
    fit = fitted("divergent")
    divergent = fit.stats["diverging"]
    x, y = line(fit.plot.pairs(["centre", "spread"]).axes[2], "divergent")
    assert len(x) > 0
    np.testing.assert_array_equal([x, y], [fit["centre"][divergent], fit["spread"][divergent]])


def test_autocorrelation_and_its_band(fitted):
    fit = fitted("coin")
    axes = fit.plot.autocorrelation(lags=5).axes[0]
    first = next(path.get_ydata() for path in axes.lines if len(path.get_ydata()) and path.get_ydata()[0])
    assert len(first) == 6
    assert first[1] == pytest.approx(np.corrcoef(fit["pi"][0, 1:], fit["pi"][0, :-1])[0, 1], abs=0.01)
    assert axes.patches[0].get_height() == pytest.approx(2 * 1.96 / np.sqrt(fit.draws))


def test_ranks_alarm_for_disagreement_and_not_for_dependence_or_ties():
    def alarmed(values):
        draw_rank(axes := new_figure().add_subplot(), values)
        return axes.texts[0].get_text().startswith("p=0.00")

    slow = signal.lfilter([0.6], [1, -0.8], np.random.default_rng(1).normal(size=(6, 4, 1000)))
    assert not any(map(alarmed, [*slow, slow[0] > 0]))
    assert alarmed(slow[0] + [[0], [0], [0], [1]])


def test_predictive_check_gives_tail_probabilities(fitted):
    fit, y = fitted("county"), county_table()["y"].to_numpy()
    assert titles(fit.plot.predictive_check())[2] == f"mean: p = {(fit['y_rep'].mean(axis=2) > y.mean()).mean():.3f}"
    assert titles(fit.plot.predictive_check("y", statistics=np.ptp))[2].startswith("ptp: p = 0.")
    assert titles(fit.plot.predictive_check("y_rep", statistics="max", observed=y + 9))[2] == "max: p = 0.000"
    exact = stats.betabinom(10, 11, 3)
    shown = float(titles(fitted("coin").plot.predictive_check())[0].split("=")[1])
    assert shown == pytest.approx(exact.sf(9) + exact.pmf(9) / 2, abs=0.03)
    for options, cause in [
        ({"statistics": "men"}, "Did you mean 'mean'"),
        ({"statistics": np.sort}, "one number"),
        ({"observed": y[:5]}, "shape"),
        ({"name": "expected"}, "observed="),
    ]:
        with pytest.raises(st.StanchionError, match=cause):
            fit.plot.predictive_check(**options)


def test_predictive_check_exposes_overdispersed_counts():
    counts = np.random.default_rng(1).negative_binomial(1, 0.25, 200)
    model = st.Model.builtin("gamma_poisson", engine="embedded")
    figure = model.sample({"y": counts, "prior_shape": 1, "prior_rate": 1}, seed=1).plot.predictive_check()
    assert titles(figure)[3:5] == ["sd: p = 0.000", "zeros: p = 0.000"]


def test_a_missing_replicate_is_spelt_out():
    model = st.Model.from_code(COUNTY_MODEL.split("generated")[0], engine="embedded")
    with pytest.raises(st.StanchionError, match=r"y_rep = normal_rng\(expected, noise\)"):
        model.sample(county_table(), seed=1).plot.predictive_check()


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
