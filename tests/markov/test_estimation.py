import numpy as np
import pandas as pd
import pytest
from markov.chains import WEATHER
from numpy.testing import assert_allclose
from scipy import stats

from stanchion import MarkovChain, StanchionError
from stanchion.markov import compare_orders

fit = MarkovChain.fit


@pytest.mark.parametrize(
    "sequences",
    [
        [list("aab"), list("bba")],
        [*"aab", None, *"bba"],
        np.array([list("aab"), list("bba")]),
        pd.Series([*"aab", np.nan, *"bba"]),
        {"x": tuple("aab"), "y": pd.Series(list("bba"))},
        (list(text) for text in ("aab", "", "bba")),
        "aabba",
    ],
)
def test_no_transition_is_counted_across_a_gap(sequences):
    chain = fit(sequences)
    assert chain.states.tolist() == ["a", "b"]
    assert chain.counts.to_numpy().tolist() == [[1, 1], [1, 1]]
    assert chain.log_likelihood == pytest.approx(4 * np.log(0.5))


def test_long_table():
    table = pd.DataFrame({"id": [1, 2, 1, 2, 1], "plan": list("abbaa")})
    assert fit(table, column="plan", by="id").counts.to_numpy().tolist() == [[0, 1], [2, 0]]


def test_a_tally_may_lack_rows_and_columns():
    for table in (
        pd.crosstab(pd.Series(list("abb")), pd.Series(list("bbc"))),
        {"a": {"b": 1}, "b": {"b": 1, "c": 1}},
    ):
        chain = MarkovChain.from_counts(table, never_left="absorbing")
        assert_allclose(chain.matrix, [[0, 1, 0], [0, 0.5, 0.5], [0, 0, 1]])


def test_a_state_never_left_needs_a_choice():
    with pytest.raises(StanchionError, match="never leave 'c'"):
        fit("abac")
    for rule, row in {"absorbing": [0, 0, 1], "uniform": [1 / 3] * 3, "restart": [1, 0, 0]}.items():
        assert_allclose(fit("abac", never_left=rule).matrix[2], row)
    chain = fit("abacc", prior=1, never_left="absorbing")
    assert_allclose(chain.matrix, [[0.2, 0.4, 0.4], [0.5, 0.25, 0.25], [0, 0, 1]])
    assert (chain.posterior(lambda drawn: drawn.absorbing_states == ["c"], 5, seed=0)).all()


def test_posterior_matches_the_exact_beta():
    chain, draws = fit("aaaabaab", prior=0.5), 2000
    exact = stats.beta(0.5, 1.5)  # b to b was never seen.
    row = chain.intervals().loc["b", "b"]
    assert_allclose(row[["mean", "sd", "lower", "upper"]], [exact.mean(), exact.std(), *exact.interval(0.9)])
    values = chain.posterior(lambda drawn: drawn.matrix[1, 1], draws, seed=0)
    assert stats.kstest(values, exact.cdf).pvalue > 1e-3 > stats.kstest(values, stats.beta(1, 2).cdf).pvalue
    assert chain.posterior(lambda drawn: drawn.stationary, 3).columns.tolist() == ["a", "b"]
    assert chain.posterior(lambda drawn: drawn.passage_times(), 3)["a", "a"].tolist() == [0, 0, 0]
    with pytest.raises(StanchionError, match="needs a prior"):
        fit("aba").posterior(len)


def test_a_tiny_prior_keeps_moves_possible_and_a_zero_rules_them_out():
    assert fit("aa", states=["a", "b"], prior=1e-4).posterior(lambda drawn: drawn.is_ergodic, 50, seed=0).all()
    prior = {"b": {"a": 2}, "a": {"a": 1, "b": 1}}
    assert_allclose(fit("aba", prior=prior).matrix, [[1 / 3, 2 / 3], [1, 0]])


def test_second_order():
    chain = fit("aabaabaab", order=2)
    assert chain.period == 3
    assert chain.distribution(("a", "a"))[[("a", "b")]].item() == 1
    smoothed = fit("aabaabaab", order=2, prior=1)
    assert_allclose(smoothed.matrix, [[0.2, 0.8, 0, 0], [0, 0, 0.75, 0.25], [0.75, 0.25, 0, 0], [0, 0, 0.5, 0.5]])
    assert fit(smoothed.simulate(50, seed=0), states=smoothed.states, prior=1).counts.to_numpy().sum() == 50
    ended = fit("aabac", order=2, prior=1, never_left="absorbing")
    assert ended.absorbing_states == [("a", "c"), ("b", "c"), ("c", "c")]


def test_the_true_order_wins():
    rng = np.random.default_rng(0)
    second = [0, 1]
    for flip in rng.random(3000) < 0.2:
        second.append(second[-1] ^ second[-2] ^ int(flip))
    for order, path in enumerate([rng.integers(3, size=3000), MarkovChain(WEATHER).simulate(3000, seed=0), second]):
        table = compare_orders(path, 3)
        assert table["bic"].idxmin() == table["probability"].idxmax() == order


def test_evidence_is_the_product_of_predictions():
    assert_allclose(np.exp(compare_orders("aaab", 1)["log_evidence"]), 1 / 2 * 2 / 3 * 1 / 4)
