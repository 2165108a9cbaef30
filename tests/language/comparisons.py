"""Checks on generated programs, which the tests run on a few seeds and scripts/validation/inputs.py on many."""

import contextlib
import json
import random
import re
import subprocess
import warnings
from contextlib import closing

import numpy as np
from language.generated_programs import PREAMBLE_DATA, element_codes, runnable_program, untidy_program

import stanchion as st
from stanchion.core.errors import InputError, UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.data.binding import bind
from stanchion.data.problem import Problem
from stanchion.engines.cmdstan.engine import CmdStanEngine
from stanchion.engines.cmdstan.toolchain import require_toolchain
from stanchion.language import hierarchy, loops, messages, rewriting, roles, tree
from stanchion.language.freezing import frozen
from stanchion.language.parser import parse
from stanchion.language.printer import printed
from stanchion.language.program import read_program
from stanchion.language.rows.changes import Changes
from stanchion.language.rows.summaries import Summaries
from stanchion.language.source import Source
from stanchion.language.tokens import tokenise

INFO_BLOCKS = {
    "inputs": "data", "parameters": "parameters",
    "transformed parameters": "transformed parameters", "generated quantities": "generated quantities",
}  # fmt: skip


def read(text):
    return read_program(Source.from_text(text, "model.stan", ()))


def parsed(text):
    return parse(Source.from_text(text, "model.stan", ()))


def reprinted(text):
    """The printed form of a program, which must parse to an equal tree."""
    original = parsed(text)
    assert parsed(printed(original)) == original
    return printed(original)


