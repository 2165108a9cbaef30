"""A piece of a program, for a message."""

import textwrap

from stanchion.language.source import Source
from stanchion.language.tree import Span


def quoted(source: Source, span: Span, instead: str = "") -> str:
    """The start of the text at `span`, or `instead`, with its line."""
    text = instead or textwrap.shorten(source.text[slice(*span)], 50, placeholder=" ...")
    return f"`{text}` ({source.place(source.line_at(span[0]))})"
