// Two wells, at -1 and +1, with a barrier of 25 between them. The tilt gives the right-hand one
// about 88% of the mass.
parameters {
  real x;
}
model {
  target += -25 * square(square(x) - 1) + x;
}
generated quantities {
  int is_right = x > 0;
}
