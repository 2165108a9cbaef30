"""CmdStan's evaluation of cases. Answers are kept on disk by content, and the cases without one are built in packs."""

import hashlib
import json
import math
import pickle
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from differential.case import POINT_COUNT, SEED, SHARED_DATA, SHARED_POINTS, Case, Evaluation, stopped
from differential.packing import mark, packed
from stanchion.core.arrays import Array
from stanchion.engines.cmdstan.cache import cache_folder, private, scratch_folder
from stanchion.engines.cmdstan.toolchain import require_toolchain
from stanchion.language.program import PARAMETERS
from stanchion.language.rewriting import COPY_PREFIX

PACK_SIZE, PACK_SIZE_WITH_PARAMETERS = 200, 30
RUN_SECONDS = 60
# The last three change no result, and shorten the compiling and linking of very long functions.
UNOPTIMISED = "-O0 -U_FORTIFY_SOURCE -w -fstack-reuse=none -fno-stack-protector -fno-function-sections"
PLAIN_DENSITY = re.compile(
    r"(// Base log prob.*?nullptr\) const \{).*?(  // Reverse mode autodiff log prob)", re.DOTALL
)
UNBUILT, CRASHED = "CmdStan cannot build it", "status -"


@cache
def _folder() -> Path:
    shared = f"{require_toolchain().identity()} {SHARED_DATA} {SHARED_POINTS.tolist()}"
    return private(cache_folder() / "differential" / hashlib.sha256(shared.encode()).hexdigest()[:16])


def _file(case: Case) -> Path:
    content = repr(replace(case, family="", name="", tolerance=0, excuse=""))
    return _folder() / hashlib.sha256(content.encode()).hexdigest()[:32]


def _code(case: Case) -> str:
    """Cases that differ only in the values of their data are compiled once."""
    data = case.data if case.parameters else {name: kind for name, (kind, _) in case.data.items()}
    return repr(replace(case, family="", name="", tolerance=0, excuse="", data=data))


def known(case: Case) -> Evaluation | None:
    return Evaluation(*pickle.loads(file.read_bytes())) if (file := _file(case)).exists() else None


def _keep(case: Case, evaluation: Evaluation) -> None:
    partial = _file(case).with_suffix(".partial")
    partial.write_bytes(pickle.dumps(tuple(evaluation)))
    partial.replace(_file(case))


def evaluate(cases: Sequence[Case]) -> None:
    """Make every case `known`."""
    alike: dict[str, list[Case]] = {}
    for case in {file: case for case in cases if not (file := _file(case)).exists()}.values():
        alike.setdefault(_code(case), []).append(case)
    by_size: dict[int, list[list[Case]]] = {}
    for group in alike.values():
        by_size.setdefault(_pack_size(group[0]), []).append(group)
    for size, groups in by_size.items():
        for pack in batched(groups, math.ceil(len(groups) / math.ceil(len(groups) / size))):
            _evaluate_pack(pack)


def _pack_size(case: Case) -> int:
    """Transformed data always run where a case has its own parameters, and would use up another's random numbers."""
    if not case.parameters:
        return PACK_SIZE
    return 1 if case.program().has_random_data else PACK_SIZE_WITH_PARAMETERS


