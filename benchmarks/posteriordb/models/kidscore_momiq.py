"""A child's test score against the mother's IQ."""

import pymc as pm


def model(data: dict) -> pm.Model:
    with pm.Model() as regression:
        beta = pm.Flat("beta", shape=2)
        sigma = pm.HalfCauchy("sigma", 2.5)
        pm.Normal("kid_score", beta[0] + beta[1] * data["mom_iq"], sigma, observed=data["kid_score"])
    return regression
