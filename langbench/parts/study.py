"""A study kind: which cases to run, how to measure one, and what the rows say."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from langbench.parts.base import Part
from langbench.parts.handles import Posterior
from langbench.parts.observable import Observable
from langbench.parts.potential import Moments, Potential
from langbench.parts.prior import Prior
from langbench.parts.truth import Quantiles

if TYPE_CHECKING:
    import pandas as pd

    from langbench.parts.findings import Findings


@dataclass(frozen=True)
class Problem:
    """A density with its data; or a model and a prior, with a user's data or the recipe for simulating some.

    Parameters
    ----------
    label : str
        Its name, which is unique in its study and becomes the `problem` column.
    model : Potential
        The model or the density.
    prior : Prior
        The prior. Beside a density it is a flat stand-in called `none`.
    n : int
        The number of rows of data, or 0 for a density that has no table.
    p : int
        The number of coordinates.
    names : tuple of str
        The names of the values that are reported.
    theta : tuple of float, optional
        The true parameter, of length p; None for a user's data.
    datasets : int
        How many data sets are simulated.
    data_digest : str, optional
        A hash of the content of the data; None where there are none, or a model simulates them.
    values : tuple of str, optional
        Those of the names that are to be judged; None for all.
    """

    label: str
    model: Potential
    prior: Prior
    n: int
    p: int
    names: tuple[str, ...]
    theta: tuple[float, ...] | None = None
    datasets: int = 1
    data_digest: str | None = None
    values: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Case:
    """One thing to measure, `replicates` times. Each replicate is a run, and a row of the store.

    A run's identity, and so its random stream, follows from the seed, its replicate and every field down to `settings`,
    except the problem's label, names, values and number of data sets.

    Parameters
    ----------
    task : str
        Text that tells a kind's measurements apart, such as "run" and "reference".
    problem : Problem
        One of the study's problems.
    dataset : int
        Which of the problem's data sets to use, from 0.
    parts : mapping
        Parts besides the model and the prior, by any key. Editing their source reruns the case.
    settings : mapping
        JSON values, such as the budget. They become columns.
    replicates : int
        The number of runs.
    labels : mapping
        JSON values that become columns and do not change the measurement. Give a method's name as `method`.
    work : float
        Roughly how many full gradients one run costs, so that long runs go first.
    misfit : str, optional
        Why the parts do not fit. Its runs are stored as `skipped` with this reason, and never started.
    first : bool
        Run it before the others, as for a reference without which an unfinished study could say nothing.
    """

    task: str
    problem: Problem
    dataset: int = 0
    parts: Mapping[str, Part] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    replicates: int = 1
    labels: Mapping[str, Any] = field(default_factory=dict)
    work: float = 1.0
    misfit: str | None = None
    first: bool = False


class Study(Protocol):
    """The keys of a study file that every kind shares."""

    @property
    def seed(self) -> int:
        """The seed from which every run's random numbers follow."""

    @property
    def replicates(self) -> int:
        """The number of runs that the file asks for in each case."""

    @property
    def problems(self) -> tuple[Problem, ...]:
        """The problems, with sweeps expanded."""

    def build(self, kind: str, expression: str) -> list[tuple[str, Any]]:
        """Build the parts that an expression names. The study's plugins are known.

        Parameters
        ----------
        kind : str
            The kind of part, such as "scheme".
        expression : str
            Such as "euler(step={0.1, 0.2})".

        Returns
        -------
        list of (str, Part)
            Each part of the sweep, after its text as written.

        Raises
        ------
        InputError
            If the expression is not valid.
        """

    def reference(self, problem: Problem, target: Observable) -> tuple[Sequence[str], Moments, str] | None:
        """Look up the reference that the study file supplies for a problem.

        Parameters
        ----------
        problem : Problem
            One of the study's problems.
        target : Observable
            The observable to be judged.

        Returns
        -------
        tuple or None
            The names, the moments and the source of the reference, or None if none is supplied.

        Raises
        ------
        InputError
            If the supplied reference cannot judge this observable.
        """

    def quantiles(self, problem: Problem, target: Observable) -> tuple[Sequence[str], Quantiles] | None:
        """Look up the quantiles of the reference that the study file supplies for a problem.

        Parameters
        ----------
        problem : Problem
            One of the study's problems.
        target : Observable
            The observable to be judged. The quantiles are of the named values, whatever it is.

        Returns
        -------
        tuple or None
            The names of the values and their quantiles, or None unless draws are supplied.
        """


