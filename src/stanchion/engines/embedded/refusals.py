"""stanli's complaints, told apart into gaps in stanli and faults in the user's data or program."""

import re

from stanchion.core.errors import InputError, StanchionError, UnsupportedError
from stanchion.language.program import Program

FEATURES = {
    "Tuple": "tuples", "Complex": "complex numbers", "JacobianPE": "`jacobian +=`",
    "Stochastic": "stochastic matrices", "FnFatalError": "fatal_error",
    "statement function (UserDefined": "calls of void functions in transformed data",
}  # fmt: skip
STAGE = re.compile(r"stanli [\w ]+: ")
MISSING_FUNCTION = re.compile(r"(?:unsupported|unknown|region:) function:? (\w+)")
USERS_FAULT = re.compile(
    r"MIR check|but must|out of bounds|out of range|is not |match in size|same size|but should|extent"
)


def refusal(program: Program, cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"The embedded engine cannot run {program.source.name}: {cause}. "
        "CmdStan can; install it with `stanchion install-cmdstan`.",
        cause,
    )


def explained(program: Program, error: Exception | str) -> StanchionError:
    """The error to raise, without stanli's internals."""
    message = str(error)
    detail = STAGE.sub("", message.partition(" | in:")[0]).strip()[:400]
    if feature := next((plain for mark, plain in FEATURES.items() if mark in message), None):
        return refusal(program, f"it lacks {feature}")
    if function := MISSING_FUNCTION.search(message):
        places = [f" ({program.source.place(s.line)})" for s in program.all_statements if function[1] in s.words]
        return refusal(program, f"it lacks the function {function[1]}{''.join(places[:1])}")
    if "must be int data" in message and "type=UArray" in message:
        return refusal(program, f"it cannot give {detail.partition(':')[0]} an empty or computed array of integers")
    if "incompatible logical views" in detail:
        return refusal(program, f"it finds operands of different sizes in {detail.partition(':')[0].rstrip('_')}")
    if USERS_FAULT.search(message) or not (STAGE.search(message) or "unsupported" in message):
        return InputError(f"{program.source.name} rejects the data: {detail}")
    return refusal(program, detail[:200])
