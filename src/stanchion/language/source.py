"""A program's text with its includes in place, and where each line came from."""

import os
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from stanchion.core.errors import InputError, LimitError, ProgramError
from stanchion.core.files import PathLike, read_text
from stanchion.core.limits import INCLUDE_DEPTH, PROGRAM_BYTES

STRING = r'"[^"\n]*"'
COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
INCLUDE = re.compile(rf'{STRING}|{COMMENT}|#include\s+(?:"([^"\n]+)"|<([^>\n]+)>|(\S+))', re.DOTALL)

# Text pasted from web pages and word processors has spaces that look ordinary, or cannot be seen.
ODD_SPACES = str.maketrans(
    dict.fromkeys([0xA0, 0x202F, 0x205F, 0x3000, *range(0x2000, 0x200B)], " ")
    | dict.fromkeys([0xFEFF, 0x200B, 0x200C, 0x200D, 0x2060], "")
)


@dataclass(frozen=True)
class Source:
    """Self-contained Stan text. Each origin is (first line in `text`, file, its line in that file)."""

    name: str
    text: str
    origins: tuple[tuple[int, str, int], ...]

    @classmethod
    def from_file(cls, path: PathLike, include_paths: Sequence[PathLike] = ()) -> "Source":
        path = Path(path).expanduser()
        return cls.from_text(read_text(path, PROGRAM_BYTES), path.name, [*include_paths, path.parent])

    @classmethod
    def from_text(cls, text: str, name: str, include_paths: Sequence[PathLike]) -> "Source":
        if not isinstance(text, str):
            raise InputError(f"A program must be text, not a {type(text).__name__}.")
        expansion = _Expansion([Path(folder).expanduser() for folder in include_paths])
        expansion.add(text.replace("\r\n", "\n").replace("\r", "\n"), name, ())
        return cls(name, "".join(expansion.pieces), tuple(expansion.origins))

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.text.split("\n")), initial=0))

    def line_at(self, position: int) -> int:
        return bisect_right(self._line_starts, position)

    def place(self, line: int) -> str:
        """Name a line of `text` as the user knows it: "model.stan, line 7"."""
        start, file, first = self.origins[max(0, bisect_right(self.origins, line, key=lambda o: o[0]) - 1)]
        return f"{file}, line {first + line - start}"


class _Expansion:
    def __init__(self, folders: list[Path]) -> None:
        self.folders = folders
        self.pieces: list[str] = []
        self.origins: list[tuple[int, str, int]] = []
        self.line = 1
        self.size = 0

    def add(self, text: str, name: str, enclosing: tuple[Path, ...]) -> None:
        if odd := re.search("[\0\ud800-\udfff]", text):  # C would take a NUL for the end of the program.
            line = text.count("\n", 0, odd.start()) + 1
            raise ProgramError(f"{name}, line {line}: {odd[0]!r} is not text. Save the program as UTF-8.")
        if not text.isascii():
            text = re.sub(rf'({STRING})|[^"]+', lambda m: m[1] or m[0].translate(ODD_SPACES), text)
        position, line = 0, 1
        for match in INCLUDE.finditer(text):
            if wanted := match[1] or match[2] or match[3]:
                self._emit(text[position : match.start()] + "\n", name, line)
                line += text.count("\n", position, match.end())
                position = match.end()
                path = self._find(wanted, f"{name}, line {line}", enclosing)
                self.add(read_text(path, PROGRAM_BYTES) + "\n", wanted, (*enclosing, path))
        self._emit(text[position:], name, line)

    def _emit(self, piece: str, name: str, line: int) -> None:
        self.size += len(piece) + 100  # Charging for each piece bounds a tree of nearly empty includes.
        if self.size > PROGRAM_BYTES:
            raise LimitError(f"The program with its includes is past the limit of {PROGRAM_BYTES / 1e6:g} MB.")
        self.origins.append((self.line, name, line))
        self.pieces.append(piece)
        self.line += piece.count("\n")

    def _find(self, wanted: str, place: str, enclosing: tuple[Path, ...]) -> Path:
        folders = [*self.folders, *(path.parent for path in enclosing[-1:])]
        # Stan reads "/common/priors.stan" as relative to each folder too.
        candidates = [*(folder / wanted.lstrip("/") for folder in folders), folders[-1] / wanted] if folders else []
        path = next((found.resolve() for found in candidates if os.path.isfile(found)), None)  # noqa: PTH113
        if path is None:
            searched = ", ".join(dict.fromkeys(map(str, folders)))
            raise ProgramError(f"{place}: cannot find the included file {wanted!r} in {searched}.")
        if path in enclosing:
            raise ProgramError(f"{place}: {wanted!r} includes itself.")
        if len(enclosing) >= INCLUDE_DEPTH:
            raise LimitError(f"{place}: includes are nested past the limit of {INCLUDE_DEPTH} levels.")
        return path
