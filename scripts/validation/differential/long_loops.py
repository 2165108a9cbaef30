"""Random loops over observations, which are long enough for stanli to fuse, partition or keep whole."""

import random

import numpy as np

from differential.case import Case

COUNT = 1000
LENGTHS = (9, 12, 40)
CONTINUOUS = ("normal({}, {})", "cauchy({}, {})", "student_t(4, {}, {})", "logistic({}, {})", "gumbel({}, {})")
DISCRETE = ("bernoulli_logit({})", "poisson_log({})", "binomial_logit(3, {})", "bernoulli(inv_logit({}))")
# In these forms `#` stands for a scalar, `$` for a vector of three and `?` for a container of any size.
SCALARS = (
    "a", "b", "0.4", "y@[n]", "y@[n]", "x@[n]", "x@[n]", "u[group@[n]]", "x@[order@[n]]", "X@[n, 2]", "v[2]",
    "hit@[n]", "M[group@[n], 1]", "T@[n, group@[n]]", "tanh(m@[n])", "tanh(m@[max(n - 1, 1)])",
    "tanh(m@[order@[n]])", "tanh(s@)", "(0.1 * n)",
)  # fmt: skip
COMPOUND_SCALARS = (
    "(# + #)", "(# - #)", "(# + # * tanh(#))", "(# / (2 + sin(#)))", "log1p_exp(#)", "inv_logit(#)", "(X@[n] * $)",
    "dot_product($, $)", "fmax(#, 0.123)", "log_sum_exp(#, #)", "mean(?)", "log_sum_exp(?)", "tanh(sum(?))", "max(?)",
)  # fmt: skip
TRIPLES = ("u", "v", "du", "tanh(T@[n])", "X@[n]'", "M[:, group@[n]]", "M[group@[n]]'", "M[:, run@[n]]", "tanh(sums@)")
COMPOUND_TRIPLES = ("($ + #)", "(tanh(#) * $)", "($ .* tanh($))", "softmax($)", "(M * tanh($))", "rep_vector(#, 3)")
ASSIGNMENTS = (
    "m@[n] = #;", "m@[n] = #;", "m@[n] += #;", "m@[order@[n]] = #;", "sums@[group@[n]] += #;", "sums@ += $;",
    "s@ += #;", "s@ = #;", "T@[n] = $;", "T@[n, 2] = #;", "for (j in 1:3) T@[n, j] = u[j] * #;",
    "{ vector[3] z; for (j in 1:3) z[j] = v[j] + #; s@ += log_sum_exp(z); }",
    "{ vector[group@[n]] z = v[1:group@[n]]; m@[n] = mean(z') + #; }",
)  # fmt: skip
TESTS = ("hit@[n]", "group@[n] == 2", "y@[n] > 0.123", "n > 1", "x@[n] > 0.123", "# > 0.123", "c > -9")


def cases(seed: int, count: int) -> list[Case]:
    """Each case depends on the seed and its own number alone."""
    return [Writer(random.Random(f"{seed} {number}")).case(f"{seed}.{number}") for number in range(count)]


def _data(length: int) -> dict[str, tuple[str, object]]:
    rng = np.random.default_rng(length)
    return {
        "y@": (f"vector[{length}]", rng.normal(size=length).round(2).tolist()),
        "X@": (f"matrix[{length}, 3]", rng.normal(size=(length, 3)).round(2).tolist()),
        "group@": (f"array[{length}] int", rng.integers(1, 4, length).tolist()),
        "run@": (f"array[{length}] int", np.sort(rng.integers(1, 4, length)).tolist()),
        "order@": (f"array[{length}] int", rng.integers(1, length + 1, length).tolist()),
        "hit@": (f"array[{length}] int", rng.integers(0, 2, length).tolist()),
    }


