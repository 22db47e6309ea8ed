"""An observable's kernel, and what it declares of its outputs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from langbench.conformance.testbed import Testbed, interpreted, mean_and_error
from langbench.conformance.verdict import SIGMAS, Claim, Fault, Skip
from langbench.parts.base import Array
from langbench.parts.density import indexed
from langbench.parts.observable import Observable
from langbench.parts.potential import Moments
from langbench.target.observed import evaluate

_NAMES = tuple(indexed("x", 4))
_MEAN, _SD = np.array([0.5, -1.0, 0.0, 2.0]), np.array([1.0, 0.5, 2.0, 1.5])


def observable_claims(testbed: Testbed, observable: Observable) -> Iterator[Claim]:
    values = _MEAN + _SD * testbed.rng().standard_normal((100_000 if observable.compiled else 5000, len(_NAMES)))
    yield Claim("kernel", partial(_evaluates, observable, values[:20]), basic=True)
    yield Claim("elementwise", partial(_elementwise, observable, values[:20]))
    yield Claim("moments of the output", partial(_derives, observable, values))


def _evaluates(observable: Observable, values: Array) -> str:
    if observable.evaluate is None:
        raise Skip("its outputs are the values themselves")
    out = np.full(len(observable.names(_NAMES)), np.inf)
    observable.evaluate(values[0].copy(), observable.constants(_NAMES), out)
    if np.isinf(out).any():
        raise Fault("an output for each name", "the kernel leaves some unwritten", "`names` has the wrong length")
    wanted = evaluate(interpreted(observable), _NAMES, values)
    if not np.allclose(evaluate(observable, _NAMES, values), wanted, equal_nan=True):
        raise Fault("the kernel means the same to numba", "the two forms differ", "it reads `out` before writing")
    return f"it gives {out.size} of its outputs for {len(_NAMES)} values, compiled or not"


def _elementwise(observable: Observable, values: Array) -> str:
    if not observable.elementwise:
        raise Skip("it does not declare it")
    whole, part = evaluate(observable, _NAMES, values), evaluate(observable, _NAMES[:0:-1], values[:, :0:-1])
    if whole.shape != values.shape or not np.allclose(whole[:, :0:-1], part, equal_nan=True):
        raise Fault("elementwise = True", "an output changes with the other values", "it mixes the values")
    return "each output depends on its own value alone"


def _derives(observable: Observable, values: Array) -> str:
    declared = observable.from_moments(Moments(_MEAN, _SD**2, _SD**2 * (4 * _MEAN**2 + 2 * _SD**2)))
    if declared is None:
        raise Skip("it declares none")
    outputs = evaluate(observable, _NAMES, values)
    for key, terms in (("mean", outputs), ("variance", (outputs - outputs.mean(axis=0)) ** 2)):
        found, error = mean_and_error(terms)
        if not (np.abs(found - getattr(declared, key)) <= SIGMAS * error).all():
            raise Fault(f"`from_moments` gives the output's {key}", "Gaussian draws give another", "a wrong formula")
    return "they agree with Gaussian draws"
