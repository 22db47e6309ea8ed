"""The claims of a model, and of a prior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from langbench.conformance import simulator
from langbench.conformance.potential import PotentialChecks
from langbench.conformance.testbed import Testbed, interpreted
from langbench.conformance.verdict import Claim, Fault, Skip
from langbench.data.loading import read_data
from langbench.errors import InputError
from langbench.parts.base import Array
from langbench.parts.location import LocationModel
from langbench.parts.model import Model
from langbench.parts.potential import Kernels
from langbench.parts.prior import Prior
from langbench.target.posterior import Posterior

ROWS = 11
"""This is not a multiple of any vector width, so that a loop's remainder is tried too."""
THETA = np.array([0.4, -0.3, 0.2])


def _zero(theta: Array, data: Array) -> float:
    return 0.0


def _zeros(theta: Array, data: Array, out: Array) -> None:
    for j in range(out.size):
        out[j] = 0.0


class _ZeroModel(Model):
    @property
    def separable(self) -> bool:
        return True

    def kernels(self) -> Kernels:
        return Kernels(_zero, _zeros, hessian=_zeros)


def prior_claims(testbed: Testbed, prior: Prior) -> Iterator[Claim]:
    loc, scale = prior.placement(max(np.size(getattr(prior, key, 0.0)) for key in ("loc", "scale")))
    narrowest, widest = float(np.min(scale)), float(np.max(scale))
    data = np.zeros((1, len(loc)))

    @cache
    def checks() -> PotentialChecks:
        plain = Posterior(_ZeroModel(), interpreted(prior), data)
        return PotentialChecks(Posterior(_ZeroModel(), prior, data), plain, loc, narrowest, testbed.rng())

    def proper() -> str:
        # exp(-u) has an integral if u outgrows log|z|, however slightly, as in a Student law with few degrees.
        near, far = (checks().posterior.potentials(loc + scale * np.array([[-z], [z]])) / loc.size for z in (1e6, 1e12))
        if prior.proper != bool(((far > near + 1.0001 * np.log(1e6)) | (far == np.inf)).all()):
            found = f"u is {near[0]:.3g} and {near[1]:.3g} at -1e6 and 1e6, and {far[0]:.3g} and {far[1]:.3g} at 1e12"
            raise Fault(f"proper = {prior.proper}", found, "`proper` is wrong")
        return "u rises on both sides" if prior.proper else "it is improper, as declared"

    yield from _potential_claims(checks)
    yield Claim(
        "convexity and Lipschitz constants",
        lambda: checks().bounded(*np.divide(prior.bounds(), [widest**2, narrowest**2])),
    )
    yield Claim("proper", proper)


def _potential_claims(checks: Callable[[], PotentialChecks]) -> Iterator[Claim]:
    yield Claim("compiled and interpreted agree", lambda: checks().runs(), basic=True)
    yield Claim("gradient", lambda: checks().gradient(), basic=True)
    yield Claim("smooth", lambda: checks().continuous(), basic=True)
    yield Claim("Hessian", lambda: checks().hessian(), basic=True)
    yield Claim("finite far out", lambda: checks().far_out())


def model_claims(testbed: Testbed, model: Model) -> Iterator[Claim]:
    model = testbed.reading.model_for(model) if testbed.reading.trials else model
    given = None if testbed.data is None else read_data(testbed.data, testbed.reading, model).values
    model_checks = _ModelChecks(testbed, model, given)
    yield from _potential_claims(lambda: model_checks.checks)
    yield Claim("convexity and Lipschitz constants", model_checks.bounded)
    yield Claim("other kernels", model_checks.consistent)
    yield Claim("closed form", model_checks.quadratic)
    yield Claim("approximation", model_checks.specialised)
    yield Claim("simulator", lambda: simulator.matches_density(testbed, model.exact, THETA), basic=True)
    yield Claim("facts about the noise", lambda: simulator.matches_facts(testbed, model.exact, THETA))


