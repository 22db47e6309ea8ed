"""The posterior that a reference is about."""

from langbench.target.posterior import Posterior


def unapproximated(posterior: Posterior) -> Posterior:
    """Return the posterior under the model's exact form, charged to no run."""
    free, model = posterior.metered(), posterior.model.exact
    return free if model is posterior.model else free.with_model(model)
