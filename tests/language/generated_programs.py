"""Random valid programs, each with what a reader should find in it."""

import random
from typing import NamedTuple

import numpy as np

from stanchion.language import tree

SIZES = {"N": 2, "K": 3}
SIZE_TEXTS = {
    "N": 2, "K": 3, "2": 2, "N + 1": 3, "N * K - 4": 2, "K %/% 2 + 1": 2, "(N > 1 ? K : 1)": 3, "max(N, K)": 3,
    "K % 2 + 1": 2, "choose(K, 2)": 3, "-N + 2 * K": 4, "size(w)": 3, "w[2]": 2, "(N < K) + 1": 2, "7 %/% N": 3,
}  # fmt: skip
BOUNDS = [
    "", "", "<lower=0>", "<upper=K>", "<lower=-1, upper=N * 2.5>", "<upper=9, lower=(N > 1 ? -1 : 0)>",
    "<lower=(N < K) - 2>", "<offset=1, multiplier=2>", "<lower=-1e-1,upper=max({N, K})>",
]  # fmt: skip
BOUNDED = {"real": 0, "vector": 1, "row_vector": 1, "matrix": 2}
CONSTRAINED = {"simplex": 1, "ordered": 1, "positive_ordered": 1, "unit_vector": 1, "sum_to_zero_vector": 1}
SQUARE = ["cov_matrix", "corr_matrix", "cholesky_factor_corr", "cholesky_factor_cov"]
CMDSTAN_ONLY = {
    "complex": 0, "complex_vector": 1, "complex_row_vector": 1, "complex_matrix": 2,
    "row_stochastic_matrix": 2, "column_stochastic_matrix": 2, "sum_to_zero_matrix": 2,
}  # fmt: skip
GAPS = [" ", " ", " ", "\n", "\t", " /* real hidden; } */ ", ' // "; int gone; {\n', " /* #include nothing */ ", "\r\n"]
PREAMBLE = "int N; int K; array[K] int w;"
PREAMBLE_DATA = SIZES | {"w": [1, 2, 3]}


class Declared(NamedTuple):
    text: str
    kind: str
    shape: tuple[int, ...]
    array_rank: int


def random_type(rng, exotic=True, integers=False, depth=0):
    def sizes(count):
        return rng.choices(list(SIZE_TEXTS), k=count)

    kinds = [*BOUNDED, *BOUNDED, *CONSTRAINED, *SQUARE] + ["int"] * 4 * integers
    kind = rng.choice(kinds + ([*CMDSTAN_ONLY, *["tuple"] * 3 * (depth < 2)] if exotic else []))
    outer, inner = sizes(rng.choice([0, 0, 1, 1, 2])), sizes((BOUNDED | CONSTRAINED | CMDSTAN_ONLY).get(kind, 0))
    text = kind + (rng.choice(BOUNDS) if kind in BOUNDED else rng.choice(["", "<lower=0>"]) if kind == "int" else "")
    if kind == "tuple":
        text += f"({', '.join(random_type(rng, True, integers, depth + 1).text for _ in range(rng.randint(2, 3)))})"
    written = sizes(1) if kind in SQUARE else inner
    text += f"[{', '.join(written)}]" if written else ""
    shape = tuple(SIZE_TEXTS[size] for size in outer + written * (2 if kind in SQUARE else 1))
    return Declared((f"array[{', '.join(outer)}] " if outer else "") + text, kind, shape, len(outer))


def untidy_program(seed):
    """Return the text, the files that it includes, and each block's variables."""
    rng, blocks, pieces, includes = random.Random(seed), {}, [], {}
    pieces.append('functions { real f(real x, data array[] int n) { real y = x; print("} real z;"); return y; } }')
    for block in ("data", "transformed data", "parameters", "transformed parameters", "model", "generated quantities"):
        lines, blocks[block] = [PREAMBLE] * (block == "data"), {}
        for _ in range(rng.randint(0, 4) * (block != "model")):
            declared = random_type(rng, integers=not block.endswith("parameters"))
            stem = rng.choice(["v", "real_", "lower", "data_", "array"]) + str(sum(map(len, blocks.values())))
            names = [f"{stem}_{i}" for i in range(rng.choice([1, 1, 2, 3]))]
            blocks[block] |= dict.fromkeys(names, declared)
            lines.append(f"{declared.text} {', '.join(names)};")
            if block not in ("data", "parameters"):
                lines.append(rng.choice(["", "{ real local = 1; }", "for (i in 1:N) if (i > 1) { int j; } else ;"]))
        if block == "model":
            lines.append("real local; vector[N] other; {1, 2} ~ poisson(1);")
        body = " ".join(lines)
        if rng.random() < 0.3:
            includes[name := f"part{len(includes)}.stan"] = body
            body = (
                "\n" + rng.choice(["#include {}", '#include "{}"', "#include <{}>", "#include /{}"]).format(name) + "\n"
            )
        else:
            body = "".join(word + rng.choice(GAPS) for word in body.split(" "))
        pieces.append(f"{block} {{ {body} }}")
    return "\n".join(pieces), includes, blocks


