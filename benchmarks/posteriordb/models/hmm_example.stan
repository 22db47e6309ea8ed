data {
  int<lower=1> N;
  vector[N] y;
}
parameters {
  simplex[2] theta1;
  simplex[2] theta2;
  positive_ordered[2] mu;
}
model {
  // The forward algorithm, in logarithms. a and b belong to the two states.
  vector[2] from_first = log(theta1);
  vector[2] from_second = log(theta2);
  real a = -0.5 * square(y[1] - mu[1]);
  real b = -0.5 * square(y[1] - mu[2]);
  for (t in 2:N) {
    real next = log_sum_exp(a + from_first[1], b + from_second[1]) - 0.5 * square(y[t] - mu[1]);
    b = log_sum_exp(a + from_first[2], b + from_second[2]) - 0.5 * square(y[t] - mu[2]);
    a = next;
  }
  target += log_sum_exp(a, b);
  mu ~ normal([3, 10]', 1);
}
