"""The parts that are tracked. Add each new one here: a test compares these lists with the registry.

asv names a case by its position in a list, and reads the list again in each commit's environment. A list taken from
the registry would so pair one part's result with another's as soon as a part was added.
"""

MODELS = [
    "gauss_logistic",
    "gaussian",
    "gumbel",
    "huber",
    "laplace",
    "linear_regression",
    "logistic",
    "logistic_regression",
    "poisson_regression",
    "probit_regression",
    "pseudo_huber",
    "radial",
    "skew_logistic",
]
SCHEMES = [
    "adapted",
    "baoab",
    "barker",
    "decreasing_euler",
    "euler",
    "hmc",
    "leimkuhler_matthews",
    "mala",
    "malt",
    "mams",
    "mclmc",
    "ml2r",
    "multilevel",
    "myula",
    "nuts",
    "obabo",
    "preconditioned",
    "random_walk",
    "randomized_midpoint",
    "romberg",
    "sgld",
    "sgld_cv",
    "skrock",
    "tamed_euler",
    "ubu",
    "unbiased",
    "walnuts",
    "tempered",
]
