"""A run on a tiny model in each language, where the call of its gradient costs more than the gradient."""

import importlib.util
import tempfile
import time
from pathlib import Path
from typing import ClassVar

from langbench.plugin import Posterior

from .problems import registry, require, runner

STAN_COUNTS = "parameters { real<lower=0> rate; } model { rate ~ gamma(2, 1); {0, 2, 1} ~ poisson(rate); }"
_PYMC_COUNTS = """
import pymc as pm

def model(data):
    with pm.Model() as counts:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[0, 2, 1])
    return counts
"""
_NUMPYRO_COUNTS = """
import numpy as np
from numpyro import distributions, sample

def model(data):
    sample("y", distributions.Poisson(sample("rate", distributions.Gamma(2, 1))), obs=np.array([0, 2, 1]))
"""
_LANGUAGES = {
    "stan": ("stanli", "counts.stan", STAN_COUNTS, 1e5),
    "pymc": ("pymc", "counts.py", _PYMC_COUNTS, 1e5),
    "numpyro": ("numpyro", "counts.py", _NUMPYRO_COUNTS, 1e3),
}
"""The library, the file with its text, and a budget."""


class Bridge:
    params: ClassVar = ["stan", "pymc", "numpyro"]
    param_names: ClassVar = ["language"]
    timer = staticmethod(time.process_time)
    repeat, number, warmup_time, rounds = 7, 1, 0.0, 2
    timeout = 300

    def setup(self, language: str) -> None:
        require(language)
        library, name, text, self.budget = _LANGUAGES[language]
        if not importlib.util.find_spec(library):
            raise NotImplementedError(f"{library} is not installed")
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, name)).write_text(text)
            self.run = runner("nuts", Posterior(registry().one("density", f"{language}({str(file)!r})")))
        self.run(300)

    def time_run(self, language: str) -> None:
        self.run(self.budget)
