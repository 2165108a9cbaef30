import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import MarkovChain, StanchionError, pagerank


@pytest.mark.parametrize("size", [20, 800])
@pytest.mark.parametrize("separate", [False, True])
def test_ranks_are_the_stationary_distribution_of_the_surfer(size, separate):
    rng = np.random.default_rng(size)
    sources, targets = rng.integers(size, size=(2, 2 * size))
    strengths, jump = rng.random(2 * size), rng.dirichlet(np.ones(size))
    escape = rng.dirichlet(np.ones(size)) if separate else jump
    links = sparse.coo_array((strengths, (sources, targets)), shape=(size, size))
    rows = np.array([row / row.sum() if row.any() else escape for row in links.toarray()])
    exact = MarkovChain(0.9 * rows + 0.1 * jump).stationary
    options = {"personalization": 7 * jump, "dangling": escape if separate else None, "nodes": range(size)}
    for edges in (zip(sources, targets, strengths, strict=True), links):
        assert_allclose(pagerank(edges, 0.9, **options), exact, rtol=1e-7)


def test_every_form_of_edges_agrees():
    pairs = [("a", "b"), ("a", "c"), ("b", "c")]
    frame = pd.DataFrame(pairs, columns=["source", "target"])
    for edges in (frame, frame.iloc[:, ::-1], np.array(pairs), {"a": ["b", "c"], "b": {"c": 2}}):
        pd.testing.assert_series_equal(pagerank(edges), pagerank(pairs))


def test_far_pages_keep_their_digits_and_unreachable_ones_get_none():
    ranks = pagerank([(i, i + 1) for i in range(999)], 0.8, personalization={1: 1})
    assert_allclose(ranks, np.append(0, 0.2 * 0.8 ** np.arange(999)), rtol=1e-9)


@pytest.mark.parametrize(
    ("edges", "options", "cause"),
    [
        ([], {}, "no edges"),
        (["ab"], {}, "pair"),
        ([("a", None)], {}, "no target"),
        ([("a", "b", -1)], {}, "weight -1"),
        ([("a", "b")], {"damping": 1}, "damping"),
        ([("a", "b")], {"personalization": {"z": 1}}, "no state 'z'"),
    ],
)
def test_bad_input(edges, options, cause):
    with pytest.raises(StanchionError, match=cause):
        pagerank(edges, **options)
