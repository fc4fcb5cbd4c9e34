// A standard normal in 400 dimensions. Its density is highest at radius 0, and its mass lies in a
// thin shell near radius 20.
parameters {
  vector[400] x;
}
model {
  x ~ std_normal();
}
generated quantities {
  real radius = sqrt(dot_self(x));
}
