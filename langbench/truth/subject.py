"""The posterior that a reference is about."""

from langbench.engine.posterior import Posterior


def unapproximated(posterior: Posterior) -> Posterior:
    """Under the model's exact form, and charged to no run. The data are prepared again only if that form differs."""
    free, model = posterior.metered(), posterior.model.exact
    return free if model is posterior.model else free.with_model(model)
