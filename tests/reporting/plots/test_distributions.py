import re

import numpy as np
import pytest
from reporting.plots.reading import line
from scipy import stats

import stanchion as st

pytestmark = pytest.mark.filterwarnings("error")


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
