"""The declaration reader against stanc and under fuzzing, and the two engines against each other."""

import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from language.comparisons import compare_engines, compare_reader_with_stanc, fuzz_reader  # noqa: E402
from language.generated_programs import runnable_program  # noqa: E402

FIRST_SEED = 1000  # Past those that the tests use.


def study(title: str, check: Callable[[int], object], count: int) -> bool:
    failures = 0
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        try:
            check(seed)
        except Exception:
            failures += 1
            print(f"{title}, seed {seed}:\n{traceback.format_exc(-2)}", file=sys.stderr)
    print(f"| {title} | {count:,} | {failures} |", flush=True)
    return not failures


def main() -> bool:
    paths = [*(ROOT / "stan").glob("*.stan"), *(ROOT.parent / "shared").glob("*/**/*.stan")]
    texts = [path.read_text() for path in sorted(paths)] + [runnable_program(seed, 2)[0] for seed in range(5)]
    print("| Study | Programs | Failures |\n|---|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            study("Declarations equal stanc's", lambda seed: compare_reader_with_stanc(seed, Path(folder)), 500),
            study("Damaged programs raise only our errors", lambda seed: fuzz_reader(seed, texts), 20_000),
            study("Engines agree on layout and density", lambda seed: compare_engines(seed, 8), 4),
        ]
    return all(passed)


if __name__ == "__main__":
    sys.exit(not main())