def _elements(name, declared):
    """Loops over every element, the element, and a number that differs for each."""
    indices = [f"i{axis}" for axis in range(len(declared.shape))]
    loops = "".join(f"for ({i} in 1:{size}) " for i, size in zip(indices, declared.shape, strict=True))
    code = " + ".join(f"{10**axis} * {index}" for axis, index in enumerate(indices)) or "1"
    return loops, name + (f"[{', '.join(indices)}]" if indices else ""), code


def element_codes(shape):
    """The numbers that `runnable_program` gives the elements of an array of this shape."""
    return sum(10**axis * (index + 1) for axis, index in enumerate(np.indices(shape))) if shape else np.array(1)


def runnable_program(seed, count):
    """A program that both engines run, its data, and each parameter's type.

    Every element has its own place in the density and its own value in the generated quantities.
    """
    rng, data, parameters = random.Random(seed), dict(PREAMBLE_DATA), {}
    blocks = {
        "data": [PREAMBLE],
        "parameters": [],
        "transformed parameters": [],
        "model": [],
        "generated quantities": [],
    }
    for number in range(count):
        parameters[f"p{number}"] = declared = random_type(rng, exotic=False)
        outer, inner = declared.shape[: declared.array_rank], declared.shape[declared.array_rank :]
        kind = "row_vector" if declared.kind == "row_vector" else ["real", "vector", "matrix"][len(inner)]
        plain = f"{f'array{list(outer)} ' if outer else ''}{kind}{list(inner) or ''}"
        whole = f"array{list(declared.shape)} int" if declared.shape else "int"
        data[f"d{number}"] = element_codes(declared.shape) / 10.0 ** len(declared.shape)
        loops, element, code = _elements(f"p{number}", declared)
        blocks["data"].append(f"{plain} d{number};")
        blocks["parameters"].append(f"{declared.text} p{number};")
        blocks["transformed parameters"].append(f"{plain} t{number} = p{number};")
        blocks["model"].append(f"{loops}{element} ~ normal(d{element[1:]}, 1);")
        blocks["generated quantities"] += [
            f"{plain} echo{number} = d{number}; {whole} k{number}; real sum{number} = 0;",
            f"{loops}{{ k{element[1:]} = {code}; sum{number} += ({code}) * t{element[1:]}; }}",
        ]
    return "\n".join(f"{block} {{\n{chr(10).join(lines)}\n}}" for block, lines in blocks.items()), data, parameters


def random_expression(rng, depth):
    """A tree of any form, without parentheses and with no regard to types."""
    if depth == 0:
        numbers = map(tree.Number, ["1", "2.", ".5", "1_000", "1e-3", "2.5i"])
        return rng.choice([*map(tree.Name, "abT"), *numbers, tree.GetTarget(), tree.Call("pi", ())])

    def one():
        return random_expression(rng, rng.randrange(depth))

    def several(fewest=1):
        return tuple(one() for _ in range(rng.randint(fewest, 3)))

    def index():
        return rng.choice([one(), tree.OmittedIndex(), tree.Slice(*(rng.choice([one(), None]) for _ in "12"))])

    forms = {
        lambda: tree.Binary(rng.choice(list(tree.PRECEDENCE)), one(), one()): 14,
        lambda: tree.Unary(rng.choice("-+!"), one()): 3,
        lambda: tree.Transpose(one()): 2,
        lambda: tree.Conditional(one(), one(), one()): 2,
        lambda: tree.Indexed(one(), tuple(index() for _ in range(rng.randint(1, 3)))): 2,
        lambda: tree.Projection(one(), rng.randint(1, 12)): 1,
        lambda: tree.Call("f", several()): 1,
        lambda: tree.Call("f_lpdf", several(), has_bar=True): 1,
        lambda: rng.choice([tree.ArrayLiteral, tree.TupleLiteral])(several()): 1,
        lambda: tree.RowVectorLiteral(several(0)): 1,
    }
    return rng.choices(list(forms), forms.values())[0]()


def program_of(expressions):
    return f"model {{ {' '.join(f'target += {text};' for text in expressions)} }}"