def stanc(path, *options):
    binary = require_toolchain().cmdstan / "bin" / "stanc"
    result = subprocess.run([binary, f"--include-paths={path.parent}", *options, path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def stancs_tree(text, folder):
    """stanc's own syntax tree as nested lists, without parentheses. It is written out before types are checked."""
    (folder / "tree.stan").write_text(text)
    command = [require_toolchain().cmdstan / "bin" / "stanc", "--debug-ast", "--auto-format", folder / "tree.stan"]
    result = subprocess.run(command, capture_output=True, text=True)
    if not result.stdout:
        raise ValueError(result.stderr)
    opened = [[]]
    for atom in re.findall(r'"(?:\\.|[^"\\])*"|[()]|[^\s()]+', result.stdout, re.DOTALL):
        if atom == "(":
            opened.append([])
        elif atom != ")":
            opened[-1].append(atom)
        else:
            match closed := opened.pop():
                case [["expr", ["Paren", inner]], _]:
                    closed = inner
            if len(opened) == 1:
                return closed
            opened[-1].append(closed)


def with_all_parentheses(root):
    """The same tree, written so that its meaning owes nothing to precedence."""
    operations = tree.Unary | tree.Binary | tree.Transpose | tree.Conditional
    return tree.rewritten(root, lambda node: tree.Parenthesised(node) if isinstance(node, operations) else node)


def compare_tree_with_stanc(text, folder):
    """stanc must find in the text what it finds in our tree, once each operation of that is in parentheses."""
    assert stancs_tree(printed(with_all_parentheses(parsed(text))), folder) == stancs_tree(text, folder)


def compare_printed_density(case):
    """Return whether the embedded engine runs the case, and so whether the densities could be compared."""
    text = Source.from_file(case / "model.stan").text
    try:
        original = st.Model.from_code(text, "embedded").density(case / "data.json")
        points = np.random.default_rng(1).normal(0, 0.5, (3, original.dim))
        expected = original.gradient(points)
    except (UnsupportedError, InputError):  # A few cases have data or sizes that do not fit their program.
        return False
    again = st.Model.from_code(reprinted(text), "embedded").density(case / "data.json")
    np.testing.assert_equal(again.gradient(points), expected)
    return True


def _as_info(declared):
    base = "int" if declared.kind == "int" else "complex" if declared.is_complex else "real"
    return {"type": [_as_info(member) for member in declared.members] or base, "dimensions": len(declared.sizes)}


def compare_reader_with_stanc(seed, folder):
    text, includes, blocks = untidy_program(seed)
    for name, content in (includes | {"model.stan": text}).items():
        (folder / name).write_text(content, newline="")
    program = read_program(Source.from_file(folder / "model.stan"))
    info = json.loads(stanc(folder / "model.stan", "--info"))
    for key, block in INFO_BLOCKS.items():
        assert [(name, _as_info(program.types[name])) for name in program.names(block)] == list(info[key].items())
    known = {name: np.array(value) for name, value in PREAMBLE_DATA.items()}
    for block, variables in blocks.items():
        for name, declared in variables.items():
            assert (program.variables[name].block, program.shape(name, known)) == (block, declared.shape)
    for variant in (rewriting.copying_transformed(program), rewriting.omitting(program, program.outputs[::-2])):
        (folder / "variant.stan").write_text(variant.source.text)
        stanc(folder / "variant.stan", "--info")


def damaged(text, rng):
    pieces = [token.text for token in tokenise(text)[:-1]]
    for _ in range(rng.randint(1, 6)):
        position = rng.randrange(len(pieces))
        choices = [[], [rng.choice(pieces)], [pieces[position]] * 2, [rng.choice([*"(){}[]<>,;~|=", "for ()", "else"])]]
        pieces[position : position + rng.choice([1, 1, 5])] = rng.choice(choices)
        pieces = pieces or [";"]
    return " ".join(pieces)


def fuzz_reader(seed, texts):
    """Parsing raises only our errors. It and all that follows take what Stan accepts; return whether it does."""
    rng = random.Random(seed)
    text = damaged(rng.choice(texts), rng)
    with contextlib.suppress(st.StanchionError):
        reprinted(text)
    try:
        program = st.Model.from_code(text, "embedded")._program
    except st.StanchionError:
        return False
    reprinted(text)
    known = {name: np.array(3) for name in program.names("data") if not program.types[name].sizes}
    for analyse in (messages.missing_bounds, hierarchy.centred_hierarchies, roles.roles_of):
        analyse(program)
    messages.unused_parameters(program, known)
    loops.longest_loop(program, program.constants(known), branching=True)
    rewriting.omitting(program, program.outputs[1::2])
    with contextlib.suppress(st.StanchionError):
        bind(program, known)
    with contextlib.suppress(st.StanchionError):
        frozen(Summaries(program, Changes(program, program.names("data"), ["N"])))
    return True


def compare_engines(seed, count, predicting=("embedded", "cmdstan")):
    """Both give every element its declared place and type, and have the same density up to a constant."""
    text, data, parameters = runnable_program(seed, count)
    layouts = []
    for engine in ("embedded", "cmdstan"):
        model = st.Model.from_code(text, engine)
        with warnings.catch_warnings(action="ignore"):
            fit = model.sample(data, seed=seed, chains=2, warmup=10, draws=3, max_depth=3, survey=False).extend(2)
        layouts.append([(name, fit[name].shape, fit[name].dtype) for name in fit])
        again = fit.predict() if engine in predicting else fit
        for number, (name, declared) in enumerate(parameters.items()):
            codes, axes = element_codes(declared.shape), tuple(range(2, 2 + len(declared.shape)))
            assert fit[name].shape == (2, 5, *declared.shape)
            for draws in (fit, again):
                assert draws[f"k{number}"].dtype == np.int64 and (draws[f"k{number}"] == codes).all()
                assert (draws[f"echo{number}"] == data[f"d{number}"]).all()
                np.testing.assert_allclose(draws[f"t{number}"], fit[name], 1e-7, 1e-9)
                np.testing.assert_allclose(draws[f"sum{number}"], (codes * fit[name]).sum(axis=axes), 1e-6, 1e-5)
    assert layouts[0] == layouts[1]
    embedded = model.density(data)
    points = np.random.default_rng(seed).normal(0, 0.5, (6, embedded.dim))
    with closing(
        CmdStanEngine(Problem(model._program, bind(model._program, data), 0, "cmdstan"), Monitor())
    ) as compiled:
        (ours, our_gradients), (theirs, their_gradients) = (
            embedded.gradient(points),
            compiled.own_density().gradient(points),
        )
    np.testing.assert_allclose(ours - ours[0], theirs - theirs[0], atol=1e-8)
    np.testing.assert_allclose(our_gradients, their_gradients, atol=1e-8)
