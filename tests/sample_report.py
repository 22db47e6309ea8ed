"""A report with every kind of figure, and with names that would do harm if they were taken for markup."""

import tomllib
from functools import cache
from importlib.resources import files

import numpy as np

from cost_rows import frame, reference, runs
from langbench.report.contents import Report
from langbench_standard.studies.cost.kind import Cost

HOSTILE = ("</script><img src=x onerror=alert(1)>", "=1+1", "a_b & 50%", "[bold red]'\"\\|{{x}}")


def report_of(rows, provenance=None, study=""):
    return Report(Cost.findings(rows, Cost.tables(rows)), rows, provenance or {}, study)


@cache
def sample_report():
    rng, problem = np.random.default_rng(2), HOSTILE[0]
    levels = [{"level": i, "step": 0.5**i, "mean": 0.5**i, "variance": 0.25**i, "cost": 2**i} for i in range(3)]
    methods = {name: {"noise": 0.5} for name in HOSTILE[:2]} | {
        "multilevel(euler)": {"noise": 3, "levels": levels},
        "euler(step=0.1)": {"bias": 0.02, "noise": 3},
        "euler(step=0.2)": {"bias": 0.04, "noise": 3},
        "euler(step=3)": {"status": "diverged", "message": "past the stability limit"},
    }
    groups = [runs(name, rng, problem=problem, **law) for name, law in methods.items()]
    # Diverged, so that no more than seven colours are drawn and each names one method.
    groups += [runs(name, rng, problem=" ".join(HOSTILE[2:]), status="diverged") for name in HOSTILE[2:]]
    return report_of(frame(reference(problem, error=2e-4), *groups), {"files": list(HOSTILE)}, "\n".join(HOSTILE))


@cache
def suite_report():
    """The suite's own targets and methods, on rows whose errors are known. The baseline is among the worst."""
    suite = tomllib.loads((files("langbench_standard") / "studies" / "suite.toml").read_text(encoding="utf-8"))
    rng, groups = np.random.default_rng(4), []
    for problem in (each["name"] for each in suite["problems"]):
        groups.append(reference(problem, p=20))
        for place, method in enumerate(suite["schemes"]):
            fails = problem == "Unequal widths" or (problem == "Funnel" and method != "walnuts")
            law = {"noise": 12 - 0.8 * place, "bias": 0.3 * fails, "baseline": suite["baseline"]}
            groups.append(runs(method, rng, problem=problem, p=20, budgets=(1000, 100_000), replicates=3, **law))
    return report_of(frame(*groups))
