# Has brms write programs and their data, for check_programs.py.
#
# usage: Rscript brms_programs.R FOLDER

suppressMessages(library(brms))
folder <- commandArgs(trailingOnly = TRUE)[1]
dir.create(folder, showWarnings = FALSE)
set.seed(1)
n <- 120
d <- data.frame(x = rnorm(n), z = runif(n), g = gl(8, n / 8), h = gl(5, 1, n), t = rep(1:15, 8))
d <- within(d, {
  y <- x + rnorm(n)
  y2 <- rnorm(n)
  gappy <- ifelse(z < 0.1, NA, x)
  pos <- exp(y / 2)
  count <- rpois(n, pos)
  hit <- as.integer(y > 0)
  share <- plogis(y)
  ends <- ifelse(z < 0.1, 0, ifelse(z > 0.9, 1, share))
  level <- as.integer(h)
  rank <- ordered(h)
  angle <- atan(y)
})
near <- 1 * (abs(outer(1:8, 1:8, "-")) == 1)
dimnames(near) <- list(1:8, 1:8)
extras <- list(near = near, kin = diag(8) + 0.2 * near)

save <- function(name, formula, family = gaussian(), ...) {
  path <- file.path(folder, name)
  code <- make_stancode(formula, d, family, data2 = extras, ...)
  writeLines(code, paste0(path, ".stan"))
  data <- unclass(make_standata(formula, d, family, data2 = extras, ...))
  bare <- function(x) if (is.null(dim(x)) && length(x) == 1) jsonlite::unbox(as.vector(x)) else unclass(x)
  jsonlite::write_json(lapply(data, bare), paste0(path, ".data.json"), digits = NA, na = "string")
}

families <- list(
  y = c("gaussian", "student", "skew_normal", "exgaussian", "asym_laplace"),
  pos = c("lognormal", "shifted_lognormal", "weibull", "frechet", "exponential", "hurdle_gamma", "hurdle_lognormal"),
  count = c("poisson", "negbinomial", "geometric", "zero_inflated_poisson", "zero_inflated_negbinomial", "hurdle_poisson", "hurdle_negbinomial"),
  `count | trials(20)` = c("binomial", "beta_binomial", "zero_inflated_binomial"),
  hit = "bernoulli", share = "beta", ends = "zero_one_inflated_beta", angle = "von_mises",
  level = c("cumulative", "sratio", "cratio", "acat", "categorical")
)
for (response in names(families)) {
  for (name in families[[response]]) {
    save(name, as.formula(paste(response, "~ x + (1 | g)")), brmsfamily(name))
  }
}
save("gamma", pos ~ x, Gamma("log"))
save("probit", hit ~ x, bernoulli("probit"))
save("cloglog", hit ~ x, bernoulli("cloglog"))
save("ordinal_probit", bf(level ~ x, disc ~ 0 + z), cumulative("probit"))
save("slopes", y ~ x + (1 + x | g) + (1 | h))
save("distributional", bf(y ~ x + (1 | p | g), sigma ~ z + (1 | p | g)))
save("nonlinear", bf(pos ~ a * exp(b * x), a + b ~ 1 + (1 | g), nl = TRUE), prior = prior(normal(1, 1), nlpar = "a") + prior(normal(0, 1), nlpar = "b"))
save("splines", y ~ s(x) + t2(x, z))
save("process", y ~ gp(t))
save("approximate_process", y ~ gp(x, k = 10, c = 1.25))
save("monotonic", y ~ mo(rank))
save("measurement_error", y ~ me(x, z))
save("missing", bf(y ~ mi(gappy)) + bf(gappy | mi() ~ z) + set_rescor(FALSE))
save("multivariate", bf(mvbind(y, y2) ~ x) + set_rescor(TRUE))
save("censored", pos | cens(hit) ~ x, weibull())
save("truncated", pos | trunc(lb = 0) ~ x)
save("truncated_counts", count | trunc(ub = 30) ~ x, poisson())
save("weights", y | weights(z) ~ x)
save("meta_analysis", y | se(z, sigma = TRUE) ~ 1 + (1 | g))
save("arma", y ~ x + arma(t, g))
save("ar_covariance", y ~ x + ar(t, g, cov = TRUE))
save("unstructured", y ~ x + unstr(t, g))
save("car", y ~ x + car(near, g, type = "bym2"))
save("kinship", y ~ x + (1 | gr(g, cov = kin)))
save("membership", y ~ x + (1 | mm(g, h)))
save("mixture", y ~ x, mixture(gaussian, gaussian))
save("horseshoe", y ~ x * z, prior = prior(horseshoe(1)))
save("r2d2", y ~ x * z, prior = prior(R2D2()))
save("qr", bf(y ~ x * z, decomp = "QR"))
save("threaded", count ~ x + (1 + x | g), poisson(), threads = threading(2))
save("prior_draws", y ~ x + (1 + x | g), sample_prior = "yes")
