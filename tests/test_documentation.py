"""The examples in the README, the docs and examples/ run, and the links between pages lead somewhere."""

import re
import runpy

import pytest
from support import ROOT

import stanchion as st

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), namespace)
    assert "st" in namespace


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda example: example.name)
def test_example_runs_and_says_what_it_shows(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.strip()


def test_readme_shows_its_real_output(capsys):
    """A seed fixes the draws only on one machine, so numbers are compared loosely and words exactly."""
    text = (ROOT / "README.md").read_text()
    exec(BLOCK.search(text)[1], {})
    printed, shown = capsys.readouterr().out, re.search(r"^```text\n(.*?)^```", text, re.DOTALL | re.MULTILINE)[1]
    assert re.findall(r"[A-Za-z_]+", printed) == re.findall(r"[A-Za-z_]+", shown)
    printed_row, shown_row = (re.search(r"^pi +(.*)", part, re.MULTILINE)[1].split() for part in (printed, shown))
    assert list(map(float, printed_row[:5])) == pytest.approx(list(map(float, shown_row[:5])), abs=0.03)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_and_the_readme_leave_nothing_out():
    reference, readme = (ROOT / "docs/api.md").read_text(), (ROOT / "README.md").read_text()
    names = [*st.__all__, *(name for kind in (st.Model, st.Fit) for name in dir(kind) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_tour_of_the_source_names_files_and_functions_that_exist():
    text, source = (ROOT / "docs/architecture.md").read_text(), ROOT / "src/stanchion"
    paths = re.findall(r"`(\w[\w/]*\.py)`", text)
    assert len(paths) > 30 and [path for path in paths if not (source / path).exists()] == []
    placed = re.findall(r"`(\w+)`(?:,| in|) \(?`([\w/]+\.py)`", text)
    defined = {(name, path): re.search(rf"(def|class) {name}\b", (source / path).read_text()) for name, path in placed}
    assert len(placed) > 10 and [place for place, found in defined.items() if not found] == []
