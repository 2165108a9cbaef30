from contextlib import suppress

import numpy as np
import pytest
from markov.chains import WEATHER
from numpy.testing import assert_allclose

from stanchion import MarkovChain, StanchionError, pagerank
from stanchion.core.tables import read_table


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "file.csv").write_bytes(text.encode(encoding))
        return tmp_path / "file.csv"

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        ",sun,rain\nsun,0.8,0.2\nrain,0.4,0.6\n",
        "Weather;;\r\n;;\r\nfrom;Rain;Sun\r\nsun;0,2;0,8\r\nrain;0,6;0,4\r\n",
        "sun\train\n80%\t20%\n40 %\t60 %",
        "sun,rain,from\n.8,.2,sun\n.4,.6,rain\n",
        "note,from,to,p\nx,sun,sun,.8\n,sun,rain,.2\n,rain,sun,.4\n,rain,rain,.6\n",
        "sun,4/5,1/5\nrain,2/5,3/5\n",
        '"sun" "rain"\n"sun" 0.8 0.2\n"rain" 0.4 0.6\n',
        ",sun,rain,Total\nsun,.8,.2,1\nrain,.4,.6,1\nTotal,1.2,.8,2\n\nSource: a diary\n",
        "to,from,p\nsun,sun,.8\nrain,sun,.2\nsun,rain,.4\nrain,rain,.6\n",
    ],
)
def test_transition_tables(saved, text, encoding):
    chain = MarkovChain(saved(text, encoding))
    assert chain.states.tolist() == ["sun", "rain"]
    assert_allclose(chain.matrix, WEATHER)


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ("8e-1 2e-1\n4e-1 6e-1\n", [0, 1]),
        (",1,2\n1,.8,.2\n2,.4,.6\n", [1, 2]),
        ("5,7\n.8,.2\n.4,.6\n", [5, 7]),
    ],
)
def test_numbers_as_names(saved, text, states):
    chain = MarkovChain(saved(text))
    assert chain.states.tolist() == states
    assert_allclose(chain.matrix, WEATHER)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a,a,b\nb,b,a\n", {}),
        ("a;a;b;;\n\nb;b;a;;\n", {}),
        ("a a b b a\n", {}),
        ("a\na\nb\nNA\nb\nb\na\n", {}),
        ("state\n1\n1\n2\n2\n1\n", {}),
        ("weather\na\na\nb\nb\na\n", {"states": ["a", "b"]}),
        ("Weather\na\na\nb\nb\na\n", {"column": "weather"}),
        ("id,s\n1,a\n2,b\n1,a\n2,b\n1,b\n2,a\n", {"column": "s", "by": "id"}),
    ],
)
def test_sequences(saved, text, options):
    assert MarkovChain.fit(saved(text), **options).counts.to_numpy().tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("text", ["a,b\nb,c\n", "Target;Source\nb;a\nc;b\n", "x,y,w\na,b,2\nb,c,5\n", "a b\nb c\n"])
def test_edges(saved, text):
    assert pagerank(saved(text)).to_dict() == pytest.approx(pagerank([("a", "b"), ("b", "c")]).to_dict())


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (MarkovChain, ",a,b\na,0.5,half\nb,1,0\n", "row 'a' has 'half'"),
        (MarkovChain, ",a,b\na,0.5,NA\nb,1,0\n", "Row 'a' has a missing"),
        (MarkovChain, ",a,b\na,0.5,0.5\n", "no row for 'b'"),
        (MarkovChain, "from,to,p\na,a,1\na,a,1\n", "twice"),
        (MarkovChain.fit, "weather\na\nb\na\n", "header"),
        (MarkovChain.fit, "a\nb\n\nb\na\n", "empty line"),
        (MarkovChain.fit, "ann,a,b\nbob,b,a\n", "row names"),
        (MarkovChain.fit, "sun,rain,sun,Rain.,sun", "both 'rain' and 'Rain.'"),
        (pagerank, "page,link\na,b\nb,c\n", "header or an edge"),
    ],
)
def test_doubtful_files_name_the_cause(saved, read, text, cause):
    with pytest.raises(StanchionError, match=cause):
        read(saved(text))


def test_scrambled_files_are_read_or_refused_but_never_crash(saved):
    rng = np.random.default_rng(0)
    parts = [
        "a",
        "b",
        "1",
        "0",
        "0.5",
        ",",
        ",",
        ";",
        "\n",
        "\n",
        "\n",
        '"',
        " ",
        "from,to",
        "Total",
        "# ",
        "%",
        "NA",
    ]
    read = 0
    for _ in range(400):
        path = saved("".join(rng.choice(parts, rng.integers(1, 14))))
        for reader in (read_table, MarkovChain, MarkovChain.from_counts, MarkovChain.fit, pagerank):
            with suppress(StanchionError):
                reader(path)
                read += 1
    assert read > 100
