"""Other libraries' samplers for langbench. Each library is imported only when its sampler runs."""

from langbench.plugin import Part, hookimpl
from langbench_rivals.ensemble import Emcee
from langbench_rivals.nuts_rs import Nutpie
from langbench_rivals.stan import StanNuts
from langbench_rivals.walnuts import Walnutpie


@hookimpl
def langbench_parts() -> list[type[Part]]:
    return [Nutpie, Walnutpie, Emcee, StanNuts]