@dataclass
class _ModelChecks:
    testbed: Testbed
    model: Model
    given: Array | None

    @cached_property
    def data(self) -> Array:
        if self.given is not None:
            return self.given
        rng = self.testbed.rng(1)
        try:
            return self.model.exact.simulate(rng, THETA, ROWS)
        except InputError:
            rows = rng.standard_normal((ROWS, len(THETA)))
        rows = np.column_stack([rows, np.arange(ROWS) % 2]) if self.model.regression else rows
        try:
            self.model.check_data(rows, self.testbed.registry.one("prior", "gaussian"))
        except InputError as error:
            raise Fault(
                "it can be tried on some data",
                f"it cannot simulate, and refuses made-up rows: {error}",
                "it needs data of its own kind: give a file with --data, or define `simulate`",
            ) from None
        return rows

    def _checks_on(self, data: Array) -> PotentialChecks:
        model, flat = self.model, self.testbed.registry.one("prior", "flat")
        plain = Posterior(interpreted(model), flat, data)
        scale = simulator.unit(model.exact)
        return PotentialChecks(Posterior(model, flat, data), plain, model.guess(data), scale, self.testbed.rng(2))

    @cached_property
    def checks(self) -> PotentialChecks:
        return self._checks_on(self.data)

    def bounded(self) -> str:
        if self.model.noise_facts(1) or isinstance(self.model, LocationModel):
            # A sum of many terms comes nowhere near its bound; one term does.
            self._checks_on(self.data[:1]).bounded(*self.model.curvature_bounds(self.data[:1]))
        return self.checks.bounded(*self.model.curvature_bounds(self.data))

    def consistent(self) -> str:
        """The kernels that only some schemes call must agree with the two that all do."""
        posterior, kernels = self.checks.posterior, self.model.kernels()
        if not (kernels.potential_and_gradient or kernels.add_term):
            raise Skip("it gives neither potential_and_gradient nor add_term")
        every_row, out = (np.arange(posterior.n) + 0.5) / posterior.n, np.empty(posterior.p)
        for point in self.checks.points:
            value, slope = posterior.potential(point), posterior.gradient(point)
            close = 1e-9 * (np.abs(slope).max() + posterior.n / self.checks.scale)
            both = posterior.program.potential_and_gradient(point, out)
            if not (np.isclose(both, value, rtol=1e-9, atol=1e-9) and np.abs(out - slope).max() <= close):
                raise Fault(
                    "potential_and_gradient gives what the two give apart",
                    f"a potential of {both:.6g} for {value:.6g}, and a gradient {np.abs(out - slope).max():.2g} away",
                    "the joint kernel has a different formula or constant",
                )
            if kernels.add_term:
                posterior.program.minibatch(point, every_row, out)
                if not np.abs(out - slope).max() <= close:
                    raise Fault(
                        "the observations' gradients add up to the gradient",
                        f"their sum is {np.abs(out - slope).max():.2g} away",
                        "`add_term` overwrites `out`, ignores its weight, or has a different formula",
                    )
        return "they agree with the potential and the gradient"

    def quadratic(self) -> str:
        form = self.model.quadratic(self.data)
        if form is None:
            raise Skip("it declares none")
        precision, centre, pull = form
        offsets = self.checks.points - centre
        wanted = (offsets * precision if precision.ndim == 1 else offsets @ precision) - pull
        gap = np.abs(self.checks.posterior.gradients(self.checks.points) - wanted).max() / np.abs(wanted).max()
        if not gap < 1e-9:
            raise Fault(
                "the potential is the quadratic that `quadratic` returns",
                f"their gradients differ by {gap:.2g} of their size",
                "`quadratic` is wrong, and so would every reference be",
            )
        return f"within {gap:.1g} of the gradient"

    def specialised(self) -> str:
        if type(self.model).specialise is Model.specialise:
            raise Skip("it makes none")
        prior = self.testbed.registry.one("prior", "gaussian")
        run = self.testbed.run(Posterior(self.model, prior, self.data))
        sds = run.geometry.sds
        points = run.mode + sds * run.rng.standard_normal((200, run.p)) * np.geomspace(0.1, 30, 200)[:, None]
        wanted = Posterior(self.model.exact, prior, self.data).gradients(points)
        gap = (np.abs(run.posterior.gradients(points) - wanted) / (np.abs(wanted) + 1 / sds)).max()
        if not gap < 1e-4:
            raise Fault(
                "the posterior that `specialise` returns is the exact model's",
                f"their gradients differ by {gap:.2g} of their size",
                "the approximation is too coarse, or is used outside its range",
            )
        return f"within {gap:.1g} of the exact gradient"
