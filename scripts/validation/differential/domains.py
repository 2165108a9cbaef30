"""Where each argument of each built-in function is valid. A letter stands for one argument's domain."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Domain(NamedTuple):
    """Reals lie at `centre + spread * x`, for x within 1.5 of zero. `form` is what x must be like."""

    centre: ArrayLike
    spread: ArrayLike
    integers: tuple[int, ...] = (2, 1, 3)
    form: str = ""
    must_be_data: bool = False


SQUARE = np.array([[2.0, 0.4, -0.3], [0.4, 1.5, 0.2], [-0.3, 0.2, 1.0]])
CORRELATION = SQUARE / np.sqrt(np.outer(SQUARE.diagonal(), SQUARE.diagonal()))
DOMAINS = {
    "R": Domain(0, 1.3),  # Any real.
    "P": Domain(1.4, 0.6),  # Positive.
    "N": Domain(-1.4, 0.6, (-2, -1, -3)),  # Negative.
    "U": Domain(0.5, 0.25, (1, 0, 1)),  # In the unit interval.
    "T": Domain(0.15, 0.05, (1, 1, 1)),  # Tiny.
    "W": Domain(-0.2, 0.1, (0, 0, 0)),  # Where both branches of Lambert's W are real.
    "Z": Domain(0, 0.6, (0, 0, 0)),  # Between -1 and 1.
    "K": Domain(1.4, 0.6, (2, 0, 3)),  # A count.
    "2": Domain(2, 0.1, (2, 2, 2)),
    "3": Domain(3, 0.1, (3, 3, 3)),
    "L": Domain(4, 0.6, (4, 6, 5)),  # Larger than all of those.
    "O": Domain([-1, 0.2, 1.5], 0.3, form="ordered"),
    "S": Domain([0.3, 0.25, 0.45], 0.1, form="centred"),  # A simplex.
    "0": Domain(0, 1, form="centred"),  # Summing to zero.
    "V": Domain(SQUARE, 0.08, form="symmetric"),  # A covariance matrix.
    "C": Domain(CORRELATION, 0.05 * (1 - np.eye(3)), form="symmetric"),  # A correlation matrix.
    "F": Domain(np.linalg.cholesky(SQUARE), 0.2 * np.tri(3)),  # A Cholesky factor.
    "G": Domain(np.linalg.cholesky(CORRELATION), 0.0),  # That of a correlation matrix.
    "H": Domain(np.full((3, 3), 1 / 3) + (np.eye(3) - 1 / 3) / 5, 0.0),  # A stochastic matrix.
    "I": Domain([0.6, 0, -0.8], 0.0),  # A unit vector.
    "J": Domain(0, 0, (1, 3, 4)),  # Where the rows of a sparse matrix start.
}

# A distribution's variate comes first. Arguments past the last letter, and of functions not listed, are "R".
# Stan takes only data where the letter is small.
DISTRIBUTIONS = {
    "UU": "bernoulli",
    "U": "bernoulli_logit bernoulli_logit_glm",
    "UPP": "beta",
    "UUP": "beta_proportion",
    "KLPP": "beta_binomial",
    "KPLP": "beta_neg_binomial",
    "KLU": "binomial",
    "KL": "binomial_logit binomial_logit_glm",
    "PS": "categorical multinomial",
    "P": "categorical_logit categorical_logit_glm multinomial_logit",
    "RRP": "cauchy double_exponential gumbel logistic normal von_mises",
    "PP": "chi_square exponential inv_chi_square rayleigh yule_simon",
    "SP": "dirichlet",
    "KP": "dirichlet_multinomial poisson",
    "PNL": "discrete_range",
    "RRPP": "exp_mod_normal",
    "PPP": "frechet gamma inv_gamma loglogistic scaled_inv_chi_square weibull",
    "RRRVVRV": "gaussian_dlm_obs",
    "P3LL": "hypergeometric",
    "VLV": "inv_wishart wishart",
    "FLF": "inv_wishart_cholesky wishart_cholesky",
    "CP": "lkj_corr",
    "GP": "lkj_corr_cholesky",
    "VRPP": "lkj_cov",
    "PRP": "lognormal",
    "RVP": "multi_gp",
    "RFP": "multi_gp_cholesky",
    "RRV": "multi_normal multi_normal_prec",
    "RRF": "multi_normal_cholesky",
    "RPRV": "multi_student_t",
    "RPRF": "multi_student_t_cholesky",
    "KPP": "neg_binomial neg_binomial_2",
    "KRP": "neg_binomial_2_log",
    "KRRRP": "neg_binomial_2_log_glm",
    "RRRRP": "normal_id_glm",
    "PRO": "ordered_logistic ordered_probit",
    "PRRO": "ordered_logistic_glm",
    "LPP": "pareto",
    "PNPP": "pareto_type_2",
    "K": "poisson_log poisson_log_glm",
    "RRPU": "skew_double_exponential",
    "RRPR": "skew_normal",
    "R": "std_normal",
    "RPRP": "student_t",
    "ZNL": "uniform",
    "PPTURtttt": "wiener",
}
FUNCTIONS = {
    "P": "digamma inv_sqrt lambert_w0 lgamma log log10 log1p log2 sqrt tgamma trigamma",
    "U": "inv_Phi inv_erfc log1m logit log_mix std_normal_qf",
    "Z": "acos asin atanh",
    "N": "log1m_exp std_normal_log_qf",
    "L": "acosh",
    "W": "lambert_wm1",
    "PP": "bessel_first_kind bessel_second_kind beta gamma_p gamma_q lbeta lmultiply log_modified_bessel_first_kind "
    "log_rising_factorial modified_bessel_first_kind modified_bessel_second_kind pow rising_factorial",
    "LP": "choose falling_factorial lchoose log_diff_exp log_falling_factorial log_inv_logit_diff",
    "PL": "dirichlet_multinomial_rng lmgamma",
    "UU": "binary_log_loss",
    "PPU": "inc_beta inv_inc_beta",
    "ru": "quantile",
    "r": "to_int",
    "ZU": "bernoulli_lccdf",
    "RZ": "hypergeometric_1F0",
    "PPLZ": "hypergeometric_2F1",
    "PLZ": "hypergeometric_3F2 hypergeometric_pFq",
    "V": "cholesky_decompose cov_matrix_unconstrain eigenvalues_sym eigenvectors_sym inverse_spd "
    "log_determinant_spd mdivide_left_spd quad_form_sym",
    "F": "chol2inv cholesky_factor_cov_unconstrain mdivide_left_tri_low",
    "RV": "mdivide_right_spd",
    "RF": "mdivide_right_tri_low",
    "RT22": "block segment sub_col sub_row",
    "R3TT": "to_matrix",
    "32": "one_hot_array one_hot_int_array one_hot_row_vector one_hot_vector",
    "Lnp": "linspaced_array linspaced_int_array linspaced_row_vector linspaced_vector",
    "PPPPP": "gp_dot_prod_cov gp_exp_quad_cov gp_exponential_cov gp_matern32_cov gp_matern52_cov gp_periodic_cov",
    "23RPJR": "csr_matrix_times_vector csr_to_dense_matrix",
    "RHS": "hmm_marginal",
    "rhs": "hmm_hidden_state_prob hmm_latent_rng",
    "PPTURtttt": "wiener_lccdf_unnorm wiener_lcdf_unnorm",
    "3P": "lkj_corr_cholesky_rng lkj_corr_rng",
    "SL": "multinomial_rng",
    "R3": "cholesky_factor_corr_constrain cholesky_factor_corr_jacobian corr_matrix_constrain corr_matrix_jacobian",
    "R22": "cholesky_factor_cov_constrain cholesky_factor_cov_jacobian cov_matrix_constrain cov_matrix_jacobian",
    "RNL": "lower_upper_bound_constrain lower_upper_bound_jacobian",
    "TNL": "lower_bound_unconstrain lower_upper_bound_unconstrain",
    "ZL": "upper_bound_unconstrain",
    "RRP": "offset_multiplier_constrain offset_multiplier_jacobian offset_multiplier_unconstrain",
    "G": "cholesky_factor_corr_unconstrain",
    "C": "corr_matrix_unconstrain",
    "H": "stochastic_column_unconstrain stochastic_row_unconstrain",
    "O": "ordered_unconstrain",
    "S": "simplex_unconstrain",
    "I": "unit_vector_unconstrain",
    "0": "sum_to_zero_unconstrain",
}
_OF_DISTRIBUTION = {name: letters for letters, names in DISTRIBUTIONS.items() for name in names.split()}
_OF_FUNCTION = {name: letters for letters, names in FUNCTIONS.items() for name in names.split()}


def distribution_of(function: str) -> str | None:
    stem, _, suffix = function.rpartition("_")
    return stem if suffix in ("lpdf", "lpmf", "cdf", "lcdf", "lccdf", "rng") else None


def domains(function: str, count: int) -> list[Domain]:
    """The domains of a function's first `count` arguments."""
    letters = _OF_FUNCTION.get(function, "")
    if not letters and (distribution := distribution_of(function)):
        letters = _OF_DISTRIBUTION[distribution][function.endswith("_rng") :]
    return [DOMAINS[x.upper()]._replace(must_be_data=x.islower()) for x in letters.ljust(count, "R")[:count]]
