"""An autoregression of order K."""

import numpy as np
import pymc as pm


def model(data: dict) -> pm.Model:
    y, order = data["y"], data["K"]
    lagged = np.column_stack([y[order - k : -k] for k in range(1, order + 1)])
    with pm.Model() as autoregression:
        alpha = pm.Normal("alpha", 0, 10)
        beta = pm.Normal("beta", 0, 10, shape=order)
        sigma = pm.HalfCauchy("sigma", 2.5)
        pm.Normal("y", alpha + lagged @ beta, sigma, observed=y[order:])
    return autoregression
