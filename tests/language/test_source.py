import pytest
from support import COIN, ROOT

import stanchion as st
from stanchion.core.errors import LimitError, ProgramError
from stanchion.language.source import Source

CLEAN = (ROOT / "stan" / "beta_binomial.stan").read_text()
JAPANESE = "// 成功確率を推定するモデルです。事前分布はベータ分布を使います。表示\n"
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "full-width spaces": CLEAN.replace("  ", "\u3000").encode(),
    "no-break spaces": CLEAN.replace(" ", "\xa0").encode(),
    "no-break spaces in cp1252": CLEAN.replace("  ", "\xa0\xa0").encode("cp1252"),
    "zero-width spaces": CLEAN.replace(";", ";\u200b").encode(),
    "cp932": (JAPANESE + CLEAN.replace("  ", "\u3000")).encode("cp932"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_program_saved_untidily_gives_the_clean_draws(saved, tmp_path):
    (path := tmp_path / "model.stan").write_bytes(SAVED[saved])
    fits = [model.sample(COIN, seed=1) for model in (st.Model(path, "embedded"), st.Model.from_code(CLEAN, "embedded"))]
    assert (fits[0]["pi"] == fits[1]["pi"]).all()


@pytest.mark.parametrize(
    ("line", "modern"),
    [
        ("int y[2];", "array[2] int y;"),
        ("real<lower=0> y[2, 3];", "array[2, 3] real<lower=0> y;"),
        ("vector[2] y[3];", "array[3] vector[2] y;"),
        ("x <- 1;", "x = 1;"),
        ("# the prior", "// the prior"),
        ("x = fabs(x);", "x = abs(x);"),
    ],
)
def test_old_syntax_is_shown_with_its_modern_spelling(line, modern, engine):
    with pytest.raises(ProgramError) as caught:
        st.Model.from_code(f"transformed data {{\nreal x;\n{line}\n}}", engine)
    message = str(caught.value)
    assert "line 3" in message and line in message and modern in message
    assert len(message.splitlines()) < 8


def test_an_error_cites_the_users_own_file_and_line(tmp_path, engine):
    (folder := tmp_path / "my models (1)").mkdir()
    (folder / "モデル.stan").write_text('parameters { real x; }\n#include "a+b.stan"\nmodel {\n x ~ normal(0, 1)\n}')
    (folder / "a+b.stan").write_text("transformed parameters {\n real y = unheard_of;\n}")
    with pytest.raises(ProgramError, match=r"^モデル.stan, line [45]"):
        st.Model(folder / "モデル.stan", engine)
    (folder / "モデル.stan").write_text('parameters { real x; }\n#include "a+b.stan"\n')
    with pytest.raises(ProgramError, match=r"(?s)^a\+b.stan, line 2: .*unheard_of"):
        st.Model(folder / "モデル.stan", engine)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("model { target += \N{MINUS SIGN}1; }", "MINUS SIGN"),
        ("model { }\n\0generated quantities { }", "line 2.*not text"),
        ("#include nowhere.stan", "line 1: cannot find"),
        ("#include " + "x" * 5000, "cannot find"),
        ("model { /* never closed", "line 1"),
    ],
)
def test_what_is_not_a_program_is_named(text, complaint):
    with pytest.raises(ProgramError, match=complaint):
        st.Model.from_code(text, "embedded")


def test_includes_that_loop_nest_or_multiply_are_refused(tmp_path):
    (tmp_path / "self.stan").write_text("#include self.stan")
    with pytest.raises(ProgramError, match="includes itself"):
        Source.from_file(tmp_path / "self.stan")
    for level in range(40):
        (tmp_path / f"deep{level}.stan").write_text(f"#include deep{level + 1}.stan")
        (tmp_path / f"wide{level}.stan").write_text(f"#include wide{level + 1}.stan\n" * 9 * (level < 20))
    with pytest.raises(LimitError, match="32 levels"):
        Source.from_file(tmp_path / "deep0.stan")
    with pytest.raises(LimitError, match="2 MB"):
        Source.from_file(tmp_path / "wide0.stan")


def test_a_mistake_in_a_line_of_any_length_is_placed():
    # At some of these lengths, the message is cut short just before its reason.
    for length in range(3950, 4050):
        with pytest.raises(st.StanchionError, match="program, line 1: "):
            st.Model.from_code("model {" + " " * length + "real; }", "embedded")
