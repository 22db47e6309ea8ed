"""The methods of a study that names none."""

from contextlib import suppress

from langbench.plugin import InputError, Study, misfit

SCHEMES = ("nuts", "adapted(nuts, metric='low_rank')", "walnuts", "mams", "mclmc", "tempered")
RIVALS = ("nutpie", "nutpie(metric='low_rank')", "walnutpie", "stan_nuts", "emcee")
"""The samplers of the package langbench-rivals."""


def default_field(study: Study) -> dict[str, list[str]]:
    """The keys `schemes` and `samplers`. A rival enters if it is installed, and can run one of the problems."""
    rivals = [expression for expression in RIVALS if _can_run(study, expression)]
    return {"schemes": list(SCHEMES)} | ({"samplers": rivals} if rivals else {})


def _can_run(study: Study, expression: str) -> bool:
    with suppress(InputError):
        ((_, sampler),) = study.build("sampler", expression)
        return any(misfit(sampler, None, problem.model, problem.prior) is None for problem in study.problems)
    return False
