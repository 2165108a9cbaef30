import numpy as np
import pandas as pd
import pytest
from markov.chains import WEATHER
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import MarkovChain, StanchionError

NAMES = ["sun", "rain"]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(WEATHER, NAMES, NAMES).iloc[::-1],
        pd.DataFrame(WEATHER, NAMES, NAMES).reset_index(),
        pd.DataFrame(WEATHER, columns=NAMES),
        pd.DataFrame(WEATHER, index=NAMES),
        pd.DataFrame(WEATHER),
        {"rain": {"rain": 0.6, "sun": 0.4}, "sun": {"sun": 0.8, "rain": 0.2}},
        sparse.coo_matrix(WEATHER),
        np.array(WEATHER, dtype=np.float32),
        MarkovChain(WEATHER, NAMES),
    ],
)
def test_every_form_gives_the_same_chain(table):
    assert_allclose(MarkovChain(table, NAMES).step_matrix().loc[NAMES, NAMES], WEATHER, rtol=1e-6)


@pytest.mark.parametrize("row", [[0.333] * 3, [0.33] * 3, [0.167] * 6, [0.5, 0.4999], [1 - 0.9 - 0.1, 0.9, 0.1]])
def test_rounded_rows_are_rescaled(row):
    matrix = MarkovChain([row, *np.eye(len(row))[1:]]).matrix
    assert matrix.min() >= 0
    assert_allclose(matrix[0], np.array(row) / sum(row), atol=1e-15)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (np.transpose(WEATHER), "columns sum to 1.*transpose"),
        ([[0.9995, 0.001], [0.0005, 0.999]], "columns sum to 1"),
        ([[1, 0], [1.1, -0.1]], "Row 'rain' has a negative"),
        (sparse.csr_array([[1, 0], [np.nan, 1]]), "Row 'rain' has a missing"),
        ([[1, 0], [np.inf, 0]], "Row 'rain' has an infinite"),
        ([[1, 0], [1]], "Row 'rain' has 1 entries"),
        ([[1, 0, 0], [1, 0, 0]], "Row 'sun' has 3 entries"),
        ([[1, 0], ["x", 1]], "Row 'rain' holds something"),
        ([[1, 0], [0.5, 0.49]], "Row 'rain' sums to 0.99"),
        ([[1, 0], [0, 0]], "absorbing"),
        ([[80, 20], [40, 60]], "percentages"),
        ([[8, 2], [4, 7]], "from_counts"),
        ({"sun": {"rain": 1}}, "'rain' has no row"),
        (pd.DataFrame(WEATHER, NAMES, ["sun", "snow"]), "no column for 'rain'; no row for 'snow'"),
        (np.eye(3), "2 names"),
        ([], "square"),
        (None, "square"),
    ],
)
def test_bad_matrices_name_the_cause(table, cause):
    with pytest.raises(StanchionError, match=cause):
        MarkovChain(table, NAMES)
