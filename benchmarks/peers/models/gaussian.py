"""A centred Gaussian with a dense precision matrix."""

import pymc as pm


def model(data: dict) -> pm.Model:
    with pm.Model() as found:
        x = pm.Flat("x", shape=data["p"])
        pm.Potential("density", -x @ (data["precision"] @ x) / 2)
    return found
