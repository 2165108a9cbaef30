"""Stan text as tokens, which only the parser sees."""

import re
from typing import NamedTuple

from stanchion.language.source import COMMENT, STRING

DIGITS = r"\d+(?:_\d+)*"
NUMBER = rf"(?:{DIGITS}(?:\.(?:{DIGITS})?)?|\.{DIGITS})(?:[eE][-+]?{DIGITS})?i?"
SYMBOL = r"%/%|\.[*/]=?|\.\^|[-+*/<>=!]=|&&|\|\||\S"
TOKEN = re.compile(
    rf"(?P<word>[A-Za-z]\w*)|(?P<number>{NUMBER})|(?P<comment>{COMMENT})|(?P<string>{STRING})|(?P<symbol>{SYMBOL})",
    re.DOTALL | re.ASCII,
)


class Token(NamedTuple):
    """`kind` is "word", "number", "string", "symbol" or "end"."""

    kind: str | None
    text: str
    start: int


def tokenise(text: str) -> list[Token]:
    """Without the comments, and with one last token for the end. A stray character is a symbol that nothing takes."""
    tokens = [Token(m.lastgroup, m[0], m.start()) for m in TOKEN.finditer(text) if m.lastgroup != "comment"]
    return [*tokens, Token("end", "", len(text))]
