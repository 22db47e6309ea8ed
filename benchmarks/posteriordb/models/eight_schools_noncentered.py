"""Rubin's eight schools, with standardised effects."""

import pymc as pm


def model(data: dict) -> pm.Model:
    with pm.Model() as schools:
        z = pm.Normal("z", shape=len(data["y"]))
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * z)
        pm.Normal("y", theta, data["sigma"], observed=data["y"])
    return schools
