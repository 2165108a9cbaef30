"""What the differential study shows of Stan's built-in functions. It fails unless these lists are exactly that."""

# stanli computes these as CmdStan does, once mended. It may still refuse some signatures, or some places.
_SHOWN_RIGHT = """
    abs acos acosh add add_diag algebra_solver algebra_solver_newton append_array append_col append_row asin asinh atan
    atan2 atanh bernoulli_cdf bernoulli_lccdf bernoulli_lcdf bernoulli_logit_glm_lpmf bernoulli_logit_lpmf
    bernoulli_logit_rng bernoulli_lpmf bernoulli_rng bessel_first_kind bessel_second_kind beta beta_binomial_cdf
    beta_binomial_lccdf beta_binomial_lcdf beta_binomial_lpmf beta_binomial_rng beta_cdf beta_lccdf beta_lcdf beta_lpdf
    beta_neg_binomial_cdf beta_neg_binomial_lccdf beta_neg_binomial_lcdf beta_neg_binomial_lpmf beta_proportion_lccdf
    beta_proportion_lcdf beta_proportion_lpdf beta_rng binary_log_loss binomial_cdf binomial_lccdf binomial_lcdf
    binomial_logit_glm_lpmf binomial_logit_lpmf binomial_lpmf binomial_rng block categorical_logit_glm_lpmf
    categorical_logit_lpmf categorical_logit_rng categorical_lpmf categorical_rng cauchy_cdf cauchy_lccdf cauchy_lcdf
    cauchy_lpdf cauchy_rng cbrt ceil chi_square_cdf chi_square_lccdf chi_square_lcdf chi_square_lpdf chi_square_rng
    cholesky_decompose cholesky_factor_corr_constrain cholesky_factor_corr_jacobian cholesky_factor_cov_constrain
    cholesky_factor_cov_jacobian choose col cols columns_dot_product columns_dot_self corr_matrix_constrain
    corr_matrix_jacobian cos cosh cov_matrix_constrain cov_matrix_jacobian crossprod csr_extract_u csr_extract_v
    csr_extract_w csr_matrix_times_vector cumulative_sum dae dae_tol diag_matrix diag_post_multiply diag_pre_multiply
    diagonal digamma dims dirichlet_lpdf dirichlet_multinomial_lpmf dirichlet_rng discrete_range_lpmf divide dot_product
    dot_self double_exponential_cdf double_exponential_lccdf double_exponential_lcdf double_exponential_lpdf
    double_exponential_rng e eigenvalues_sym eigenvectors_sym elt_divide elt_multiply erf erfc exp exp2
    exp_mod_normal_cdf exp_mod_normal_lccdf exp_mod_normal_lcdf exp_mod_normal_lpdf expm1 exponential_cdf
    exponential_lccdf exponential_lcdf exponential_lpdf exponential_rng falling_factorial fdim floor fma fmax fmin fmod
    frechet_cdf frechet_lccdf frechet_lcdf frechet_lpdf gamma_cdf gamma_lccdf gamma_lcdf gamma_lpdf gamma_p gamma_q
    gamma_rng gp_exp_quad_cov gp_exponential_cov gp_matern32_cov gp_matern52_cov gumbel_cdf gumbel_lccdf gumbel_lcdf
    gumbel_lpdf gumbel_rng head hypergeometric_1F0 hypergeometric_lpmf hypot identity_matrix integrate_1d integrate_ode
    integrate_ode_adams integrate_ode_bdf integrate_ode_rk45 inv inv_chi_square_cdf inv_chi_square_lccdf
    inv_chi_square_lcdf inv_chi_square_lpdf inv_cloglog inv_erfc inv_gamma_cdf inv_gamma_lccdf inv_gamma_lcdf
    inv_gamma_lpdf inv_gamma_rng inv_logit inv_Phi inv_sqrt inv_square inv_wishart_cholesky_lpdf inv_wishart_lpdf
    inverse inverse_spd is_inf is_nan lambert_w0 lambert_wm1 lbeta lchoose ldexp lgamma linspaced_array
    linspaced_int_array linspaced_row_vector linspaced_vector lkj_corr_cholesky_lpdf lkj_corr_lpdf lkj_cov_lpdf lmgamma
    lmultiply log log10 log1m log1m_exp log1m_inv_logit log1p log1p_exp log2 log_determinant log_diff_exp
    log_falling_factorial log_inv_logit log_inv_logit_diff log_mix log_modified_bessel_first_kind log_rising_factorial
    log_softmax log_sum_exp logical_and logical_eq logical_gt logical_gte logical_lt logical_lte logical_negation
    logical_neq logical_or logistic_cdf logistic_lccdf logistic_lcdf logistic_lpdf logistic_rng logit loglogistic_cdf
    loglogistic_lpdf lognormal_cdf lognormal_lccdf lognormal_lcdf lognormal_lpdf lognormal_rng lower_bound_constrain
    lower_bound_jacobian lower_bound_unconstrain lower_upper_bound_constrain lower_upper_bound_jacobian
    lower_upper_bound_unconstrain machine_precision map_rect matrix_exp max mdivide_left mdivide_left_spd
    mdivide_left_tri_low mdivide_right mdivide_right_spd mdivide_right_tri_low mean min minus modified_bessel_first_kind
    modified_bessel_second_kind multi_gp_cholesky_lpdf multi_gp_lpdf multi_normal_cholesky_lpdf
    multi_normal_cholesky_rng multi_normal_lpdf multi_normal_prec_lpdf multi_normal_rng multi_student_t_cholesky_lpdf
    multi_student_t_lpdf multinomial_logit_lpmf multinomial_lpmf multiply multiply_lower_tri_self_transpose
    neg_binomial_2_cdf neg_binomial_2_lccdf neg_binomial_2_lcdf neg_binomial_2_log_glm_lpmf neg_binomial_2_log_lpmf
    neg_binomial_2_log_rng neg_binomial_2_lpmf neg_binomial_2_rng neg_binomial_cdf neg_binomial_lccdf neg_binomial_lcdf
    neg_binomial_lpmf negative_infinity normal_cdf normal_id_glm_lpdf normal_lccdf normal_lcdf normal_lpdf normal_rng
    not_a_number num_elements ode_adams ode_adams_tol ode_adjoint_tol_ctl ode_bdf ode_bdf_tol ode_ckrk ode_ckrk_tol
    ode_rk45 ode_rk45_tol offset_multiplier_constrain offset_multiplier_jacobian offset_multiplier_unconstrain
    one_hot_array one_hot_int_array one_hot_row_vector one_hot_vector ones_array ones_int_array ones_row_vector
    ones_vector ordered_constrain ordered_jacobian ordered_logistic_glm_lpmf ordered_logistic_lpmf ordered_probit_lpmf
    owens_t pareto_cdf pareto_lccdf pareto_lcdf pareto_lpdf pareto_type_2_cdf pareto_type_2_lccdf pareto_type_2_lcdf
    pareto_type_2_lpdf Phi Phi_approx pi plus poisson_cdf poisson_lccdf poisson_lcdf poisson_log_glm_lpmf
    poisson_log_lpmf poisson_log_rng poisson_lpmf poisson_rng positive_infinity positive_ordered_constrain
    positive_ordered_jacobian pow prod quad_form quad_form_diag quad_form_sym rank rayleigh_cdf rayleigh_lccdf
    rayleigh_lcdf rayleigh_lpdf reduce_sum reduce_sum_static rep_array rep_matrix rep_row_vector rep_vector reverse
    rising_factorial round row rows rows_dot_product rows_dot_self scaled_inv_chi_square_cdf scaled_inv_chi_square_lccdf
    scaled_inv_chi_square_lcdf scaled_inv_chi_square_lpdf sd segment simplex_constrain simplex_jacobian sin sinh size
    skew_double_exponential_cdf skew_double_exponential_lccdf skew_double_exponential_lcdf skew_double_exponential_lpdf
    skew_normal_cdf skew_normal_lccdf skew_normal_lcdf skew_normal_lpdf softmax solve_newton solve_newton_tol
    solve_powell solve_powell_tol sort_asc sort_desc sort_indices_asc sort_indices_desc sqrt sqrt2 square
    squared_distance std_normal_cdf std_normal_lccdf std_normal_lcdf std_normal_log_qf std_normal_lpdf std_normal_qf
    std_normal_rng step stochastic_column_constrain stochastic_column_jacobian stochastic_row_constrain
    stochastic_row_jacobian student_t_cdf student_t_lccdf student_t_lcdf student_t_lpdf student_t_rng sub_col subtract
    sum sum_to_zero_constrain sum_to_zero_jacobian tail tan tanh tcrossprod tgamma to_array_1d to_matrix to_row_vector
    to_vector transpose trigamma trunc uniform_cdf uniform_lccdf uniform_lcdf uniform_lpdf uniform_rng uniform_simplex
    unit_vector_constrain unit_vector_jacobian upper_bound_constrain upper_bound_jacobian upper_bound_unconstrain
    variance von_mises_cdf von_mises_lccdf von_mises_lcdf von_mises_lpdf weibull_cdf weibull_lccdf weibull_lcdf
    weibull_lpdf weibull_rng wiener_lpdf wishart_cholesky_lpdf wishart_lpdf yule_simon_cdf yule_simon_lccdf
    yule_simon_lcdf yule_simon_lpmf zeros_array zeros_int_array zeros_row_vector zeros_vector
"""
# stanli itself refuses every call of these.
_LACKED = """
    bernoulli_logit_glm_rng beta_neg_binomial_rng beta_proportion_rng chol2inv cholesky_factor_corr_unconstrain
    cholesky_factor_cov_unconstrain corr_matrix_unconstrain cov_matrix_unconstrain csr_to_dense_matrix determinant
    dirichlet_multinomial_rng discrete_range_cdf discrete_range_lccdf discrete_range_lcdf discrete_range_rng distance
    exp_mod_normal_rng frechet_rng gaussian_dlm_obs_lpdf generalized_inverse gp_dot_prod_cov gp_periodic_cov
    hmm_hidden_state_prob hmm_latent_rng hmm_marginal hypergeometric_2F1 hypergeometric_3F2 hypergeometric_pFq
    hypergeometric_rng inc_beta int_step inv_chi_square_rng inv_inc_beta inv_wishart_cholesky_rng inv_wishart_rng
    lkj_corr_cholesky_rng lkj_corr_rng log_determinant_spd loglogistic_rng matrix_exp_multiply matrix_power modulus
    multi_student_t_cholesky_rng multi_student_t_rng multinomial_logit_rng multinomial_rng neg_binomial_rng norm1 norm2
    ordered_logistic_rng ordered_probit_rng ordered_unconstrain pareto_rng pareto_type_2_rng
    positive_ordered_unconstrain qr_Q qr_R qr_thin_Q qr_thin_R quantile rayleigh_rng scale_matrix_exp_multiply
    scaled_inv_chi_square_rng simplex_unconstrain singular_values skew_double_exponential_rng skew_normal_rng
    stochastic_column_unconstrain stochastic_row_unconstrain sub_row sum_to_zero_unconstrain svd_U svd_V
    symmetrize_from_lower_tri to_array_2d to_int trace trace_dot trace_gen_quad_form trace_quad_form
    unit_vector_unconstrain von_mises_rng wiener_lccdf_unnorm wiener_lcdf_unnorm wishart_cholesky_rng wishart_rng
    yule_simon_rng
"""
SHOWN_RIGHT, LACKED = frozenset(_SHOWN_RIGHT.split()), frozenset(_LACKED.split())
