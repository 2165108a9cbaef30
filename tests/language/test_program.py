import pickle

import numpy as np
import pytest
from language.comparisons import compare_reader_with_stanc, parsed, read, reprinted

from stanchion.language import hierarchy, indexing, loops, rewriting
from stanchion.language.rows.changes import Changes
from stanchion.language.rows.summaries import Summaries

DEEP = {
    "sum": "target += " + " + ".join(["a"] * 5000) + ";",
    "power": "target += " + " ^ ".join(["a"] * 2000) + ";",
    "else if": " else ".join(f"if (a > {i}) target += a;" for i in range(1000)),
    "ternary": "target += " + "a ? a : " * 2000 + "a;",
    "parentheses": "a ~ normal(0, " + "(" * 2000 + "s" + ")" * 2000 + ");",
    "calls": "target += " + "-sin(" * 2000 + "a" + ")" * 2000 + ";",
    "indices": "target += a * " + "g[" * 2000 + "1" + "]" * 2000 + ";",
    "braces": "{" * 5000 + "target += a;" + "}" * 5000,
    "loops": "".join(f"for (i{i} in 1:1) " for i in range(1200)) + "target += a;",
    "tuples": "tuple(real, " * 2000 + "real" + ")" * 2000 + " t; target += a;",
}


@pytest.mark.parametrize("seed", range(25))
def test_declarations_are_those_that_stanc_finds(seed, tmp_path):
    compare_reader_with_stanc(seed, tmp_path)


@pytest.mark.parametrize("model", DEEP.values(), ids=DEEP)
def test_deep_nesting_is_read_without_recursion(model):
    text = f"data {{ int N; array[N] int g; }} parameters {{ real a; real s; }} model {{ {model} }}"
    program, known = read(text), {"N": np.array(1), "g": np.array([1])}
    assert program.names("data") == ["N", "g"]
    assert hash(parsed(reprinted(text)).blocks[-1]) == hash(program.blocks["model"])
    assert "a" in program.fitted
    assert loops.longest_loop(program, known, branching=True).iterations <= 1
    assert not indexing.needs_order(program, "N")
    assert not Summaries(program, Changes(program, ["g", "N"], ["N"])).frozen
    assert rewriting.transforms_only(hierarchy.non_centred(program, ["a"])).names("data") == ["N", "g"]
    assert pickle.loads(pickle.dumps(program)).source == program.source
