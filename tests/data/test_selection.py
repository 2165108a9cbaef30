import numpy as np
import pytest

import stanchion as st
from stanchion.data.labels import Labels
from stanchion.data.selection import select, select_elements

DRAWS = {"grid": np.arange(24).reshape(2, 3, 2, 2), "pair.1": np.zeros((2, 3)), "pair.2": np.ones((2, 3, 2))}
LABELS = Labels({"grid": ["site", None]}, {"site": ["a b", "1"]})


def test_an_element_goes_by_its_label_before_its_number():
    chosen = select(DRAWS, LABELS, ["grid[1,1]", "grid[1, 2]", "pair"])
    assert list(chosen) == ["grid[1,1]", "grid[a b,2]", "pair.1", "pair.2"]
    np.testing.assert_array_equal(chosen["grid[1,1]"], DRAWS["grid"][:, :, 1, 0])


def test_each_element_comes_once_and_can_be_found_in_other_draws():
    elements = select_elements(DRAWS, LABELS, ["pair.2[2]", "pair", "grid"], most=4)
    assert [element.name for element in elements] == ["pair.2[2]", "pair.1", "pair.2[1]", "grid[a b,1]"]
    np.testing.assert_array_equal(elements[-1].of({"grid": -DRAWS["grid"]}), -elements[-1].values)


@pytest.mark.parametrize(("names", "cause"), [("gird", "no variable"), ("grid[3,1]", "no element"), ([], "at least")])
def test_refusals(names, cause):
    with pytest.raises(st.StanchionError, match=cause):
        select(DRAWS, LABELS, names)
