"""Truncation, written out.

Where every argument is a scalar, stanc multiplies one normaliser by the number of variates and types the product as
an integer. C++ ignores that type. stanli believes it, and drops the fraction. In a region it also loses the normaliser
of any distribution that the program defines.
"""

from stanchion.engines.embedded.compiler import is_valid
from stanchion.engines.embedded.refusals import refusal
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import Program
from stanchion.language.rewriting import edited

MEASURES = ("min", "max", "num_elements")


def with_explicit_normalisers(program: Program) -> Program:
    tildes = [statement.node for statement in program.all_statements if isinstance(statement.node, tree.Tilde)]
    edits = [(tilde.span, text) for tilde in tildes if (text := _written_out(program, tilde))]
    return edited(program, edits)


def _written_out(program: Program, tilde: tree.Tilde) -> str | None:
    def accepts(statement: str) -> bool:
        """Only stanc knows the type of every expression."""
        return is_valid(edited(program, [(tilde.span, f"{{ {statement} }}")]).source.text)

    if not tilde.truncation or not (tilde.truncation.low or tilde.truncation.high):
        return None
    low, high = tilde.truncation.low, tilde.truncation.high
    variates, arguments = printed(tilde.left), printed(*tilde.arguments)
    scalars = " ".join(f"{{ real stanchion_probe = {printed(argument)}; }}" for argument in tilde.arguments)
    is_own, is_single = bool(program.callee(tilde)), accepts(f"real stanchion_probe = {variates};")
    if is_single and not is_own:
        return None
    if not accepts(scalars):
        if is_own:
            place = program.source.place(program.source.line_at(tilde.span[0]))
            raise refusal(program, f"it cannot truncate a distribution of yours that takes containers ({place})")
        return None
    smallest, largest, count = (variates, variates, "1") if is_single else (f"{f}({variates})" for f in MEASURES)

    def at(suffix: str, end: str) -> str:
        return f"{tilde.distribution}_{suffix}({end} | {arguments})"

    outside = [f"({smallest}) < ({printed(low)})"] if low else []
    outside += [f"({largest}) > ({printed(high)})"] if high else []
    if low:
        is_discrete = accepts(f"target += {at('lpmf', variates)};")
        below = f"({printed(low)}) - 1" if is_discrete else printed(low)
        mass = f"log_diff_exp({at('lcdf', printed(high))}, {at('lcdf', below)})" if high else at("lccdf", below)
    elif high:
        mass = at("lcdf", printed(high))
    return (
        f"{{ {variates} ~ {tilde.distribution}({arguments}); "
        + "".join(f"if ({test}) target += negative_infinity(); else " for test in outside)
        + f"target += -{mass} * {count}; }}"
    )
