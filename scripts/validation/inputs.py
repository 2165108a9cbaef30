"""The parser against stanc and under fuzzing, and the two engines against each other."""

import random
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from language import comparisons  # noqa: E402
from language.generated_programs import program_of, random_expression, runnable_program  # noqa: E402

from stanchion.language.printer import printed  # noqa: E402
from stanchion.language.source import Source  # noqa: E402

FIRST_SEED = 1000  # Past those that the tests use.


def seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def study(title: str, check: Callable[[Any], object], cases: Sequence[Any]) -> bool:
    failures = 0
    for case in cases:
        try:
            check(case)
        except Exception:
            failures += 1
            print(f"{title}, {case}:\n{traceback.format_exc(-2)}", file=sys.stderr)
    print(f"| {title} | {len(cases):,} | {failures} |", flush=True)
    return not failures


def studies(folder: Path) -> bool:
    paths = sorted([*(ROOT / "stan").glob("*.stan"), *(ROOT.parent / "shared").glob("*/**/*.stan")])
    texts = [path.read_text() for path in paths] + [runnable_program(seed, 2)[0] for seed in range(5)]
    with_data = [path.parent for path in paths if path.with_name("data.json").exists()]

    def compare_program(path: Path) -> None:
        comparisons.compare_tree_with_stanc(text := Source.from_file(path).text, folder)
        comparisons.reprinted(text)

    def compare_expressions(seed: int) -> None:
        rng = random.Random(seed)
        comparisons.compare_tree_with_stanc(program_of(printed(random_expression(rng, 5)) for _ in range(100)), folder)

    def compare_density(case: Path) -> None:
        if not comparisons.compare_printed_density(case):
            print(f"The embedded engine cannot run {case.name}, so only its tree is compared.", file=sys.stderr)

    print("| Study | Programs | Failures |\n|---|---:|---:|")
    passed = [
        study("Trees of real programs equal stanc's", compare_program, paths),
        study("Trees of 100 random expressions equal stanc's", compare_expressions, seeds(100)),
        study("Printed programs have the same density and gradient", compare_density, with_data),
        study("Declarations equal stanc's", lambda n: comparisons.compare_reader_with_stanc(n, folder), seeds(500)),
        study("Damaged programs raise only our errors", lambda n: comparisons.fuzz_reader(n, texts), seeds(20_000)),
        study("Engines agree on layout and density", lambda n: comparisons.compare_engines(n, 8), seeds(4)),
    ]
    return all(passed)


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        return studies(Path(folder))


if __name__ == "__main__":
    sys.exit(not main())