class Trial(Protocol):
    """One replicate of a case, on a worker."""

    @property
    def case(self) -> Case:
        """The case that is being measured."""

    @property
    def rng(self) -> np.random.Generator:
        """This run's own stream of random numbers."""

    @property
    def data(self) -> Any:
        """The read-only rows of data, or a density's data. They are loaded or simulated once for all methods."""

    @property
    def posterior(self) -> Posterior:
        """The problem's posterior given `data`. It raises Unfit where simulated data leave it improper."""


class StudyKind(Part):
    """A kind of study: which cases to run, how to measure one, and what the rows say.

    Its parameters are the keys that it adds to a study file, which names it as `kind = "NAME"`.

    Attributes
    ----------
    needs_models : bool
        It reads rows, priors or the true parameter, so a problem that is a density is refused.
    judges_values : bool
        It judges only a problem's `values`, and its tables read them from the column of that name. Otherwise that key
        is refused.
    uses_seconds : bool
        Its findings show timings, so the report warns where those are in doubt.
    """

    kind: ClassVar[str] = "study"
    needs_models: ClassVar[bool] = False
    judges_values: ClassVar[bool] = False
    uses_seconds: ClassVar[bool] = True

    def defaults(self, study: Study, adding: bool) -> Mapping[str, Any]:
        """Choose keys whose defaults depend on the problems, or on what is installed.

        Parameters
        ----------
        study : Study
            The keys that every study file has.
        adding : bool
            Whether `--scheme` will then add methods.

        Returns
        -------
        mapping
            Keys of this kind, which are stored in the study's text.
        """
        return {}

    def rounds(self, study: Study, stored: Callable[[], pd.DataFrame]) -> Iterator[tuple[Mapping[str, Any], str]]:
        """Let the study size itself. By default there are no rounds, and the study runs as it is written.

        Parameters
        ----------
        study : Study
            The keys that every study file has.
        stored : callable
            Once a round has been yielded, it gives that round's rows, as for `tables`. Their added column
            `worker_seconds` is how long each took. Decide from these alone, so that a rerun retraces the rounds.

        Yields
        ------
        tuple of (mapping, str)
            Keys of this kind, and a remark for the user. The study is run with these keys, reusing what is stored, and
            the last are kept in its text. The first round must use every class of part that any round does.
        """
        yield from ()

    @abstractmethod
    def cases(self, study: Study) -> Iterable[Case]:
        """List everything to measure.

        Parameters
        ----------
        study : Study
            The keys that every study file has.

        Returns
        -------
        iterable of Case
            Independent cases. Whatever joins their results belongs in `tables`.
        """

    @classmethod
    @abstractmethod
    def measure(cls, trial: Trial) -> Mapping[str, Any]:
        """Do one run, on a worker.

        Parameters
        ----------
        trial : Trial
            The case, its data and the run's random numbers.

        Returns
        -------
        mapping
            One row of numbers, text, arrays, and lists or mappings of them. It may give its own `status` and `message`.
            The runner adds `seconds` and `cpu_seconds` for the whole call unless the row has them.

        Raises
        ------
        Unfit
            To store the run as `skipped`.
        Diverged
            To store the run as `diverged`.
        """

    @classmethod
    @abstractmethod
    def tables(cls, rows: pd.DataFrame) -> Mapping[str, pd.DataFrame]:
        """Make the study's tables from its stored rows.

        Parameters
        ----------
        rows : pandas.DataFrame
            The runs so far, which may be few or none. The columns are `task` `problem` `model` `prior` `n` `p` `names`
            `theta` `dataset` `replicate` `status` `message` `seconds` `cpu_seconds` `load_seconds` `host` `cpu`
            `threads`, and each setting, label and measured key.

        Returns
        -------
        mapping
            DataFrames by name, among them `runs` and `summary`.
        """

    @classmethod
    @abstractmethod
    def findings(cls, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Findings:
        """Say what the study found.

        Parameters
        ----------
        rows : pandas.DataFrame
            The stored rows, as for `tables`.
        tables : mapping
            What `tables` returned.

        Returns
        -------
        Findings
            The verdict and plain descriptions of the figures, for the terminal and the page.
        """
