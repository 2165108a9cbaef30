"""Studies over many seeds. Run them through scripts/validate; the exit status says whether all targets hold."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

STUDIES = ("posteriors", "hierarchies", "modes", "samplers", "crosscheck", "inputs", "differential")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/validate", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=STUDIES)
    failed = [study for study in parser.parse_args().only if not import_module(study).main()]
    sys.exit(f"Targets missed in: {', '.join(failed)}" if failed else 0)
