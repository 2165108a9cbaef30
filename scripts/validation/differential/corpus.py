"""The real programs of ../shared/corpus, each with its data. They are read in place."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cases import SHARED, cases_in

from differential.case import Case
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import DATA, Program, read_program
from stanchion.language.rewriting import silenced
from stanchion.language.source import Source

FIELDS = {
    "functions": "functions",
    "transformed data": "transformed_data",
    "parameters": "parameters",
    "transformed parameters": "transformed_parameters",
    "model": "model",
    "generated quantities": "generated",
}
# Stan reads meaning into these endings of a function's name, so the mark goes before them.
SUFFIX = re.compile(r"(_(lu?p[dm]f|lcdf|lccdf|cdf|rng|lp|jacobian))?$")


def cases() -> Iterator[Case]:
    return map(_case, cases_in(SHARED / "corpus"))


def _case(folder: Path) -> Case:
    program = silenced(read_program(Source.from_file(folder / "model.stan")))
    values = json.loads((folder / "data.json").read_text())
    blocks = {name: _marked(program, block.body).statements for name, block in program.blocks.items()}
    data = {
        declarator.name.identifier: (printed(declaration.type), values.get(declarator.name.identifier[:-1], []))
        for declaration in blocks.pop(DATA, ())
        if isinstance(declaration, tree.Declaration)
        for declarator in declaration.declarators
    }
    bodies = {FIELDS[name]: "\n".join(map(printed, statements)) for name, statements in blocks.items()}
    return Case(
        "corpus", folder.name, data=data, **bodies | {"parameters": bodies.get("parameters") or "real unused@;"}
    )


def _marked(program: Program, body: tree.Compound) -> tree.Compound:
    """With `@` in every name that the program gives."""
    own = {SUFFIX.sub("", name, 1) for name in program.functions}

    def function(name: str) -> str:
        is_own = name.replace("_lup", "_lp") in program.functions
        return SUFFIX.sub(r"@\g<0>", name, 1) if is_own else name

    def marked(node: tree.Node) -> tree.Node:
        match node:
            case tree.Name(name):
                return replace(node, identifier=function(name) if name in program.functions else f"{name}@")
            case tree.Call(name):
                return replace(node, function=function(name))
            case tree.FunctionDefinition(name=name):
                return replace(node, name=function(name))
            case tree.Tilde(distribution=name) if name in own:
                return replace(node, distribution=f"{name}@")
        return node

    return tree.rewritten(body, marked)
