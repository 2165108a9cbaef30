import numpy as np
import pytest

from stanchion.core.arguments import matched, number, numbers, whole_number
from stanchion.core.errors import InputError


@pytest.mark.parametrize(
    ("kind", "taken", "refused"),
    [
        ("finite", [-1, 0.5, np.float32(2)], [np.nan, np.inf, True, None, "1", 1j, [1]]),
        ("positive", [1e-300], [0, np.inf]),
        ("non-negative", [0], [-1e-300]),
        ("a count", [0, 3.0, True], [-1, 1.5]),
        ("between 0 and 1", [0.5], [0, 1]),
        ("from 0 to 1", [0, 1], [-0.1, 1.1]),
        ("at least 0 and below 1", [0, 0.99], [-0.1, 1]),
    ],
)
def test_each_kind_of_number(kind, taken, refused):
    for given in taken:
        assert repr(number("rate", given, kind)) == repr(float(given))
    for given in refused:
        with pytest.raises(InputError, match=r"^rate must be"):
            number("rate", given, kind)


def test_numbers_are_copied_and_the_first_bad_one_is_located():
    given = np.array([[1.0, 2], [-3, -4]])
    assert not np.shares_memory(numbers("counts", given, most_dims=2), given)
    with pytest.raises(InputError, match="a count, but is -3 at position 2, 1"):
        numbers("counts", given, "a count", most_dims=2)
    with pytest.raises(InputError, match=r"has shape \(2, 2\)"):
        numbers("counts", given)
    with pytest.raises(InputError, match="is nan at position 2"):
        numbers("counts", np.ma.array([1, 2], mask=[False, True]))


def test_one_number_matches_any_length():
    assert matched("trials", np.array(5), "successes", np.ones(2)).tolist() == [5, 5]
    with pytest.raises(InputError, match="trials has 3 values, but successes has 2"):
        matched("trials", np.ones(3), "successes", np.ones(2))


def test_whole_numbers():
    assert [repr(whole_number("draws", given, 1, 1000)) for given in (1, np.int8(7), 1e3)] == ["1", "7", "1000"]
    assert whole_number("steps", 10**100, 0) == 10**100
    for given in (0, 1001, 2.5, True, "3", None, np.inf):
        with pytest.raises(InputError, match="draws must be a whole number from 1 to 1,000"):
            whole_number("draws", given, 1, 1000)
