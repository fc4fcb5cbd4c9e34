//! The names in Stan's library that the table lacks, so that a call to one is told apart from a
//! misspelling: the solvers, the unsupported functions and the removed ones.

const MISSING: &str = "arg bessel_first_kind bessel_second_kind beta_neg_binomial_cdf \
    beta_neg_binomial_lccdf beta_neg_binomial_lcdf complex_schur_decompose \
    complex_schur_decompose_t complex_schur_decompose_u conj csr_extract dae dae_tol \
    eigendecompose eigendecompose_sym eigenvalues eigenvectors fft fft2 \
    generalized_inverse get_imag get_real hypergeometric_1F0 hypergeometric_2F1 \
    hypergeometric_3F2 hypergeometric_pFq inv_fft inv_fft2 inv_inc_beta laplace_latent_rng \
    laplace_marginal lkj_cov_lpdf modified_bessel_second_kind norm ode_adjoint_tol_ctl polar proj \
    qr qr_thin singular_values std_normal_log_qf svd svd_U svd_V target to_complex von_mises_cdf \
    von_mises_lccdf von_mises_lcdf wiener_lccdf_unnorm wiener_lcdf_unnorm yule_simon_cdf \
    yule_simon_lccdf yule_simon_lcdf yule_simon_lpmf yule_simon_rng";

/// The functions that take a function. The type checker resolves calls to them.
const SOLVERS: &str = "algebra_solver algebra_solver_newton integrate_1d integrate_ode \
    integrate_ode_adams integrate_ode_bdf integrate_ode_rk45 map_rect ode_adams ode_adams_tol \
    ode_bdf ode_bdf_tol ode_ckrk ode_ckrk_tol ode_rk45 ode_rk45_tol reduce_sum reduce_sum_static \
    solve_newton solve_newton_tol solve_powell solve_powell_tol";

pub fn solver_names() -> impl Iterator<Item = &'static str> {
    SOLVERS.split(' ')
}

pub fn missing_names() -> impl Iterator<Item = &'static str> {
    MISSING.split(' ')
}

/// Whether a name that the table lacks belongs to Stan.
pub fn is_missing(name: &str) -> bool {
    missing_names().any(|missing| missing == name)
        || matches!(
            name.rsplit_once('_'),
            Some((_, "constrain" | "unconstrain" | "jacobian"))
        )
}

/// Whether a call that fits no signature here may still fit one of Stan's.
pub fn is_partial(name: &str) -> bool {
    ["to_array_1d", "to_int", "wiener_lpdf"].contains(&name)
}

/// What took the place of a function that Stan 2.33 removed.
pub fn replacement(name: &str) -> Option<String> {
    let modern = match name {
        "increment_log_prob" => "target += ...",
        "if_else" => "condition ? a : b",
        "fabs" => "abs",
        "multiply_log" => "lmultiply",
        "binomial_coefficient_log" => "lchoose",
        "cov_exp_quad" => "gp_exp_quad_cov",
        _ => {
            let endings = [
                ("_cdf_log", "_lcdf"),
                ("_ccdf_log", "_lccdf"),
                ("_log", "_lpdf"),
                ("_log", "_lpmf"),
            ];
            let mut names = endings
                .iter()
                .filter_map(|(old, new)| Some(name.strip_suffix(old)?.to_owned() + new));
            return names.find(|name| !super::overloads(name).is_empty());
        }
    };
    Some(modern.to_owned())
}
