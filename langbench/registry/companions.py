"""The parts of the project's own plugin packages, so that an unknown name can point to the one to install."""

PACKAGES = {
    "scheme:heun": "langbench-example",
    "sampler:nuts": "langbench-blackjax",
    "sampler:mclmc": "langbench-blackjax",
    **{f"sampler:{name}": "langbench-rivals" for name in ("nutpie", "walnutpie", "emcee", "stan_nuts")},
}


def how_to_install(kind: str, name: str) -> str:
    """Return a sentence that names the package with this part, or nothing if none of them has it."""
    if not (package := PACKAGES.get(f"{kind}:{name.lower()}")):
        return ""
    return (
        f"The {kind} {name.lower()} comes with the package {package}, which is not loaded. "
        f"In a clone of langbench, run: pip install ./plugins/{package}"
    )
