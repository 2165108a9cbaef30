import numpy as np
import pandas as pd
import pytest

from stanchion import StanchionError
from stanchion.core.tables import read_table

CLEAN = "county,n,radon\nSão Paulo,1200,1.25\nAitkin,3,-0.5\n"
EXPECTED = {"county": ["São Paulo", "Aitkin"], "n": [1200, 3], "radon": [1.25, -0.5]}


@pytest.fixture
def read(tmp_path):
    def save_and_read(text, encoding="utf-8"):
        (tmp_path / "data.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "data.csv")

    return save_and_read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.replace("ã", "a\N{COMBINING TILDE}"),
        CLEAN.replace("1.25", "１．２５"),
        CLEAN.replace("-0.5", "(0.5)"),
        CLEAN.replace("-0.5", "0.5-"),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace("Aitkin", ",,\nAitkin"),
        "county;n;radon\nSão Paulo;1.200;1,25\nAitkin;3;-0,5\n",
        "sep=|\n" + CLEAN.replace(",", "|"),
        "Radon survey,,\n\n" + CLEAN,
        "Exported,by,us\n\n" + CLEAN,
        "# one, two, three\n# four\n" + CLEAN,
        "# " + CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN + "Total,1203,0.75\n",
        CLEAN + "\nSource: a survey\n",
    ],
)
def test_untidy_files_give_the_clean_table(read, text):
    pd.testing.assert_frame_equal(read(text), pd.DataFrame(EXPECTED))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert read(CLEAN, encoding).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\n1.5\n2\n", {"y": [1.5, 2]}),
        ("Report\n\ny\n1.5\n2\n", {"y": [1.5, 2]}),
        ("y\n1\n\n2\n\n", {"y": [1, np.nan, 2]}),
        ("N,rate\n10,0.5", {"N": [10], "rate": [0.5]}),
        ("N;rate\n10;0,5", {"N": [10], "rate": [0.5]}),
        ("x,y\n", {"x": [], "y": []}),
        ("x,y\nTRUE,#DIV/0!\nfalse,2\n", {"x": [1, 0], "y": [np.nan, 2]}),
        ("x,y\na,1,2\nb,3,4\n", {"column 1": ["a", "b"], "x": [1, 3], "y": [2, 4]}),
        ("day,y\n2020-01-02,1\n2020-01-03,1_0\n", {"day": ["2020-01-02", "2020-01-03"], "y": ["1", "1_0"]}),
        ("x,y\n1,1\n2,2\n3,3\n", {"x": [1, 2, 3], "y": [1, 2, 3]}),
    ],
)
def test_small_tables(read, text, expected):
    np.testing.assert_equal(read(text).to_dict("list"), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\n", "empty"),
        ("1e3,2\n3,4\n", "not column names"),
        ("y\n1,5\n2,5\n", "decimal marks"),
        ("x,x\n1,2\n", "more than one column"),
        ("x;y\n1.200;3\n", "could be 1.2 or 1200"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "row 3 has 3 cells"),
        ("x,y\ncm,kg\n1,2\n", "remove units"),
        ('x,y\n1,"a\n2,b\n', "never closed"),
        (CLEAN.replace("Ait", "Ait\0"), "NUL"),
        (CLEAN + "Total,7,7\n", "looks like totals"),
        (CLEAN + ",1203,0.75\n", "looks like totals"),
    ],
)
def test_doubtful_files_name_the_cause(read, text, cause):
    with pytest.raises(StanchionError, match=cause):
        read(text)


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (";", ","), ("\t", "."), ("\t", ",")])
def test_random_tables_round_trip_exactly(read, delimiter, decimal):
    rng = np.random.default_rng(0)
    for rows in (1, 2, 5, 3000):
        table = pd.DataFrame(
            {
                "label": rng.choice(["a b", "c,d", 'e"f', "g;h", "=1+1"], rows),
                "count": rng.integers(-5000, 5000, rows),
                "value": rng.normal(size=rows) * 10.0 ** rng.integers(-9, 9, rows),
            }
        )
        pd.testing.assert_frame_equal(
            read(table.to_csv(index=False, sep=delimiter, decimal=decimal)), table, check_exact=True
        )
