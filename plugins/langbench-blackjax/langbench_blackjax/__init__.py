"""BlackJAX's samplers for langbench. JAX is imported only when one of them runs."""

from typing import Annotated

from pydantic import Field

from langbench.plugin import (
    Density,
    Estimator,
    JaxModel,
    Outcome,
    Part,
    Potential,
    Prior,
    Run,
    Sampler,
    Unfit,
    hookimpl,
)
from langbench_blackjax.densities import LIKELIHOODS, PRIORS


class _JaxSampler(Sampler):
    warmup: Annotated[int, Field(ge=10, le=10**6)] | None = None

    def misfit(self, model: Potential, prior: Prior, estimator: Estimator) -> str | None:
        if isinstance(model, Density):
            return (
                f"BlackJAX's {self.name} cannot run on the density {model}: JAX cannot trace a compiled kernel, and a "
                f"call back through Python would be charged to BlackJAX. Use the scheme {self.name}."
            )
        other_form = getattr(model, "trials", False) or getattr(model, "scale", None) == "fit"
        if not isinstance(model, JaxModel) and (model.name not in LIKELIHOODS or other_form):
            return f"{self.name} needs a smooth model written in JAX; {model} is not. Use mala, or write a JaxModel."
        if prior.name not in PRIORS:
            return f"{self.name} needs a smooth built-in prior; {prior} is not one. Use mala."
        return None


class Nuts(_JaxSampler):
    """The No-U-Turn sampler (Hoffman and Gelman, 2014), after Stan's windowed `warmup`, which counts iterations.

    With `laplace`, its metric is the curvature at the mode, as for `preconditioned`, and only its step is tuned.
    """

    name = "nuts"
    dense: bool = False
    laplace: bool = False

    def run(self, run: Run) -> Outcome:
        with run.compiling():
            from langbench_blackjax import chains

        warmup = self.warmup or _rounded_warmup(run.remaining / 100, 20, 500)
        if self.laplace:
            return chains.sample(run, chains.laplace_nuts, warmup, arrays=(run.geometry.covariance,))
        return chains.sample(run, chains.nuts, warmup, self.dense)


class Mclmc(_JaxSampler):
    """Microcanonical Langevin Monte Carlo (Robnik, De Luca, Silverstein and Seljak, 2023). `warmup` counts steps."""

    name = "mclmc"

    def run(self, run: Run) -> Outcome:
        if run.p < 2:
            raise Unfit("mclmc moves on a sphere of directions, so it needs p of at least 2. Use nuts.")
        with run.compiling():
            from langbench_blackjax import chains

        return chains.sample(run, chains.mclmc, self.warmup or _rounded_warmup(run.remaining / 10, 30, 3000))


def _rounded_warmup(wanted: float, least: int, most: int) -> int:
    """Clip the length and round it to one digit, since each length of warm-up compiles anew."""
    return int(float(f"{min(max(wanted, least), most):.0e}"))


@hookimpl
def langbench_parts() -> list[type[Part]]:
    return [Nuts, Mclmc]
