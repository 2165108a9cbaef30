"""The one place that reads stanli's messages. It gives no type and no line for a failure, so words are all there is.

A user's own words must not be taken for stanli's. The text of a `reject` is set apart by `marking_rejections`, and
every pattern here holds a space or is anchored, so that no variable's name can match it.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from stanchion.language import tree
from stanchion.language.program import Program
from stanchion.language.rewriting import edited, inserted


class Cause(Enum):
    REJECTION = auto()  # Stan gives such a point no density, and carries on. Every other cause is fatal.
    INDEX = auto()
    SIZE = auto()
    MEMORY = auto()
    GAP = auto()  # The program may be right, but stanli cannot run it.


MARK = "stanchion rejects at line "
MARKED = re.compile(rf"{MARK}(\d+): (.*)", re.DOTALL)
CHAIN = re.compile(r"^chain \d+: (?:write_array failed on draw (\d+): )?")
STAGE = re.compile(r"stanli [\w ]+: |runtime-control region: ")
DUMP = re.compile(r" \| in:| \(+(?:pattern|UserDefined|StanLib|CompilerInternal)\b")
NUMBER = re.compile(r"-?(\d+\.?\d*(e[-+]?\d+)?|\binf\b|\bnan\b)")
UNAVAILABLE = re.compile(r"failed at every probe point \((.*)\), so ", re.DOTALL)
CAUSES = {
    r"^stanli MIR check: ": Cause.REJECTION,
    r"std::bad_alloc$": Cause.MEMORY,
    r"binary [a-z]\w* on different logical views": Cause.GAP,  # It takes a function that it lacks for an operator.
    r"(index|element|slice|range|gather|column)\b[^:]* out of (bounds|range|the declared range)| is outside (1:|its )"
    r"| out-of-range |(^|: )segment: n is ": Cause.INDEX,
    r"must (match in size|be the same size|be a matching )|, expecting dimension |needs a square matrix"
    r"|(width|size|view|shape|dimension|row|column|length) mismatch|lengths disagree|do(es)? not match (the|storage) "
    r"|(incompatible|on different) (logical views|lengths|shapes)|negative (\w+ extent|storage size)"
    r"|larger than max_size|invalid or overflowing extent": Cause.SIZE,
    r", but (must|should) |division by zero": Cause.REJECTION,
    r"^(stanli [\w ]+|mir|portable MIR[\w ]*): | exceeds (graph capacity|capacity|Stan integer range)": Cause.GAP,
    r"^\w+::(at$|_M_)": Cause.GAP,  # From C++'s own containers, where stanli has lost its way.
}
# What is worth passing on of a complaint about an index or a size: the numbers, or Stan's own sentence.
PARTICULARS = re.compile(
    r"(index -?\d+|range \[.*\]) out of bounds for size \d+|index -?\d+ is outside 1:\d+|\d+x\d+ \w+ [\dx]+"
    r"|index -?\d+ out of range; expecting index to be between \d+ and \d+"
    r"|\w+: [^:;]*\d[^:;]*(must|expecting|, but) [^;]*"
)
GAPS = {
    r"must be int data|unsupported int size function": "with an empty or computed array of integers",
    r"size expression needs|slice needs a fixed|exceeds (graph )?capacity": "with a size that is not fixed by the data",
    r"runtime-control region: ": "in a `while` loop, or in a branch that depends on a parameter",
}


@dataclass(frozen=True)
class Complaint:
    """What stanli said.

    Attributes:
        words: Without stanli's stages and its dumps of the program.
        particulars: As much as a user can make sense of, which may be nothing.
        line: Known only for a marked `reject`.
        is_speculative: It arose in compiling a branch, which the program may never take.
    """

    cause: Cause
    words: str
    particulars: str
    line: int | None = None
    is_speculative: bool = False

    def is_like(self, other: "Complaint | None") -> bool:
        """Whether the two differ in their numbers at most."""
        return other is not None and NUMBER.sub("", self.words) == NUMBER.sub("", other.words)

    def names(self, function: str) -> bool:
        return function in re.findall(r"\w+", self.words)


@lru_cache(maxsize=64)
def marking_rejections(program: Program) -> Program:
    """The same program, whose `reject` statements say what they are and where."""
    messages = [s for s in program.all_statements if isinstance(s.node, tree.Message) and s.node.keyword == "reject"]
    firsts = [(s.line, tree.children(s.node)[0]) for s in messages]
    return edited(program, [inserted(first.span[0], f'"{MARK}{line}: ", ') for line, first in firsts])


def read(message: str) -> Complaint:
    message = CHAIN.sub("", message)
    head = DUMP.split(message)[0]
    if MARK in head and (marked := MARKED.search(message)):
        return Complaint(Cause.REJECTION, marked[2], marked[2][:400], int(marked[1]))
    cause = next((cause for pattern, cause in CAUSES.items() if re.search(pattern, head)), Cause.REJECTION)
    words = STAGE.sub("", head).strip()[:400]
    particulars = words
    if cause in (Cause.INDEX, Cause.SIZE):
        particulars = found[0].rstrip(".") if (found := PARTICULARS.search(words)) else ""
    elif cause is Cause.GAP:
        particulars = next((plain for pattern, plain in GAPS.items() if re.search(pattern, head)), "")
    return Complaint(cause, words, particulars, is_speculative="runtime-control region: " in head)


def in_warning(warning: str) -> str:
    """Why stanli dropped all derived variables as it loaded, or "" if it did not."""
    return found[1] if (found := UNAVAILABLE.search(warning)) else ""


def is_failed_start(message: str) -> bool:
    return CHAIN.sub("", message).startswith("initialization failed")


def draws_until_failure(message: str) -> int:
    """How many draws a chain took before its derived variables stopped it, or 0 if they did not."""
    return int(found[1]) + 1 if (found := CHAIN.match(message)) and found[1] else 0


def is_flat_density(message: str) -> bool:
    return CHAIN.sub("", message).startswith("Posterior is improper")