class Writer:
    """In each loop `n` is the counter. `x`, `m`, `T`, `sums` and `s` depend on parameters, and all but `x` are set."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.length = rng, rng.choice(LENGTHS)
        self.has_target = True

    def one(self, *options: str) -> str:
        writers = {"#": self.scalar, "$": self.triple, "?": self.container}
        return "".join(writers[letter]() if letter in writers else letter for letter in self.rng.choice(options))

    def scalar(self) -> str:
        return self.one(*(COMPOUND_SCALARS if self.rng.random() < 0.3 else SCALARS))

    def triple(self) -> str:
        return self.one(*(COMPOUND_TRIPLES if self.rng.random() < 0.25 else TRIPLES))

    def container(self) -> str:
        """Some are as long as the loop, and some change their size."""
        form = self.rng.choices(["$", "x@", "y@", "changing"], [4, 1, 1, 2])[0]
        if form != "changing":
            return self.one(form)
        part = self.one("x@[1:n]", "y@[:n]", "x@[n:]", "u[1:group@[n]]", "rep_vector(#, group@[n])", "head(x@, n)")
        return self.rng.choice(["{}", "{}", "{}'", "to_vector({})", "exp(tanh({}))", "cumulative_sum({})"]).format(part)

    def operands(self, count: int) -> list[str]:
        """Scalars, and containers of one size."""
        shared = self.rng.choice(["#", "#", "$", self.container()])
        return [self.one("#", shared) for _ in range(count)]

    def density(self) -> tuple[str, str]:
        """A variate and its distribution."""
        if self.rng.random() < 0.3:
            variate, location = self.rng.choice([("hit@[n]", "#"), ("hit@[n]", "#"), ("hit@[n]", "?"), ("hit@", "#")])
            return variate, self.rng.choice(DISCRETE).format(self.one(f"tanh({location})"))
        variate, location, scale = self.operands(3)
        scale = self.rng.choice(["1.5", "exp(c)", f"exp(tanh({scale}))"])
        return self.rng.choice([variate, variate, "y@[n]"]), self.rng.choice(CONTINUOUS).format(location, scale)

    def log_density(self) -> str:
        variate, distribution = self.density()
        name, _, arguments = distribution.partition("(")
        suffix = self.rng.choice(["lpdf", "lcdf"]) if name == "cauchy" else "lpdf"
        if any(form.startswith(f"{name}(") for form in DISCRETE):
            suffix = "lpmf"
        return f"{name}_{suffix}({variate} | {arguments}"

    def statement(self, depth: int = 0) -> str:
        total = "target" if self.has_target else "s@"
        weights = {"tilde": 4 * self.has_target, "term": 2, "mixture": 1, "assignment": 5, "nested": 2.5 * (not depth)}
        match self.rng.choices(list(weights), list(weights.values()))[0]:
            case "tilde":
                return "{} ~ {};".format(*self.density())
            case "term":
                return f"{total} += {self.one('', '', 'y@[n] * ', '# + ')}{self.log_density()};"
            case "mixture":
                weight = self.one("0.3", "inv_logit(c)")
                return f"{total} += log_mix({weight}, {self.log_density()}, {self.log_density()});"
            case "assignment":
                return self.one(*ASSIGNMENTS, f"m@[n] = {self.log_density()};")
        test = self.one(*TESTS)
        otherwise = f" else {{ {self.statement(1)} }}" if self.rng.random() < 0.5 else ""
        return f"if ({test}) {{ {self.statement(1)} }}{otherwise}"

    def case(self, name: str) -> Case:
        block = self.rng.choices(["model", "transformed_parameters", "generated"], [6, 1, 2])[0]
        self.has_target, length = block == "model", self.length
        text = (
            f"vector[{length}] x@ = sin(a * y@ + b); vector[{length}] m@ = c * y@; vector[3] sums@ = w; real s@ = b; "
            f"array[{length}] vector[3] T@; for (n in 1:{length}) T@[n] = x@[n] * w; "
        )
        for _ in range(self.rng.choice([1, 1, 2])):
            body = " ".join(self.statement() for _ in range(self.rng.choice([1, 1, 1, 2, 3])))
            text += f"for (n in {self.rng.choice([1, 1, 2])}:{length}) {{ {body} }} "
        blocks = {block: text}
        if block != "generated":
            used = f"s@ + dot_product(m@, y@) + dot_product(sums@, du) + T@[1, 2] + sum(T@[{length}])"
            blocks["model"] = blocks.get("model", "") + f" target += {used};"
        return Case("long loops", name, data=_data(length), **blocks)
