"""The built-in density `banana`."""

import pymc as pm


def model(data: dict) -> pm.Model:
    with pm.Model() as found:
        first = pm.Normal("first", 0, 10)
        pm.Normal("second", 0.03 * (first**2 - 100), 1)
    return found
