"""A density: its gradient, its named values, and what it declares of its own law."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from langbench.conformance.testbed import Testbed, interpreted, mean_and_error
from langbench.conformance.verdict import SIGMAS, Claim, Fault, Inconclusive, Skip
from langbench.ensemble.long_chains import long_chains
from langbench.ensemble.values import require_a_value
from langbench.errors import InputError, NoReference, OverBudget
from langbench.harness.validation import bind_density
from langbench.parts.base import Array
from langbench.parts.density import Density
from langbench.studies.densities import density_data
from langbench.target.observed import Observed
from langbench.target.posterior import Posterior
from langbench.truth.draws import exact_draws
from langbench.warmup.adaptation import first_point
from langbench.wording import counted, shorten

_POINTS = 6


class DensityChecks:
    def __init__(self, testbed: Testbed, density: Density) -> None:
        self._testbed, self._density = testbed, density

    def claims(self) -> Iterator[Claim]:
        yield Claim("set-up", self._binds, basic=True)
        yield Claim("compiled and interpreted agree", self._compiles, basic=True)
        yield Claim("gradient", self._gradient, basic=True)
        yield Claim("named values", self._values)
        yield Claim("convex and separable", self._convex_and_separable)
        yield Claim("exact draws", self._draws, basic=True)
        yield Claim("exact moments", self._moments)

    @cached_property
    def _posterior(self) -> Posterior:
        data = density_data(self._density, self._testbed.data, self._testbed.reading)
        return bind_density(self._density, data.values)

    @cached_property
    def _points(self) -> Array:
        rng, p = self._testbed.rng(), self._posterior.p
        offsets = rng.standard_normal((_POINTS, p)) * np.geomspace(0.2, 1.5, _POINTS)[:, None]
        return np.array([first_point(self._posterior, rng, offset) for offset in offsets])

    def _binds(self) -> str:
        try:
            posterior = self._posterior
        except InputError as error:
            cause = "a line that numba cannot compile, a wrong length, or data that --data must give"
            raise Fault("it can be evaluated", str(error), cause) from None
        return f"it has {counted(posterior.p, 'coordinate')} and {counted(len(posterior.names), 'named value')}"

    def _compiles(self) -> str:
        if not self._density.compiled:
            raise Skip("it declares compiled = False")
        plain, point = Posterior(interpreted(self._density), None, self._posterior.data), self._points[-1]
        try:
            self._density.potential_and_gradient(point, self._posterior.prepared, np.empty(point.size))
        except NotImplementedError:
            raise Skip("its kernel calls compiled code, which Python cannot run") from None
        plain = plain.with_model(plain.model, self._posterior.prepared)
        found, wanted = (np.append(*each.potential_and_gradient(point)) for each in (self._posterior, plain))
        if not np.allclose(found, wanted, rtol=1e-8, atol=1e-9 * np.abs(wanted).max()):
            raise Fault("the kernel means the same to numba", "the two forms differ", "it reads `out` before writing")
        return "they give the same potential and gradient"

    def _gradient(self) -> str:
        """Central differences at several spacings, of which the best must agree: no one spacing suits every scale."""
        posterior, rng, found = self._posterior, self._testbed.rng(1), []
        for point in self._points:
            potential, gradient = posterior.potential_and_gradient(point)
            for j in rng.permutation(posterior.p)[: 400 if self._density.compiled else 20]:
                spacings = max(1.0, abs(point[j])) * np.geomspace(1e-2, 1e-8, 5)
                moved = np.tile(point, (10, 1))
                moved[:, j] += np.append(spacings, -spacings)
                up, down = posterior.potentials(moved).reshape(2, -1)
                slopes, rounding = (up - down) / (2 * spacings), 1e-14 * (abs(potential) + 1) / spacings
                gaps = (np.abs(slopes - gradient[j]) - rounding) / (abs(gradient[j]) + 1e-3)
                # A wide spacing can be too coarse, but a narrow one must not excuse a gap by its own rounding.
                gaps = np.where(rounding < 0.01 * (abs(gradient[j]) + 1e-3), gaps, np.nan)
                found.append(gap := float(np.fmin.reduce(gaps, initial=np.nan)))
                if gap > 1e-4:
                    raise Fault(
                        "`out` is the gradient of the potential",
                        f"entry {j} of `out` is {gradient[j]:.6g}, where differences give {slopes[2]:.6g}",
                        "a wrong sign or a missing term, such as a Jacobian's; the potential is minus the log-density",
                    )
        if np.isnan(found).all():
            raise Inconclusive("the potential is so large that rounding hides its differences. Leave out its constant")
        return f"it matches differences of the potential to {max(np.nanmax(found), 1e-10):.1g}"

    def _values(self) -> str:
        if not self._posterior.has_values:
            raise Skip("its values are its coordinates")
        finite = np.isfinite(self._posterior.values(self._points)).all(axis=0)
        for k in np.flatnonzero(~finite)[:1]:
            name = shorten(self._posterior.names[k])
            raise Fault("finite values", f"{name} is not finite where the potential is", "an error in `values`")
        return "they are finite"

    def _convex_and_separable(self) -> str:
        density, posterior, points = self._density, self._posterior, self._points
        if not (density.convex or density.separable):
            raise Skip("it declares neither")
        points = np.vstack([points, 10 * points, 0.01 + points])
        slopes = posterior.gradients(points)
        products = (slopes[:, None] - slopes) * (points[:, None] - points)
        if density.convex and (products.sum(axis=2) < -1e-8 * np.abs(products).sum(axis=2)).any():
            raise Fault("convex = True", "the slope falls between two points", "it is not convex")
        half = self._testbed.rng(2).permutation(posterior.p) % 2 == 0
        mixed = posterior.gradient(np.where(half, points[0], points[1]))
        if density.separable and not np.allclose(mixed, np.where(half, slopes[0], slopes[1])):
            raise Fault("separable = True", "one coordinate's slope depends on another", "it is not separable")
        return "no pair of points contradicts what it declares"

    def _draws(self) -> str:
        """Stein's identity: E[f'(x) - f(x) g(x)] = 0 for each coordinate, with bounded functions f."""
        posterior, count = self._posterior, min(200_000, 4_000_000 // self._posterior.p)
        draws = self._density.draw(self._testbed.rng(3), count if self._density.compiled else 5000, posterior.data)
        if draws is None:
            raise Skip("it declares none")
        if np.ndim(draws) != 2 or np.shape(draws)[1] != posterior.p:
            raise Fault("rows of p coordinates", f"an array of shape {np.shape(draws)}", "it returns named values")
        scale = np.subtract(*np.quantile(draws, [0.75, 0.25], axis=0))
        z, slopes = (draws - np.median(draws, axis=0)) / scale, posterior.gradients(draws) * scale
        bump = np.exp(-(z**2) / 2)
        mean, error = mean_and_error(np.hstack([bump * (z + slopes), bump * (1 - z**2 - z * slopes)]))
        if not (worst := np.abs(mean / error).max()) < SIGMAS + 1:
            raise Fault(
                "`draw` draws from the density",
                f"Stein's identity fails by {worst:.0f} standard errors",
                "the draws have another location or scale, or are not in the coordinates of x",
            )
        return f"{len(draws):,} draws satisfy Stein's identity"

    def _moments(self) -> str:
        posterior = self._posterior
        if (declared := self._density.moments(posterior.data)) is None:
            raise Skip("it declares none")
        if {np.shape(declared.mean), np.shape(declared.variance)} != {(len(posterior.names),)}:
            raise Fault("moments of each named value", f"a mean of shape {np.shape(declared.mean)}", "a wrong length")
        try:
            found = exact_draws(posterior, Observed(posterior)) or long_chains(posterior, Observed(posterior))
            require_a_value(found)
        except (NoReference, OverBudget) as error:
            raise Inconclusive(f"there is nothing to compare them with, because {error}") from None
        # The variance of a heavy-tailed value is mostly underestimated, and so is the error of that estimate.
        allowed = np.hypot(found.variance_error, declared.variance_error) + 1e-12 * found.variance
        ratio = np.where(declared.variance > found.variance, 1 + 50 * found.variance_error / found.variance, 1.0)
        gaps = {
            "mean": np.abs(found.mean - declared.mean) / (np.hypot(found.error, declared.error) + 1e-12),
            "variance": np.abs(found.variance - declared.variance) / (allowed * ratio),
        }
        for key, gap in gaps.items():
            if gap[k := int(np.nan_to_num(gap).argmax())] > SIGMAS + 1.5:
                raise Fault(
                    f"the {key} of {shorten(posterior.names[k])} is {getattr(declared, key)[k]:.5g}",
                    f"{getattr(found, key)[k]:.5g}, from {found.method}",
                    "`moments` is wrong, or gives an sd for a variance",
                )
        return "; ".join([f"they agree with {found.method}", *found.doubts])
