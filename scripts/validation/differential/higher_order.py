"""The functions that take a function: sums, maps, differential equations, roots and integrals."""

from collections.abc import Iterator

from differential.case import Case
from differential.places import Snippet, digest
from differential.signatures import Kind

SHARD = """real shard@(array[] real part, int first, int last, vector mu, real sigma) {
  return normal_lpdf(part | mu[first:last], sigma) + 0.1 * sum(part); }"""
COUNTS = """real shard@(array[] int part, int first, int last, vector mu) {\
 return poisson_log_lpmf(part | mu[first:last]); }"""
ROWS = """real shard@(array[] vector part, int first, int last, matrix m) {
  real total = 0; for (i in first:last) total += m[i] * part[i - first + 1]; return total; }"""
JOB = """vector job@(vector shared, vector own, data array[] real reals, data array[] int integers) {
  return [dot_product(shared, own) * reals[2], own[integers[1]] + reals[1]]'; }"""
SLOPE = """vector slope@(real t, vector y, real rate, vector push) {
  return [y[2] + push[1], -rate * y[1] - 0.3 * y[2] + sin(t) * push[2]]'; }"""
BRANCHING = """vector slope@(real t, vector y, real rate, vector push) {
  vector[2] change = -rate * y; if (rate > 1) change[1] += push[1];\
 for (i in 1:2) change[i] += t * push[i]; return change; }"""
OLD_SLOPE = """array[] real slope@(real t, array[] real y, array[] real theta,\
 data array[] real reals, data array[] int integers) {
  return {y[2] + reals[1], -theta[1] * y[1] - 0.1 * integers[1] * y[2] + sin(t) * theta[2]}; }"""
RESIDUAL = (
    """vector residual@(real t, vector y, vector dy, real rate) { return [dy[1] + rate * y[1], y[1] + y[2] - 1]'; }"""
)
SYSTEM = """vector system@(vector y, real scale, vector goal) { return y .* y .* y + scale * y - goal[1:2]; }"""
OLD_SYSTEM = """vector system@(vector y, vector theta, data array[] real reals, data array[] int integers) {
  return y .* y .* y + reals[1] * integers[1] * y - theta[1:2]; }"""
INTEGRAND = """real integrand@(real x, real xc, array[] real theta, data array[] real reals,\
 data array[] int integers) {
  return exp(-square(x - theta[1]) * integers[1]) * (reals[1] + theta[2] ^ 2); }"""
DATA = {
    "solver_times": ("array[3] real", [0.5, 1.0, 2.5]),
    "solver_reals": ("array[2] real", [0.7, 1.9]),
    "solver_integers": ("array[1] int", [2]),
    "solver_guess": ("vector[2]", [0.5, -0.5]),
    "solver_tolerances": ("vector[2]", [1e-9, 1e-9]),
    "shard_reals": ("array[2, 2] real", [[0.7, 1.9], [-0.2, 0.4]]),
    "shard_integers": ("array[2, 1] int", [[3], [1]]),
}
FIXED = "solver_reals, solver_integers"
REAL, VECTOR, VECTORS, TABLE = Kind("real"), Kind("vector"), Kind("vector", 1), Kind("real", 2)
ADJOINT_CONTROLS = "1e-9, solver_tolerances, 1e-9, solver_tolerances, 1e-9, 1e-9, 10000, 100, 1, 2, 2"


def _calls() -> Iterator[tuple[str, str, Kind, str]]:
    """The function, its arguments, its result and the definition of what it is given."""
    for function in ("reduce_sum", "reduce_sum_static"):
        yield function, "shard@, to_array_1d(u), 1, v, exp(a)", REAL, SHARD
        yield function, "shard@, ns, 2, v", REAL, COUNTS
    yield "reduce_sum", "shard@, solver_times, 1, v, a", REAL, SHARD
    yield "reduce_sum", "shard@, solver_times[2:1], 1, v, a", REAL, SHARD
    yield "reduce_sum", "shard@, solver_times, N - 3, v, 1", REAL, SHARD
    yield "reduce_sum", "shard@, {u, v, w}, 1, M", REAL, ROWS
    yield "map_rect", "job@, u, {v, w}, shard_reals, shard_integers", VECTOR, JOB
    yield "map_rect", "job@, du, {v, dw}, shard_reals, shard_integers", VECTOR, JOB
    for method in ("rk45", "ckrk", "bdf", "adams"):
        yield f"ode_{method}", "slope@, u[1:2], 0, solver_times, exp(a), v", VECTORS, SLOPE
        yield f"ode_{method}_tol", "slope@, solver_guess, 0, solver_times, 1e-9, 1e-9, 9999, exp(a), dv", VECTORS, SLOPE
    yield "ode_rk45", "slope@, u[1:2], b / 4, {1 + c / 4, 2}, da, dv", VECTORS, SLOPE
    yield "ode_rk45", "slope@, u[1:2], b, solver_times, exp(a), v", VECTORS, BRANCHING
    yield "ode_rk45_tol", "slope@, u[1:2], 0, solver_times, 1e-9, 1e-9, 2, exp(a), v", VECTORS, SLOPE
    yield "ode_adjoint_tol_ctl", f"slope@, u[1:2], 0, solver_times, {ADJOINT_CONTROLS}, exp(a), v", VECTORS, SLOPE
    for function in ("integrate_ode", "integrate_ode_rk45", "integrate_ode_bdf", "integrate_ode_adams"):
        yield function, f"slope@, {{b, c}}, 0, solver_times, {{exp(a), b}}, {FIXED}", TABLE, OLD_SLOPE
    controlled = f"slope@, solver_reals, 0, solver_times, {{exp(a), b}}, {FIXED}, 1e-4, 1e-3, 999"
    yield "integrate_ode_rk45", controlled, TABLE, OLD_SLOPE
    start = "residual@, [1, 0]', [-exp(a), exp(a)]', 0, solver_times"
    yield "dae", f"{start}, exp(a)", VECTORS, RESIDUAL
    yield "dae_tol", f"{start}, 1e-8, 1e-8, 9999, exp(a)", VECTORS, RESIDUAL
    for method in ("newton", "powell"):
        yield f"solve_{method}", "system@, solver_guess, exp(a), u", VECTOR, SYSTEM
        yield f"solve_{method}_tol", "system@, solver_guess, 1e-9, 1e-7, 999, da, u", VECTOR, SYSTEM
    for function in ("algebra_solver", "algebra_solver_newton"):
        yield function, f"system@, solver_guess, u, {FIXED}", VECTOR, OLD_SYSTEM
    for limits in ("0, 1", "c, 2", "0, positive_infinity()", "negative_infinity(), c", "c, 0"):
        yield "integrate_1d", f"integrand@, {limits}, {{a, b}}, {FIXED}", REAL, INTEGRAND
    yield "integrate_1d", f"integrand@, 0, 1, {{a, b}}, {FIXED}, 1e-4", REAL, INTEGRAND


def cases() -> Iterator[Case]:
    for function, arguments, result, definition in _calls():
        value, functions = digest(result, call := f"{function}({arguments})")
        data = {name: entry for name, entry in DATA.items() if name in arguments}
        base = Case("higher-order functions", call, f"{definition}\n{functions}", data, subject=function)
        yield from Snippet(base, "", f"result = {value};").valued()