class PackError(Exception):
    """The pack as a whole failed. `culprits` are the numbers of the cases to blame, as far as they are known."""

    def __init__(self, message: str, culprits: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.culprits = set(culprits)


def _evaluate_pack(groups: Sequence[list[Case]]) -> None:
    """If the pack fails, its culprits are set aside, or else its halves are tried."""
    numbered = dict(enumerate(groups, 1))
    try:
        with scratch_folder() as folder:
            pack = Pack([group[0] for group in groups], Path(folder))
            for number, group in numbered.items():
                for case in group:
                    _keep(case, pack.evaluation(number, case))
    except PackError as error:
        if not error.culprits and len(groups) > 1:
            for half in batched(groups, (len(groups) + 1) // 2):
                _evaluate_pack(half)
            return
        for number in error.culprits or [1]:
            for case in numbered.pop(number):
                _keep(case, stopped(f"{UNBUILT}: {error}"))
        if numbered:
            _evaluate_pack(list(numbered.values()))


def _make(*arguments: object, flags: str = "") -> subprocess.CompletedProcess[str]:
    toolchain = require_toolchain()
    environment = toolchain.build_environment() | {"CXXFLAGS_PROGRAM": flags}
    command = [toolchain.make(environment), "--silent", *map(str, arguments)]
    return subprocess.run(command, cwd=toolchain.cmdstan, env=environment, capture_output=True, text=True)


def _flags() -> str:
    """CmdStan's precompiled header serves only optimised builds, so a second one is made."""
    header = _folder() / "header.hpp"
    with FileLock(_folder() / "lock"):
        if not header.exists():
            original = "stan/src/stan/model/model_header.hpp"
            rule = f"header: ; $(COMPILE.cpp) {UNOPTIMISED} -x c++-header {original} -o {header}.gch"
            _make(f"--eval={rule}", "header").check_returncode()
            header.symlink_to(require_toolchain().cmdstan / original)
    return f"{UNOPTIMISED} -include {header}"


class Pack:
    """A built program that holds many cases."""

    def __init__(self, cases: Sequence[Case], folder: Path) -> None:
        self.cases, self.folder = cases, folder
        self._build()
        self.values = {name: value for name, (_, value) in SHARED_DATA.items()}
        for number, case in enumerate(cases, 1):
            self.values |= case.values(mark(number))
        self.defaults = self.values
        self._draw_points()

    def _build(self) -> None:
        (self.folder / "pack.stan").write_text(packed(self.cases))
        translated = self.folder / "pack.hpp"
        if (made := _make(translated)).returncode:
            raise ValueError(f"The pack is not valid Stan. Does a name lack its @?\n{made.stderr[-2000:]}")
        # Of the eight densities that a program compiles, only the one that NUTS differentiates is asked for.
        code = translated.read_text().replace("log_prob_impl<propto__, jacobian__>", "log_prob_impl<true, true>")
        code = PLAIN_DENSITY.sub(r"\1 return 0; }\n\2", code)
        translated.write_text(code)
        if (made := _make(self.folder / "pack", flags=_flags())).returncode:
            lines = code.splitlines()
            blamed = {
                int(line) for line in re.findall(r"pack\.hpp:(\d+):[\d:]* +(?:error|required from here)", made.stderr)
            }
            marks = [re.findall(r"\(which, (\d+)\)|_k(\d+)k", "".join(lines[:line])) for line in blamed]
            reason = next((line for line in made.stderr.splitlines() if "error" in line), "")[-200:]
            raise PackError(reason, [int("".join(found[-1])) for found in marks if found])

    def _run(self, which: int, *arguments: str, seed: int = SEED) -> str:
        """CmdStan's complaint, if it fails."""
        (self.folder / "data.json").write_text(json.dumps(self.values | {"which": which}))
        (self.folder / "out.csv").write_text("")
        command = ["./pack", *arguments, "data", "file=data.json", "random", f"seed={seed}", "output", "file=out.csv"]
        command += ["sig_figs=17", *(["diagnostic_file=free.csv"] if "sample" in arguments else [])]
        try:
            done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=RUN_SECONDS)
        except subprocess.TimeoutExpired:
            return "It does not finish."
        return done.stderr.strip() or f"status {done.returncode}" if done.returncode else ""

    def _table(self, name: str = "out.csv") -> tuple[list[str], Array]:
        lines = [line.split(",") for line in (self.folder / name).read_text().splitlines() if line[:1] not in "#"]
        return (lines[0], np.array(lines[1:], dtype=float).reshape(-1, len(lines[0]))) if lines else ([], np.empty(0))

    def _draw_points(self) -> None:
        """CmdStan constrains no given point, but reports its random starts in both forms."""
        free, constrained = [], []
        for chain in range(1, POINT_COUNT + 1):
            still = "num_warmup=0 num_samples=1 adapt engaged=0 algorithm=hmc stepsize=1e-9 engine=nuts max_depth=1"
            if complaint := self._run(0, f"id={chain}", "init=1.5", "sample", *still.split()):
                raise PackError(complaint[-200:])
            columns, table = self._table("free.csv")
            own = slice(7, 7 + (len(columns) - 7) // 3)  # Then come the momenta and the gradient.
            self.free_columns = columns[own]
            free.append(table[0, own])
            columns, table = self._table()
            constrained.append(table[0])
        programs = (
            case.program(mark(number)) for number, case in enumerate(self.cases, 1) if number == 1 or case.parameters
        )
        declared = {name for program in programs for name in program.names(PARAMETERS)}
        kept = [place for place, column in enumerate(columns) if column.partition(".")[0] in declared]
        self.columns = [columns[place] for place in kept]
        self.points, self.constrained = np.array(free), np.array(constrained)[:, kept]
        if not self.cases[0].parameters:
            self.points = self.constrained = SHARED_POINTS

    def evaluation(self, number: int, case: Case) -> Evaluation:
        self.values = self.defaults | case.values(mark(number))
        own = np.array([not case.parameters or mark(number) in column for column in self.free_columns])
        # The other cases' parameters stay at one point, so that their Jacobians only add a constant.
        points = np.where(own, self.points, self.points[0])
        has_density = case.parameters or case.transformed_parameters or case.model
        has_outputs = case.parameters or case.transformed_parameters or case.transformed_data or case.generated
        density = np.full((POINT_COUNT, 1 + len(own)), np.nan if has_density else 0.0)
        outputs: list[dict[str, float] | None] = [None if has_outputs else {}] * POINT_COUNT
        try:
            for point, _, row in self._rows(number, points, is_density=True) if has_density else ():
                density[point] = row
            for point, columns, row in self._rows(number, self.constrained, is_density=False) if has_outputs else ():
                values = dict(zip([*self.columns, *columns], [*self.constrained[point], *row], strict=True))
                outputs[point] = _own_outputs(values, number) if values["finished"] == 1 else None
        except RejectedDataError as error:
            return stopped(str(error))
        return Evaluation(points[:, own], density[:, [True, *own]], outputs)

    def _rows(self, which: int, points: Array, is_density: bool) -> Iterator[tuple[int, list[str], Array]]:
        """CmdStan stops at a point that fails, so it is started again after that point."""
        first = 0
        while first < len(points):
            if is_density:
                (self.folder / "points.json").write_text(json.dumps({"params_r": points[first:].tolist()}))
                complaint = self._run(which, "log_prob", "unconstrained_params=points.json")
            else:
                header = "# Fitted parameters\n" + ",".join(self.columns)
                np.savetxt(self.folder / "points.csv", points[first:], "%.17g", ",", header=header, comments="")
                complaint = self._run(which, "generate_quantities", "fitted_params=points.csv")
            columns, table = self._table()
            if complaint and not columns:
                raise RejectedDataError(complaint[-300:])
            for point, row in enumerate(table, first):
                yield point, columns, row
            first += len(table) + 1


class RejectedDataError(Exception):
    """CmdStan stopped before the first point."""


def _own_outputs(values: dict[str, Any], number: int) -> dict[str, float]:
    """Under the names that the case has on its own."""
    return {
        column.removeprefix(COPY_PREFIX).replace(mark(number), "_"): float(value)
        for column, value in values.items()
        if mark(number) in column and not column.startswith("checked_")
    }
