"""The built-in density `brownian_motion`, whose scales are also sampled through softplus."""

import pymc as pm


def model(data: dict) -> pm.Model:
    with pm.Model() as found:
        softplus = pm.distributions.transforms.log_exp_m1
        a, b = (pm.LogNormal(name, 0, 2, default_transform=softplus) for name in "ab")
        locs = pm.Flat("locs", shape=data["times"])
        moves = pm.math.concatenate([locs[:1], locs[1:] - locs[:-1]])
        pm.Potential("walk", pm.logp(pm.Normal.dist(0, a), moves))
        pm.Normal("y", locs[data["seen"]], b, observed=data["y"])
    return found
