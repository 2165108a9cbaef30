"""Programs with functions that are written in C++."""

import os

import pytest
from support import errors_off

import stanchion as st
from stanchion.core.errors import ProgramError, ToolchainError
from stanchion.engines.cmdstan.building import is_built
from stanchion.engines.cmdstan.headers import needs_header, with_header
from stanchion.engines.cmdstan.toolchain import Toolchain, require_toolchain
from stanchion.language.external import external_functions
from stanchion.language.program import read_program
from stanchion.language.source import Source

PROGRAM = "functions { real centre(); } parameters { real<lower=-50> x; } model { x ~ normal(centre(), 1); }"
HEADER = """#include <ostream>
#include "the value.hpp"
namespace shifted_model_namespace { inline double centre(std::ostream*) { return VALUE; } }
"""


def test_external_code_is_sampled_by_default_and_an_edit_means_another_build(tmp_path, monkeypatch):
    """One story, because each build is slow."""
    (folder := tmp_path / "my code #1").mkdir()
    (path := folder / "shifted.stan").write_text(PROGRAM)
    (header := folder / "centre.hpp").write_text(HEADER)
    (included := folder / "the value.hpp").write_text("#define VALUE 3\n")
    monkeypatch.setenv("CMDSTAN", str((toolchain := require_toolchain()).cmdstan))
    monkeypatch.setenv("STANCHION_CACHE", str(tmp_path / "cache"))
    with pytest.raises(ProgramError, match="definition"):
        st.Model(path, "cmdstan")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("USER_HEADER", "lost.hpp")
    with pytest.raises(ToolchainError, match=r"USER_HEADER is lost\.hpp"):
        st.Model(path, "cmdstan")
    monkeypatch.setenv("USER_HEADER", header.name)

    model = st.Model(path, "cmdstan")
    fit = model.sample(seed=1).extend(10)
    assert fit.diagnose().ok and fit.search["finite_maximum"] and not fit.repairs and errors_off(fit["x"], 3) < 4.5
    assert model.laplace(seed=1).mode["x"] == pytest.approx(3)
    assert "external C++" in st.crosscheck(fit).skipped["Metropolis"]

    for file in (header, included):
        text, before = file.read_text(), file.stat()
        file.write_text(text.replace("3", "7").replace("VALUE;", "-VALUE;"))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert not is_built(Source.from_file(path), toolchain)
        file.write_text(text)
        assert is_built(Source.from_file(path), toolchain)


def test_make_local_may_name_the_header(tmp_path, monkeypatch):
    monkeypatch.delenv("USER_HEADER", raising=False)
    toolchain, source = Toolchain(tmp_path), Source.from_text(PROGRAM, "program", ())
    assert not needs_header(source, toolchain)
    (tmp_path / "make").mkdir()
    (tmp_path / "make" / "local").write_text("STANCFLAGS += --allow-undefined\nUSER_HEADER = mine.hpp\n")
    assert needs_header(source, toolchain)
    assert with_header({}, source, toolchain, tmp_path).keys() == {"CXXFLAGS_PROGRAM"}


def test_a_forward_declaration_is_not_external_but_an_overload_may_be():
    text = "functions { real f(real a); real f(vector a); real f(real b) { return b; } }"
    (external,) = external_functions(read_program(Source.from_text(text, "program", ())))
    assert external.arguments[0].type.kind == "vector"
