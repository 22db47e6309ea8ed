functions {
  vector growth(real t, vector z, array[] real theta) {
    return [(theta[1] - theta[2] * z[2]) * z[1], (theta[4] * z[1] - theta[3]) * z[2]]';
  }
}
data {
  int<lower=0> N;
  array[N] real ts;
  vector<lower=0>[2] y_init;
  array[N] vector<lower=0>[2] y;
}
parameters {
  array[4] real<lower=0> theta;
  vector<lower=0>[2] z_init;
  vector<lower=0>[2] sigma;
}
model {
  array[N] vector[2] z = ode_rk45_tol(growth, z_init, 0, ts, 1e-5, 1e-3, 500, theta);
  theta ~ normal({1, 0.05, 1, 0.05}, {0.5, 0.05, 0.5, 0.05});
  z_init ~ lognormal(log(10), 1);
  sigma ~ lognormal(-1, 1);
  y_init ~ lognormal(log(z_init), sigma);
  for (n in 1:N) {
    y[n] ~ lognormal(log(z[n]), sigma);
  }
}
