"""The public API for plugins. The built-in parts use nothing else."""

from langbench.analysis.statistics import (
    Interval,
    mean_interval,
    mean_square_interval,
    median_interval,
    power_fit,
    proportion_interval,
)
from langbench.chains.chain import Chain
from langbench.chains.sweep import Swept
from langbench.ensemble.diagnostics import MOST_R_HAT, diagnose, too_divergent
from langbench.ensemble.traps import start_past_traps
from langbench.errors import Diverged, InputError, NoReference, OverBudget, Unfit
from langbench.harness.calling import misfit
from langbench.harness.coupled import Chains
from langbench.harness.feed import Feed, prior_gradient, row_gradient
from langbench.harness.measure import Measurement, measure
from langbench.harness.run import Run
from langbench.kernels.foreign import call_c
from langbench.kernels.vmath import exp, log, rsqrt, sigmoid, softplus
from langbench.parts.base import Array, Part, Positive, Vector
from langbench.parts.density import Density, indexed, select_values
from langbench.parts.estimator import Estimator, Fraction, Path
from langbench.parts.findings import Axis, Cell, Figure, Findings, Mark, Panel, Rule, Section, Series, Slope, Table
from langbench.parts.halving import halving_leapfrog
from langbench.parts.location import LocationData, LocationModel
from langbench.parts.method import Ladder, Level, Method, Outcome, Sample, Sampler
from langbench.parts.model import Model
from langbench.parts.noise import Noise, WithUniforms
from langbench.parts.observable import Observable
from langbench.parts.online import Online
from langbench.parts.potential import Kernels, Moments, NoiseFacts, Potential
from langbench.parts.prior import Prior
from langbench.parts.python_model import JaxModel, NumpyModel
from langbench.parts.scheme import KineticScheme, Scheme, State, Target
from langbench.parts.study import Case, Problem, Study, StudyKind, Trial
from langbench.parts.transition import ChainState, Move, Random, Transition, hamiltonian, leapfrog, metropolis
from langbench.parts.truth import Quantiles, Truth
from langbench.registry.catalogue import build
from langbench.registry.hooks import hookimpl
from langbench.registry.model_files import Built, FileDensity
from langbench.target.callback import Callback
from langbench.target.posterior import Posterior
from langbench.truth.bulk import Bulk, find_bulk
from langbench.truth.integration import integrate
from langbench.truth.marginal import Marginal, marginals
from langbench.truth.poincare import poincare
from langbench.truth.reference import exact
from langbench.warmup.geometry import Geometry
from langbench.warmup.window import Window

__all__ = [
    "MOST_R_HAT",
    "Array",
    "Axis",
    "Built",
    "Bulk",
    "Callback",
    "Case",
    "Cell",
    "Chain",
    "ChainState",
    "Chains",
    "Density",
    "Diverged",
    "Estimator",
    "Feed",
    "Figure",
    "FileDensity",
    "Findings",
    "Fraction",
    "Geometry",
    "InputError",
    "Interval",
    "JaxModel",
    "Kernels",
    "KineticScheme",
    "Ladder",
    "Level",
    "LocationData",
    "LocationModel",
    "Marginal",
    "Mark",
    "Measurement",
    "Method",
    "Model",
    "Moments",
    "Move",
    "NoReference",
    "Noise",
    "NoiseFacts",
    "NumpyModel",
    "Observable",
    "Online",
    "Outcome",
    "OverBudget",
    "Panel",
    "Part",
    "Path",
    "Positive",
    "Posterior",
    "Potential",
    "Prior",
    "Problem",
    "Quantiles",
    "Random",
    "Rule",
    "Run",
    "Sample",
    "Sampler",
    "Scheme",
    "Section",
    "Series",
    "Slope",
    "State",
    "Study",
    "StudyKind",
    "Swept",
    "Table",
    "Target",
    "Transition",
    "Trial",
    "Truth",
    "Unfit",
    "Vector",
    "Window",
    "WithUniforms",
    "build",
    "call_c",
    "diagnose",
    "exact",
    "exp",
    "find_bulk",
    "halving_leapfrog",
    "hamiltonian",
    "hookimpl",
    "indexed",
    "integrate",
    "leapfrog",
    "log",
    "marginals",
    "mean_interval",
    "mean_square_interval",
    "measure",
    "median_interval",
    "metropolis",
    "misfit",
    "poincare",
    "power_fit",
    "prior_gradient",
    "proportion_interval",
    "row_gradient",
    "rsqrt",
    "select_values",
    "sigmoid",
    "softplus",
    "start_past_traps",
    "too_divergent",
]
