"""The programs that ship with the package."""

from functools import cache
from pathlib import Path

from stanchion.core.errors import unknown_name
from stanchion.language.source import Source


@cache
def _shipped() -> dict[str, Source]:
    package = Path(__file__).parents[1]
    # A wheel holds them inside the package; a checkout has them at its top.
    folder = package / "stan" if (package / "stan").is_dir() else package.parents[1] / "stan"
    return {
        path.stem: Source.from_text(path.read_text("utf-8"), path.name, ()) for path in sorted(folder.glob("*.stan"))
    }


def builtin_source(name: str) -> Source:
    if name not in _shipped():
        raise unknown_name("built-in program", name, _shipped())
    return _shipped()[name]


def builtin_name(source: Source) -> str | None:
    """The built-in program that has exactly this text, wherever it was read from."""
    return next((name for name, shipped in _shipped().items() if shipped.text == source.text), None)
