data {
  int n;
  int p;
  matrix[n, p] design;
  array[n] int<lower=0, upper=1> y;
}
parameters {
  vector[p] x;
}
model {
  x ~ std_normal();
  y ~ bernoulli_logit_glm(design, 0, x);
}
