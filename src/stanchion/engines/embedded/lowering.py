"""The form in which a program is handed to stanli."""

from stanchion.language.program import Program


def lowered(program: Program) -> Program:
    """The same program on the same lines, in forms that stanli is known to run rightly."""
    return program
