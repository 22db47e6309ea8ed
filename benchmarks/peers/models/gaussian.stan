data {
  int p;
  matrix[p, p] precision;
}
parameters {
  vector[p] x;
}
model {
  target += -0.5 * dot_product(x, precision * x);
}
