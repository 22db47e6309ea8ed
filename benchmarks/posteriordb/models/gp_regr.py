"""A Gaussian process regression. posteriordb adds sigma to the diagonal, and not its square."""

import numpy as np
import pymc as pm


def model(data: dict) -> pm.Model:
    x = data["x"].astype(float)
    with pm.Model() as process:
        rho = pm.Gamma("rho", 25, 4)
        alpha = pm.HalfNormal("alpha", 2)
        sigma = pm.HalfNormal("sigma", 1)
        covariance = alpha**2 * pm.math.exp(-((x[:, None] - x) ** 2) / (2 * rho**2)) + sigma * np.eye(x.size)
        pm.MvNormal("y", np.zeros(x.size), covariance, observed=data["y"])
    return process
