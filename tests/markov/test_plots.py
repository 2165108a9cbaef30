import io

import pytest
from markov.chains import FIVE, OZ, random_links
from numpy.testing import assert_allclose

from stanchion import MarkovChain, StanchionError

NAMES = [r"$\nonsense_1$", "=1+1", "_hidden"]


def test_labels_stay_text():
    chain = MarkovChain(OZ, NAMES)
    for figure in (
        chain.plot.diagram(),
        chain.plot.convergence(),
        chain.plot.time_averages(chain.simulate(99, seed=0)),
    ):
        figure.savefig(io.BytesIO(), format="png")
        texts = figure.legends[0].get_texts() if figure.legends else figure.axes[0].texts[:3]
        assert [text.get_text().replace(r"\$", "$") for text in texts] == NAMES


def test_plots_show_the_chain():
    chain = MarkovChain(OZ)
    assert len(MarkovChain(FIVE).plot.diagram().axes[0].patches) == 5 + 9
    assert_allclose(chain.plot.convergence(5, [1]).axes[0].lines[0].get_ydata(), chain.distance(5, 1))
    running, limit = chain.plot.time_averages([0, 1, 0, 0]).axes[0].lines[:2]
    assert_allclose(running.get_ydata(), [1, 1 / 2, 2 / 3, 3 / 4])
    assert_allclose(limit.get_ydata(), 0.4)
    with pytest.raises(StanchionError, match="limit is 30"):
        MarkovChain(random_links(31)).plot.diagram()
