"""NumPyro models. JAX cannot be called without Python, so the chains on them are interpreted."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from langbench.plugin import Array, Built, FileDensity, InputError
from langbench_standard.bridges.common import (
    discrete,
    entry_names,
    first_finite,
    library,
    model_function,
    not_finite,
    overridden,
    versions,
    with_arrays,
)


class Numpyro(FileDensity):
    """A Python file whose `model(data)` is a NumPyro model. It runs interpreted, and needs the extra `jax`.

    The values are its latent and deterministic sites, in the order in which it declares them.
    """

    name = "numpyro"
    compiled = False

    def build(self, data: Any) -> Built:
        numpyro = library("numpyro", "numpyro", "jax")
        import jax
        from jax.flatten_util import ravel_pytree
        from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

        numpyro.enable_x64()
        model = partial(model_function(self), with_arrays(data))

        def seeded() -> Any:
            return numpyro.handlers.seed(model, 0)

        sites = self._sites(numpyro, seeded())
        shapes = {
            name: numpyro.distributions.biject_to(site["fn"].support).inverse_shape(np.shape(site["value"]))
            for name, site in sites.items()
            if site["type"] == "sample"
        }
        if not shapes:
            raise InputError(f"model(data) in {self.file} samples no latent variable")
        zeros, unravel = ravel_pytree({name: np.zeros(shape) for name, shape in shapes.items()})

        @jax.jit
        def density(x: Any) -> Any:
            potential, gradient = jax.value_and_grad(lambda x: potential_energy(seeded(), (), {}, unravel(x)))(x)
            return jax.numpy.append(gradient, potential)  # One array comes back from JAX faster than two.

        @jax.jit
        def values(x: Any) -> Any:
            found = constrain_fn(seeded(), (), {}, unravel(x), return_deterministic=True)
            return jax.numpy.concatenate([jax.numpy.ravel(found[name]).astype(float) for name in sites])

        def unconstrain(given: Mapping[str, float]) -> Array:
            defaults = constrain_fn(seeded(), (), {}, unravel(jax.numpy.asarray(guess)))
            start = {name: overridden(name, defaults[name], given) for name in shapes}
            return np.array(ravel_pytree(unconstrain_fn(seeded(), (), {}, start))[0])

        point = first_finite(np.array(zeros), lambda x: density(x)[-1])
        guess = np.array(zeros) if point is None else point
        values(guess)  # JAX compiles now, so that no run is timed while it does.
        return Built(
            guess,
            [entry for name, site in sites.items() for entry in entry_names(name, np.shape(site["value"]))],
            (density, values),
            unconstrain=unconstrain,
            failure=not_finite(self.file, "") if point is None else "",
            engine=versions("numpyro", "jax"),
            dims={name: plates for name, site in sites.items() if (plates := _plates(site))},
        )

    def _sites(self, numpyro: Any, model: Any) -> dict[str, Any]:
        """The latent and deterministic sites of one pass through the model."""

        def feasible(site: dict[str, Any]) -> Any:
            if site["type"] == "sample" and not site["is_observed"] and site["fn"].support.is_discrete:
                raise discrete(self.file, [site["name"]])
            return numpyro.infer.init_to_feasible(site)

        trace = numpyro.handlers.trace(numpyro.handlers.substitute(model, substitute_fn=feasible)).get_trace()
        if any(site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]) for site in trace.values()):
            raise InputError(f"the density of {self.file} is random, since a plate subsamples. Give it all the data.")
        return {
            name: site
            for name, site in trace.items()
            if site["type"] == "deterministic" or (site["type"] == "sample" and not site["is_observed"])
        }

    @staticmethod
    def potential_and_gradient(x: Array, prepared: Any, out: Array) -> float:
        both = np.asarray(prepared[0](x))
        out[:] = both[:-1]
        return float(both[-1])

    @staticmethod
    def values(x: Array, prepared: Any, out: Array) -> None:
        out[:] = prepared[1](x)


def _plates(site: Mapping[str, Any]) -> list[str]:
    """The names of a site's plates from left to right, if these are its leading axes."""
    frames = sorted(site.get("cond_indep_stack", []), key=lambda frame: frame.dim)
    leading = np.shape(site["value"])[: len(frames)]
    return [frame.name for frame in frames] if leading == tuple(frame.size for frame in frames) else []
