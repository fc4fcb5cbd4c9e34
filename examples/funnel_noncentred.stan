// The same law as funnel.stan. The chains move in z, whose scale does not depend on v.
parameters {
  real v;
  vector[9] z;
}
model {
  v ~ normal(0, 3);
  z ~ std_normal();
}
generated quantities {
  vector[9] x = exp(v / 2) * z;
}
