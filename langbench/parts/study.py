"""A study kind: which cases to run, how to measure one, and what the rows say."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from langbench.parts.base import Part
from langbench.parts.handles import Posterior
from langbench.parts.observable import Observable
from langbench.parts.potential import Moments, Potential
from langbench.parts.prior import Prior

if TYPE_CHECKING:
    import pandas as pd

    from langbench.parts.findings import Findings


@dataclass(frozen=True)
class Problem:
    """A density with its data; or a model and a prior, with a user's data or the recipe for simulating some."""

    label: str
    """Unique in its study: the `problem` column."""
    model: Potential
    """The Model, or the Density."""
    prior: Prior
    """Beside a density, a flat stand-in called `none`."""
    n: int
    """The rows of data; 0 for a density that has no table."""
    p: int
    names: tuple[str, ...]
    """One for each value that is reported."""
    theta: tuple[float, ...] | None = None
    """The true parameter, of length p; None for a user's data."""
    datasets: int = 1
    data_digest: str | None = None
    """A hash of the content of the data; None where there are none, or a model simulates them."""


@dataclass(frozen=True)
class Case:
    """One thing to measure, `replicates` times. Each replicate is a run, and a row of the store.

    A run's identity, and so its random stream, follows from the seed, its replicate and every field down to
    `settings`, except the problem's label, names and number of data sets.
    """

    task: str
    """Tells a kind's measurements apart, as "run" from "reference"."""
    problem: Problem
    dataset: int = 0
    parts: Mapping[str, Part] = field(default_factory=dict)
    """Parts besides the model and the prior, by any key. Editing their source reruns the case."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """JSON values, such as the budget. They become columns."""
    replicates: int = 1
    labels: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that become columns and do not change the measurement."""
    work: float = 1.0
    """Roughly how many full gradients one run costs, so that long runs go first."""
    misfit: str | None = None
    """Why the parts do not fit. Its runs are stored as `skipped` with this reason, and never started."""
    first: bool = False
    """Run it before the others, as for a reference without which an unfinished study could say nothing."""


class Study(Protocol):
    """The keys of a study file that every kind shares."""

    @property
    def seed(self) -> int: ...

    @property
    def replicates(self) -> int: ...

    @property
    def problems(self) -> tuple[Problem, ...]: ...

    def build(self, kind: str, expression: str) -> list[tuple[str, Any]]:
        """Each part that an expression names, sweeps expanded, beside its text as written. Raises InputError."""

    def reference(self, problem: Problem, target: Observable) -> tuple[Sequence[str], Moments, str] | None:
        """The names, moments and source of the reference that the study supplies for a problem; None if it has none."""


class Trial(Protocol):
    """One replicate of a case, on a worker."""

    @property
    def case(self) -> Case: ...

    @property
    def rng(self) -> np.random.Generator:
        """This run's own stream."""

    @property
    def data(self) -> Any:
        """One observation a row, read-only, or a density's data. It is loaded or simulated once for all methods."""

    @property
    def posterior(self) -> Posterior:
        """Of the problem's model and prior, given `data`. Raises Unfit where simulated data leave it improper."""


class StudyKind(Part):
    """Its parameters are the keys that it adds to a study file, which names it as `kind = "NAME"`."""

    kind: ClassVar[str] = "study"
    needs_models: ClassVar[bool] = False
    """It reads rows, priors or the true parameter, so a problem that is a density is refused."""

    @abstractmethod
    def cases(self, study: Study) -> Iterable[Case]:
        """Everything to measure. Cases are independent: what joins them belongs in `tables`."""

    @classmethod
    @abstractmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        """One row of numbers, text, arrays and lists or mappings of them; all that it needs is in the case.

        Raise Unfit or Diverged, or return `status` and `message`, for a run that is not `ok`. The runner adds
        `seconds` and `cpu_seconds` for the whole call unless the row has its own.
        """

    @classmethod
    @abstractmethod
    def tables(cls, rows: pd.DataFrame) -> Mapping[str, pd.DataFrame]:
        """At least `runs` and `summary`, from the stored rows, which may be few or none while a study is under way.

        `rows` has `task` `problem` `model` `prior` `n` `p` `names` `theta` `dataset` `replicate` `status` `message`
        `seconds` `cpu_seconds` `load_seconds` `host` `cpu` `threads`, and each setting, label and measured key.
        """

    @classmethod
    @abstractmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        """The verdict and plain descriptions of the figures, for the terminal and the page."""
