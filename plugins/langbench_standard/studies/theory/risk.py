"""The study kind `risk`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from langbench.plugin import Axis, Case, Findings, Problem, Section, Study, Trial, mean_square_interval
from langbench_standard.studies.theory.claims import NEEDS_TRUTH, Claim, Theory, datasets, deterministic, skipped
from langbench_standard.studies.theory.constants import ACCURACY, accuracy, facts, normal_limit, why_no_accuracy
from langbench_standard.studies.theory.display import along, figure, rows_of
from langbench_standard.studies.theory.draws import posterior_mean
from langbench_standard.studies.theory.judging import Statement
from langbench_standard.studies.theory.verdicts import by_problem, powers, verdict

if TYPE_CHECKING:
    import pandas as pd


STATEMENTS = {
    "risk": Statement("The risk, E|μ − θ*|², is of order ε_n² at most", unspecified=True, needs="C_U is not known"),
    "C_U": Statement("C_U ≤ 1 / m for m-strongly convex noise", needs="the noise is not strongly convex"),
}


class Risk(Theory):
    """The posterior mean's squared distance from the true parameter, against C_U p log n / n."""

    name = "risk"
    fitted = ("risk", "C_U")

    def cases(self, study: Study) -> Iterator[Case]:
        for problem in study.problems:
            if problem.theta is None:
                yield skipped("risk", problem, NEEDS_TRUTH)
                continue
            yield Case("constants", problem, misfit=why_no_accuracy(problem))
            yield from (Case("risk", problem, dataset, work=1e3) for dataset in datasets(study, problem))

    @classmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        problem = trial.case.problem
        if trial.case.task == "constants":
            return _constants(problem)
        mean, error = posterior_mean(trial.posterior, trial.rng)
        return {
            "squared_error": math.dist(mean, problem.theta or ()) ** 2,
            "computing_error": error,
            "accuracy": accuracy(problem),
            "expected": normal_limit(problem)[1],
        }

    @classmethod
    def claims(cls, done: Mapping[str, pd.DataFrame]) -> Iterator[Claim]:
        if "risk" in done:
            row = done["risk"].iloc[0]
            risk = mean_square_interval(done["risk"]["squared_error"])
            yield Claim("risk", row["n"], risk, row["accuracy"] ** 2, row["expected"])
        if "constants" in done:
            row = done["constants"].iloc[0]
            yield Claim("C_U", row["p"], deterministic(row["C_U"]), row["inverse_convexity"], row["noise_variance"])

    @classmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        summary, rates = tables["summary"], tables["rates"]
        risk, y = rows_of(summary, "risk"), Axis("risk", log=True)
        n, p = (("n", Axis("n", log=True)), ("p", Axis("p", log=True)))
        key = "Dashed: C_U p log n / n, whose constant is unspecified. Dotted: the normal limit, tr I⁻¹ / n at large n."
        figures = [
            figure("risk-n", "Risk against n", along(risk, "n"), n, y, key),
            figure("risk-p", "Risk against p", along(risk, "p"), p, y, key, series="n={n}"),
            figure(
                "noise-constant",
                "C_U against p",
                rows_of(summary, "C_U").drop_duplicates(["model", "p"]),
                p,
                Axis("C_U", log=True),
                "As the model declares it, which may be an upper bound. Dashed: 1 / m, for strongly convex noise. "
                "Dotted: the noise's largest variance, which is C_U if the noise is Gaussian and below it otherwise.",
                panel="The noise's Poincaré constant",
                series="{model}",
            ),
        ]
        errors = rows.reindex(columns=["problem", "computing_error", "squared_error"]).groupby("problem").sum()
        return Findings(
            "The risk of the posterior mean",
            [
                *verdict(
                    summary, STATEMENTS, f"μ is the posterior mean and θ* the true parameter. {ACCURACY}", cls.name
                ),
                *powers(rates[(rates["quantity"] == "risk") | (rates["against"] == "p")]),
            ],
            [Section("Risk", figures), by_problem(summary, STATEMENTS)],
            [
                f"{problem}: the error in computing the posterior mean adds {share:.0%} to the risk."
                for problem, share in (errors["computing_error"] / errors["squared_error"]).items()
                if share > 0.01
            ],
        )


def _constants(problem: Problem) -> dict[str, float | None]:
    noise, convexity = facts(problem), problem.model.exact.curvature_bounds(np.zeros((1, problem.p)))[0]
    return {
        "C_U": noise.poincare,
        "noise_variance": math.nan if noise.covariance is None else np.linalg.eigvalsh(noise.covariance)[-1],
        "inverse_convexity": 1 / convexity if convexity else math.nan,
    }
