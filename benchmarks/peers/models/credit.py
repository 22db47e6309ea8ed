"""A logistic regression with a standard normal prior."""

import pymc as pm


def model(data: dict) -> pm.Model:
    with pm.Model() as found:
        x = pm.Normal("x", shape=data["p"])
        pm.Bernoulli("y", logit_p=data["design"] @ x, observed=data["y"])
    return found
