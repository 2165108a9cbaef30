import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from support import COUNTY_MODEL, county_table

from stanchion.core.errors import InputError, LimitError
from stanchion.data.binding import bind
from stanchion.language.program import read_program
from stanchion.language.source import Source


def bound(declarations, data, rest="", **options):
    text = declarations if "data {" in declarations else f"data {{ {declarations} }} {rest}"
    return bind(read_program(Source.from_text(text, "model.stan", ())), data, **options)


def values(*arguments, **options):
    return {name: np.asarray(value).tolist() for name, value in bound(*arguments, **options).values.items()}


@pytest.mark.parametrize(
    ("declared", "given", "wanted"),
    [
        ("int", np.int8(3), 3),
        ("int", np.float32(3), 3),
        ("int", True, 1),
        ("int", [3], 3),
        ("int", -(2**31), -(2**31)),
        ("real", np.array(3), 3.0),
        ("real", Decimal("0.1"), 0.1),
        ("real", "-Inf", -np.inf),
        ("array[2] int", [1.0, 2.0], [1, 2]),
        ("array[2] int", range(1, 3), [1, 2]),
        ("array[2] int", (1, 2), [1, 2]),
        ("array[2] int", iter([1, 2]), [1, 2]),
        ("array[2] int", {"a": 1, "b": 2}.values(), [1, 2]),
        ("array[2] int", np.array([1, 2], np.uint64), [1, 2]),
        ("array[2] int", pd.Series([True, False], dtype="boolean"), [1, 0]),
        ("array[2] int", pd.Series([1, 2], dtype="Int64"), [1, 2]),
        ("array[2] int<lower=0, upper=1>", pd.Categorical([1, 0]), [1, 0]),
        ("vector[2]", pd.Series([1, 2.5], dtype=object, index=[7, 3]), [1.0, 2.5]),
        ("vector[2]", [np.inf, 1], [np.inf, 1.0]),
        ("vector[1]", 2, [2.0]),
        ("vector[0]", [], []),
        ("matrix[2, 2]", pd.DataFrame({"a": [1, 2], "b": [True, False]}), [[1.0, 1.0], [2.0, 0.0]]),
        ("matrix[2, 2]", np.asfortranarray([[1, 2], [3, 4]]), [[1.0, 2.0], [3.0, 4.0]]),
        ("matrix[2, 2]", scipy.sparse.eye_array(2), [[1.0, 0.0], [0.0, 1.0]]),
        ("array[2] vector[1]", pd.Series([[1], [2]]), [[1.0], [2.0]]),
        ("complex", [1, 2], 1 + 2j),
    ],
)
def test_values_are_converted_by_the_declared_type(declared, given, wanted):
    data = bound(f"{declared} v;", {"v": given})
    assert repr(data.values["v"].tolist()) == repr(wanted)
    assert list(json.loads(data.json)) == ["v"]


@pytest.mark.parametrize("empty", [np.empty((0, 3)), [], pd.DataFrame(columns=["a", "b", "c"])])
def test_an_empty_matrix_keeps_its_width(empty):
    assert bound("int N; int K; matrix[N, K] X;", {"K": 3, "X": empty}).values["X"].shape == (0, 3)


def test_an_array_without_elements_may_be_left_out():
    assert values("int M; vector[M] x;", {"M": 0}) == {"M": 0, "x": []}


@pytest.mark.parametrize(
    ("declared", "given", "complaint"),
    [
        ("array[2] int", [1, 1.5], r"v\[2\] is 1.5, but an int"),
        ("array[2] int", [1, 2**40], r"v\[2\] is 1099511627776, outside"),
        ("array[2] int", [1, 10**400], r"v\[2\] .* outside"),
        ("int", 2**31, "outside"),
        ("int", -(2**63), "outside"),
        ("int", np.inf, "outside"),
        ("matrix<upper=1>[2, 2]", [[0, 2], [0, 0]], r"v\[1,2\] is 2.0, beyond its bound upper=1"),
        ("array[2] int<lower=1>", [1, 0], r"v\[2\] is 0, .*Stan counts from 1"),
        ("matrix[2, 3]", np.ones((3, 2)), r"shape \(3, 2\).*\(2, 3\).*transposed"),
        ("matrix[2, 3]", np.ones(6), r"shape \(6,\).*\(2, 3\)"),
        ("matrix[2, 3]", [], r"shape \(0,\).*\(2, 3\)"),
        ("vector[2]", np.ones((2, 1)), r"shape \(2, 1\).*\(2,\)"),
        ("real", [1, 2], "one number"),
        ("vector[-1]", [], "negative"),
        ("matrix[2, 2]", [[1, 2], [3]], "ragged"),
        ("vector[2]", pd.to_datetime(["2020-01-01", "2020-01-02"]), "v holds dates"),
        ("vector[1]", pd.Series(pd.to_datetime(["2020-01-01"], utc=True)), r"v\[1\] is a Timestamp"),
        ("array[1] int", [datetime.date(2020, 1, 1)], r"v\[1\] is a date"),
        ("vector[2]", [1, "2"], r"v\[2\] is text"),
        ("array[2] int", ["a", "b"], r"v\[1\] is text"),
        ("vector[2]", [1, 2j], "complex"),
        ("vector[2]", {1.5, 2.5}, "no order"),
        ("vector[3]", [np.nan, 1, None], "v is missing .* rows 1, 3"),
        ("array[2] int", pd.Series([True, pd.NA], dtype="boolean"), "v is missing .* row 2"),
        ("vector[2]", np.ma.masked_equal([1, -999], -999), "v is missing .* row 2"),
        ("real", None, "v is missing"),
        ("tuple(int, real)", (1,), "tuple of 2"),
        ("array[1] tuple(int, real)", [(1.5, 1)], r"v\[1\].1 is 1.5"),
    ],
)
def test_a_wrong_value_is_named_with_its_place(declared, given, complaint):
    with pytest.raises(InputError, match=complaint):
        bound(f"{declared} v;", {"v": given})


