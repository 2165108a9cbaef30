"""Time Stanchion beside its peers. Run it through scripts/benchmark, on an idle machine."""

import argparse
import contextlib
import io
import sys
import tempfile
from importlib import import_module
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

DOCS = Path(__file__).resolve().parents[2] / "docs"
END = "<!-- end -->"
TOPICS = ("sampling", "waiting", "scaling", "samplers", "markov")


def printed_by(function: object, *arguments: object) -> tuple[str, object]:
    with contextlib.redirect_stdout(io.StringIO()) as text:
        result = function(*arguments)
    print(text.getvalue(), flush=True)
    return text.getvalue(), result


def sampling_tables(folder: Path | None, write: bool) -> dict[str, str]:
    import sampling
    from simulated import SETS, write_cases

    tables, scores = {}, {}
    if folder:
        tables["folder"], scores["posteriordb cases"] = printed_by(sampling.main, folder)
    for kind in SETS:
        with tempfile.TemporaryDirectory() as scratch:
            tables[kind], scores[f"Simulated, {kind}"] = printed_by(sampling.main, write_cases(kind, Path(scratch)))
    if write and folder:
        sampling.chart(scores, DOCS / "images" / "benchmark.png")
    return tables


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="cases to time besides the simulated ones")
    parser.add_argument("--only", nargs="+", choices=TOPICS, default=TOPICS)
    parser.add_argument("--write", action="store_true", help="put the tables and the chart in docs/performance.md")
    options = parser.parse_args()
    if options.folder and not any(options.folder.glob("*/model.stan")):
        parser.error(f"{options.folder} holds no folders with a model.stan")
    for topic in options.only:
        if topic == "sampling":
            tables = sampling_tables(options.folder and options.folder.resolve(), options.write)
        else:
            tables = {topic: printed_by(import_module(topic).main)[0]}
        for name, text in tables.items() if options.write else ():
            page = DOCS / "performance.md"
            before, opening, rest = page.read_text().partition(f"<!-- {name} -->\n")
            page.write_text(f"{before}{opening}\n{text.strip()}\n\n{rest[rest.index(END) :]}")


if __name__ == "__main__":
    main()
