"""The axes of a value, and what Stan's operators and functions do to them.

Axes are a string with a letter for each: "a" for an array's, "v" down a vector or matrix, "h" across a row vector
or matrix, and "u" for an unknown number of them. A capital runs over the rows, so `matrix[N, K]` is "Vh".
"""

from collections.abc import Sequence
from enum import Enum, auto

from stanchion.language import tree


class Effect(Enum):
    """What an operation does with the rows of its operands."""

    ROW_BY_ROW = auto()
    SUMMARY = auto()  # It leaves no axis of rows.
    NORMALISES = auto()  # Each row is scaled by a summary of all.
    BY_ORDER = auto()  # A row's value depends on its place, or on its neighbours.
    UNKNOWN = auto()


ELEMENTWISE = {
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "beta", "binary_log_loss", "cbrt",
    "ceil", "choose", "cos", "cosh", "digamma", "divide", "elt_divide", "elt_multiply", "erf", "erfc", "exp", "exp2",
    "expm1", "fabs", "fdim", "floor", "fma", "fmax", "fmin", "fmod", "gamma_p", "gamma_q", "hypot", "inc_beta",
    "int_step", "inv", "inv_cloglog", "inv_erfc", "inv_logit", "inv_Phi", "inv_sqrt", "inv_square", "is_inf", "is_nan",
    "lambert_w0", "lbeta", "lchoose", "ldexp", "lgamma", "lmultiply", "log", "log10", "log1m", "log1m_exp",
    "log1m_inv_logit", "log1p", "log1p_exp", "log2", "log_diff_exp", "log_inv_logit", "log_inv_logit_diff", "logit",
    "minus", "owens_t", "Phi", "Phi_approx", "plus", "pow", "round", "sin", "sinh", "sqrt", "square", "step",
    "subtract", "tan", "tanh", "tgamma", "to_int", "trigamma", "trunc",
}  # fmt: skip
# With one argument these reduce it, and with two they pair the elements.
PAIRWISE = {"min", "max", "log_sum_exp"}
REDUCTIONS = PAIRWISE | {
    "sum", "prod", "mean", "sd", "variance", "norm1", "norm2", "dot_self", "dot_product", "distance",
    "squared_distance", "rank", "log_mix", "trace", "determinant", "log_determinant",
}  # fmt: skip
DISTRIBUTION_SUFFIXES = ("_lpdf", "_lupdf", "_lpmf", "_lupmf", "_cdf", "_lcdf", "_lccdf")
# What each leaves of a matrix, whose first axis it adds up.
OVER_COLUMNS = {
    "columns_dot_self": "h", "columns_dot_product": "h", "crossprod": "vh", "qr_thin_R": "vh", "svd_V": "vh",
    "singular_values": "v",
}  # fmt: skip
NORMALISERS = {"softmax", "log_softmax", "qr_thin_Q"}
CONVERSIONS = {"to_vector": "v", "to_row_vector": "h", "to_array_1d": "a", "to_matrix": "vh", "to_array_2d": "aa"}
# Their whole-number arguments only give the result's shape.
SHAPED = {"to_matrix", "identity_matrix", "csr_matrix_times_vector", "csr_to_dense_matrix"}
# The axes that each makes from its size arguments, which come first unless a value is repeated.
FILLED = {
    f"{how}_{kind}": axis
    for how in ("rep", "zeros", "ones", "linspaced", "one_hot")
    for kind, axis in {"vector": "v", "row_vector": "h", "array": "a", "int_array": "a"}.items()
} | {"rep_matrix": "vh"}


def has_rows(axes: str) -> bool:
    return axes != axes.lower()


def marked(axis: str, is_rows: bool) -> str:
    return axis.upper() if is_rows else axis.lower()


def of_type(declared: tree.Type | tree.UnsizedType) -> str:
    """The axes of a type, with no rows marked."""
    kind = declared.kind.removeprefix("complex_")
    if kind in ("int", "real", "complex", "void", "tuple"):
        element = ""
    elif kind.endswith("matrix") or kind in tree.SQUARE_KINDS:
        element = "vh"
    else:
        element = "h" if kind == "row_vector" else "v"
    return "a" * declared.array_rank + element


def broadcast(*operands: str) -> str:
    """The axes of an elementwise result."""
    longest = max(operands, key=lambda axes: (has_rows(axes), axes.lower() != "u", len(axes)), default="")
    alike = [axes for axes in operands if len(axes) == len(longest)]
    return "".join(marked(axis, any(axes[i].isupper() for axes in alike)) for i, axis in enumerate(longest))


def transposed(axes: str) -> str:
    return axes if axes.lower() == "u" else axes[::-1].translate(str.maketrans("vVhH", "hHvV"))


def product(left: str, right: str) -> tuple[str, Effect]:
    if not left or not right:
        return left or right, Effect.ROW_BY_ROW
    contracts_rows = "H" in left or ("V" in right and left.lower() != "v")
    if "u" in (left + right).lower():
        is_unknown = contracts_rows or "U" in left + right
        return ("U", Effect.UNKNOWN) if is_unknown else (broadcast(left, right), Effect.ROW_BY_ROW)
    axes = left.rstrip("hH") + right.lstrip("vV")
    if not contracts_rows:
        return axes, Effect.ROW_BY_ROW
    return axes, Effect.UNKNOWN if has_rows(axes) else Effect.SUMMARY


def called(function: str, arguments: Sequence[str]) -> tuple[str, Effect]:
    """The axes of a built-in function's result. Whatever is not known to keep the rows apart is UNKNOWN."""
    first, widest = arguments[0] if arguments else "", broadcast(*arguments)
    if function in ELEMENTWISE or function.endswith("_rng") or (function in PAIRWISE and len(arguments) == 2):
        return widest, Effect.ROW_BY_ROW
    if function in REDUCTIONS or function.endswith(DISTRIBUTION_SUFFIXES):
        return "", Effect.SUMMARY
    match function:
        case "quantile":
            return arguments[1], Effect.SUMMARY
        case "multiply":
            return product(*arguments)
        case "transpose":
            return transposed(first), Effect.ROW_BY_ROW
        case "diag_pre_multiply" | "diag_post_multiply":
            return arguments[function == "diag_pre_multiply"], Effect.ROW_BY_ROW
        case "rows_dot_self" | "rows_dot_product" if widest[:1] in "vV" and "H" not in widest:
            return widest[:1], Effect.ROW_BY_ROW
        case "append_col" if "V" in widest and "H" not in widest:
            return "Vh", Effect.ROW_BY_ROW
        case "append_row" if "H" in widest and "V" not in widest:
            return "vH", Effect.ROW_BY_ROW
        case "cumulative_sum" | "append_row" | "append_col" | "append_array" if len(widest) == 1:
            return widest, Effect.BY_ORDER
    if function in CONVERSIONS and len(arguments) == 1 and len(CONVERSIONS[function]) == len(first) and first != "U":
        return "".join(map(marked, CONVERSIONS[function], map(str.isupper, first))), Effect.ROW_BY_ROW
    if function in OVER_COLUMNS and widest in ("Vh", "vh", "V", "v"):
        return OVER_COLUMNS[function], Effect.SUMMARY
    if function in OVER_COLUMNS and function.startswith("columns") and widest == "vH":
        return "H", Effect.ROW_BY_ROW
    if function in NORMALISERS:
        return first, Effect.NORMALISES
    return marked("u", has_rows(widest)) if arguments else "", Effect.UNKNOWN
