// How much did coaching raise test scores? Each of eight schools measured its own effect,
// with a known standard error. The schools' true effects share one normal distribution.
data {
  int<lower=1> schools;
  vector[schools] estimate;
  vector<lower=0>[schools] standard_error;
}
parameters {
  real mu;                      // the average effect
  real<lower=0> tau;            // how much schools differ
  vector[schools] deviation;    // in units of tau, which spares the sampler a funnel
}
transformed parameters {
  vector[schools] effect = mu + tau * deviation;
}
model {
  estimate ~ normal(effect, standard_error);
  deviation ~ std_normal();
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
}
