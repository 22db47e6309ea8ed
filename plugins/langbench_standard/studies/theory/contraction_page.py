"""The verdict and figures of a `contraction` study."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from langbench.plugin import Axis, Figure, Findings, Section
from langbench_standard.studies.theory.constants import ACCURACY
from langbench_standard.studies.theory.display import against_n, figure, rows_of
from langbench_standard.studies.theory.judging import Statement
from langbench_standard.studies.theory.verdicts import by_problem, powers, verdict

if TYPE_CHECKING:
    import pandas as pd

_NEEDS_C_U = "C_U is not known"
_NEEDS_AFFINITIES = "the affinities are not known"
STATEMENTS = {
    "type_I": Statement(
        "The test's type I error ≤ 3 exp(−(r/2 − √(tr Cov / n)) √(n / C_U))", probability=True, needs=_NEEDS_C_U
    ),
    "type_II": Statement("The same bound on its type II error", probability=True, needs=_NEEDS_C_U),
    "tail_mass": Statement(
        "Posterior mass beyond r is of order that bound × (1 + 1 / π_0(ε_n))",
        unspecified=True,
        probability=True,
        needs="it takes C_U and a proper prior",
    ),
    "test_constant": Statement(
        "Both errors are of order exp(−c n min(r² / C_U, r / √C_U)), with one c for every n and p", about="floor"
    ),
    "risk": Statement("Risk ≤ the integral of 2r × the mass beyond r"),
    "ball_cost": Statement("−log π_0(r) is of order p log(1/r) + log Γ(p/2 + 1)", unspecified=True),
    "implied_accuracy": Statement("The root of −log π_0(r) = n r² / C_U is of order ε_n", unspecified=True),
    "finite_miss": Statement(
        "On a finite set, the mean mass off the truth ≤ half the sum of ρ^n", probability=True, needs=_NEEDS_AFFINITIES
    ),
    "finite_hellinger_rate": Statement(
        "That mass falls at the rate d_H² = 2(1 − ρ) of the nearest point", about="limit", needs=_NEEDS_AFFINITIES
    ),
    "finite_rate": Statement(
        "That mass falls at the rate −log ρ of the nearest point", about="limit", needs=_NEEDS_AFFINITIES
    ),
}
SYMBOLS = (
    "r is a distance from the true parameter, π_0(r) the prior's mass within it, and ρ a Hellinger affinity. "
    + ACCURACY
)


def findings(summary: pd.DataFrame, rates: pd.DataFrame) -> Findings:
    """The page, from the kind's tables."""
    radius = "at", Axis("radius", log=True)
    # A value that no simulation could reach would flatten the rest of a figure.
    visible = summary.assign(**{key: summary[key].where(summary[key] > 1e-5) for key in ("bound", "expected")})

    def over_radius(quantity: str, title: str, y: str, caption: str) -> Figure:
        points, name = rows_of(visible, quantity), quantity.lower().replace("_", "-")
        return figure(name, title, points, radius, Axis(y, log=True), caption, panel="{family}, n={n}")

    over_n = partial(against_n, summary)
    tests = "Dashed: 3 exp(−(r/2 − √(tr Cov / n)) √(n / C_U)). Dotted: the normal limit. Zero counts are left out."
    return Findings(
        "The contraction of the posterior",
        [*verdict(summary, STATEMENTS, SYMBOLS, "contraction"), *powers(rates)],
        [
            Section(
                "Tests",
                [
                    over_radius("type_I", "Type I error", "probability", tests),
                    over_radius("type_II", "Type II error", "probability", tests),
                    over_radius(
                        "test_constant",
                        "The constant in the tests' exponent",
                        "c",
                        "The c at which exp(−c n min(r² / C_U, r / √C_U)) equals the larger error.",
                    ),
                ],
            ),
            Section(
                "Mass",
                [
                    over_radius(
                        "tail_mass",
                        "Posterior mass outside a ball around the truth",
                        "mean mass",
                        "Dashed: the tests' bound times 1 + 1 / π_0(ball of radius ε_n). Dotted: the normal limit.",
                    ),
                    over_radius(
                        "ball_cost",
                        "Prior mass of a ball around the truth",
                        "−log mass",
                        "Dashed: p log(1/r) + log Γ(p/2 + 1). Dotted: the ball's volume times the density.",
                    ),
                    over_n(
                        "implied_accuracy",
                        "The accuracy that the prior's mass implies",
                        "radius",
                        "The root of −log mass = n r² / C_U. Dashed: ε_n.",
                    ),
                ],
            ),
            Section(
                "A finite parameter set",
                [
                    over_n(
                        "finite_miss",
                        "Posterior mass off the truth",
                        "mean mass",
                        "Dashed: half the sum of ρⁿ over the other points, where ρ is the Hellinger affinity.",
                    ),
                    over_n("finite_rate", "Its rate", "−log(mean mass) / n", "Dotted: −log ρ of the nearest point."),
                ],
            ),
            by_problem(summary, STATEMENTS),
        ],
    )
