"""The study kind `poincare`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench.plugin import (
    Array,
    Axis,
    Case,
    Findings,
    Interval,
    Posterior,
    Section,
    Study,
    Trial,
    exact,
    marginals,
    mean_interval,
    mean_square_interval,
    poincare,
)
from langbench_standard.studies.theory.claims import Claim, Theory, datasets, deterministic
from langbench_standard.studies.theory.constants import curvature_bounds, facts, normal_limit
from langbench_standard.studies.theory.diffusion import support
from langbench_standard.studies.theory.display import against_n, figure, rows_of
from langbench_standard.studies.theory.draws import posterior_draws
from langbench_standard.studies.theory.judging import Statement
from langbench_standard.studies.theory.verdicts import by_problem, powers, verdict

if TYPE_CHECKING:
    import pandas as pd

QUANTILES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)

_NO_FISHER = "the Fisher information is not known"
STATEMENTS = {
    "bakry_emery": Statement("Bakry and Émery: C_W ≤ 1 / m_W, on every data set"),
    "C_W": Statement("The same of their means over data sets", needs="m_W is 0"),
    "bobkov": Statement("Bobkov: C_W ≤ 432 sd², or 12 sd² for p = 1, on every data set"),
    "n_C_W": Statement("n C_W tends to the inverse of the least Fisher information", about="limit", needs=_NO_FISHER),
    "fourth_moment": Statement("E|θ|⁴ is of order 1 + |mode|⁴ at most", unspecified=True),
    "centred_fourth_moment": Statement(
        "The centred fourth moment tends to its normal limit", about="limit", needs=_NO_FISHER
    ),
}
SYMBOLS = "C_W is the posterior's Poincaré constant, m_W its least curvature and sd² its total variance."


class Poincare(Theory):
    """The posterior's Poincaré constant C_W and fourth moment, against their bounds and over data sets."""

    name = "poincare"
    fitted = ("C_W", "n_C_W_sd", "fourth_moment")

    def cases(self, study: Study) -> Iterator[Case]:
        for problem in study.problems:
            yield from (Case("poincare", problem, dataset, work=1e3) for dataset in datasets(study, problem))

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        problem, posterior = trial.case.problem, trial.posterior
        truth, information, limit = exact(posterior), facts(problem).information, normal_limit(problem)[0]
        return {
            "C_W": poincare(posterior) or math.nan,
            "convexity": curvature_bounds(posterior)[0],
            "variance": truth.variance.sum(),
            "m4": truth.m4,
            "centred_m4": _centred_fourth_moment(posterior, truth.mean, trial.rng),
            "mode_norm": math.hypot(*posterior.mode()[0]),
            "expected_C_W": limit.max(),
            "expected_centred_m4": limit.sum() ** 2 + 2 * limit @ limit,
            "inverse_information": math.nan if information is None else 1 / np.linalg.eigvalsh(information)[0],
        }

    @classmethod
    def claims(cls, done: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
        rows = done["poincare"]
        row, n = rows.iloc[0], rows["n"].iloc[0]
        simulated = isinstance(row["theta"], list | tuple)

        def mean(values: pd.Series) -> Interval:
            return mean_interval(values) if simulated else deterministic(values.iloc[0])

        limit = math.hypot(*row["theta"]) ** 4 if simulated else math.nan
        yield Claim("fourth_moment", n, mean(rows["m4"]), (1 + rows["mode_norm"] ** 4).mean(), limit)
        yield Claim("centred_fourth_moment", n, mean(rows["centred_m4"]), expected=row["expected_centred_m4"])
        if rows["C_W"].isna().any():
            return
        constants, convex = rows["C_W"], (rows["convexity"] > 0).all()
        yield Claim(
            "C_W", n, mean(constants), (1 / rows["convexity"]).mean() if convex else math.nan, row["expected_C_W"]
        )
        # Both bounds are claimed for every data set, so the worst is what counts.
        if convex:
            yield Claim("bakry_emery", n, deterministic((constants * rows["convexity"]).max()), 1.0)
        yield Claim("bobkov", n, deterministic((constants / rows["variance"]).max()), 12.0 if row["p"] == 1 else 432.0)
        yield Claim("n_C_W", n, mean(n * constants), expected=row["inverse_information"])
        if len(rows) > 2:
            yield from _distribution(n, n * constants.to_numpy(), row["inverse_information"])

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        summary = tables["summary"]
        over_n = partial(against_n, summary)
        distribution = figure(
            "n-c-w",
            "The distribution of n C_W over data sets",
            rows_of(summary, "n_C_W_quantile"),
            ("at", Axis("probability")),
            Axis("quantile of n C_W"),
            "Dotted: the inverse of the least Fisher information.",
            panel="{family}, p={p}",
            series="n={n}",
        )
        bounds = [
            over_n("C_W", "C_W against n", "mean C_W", "Dashed: Bakry and Émery's 1 / m_W. Dotted: the normal limit."),
            over_n("bobkov", "C_W over the total variance", "largest ratio", "Dashed: Bobkov's 432, or 12 for p = 1."),
        ]
        moments = [
            over_n(
                "fourth_moment",
                "The fourth moment",
                "mean E|θ|⁴",
                "Dashed: 1 + |mode|⁴, whose constant is unspecified. Dotted: |θ*|⁴, the limit.",
            ),
            over_n("centred_fourth_moment", "The centred fourth moment", "mean E|θ − μ|⁴", "Dotted: the normal limit."),
        ]
        lacking = set(rows_of(summary, "fourth_moment")["problem"]) - set(rows_of(summary, "C_W")["problem"])
        return Findings(
            "The posterior's Poincaré constant",
            [*verdict(summary, STATEMENTS, SYMBOLS, cls.name), *powers(tables["rates"])],
            [
                Section("Bounds", bounds),
                Section("Over data sets", [distribution]),
                Section("Moments", moments),
                by_problem(summary, STATEMENTS),
            ],
            [
                f"{problem}: C_W is skipped. It is only bounded where the posterior is neither Gaussian nor separable."
                for problem in sorted(lacking)
            ],
        )


def _distribution(n: int, values: Array, limit: float) -> Iterator[Claim]:
    from scipy.stats import quantile_test

    squares = (values - values.mean()) ** 2 * values.size / (values.size - 1)
    constant = np.ptp(values) < 1e-9 * values.mean()
    yield Claim("n_C_W_sd", n, deterministic(0.0) if constant else mean_square_interval(squares).root())
    for level in QUANTILES:
        low, high = quantile_test(values, p=level).confidence_interval()
        yield Claim("n_C_W_quantile", level, Interval(float(np.quantile(values, level)), low, high), expected=limit)


def _centred_fourth_moment(posterior: Posterior, mean: Array, rng: np.random.Generator) -> float:
    if not posterior.separable:
        return float((((posterior_draws(posterior, rng) - mean) ** 2).sum(axis=1) ** 2).mean())
    moments = []
    for marginal, centre in zip(marginals(posterior), mean, strict=True):
        z = np.linspace(*support(marginal), 1001)
        squares = (marginal.mode - centre + marginal.width * z) ** 2
        moments.append(np.average([squares, squares**2], axis=1, weights=np.exp(-marginal.rise(z))))
    second, fourth = np.transpose(moments)
    return float(second.sum() ** 2 + (fourth - second**2).sum())