def test_nan_passes_only_on_request_and_never_as_an_int():
    assert np.isnan(bound("vector[1] v;", {"v": [None]}, allow_nan=True).values["v"]).all()
    with pytest.raises(InputError, match="missing"):
        bound("array[1] int v;", {"v": [None]}, allow_nan=True)


def test_one_error_lists_all_that_is_missing():
    with pytest.raises(InputError, match=r"lack N \(found 'n'\), y, sigma \(found 'sigm'\)"):
        bound("int N; vector[N] x; vector[N] y; real sigma;", {"n": 1, "x": [1], "sigm": 1})


@pytest.mark.parametrize(
    "huge", [range(10**9), np.broadcast_to(1.0, 10**9), [[0] * 10**5] * 10**5, scipy.sparse.eye_array(10**5)]
)
def test_data_past_the_limit_are_refused_without_being_copied(huge):
    with pytest.raises(LimitError, match="limit"):
        bound("int N; vector[N] v;", {"v": huge})


def test_sizes_follow_from_shapes():
    declarations = "int N; int K; int T; vector[N * K] flat; vector[K] w; vector[2 * T + 1] z;"
    found = values(declarations, {"flat": np.ones(6), "w": np.ones(2), "z": np.ones(9)})
    assert (found["N"], found["K"], found["T"]) == (3, 2, 4)
    with pytest.raises(InputError, match="lack N"):
        bound("int N; vector[N %/% 2] v;", {"v": [1, 2]})


def test_columns_bind_by_name_whatever_their_order_case_or_padding():
    table = pd.DataFrame({"X2": [3, 4], " Log Dose ": [7, 8], "X1": [1, 2], "n": [5, 5], "scale": [2, 2]})
    found = values("int N; int K; matrix[N, K] X; vector[N] log_dose; real scale; real c;", table, constants={"c": 1})
    assert found == {"N": 2, "K": 2, "X": [[1, 3], [2, 4]], "log_dose": [7, 8], "scale": 2, "c": 1}


