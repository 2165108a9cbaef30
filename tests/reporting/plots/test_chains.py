import numpy as np
import pytest
from reporting.plots.reading import line
from scipy import signal

import stanchion as st
from stanchion.core.figures import new_figure
from stanchion.reporting.plots.chains import draw_rank

pytestmark = pytest.mark.filterwarnings("error")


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
