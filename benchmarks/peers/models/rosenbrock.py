"""The built-in density `rosenbrock`."""

import pymc as pm


def model(data: dict) -> pm.Model:
    with pm.Model() as found:
        x = pm.Normal("x", 1, 1, shape=18)
        pm.Normal("y", x**2, 0.1**0.5)
    return found