CSV = "county,x,y\n東京都,1.5,2\n大阪府,-0.25,3\n北海道,0.5,4\n"
SAVED = {
    "semicolons": CSV.replace(",", ";").replace(".", ",").encode(),
    "tabs": CSV.replace(",", "\t").encode(),
    "title": ("Survey of 2020\n\n" + CSV).encode(),
    "empty rows": CSV.replace("3\n", "3\n,,\n\n").encode(),
    "headers": CSV.replace("county,x,y", " County , X ,Y ").encode(),
    "byte-order mark": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "cp932": CSV.encode("cp932"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_csv_file_saved_untidily_gives_the_clean_data(saved, tmp_path):
    (path := tmp_path / "data.csv").write_bytes(SAVED[saved])
    data = bound(COUNTY_MODEL, path)
    assert json.loads(data.json) == {"N": 3, "J": 3, "county": [3, 2, 1], "x": [1.5, -0.25, 0.5], "y": [2, 3, 4]}
    assert data.labels.coords["county"] == ["北海道", "大阪府", "東京都"]


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.json", '{"v": 1, "v": 2}', "duplicate"),
        ("a.json", '{"v": 1,', "not valid JSON.*line 1"),
        ("a.json", "[1]", "one JSON object"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.csv", "", "empty"),
        ("a.csv", "v;w\n1.234;1\n", "could be 1.234 or 1234"),
        ("a.xlsx", "", "only JSON and CSV"),
    ],
    ids=lambda value: value[:12],
)
def test_an_unreadable_file_is_named_with_the_cause(name, content, complaint, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=complaint):
        bound("real v;", tmp_path / name)


GROUPS = "int N; int J; array[N] int<lower=1, upper=J> g; vector[J] u;"
LEVELS = "parameters { vector[J] level; } model { level[g] ~ normal(u[g], 1); }"
U = {"b": 2.0, "c": 3.0, "a": 1.0}
ROWS = pd.DataFrame({"g": ["c", "a", "b", "a"]})


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (ROWS, {"constants": {"u": U}}),
        (ROWS, {"constants": {"u": pd.Series(U | {"unused": 9})}}),
        (ROWS, {"constants": pd.DataFrame({"G": list(U), "u": list(U.values())})}),
        (ROWS, {"constants": pd.DataFrame({"u": U})}),
        (ROWS.assign(u=[3, 1, 2, 1]), {}),
        (ROWS.assign(u=[3, 1, 2, None]).set_index("g"), {}),
        (ROWS, {"constants": {"u": [2, 3, 1]}, "coords": {"g": list(U)}}),
        (ROWS, {"constants": {"u": U}, "coords": {"J": ["c", "b", "a"]}}),
        (ROWS, {"constants": {"u": U}, "coords": {"place": ["c", "b", "a"]}, "dims": {"level": "place"}}),
        (ROWS.astype(pd.CategoricalDtype(list(U))), {"constants": {"u": [2, 3, 1]}}),
        (pd.DataFrame({"g": [2, 3, 1, 3]}), {"constants": {"u": U}}),
        (pd.DataFrame({"g": [1, 2, 3, 2]}), {"constants": {"u": U}, "coords": {"J": ["c", "a", "b"]}}),
    ],
)
def test_each_group_keeps_its_own_value_and_label(data, options):
    data = bound(GROUPS, data, LEVELS, **options)
    labels, g = np.array(data.labels.along("level", (3,))[0]), data.values["g"] - 1
    assert labels[g].tolist() == ["c", "a", "b", "a"]
    assert data.values["u"][g].tolist() == [3, 1, 2, 1]


@pytest.mark.parametrize(
    ("data", "constants"),
    [
        (pd.DataFrame({"g": [3, 1, 2, 1], "u": [3, 1, 2, 1]}), None),
        (pd.DataFrame({"g": [3, 1, 2, 1]}), pd.DataFrame({"g": [2, 3, 1], "u": [2, 3, 1]})),
        (pd.DataFrame({"g": [3, 1, 2, 1]}), {"u": {2: 2, 3: 3, 1: 1}}),
        (pd.DataFrame({"g": pd.Categorical([30, 10, 20, 10])}), {"u": pd.Series({20: 2, 30: 3, 10: 1})}),
    ],
)
def test_numbered_groups_keep_their_own_values_too(data, constants):
    assert values(GROUPS, data, LEVELS, constants=constants) == {"N": 4, "J": 3, "g": [3, 1, 2, 1], "u": [1, 2, 3]}


@pytest.mark.parametrize(
    ("data", "options", "complaint"),
    [
        (ROWS, {"constants": {"u": [1, 2, 3]}}, "does not say which is whose"),
        (ROWS, {"constants": {"u": {"a": 1, "b": 2}}}, "no value for these labels of g: c"),
        (ROWS, {"constants": {"u": pd.Series([1, 2, 3, 4], list("abca"))}}, "several values for one label"),
        (ROWS.assign(u=[3, 1, 2, 5]), {}, "varies within 'a'"),
        (ROWS, {"constants": {"u": U, "J": 4}}, "J is 4, but g has 3 labels"),
        (ROWS, {"constants": {"u": U}, "coords": {"g": ["a", "b"]}}, "unknown labels: 'c'"),
        (ROWS, {"constants": {"u": U}, "coords": {"gg": list(U)}}, "no dimension 'gg'"),
        (ROWS, {"constants": {"u": U}, "dims": {"levle": "g"}}, "Did you mean 'level'"),
        (ROWS, {"constants": {"u": U}, "coords": {"g": list(U), "p": list("abc")}, "dims": {"level": "p"}}, "order"),
        (ROWS, {"constants": {"u": U}, "coords": {"g": set(U)}}, "must be a list"),
        (pd.DataFrame({"g": ["a", None, "b"]}), {"constants": {"u": U}}, "g is missing .* row 2"),
        (pd.DataFrame({"g": ["Lake", "LAKE."], "u": 1}), {}, "'Lake' and 'LAKE.', which look like one"),
        (pd.DataFrame({"g": [np.nan, np.nan]}), {}, "g is missing .* rows 1, 2"),
        (pd.DataFrame({"g": [1, 3], "u": [1, 3]}), {}, "no value for the g 2"),
        (pd.DataFrame({"g": [0, 1], "u": [1, 3]}), {}, "Stan counts from 1"),
    ],
)
def test_a_doubtful_labelling_is_refused(data, options, complaint):
    with pytest.raises(InputError, match=complaint):
        bound(GROUPS, data, LEVELS, **options)


