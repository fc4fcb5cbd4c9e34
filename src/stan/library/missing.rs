//! The names in Stan's library that the table lacks, so that a call to one is told apart from a
//! misspelling.

const FUNCTIONS: &str = "Phi Phi_approx acos acosh add add_diag algebra_solver \
    algebra_solver_newton arg asin asinh atan atan2 bessel_first_kind bessel_second_kind beta \
    binary_log_loss chol2inv cholesky_decompose choose columns_dot_self \
    complex_schur_decompose complex_schur_decompose_t complex_schur_decompose_u conj cos \
    csr_extract csr_extract_u csr_extract_v csr_extract_w csr_matrix_times_vector \
    csr_to_dense_matrix dae dae_tol determinant digamma distance divide eigendecompose \
    eigendecompose_sym eigenvalues eigenvalues_sym eigenvectors eigenvectors_sym elt_divide \
    elt_multiply erf erfc falling_factorial fft fft2 fmod gamma_p gamma_q generalized_inverse \
    get_imag get_real gp_dot_prod_cov gp_exp_quad_cov gp_exponential_cov gp_matern32_cov \
    gp_matern52_cov gp_periodic_cov hmm_hidden_state_prob hmm_latent_rng hmm_marginal \
    hypergeometric_1F0 hypergeometric_2F1 hypergeometric_3F2 hypergeometric_pFq identity_matrix \
    inc_beta integrate_1d integrate_ode integrate_ode_adams integrate_ode_bdf integrate_ode_rk45 \
    inv_Phi inv_erfc inv_fft inv_fft2 inv_inc_beta inverse inverse_spd lambert_w0 lambert_wm1 \
    ldexp linspaced_array linspaced_int_array linspaced_row_vector linspaced_vector lmgamma \
    log_determinant log_determinant_spd log_falling_factorial log_inv_logit_diff \
    log_modified_bessel_first_kind log_rising_factorial map_rect matrix_exp matrix_exp_multiply \
    matrix_power mdivide_left mdivide_left_spd mdivide_left_tri_low mdivide_right \
    mdivide_right_spd mdivide_right_tri_low minus modified_bessel_first_kind \
    modified_bessel_second_kind modulus multiply multiply_lower_tri_self_transpose norm ode_adams \
    ode_adams_tol ode_adjoint_tol_ctl ode_bdf ode_bdf_tol ode_ckrk ode_ckrk_tol ode_rk45 \
    ode_rk45_tol one_hot_array one_hot_int_array one_hot_row_vector one_hot_vector ones_array \
    ones_int_array owens_t plus polar proj qr qr_Q qr_R qr_thin qr_thin_Q qr_thin_R quad_form \
    quad_form_diag quad_form_sym quantile rank reduce_sum reduce_sum_static rising_factorial \
    rows_dot_self scale_matrix_exp_multiply sin singular_values solve_newton solve_newton_tol \
    solve_powell solve_powell_tol sort_asc sort_desc sort_indices_asc sort_indices_desc \
    std_normal_log_qf std_normal_qf subtract svd svd_U svd_V symmetrize_from_lower_tri tan target \
    tgamma to_complex trace trace_gen_quad_form trace_quad_form trigamma uniform_simplex \
    zeros_array zeros_int_array";

const CONTINUOUS: &str = "beta beta_proportion cauchy chi_square dirichlet double_exponential \
    exp_mod_normal exponential frechet gamma gaussian_dlm_obs gumbel inv_chi_square inv_gamma \
    inv_wishart inv_wishart_cholesky lkj_corr lkj_corr_cholesky lkj_cov logistic loglogistic \
    lognormal multi_gp multi_gp_cholesky multi_normal multi_normal_cholesky multi_normal_prec \
    multi_student_t multi_student_t_cholesky normal pareto pareto_type_2 rayleigh \
    scaled_inv_chi_square skew_double_exponential skew_normal std_normal student_t uniform \
    von_mises weibull wiener wishart wishart_cholesky";

const DISCRETE: &str = "bernoulli bernoulli_logit_glm beta_binomial beta_neg_binomial binomial \
    binomial_logit_glm categorical_logit_glm dirichlet_multinomial discrete_range hypergeometric \
    multinomial multinomial_logit neg_binomial neg_binomial_2 ordered_logistic \
    ordered_logistic_glm ordered_probit poisson yule_simon";

/// Functions to which Stan gives more signatures than the table does.
const PARTIAL: &str = "columns_dot_product dirichlet_lpdf fma log_mix rows_dot_product \
    to_array_1d to_int to_matrix";

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// Whether a name that the table lacks belongs to Stan.
pub fn is_missing(name: &str) -> bool {
    lists(FUNCTIONS, name)
        || match name.rsplit_once('_') {
            Some((stem, "lpdf")) => lists(CONTINUOUS, stem),
            Some((stem, "lpmf")) => lists(DISCRETE, stem),
            Some((stem, "cdf" | "lcdf" | "lccdf" | "rng")) => {
                lists(CONTINUOUS, stem) || lists(DISCRETE, stem)
            }
            Some((_, "constrain" | "unconstrain" | "jacobian")) => true,
            _ => false,
        }
}

/// Whether a call that fits no signature here may still fit one of Stan's.
pub fn is_partial(name: &str) -> bool {
    lists(PARTIAL, name)
}

/// What took the place of a function that Stan 2.33 removed.
pub fn replacement(name: &str) -> Option<String> {
    let modern = match (name, name.strip_suffix("_log")) {
        ("increment_log_prob", _) => "target += ...",
        ("if_else", _) => "condition ? a : b",
        ("fabs", _) => "abs",
        ("multiply_log", _) => "lmultiply",
        ("binomial_coefficient_log", _) => "lchoose",
        (_, Some(stem)) if lists(CONTINUOUS, stem) => &format!("{stem}_lpdf"),
        (_, Some(stem)) if lists(DISCRETE, stem) => &format!("{stem}_lpmf"),
        _ => return None,
    };
    Some(modern.to_owned())
}
