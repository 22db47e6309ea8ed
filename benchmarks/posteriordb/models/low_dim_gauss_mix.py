"""A mixture of two normal laws, with ordered means."""

import pymc as pm


def model(data: dict) -> pm.Model:
    with pm.Model() as mixture:
        mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        sigma = pm.HalfNormal("sigma", 2, shape=2)
        theta = pm.Beta("theta", 5, 5)
        pm.NormalMixture("y", pm.math.stack([theta, 1 - theta]), mu, sigma, observed=data["y"])
    return mixture