def test_nested_groups_in_one_table():
    declarations = (
        "int N; int J; int S; array[N] int<lower=1, upper=J> g; array[J] int<lower=1, upper=S> s; vector[S] w;"
    )
    found = values(declarations, ROWS.assign(s=list("xyxy"), w=[5, 6, 5, 6]))
    assert found == {"N": 4, "J": 3, "S": 2, "g": [3, 1, 2, 1], "s": [2, 1, 1], "w": [5, 6]}


def test_two_columns_that_count_the_same_things_share_their_labels():
    table = pd.DataFrame({"home": pd.Categorical(["z", "y"], ["z", "y"]), "away": ["x", "z"]})
    declarations = "int N; int T; array[N] int home; array[N] int away; int<lower=1, upper=T> pivot;"
    rest = "parameters { vector[T] skill; } model { skill[home] ~ normal(skill[away], 1); }"
    data = bound(declarations, table, rest, constants={"pivot": "x"})
    assert json.loads(data.json) == {"N": 2, "T": 3, "home": [1, 2], "away": [3, 1], "pivot": 3}
    assert data.labels.along("skill", (3,)) == [["z", "y", "x"]]


def test_sharing_a_literal_size_shares_no_labels():
    declarations = "int N; array[N] int<lower=1, upper=2> sex; array[N] int<lower=1, upper=2> arm; vector[2] prior;"
    rest = "parameters { vector[2] a; vector[2] b; vector[2] c; } model { a[sex] ~ normal(b[arm], 1); }"
    table = pd.DataFrame({"sex": ["m", "f"], "arm": ["drug", "placebo"]})
    data = bound(declarations, table, rest, constants={"prior": [0, 1]})
    assert [data.labels.along(name, (2,))[0] for name in "abc"] == [["f", "m"], ["drug", "placebo"], None]


@pytest.mark.parametrize(
    "use", ["k ~ ordered_logistic(rep_vector(b, N), c);", "for (n in 1:N) target += b * k[n];", "c[k] ~ std_normal();"]
)
def test_text_is_not_given_an_order_that_the_model_would_use(use):
    declarations, table = "int N; array[N] int<lower=1, upper=3> k;", pd.DataFrame({"k": ["low", "high", "mid"]})
    rest = f"parameters {{ real b; ordered[3] c; }} model {{ {use} }}"
    with pytest.raises(InputError, match="order matters"):
        bound(declarations, table, rest)
    assert values(declarations, table, rest, coords={"k": ["low", "mid", "high"]})["k"] == [1, 3, 2]


def test_a_stray_word_among_counts_is_not_taken_for_a_label():
    with pytest.raises(InputError, match=r"k\[.\] is text"):
        bound("int N; array[N] int n; array[N] int<upper=n> k;", pd.DataFrame({"n": [5, 5], "k": ["3", "n.a."]}))


def test_identifiers_are_not_taken_for_group_numbers():
    with pytest.raises(InputError, match="run up to 27,171"):
        bound(COUNTY_MODEL, county_table(2).assign(county=[27001, 27171]))


def test_series_are_matched_by_their_labels_of_text():
    declarations = "int J; vector[J] y; vector[J] sd; matrix[J, J] W;"
    given = {
        "y": pd.Series({"b": 2, "a": 1}),
        "sd": {"a": 10, "b": 20},
        "W": pd.DataFrame({"a": {"a": 1, "b": 3}, "b": 0}),
    }
    assert values(declarations, given) == {"J": 2, "y": [2, 1], "sd": [20, 10], "W": [[0, 3], [0, 1]]}
    assert values(declarations, given, coords={"J": ["a", "b"]})["y"] == [1, 2]
    renamed = bound(declarations, given, coords={"J": ["Bee", "Ay"]})
    assert renamed.labels.along("sd", (2,)) == [["Bee", "Ay"]] and renamed.values["sd"].tolist() == [20, 10]
    with pytest.raises(InputError, match="beyond the labels of J: c"):
        bound(declarations, given | {"sd": {"a": 1, "b": 2, "c": 3}})


@pytest.mark.parametrize("declarations", ["int<lower=1> N; vector[N] y;", "vector[3] y;", "real y;"])
def test_a_table_with_no_rows_is_called_that(declarations):
    with pytest.raises(InputError, match=r"^The table has no rows"):
        bound(declarations, pd.DataFrame({"y": []}))


def test_a_program_may_allow_a_table_with_no_rows():
    assert values("int<lower=0> N; vector[N] y;", pd.DataFrame({"y": []})) == {"N": 0, "y": []}
