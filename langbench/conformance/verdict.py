"""What a check finds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from langbench.errors import CompileError, Unfit
from langbench.registry.loading import explain

SIGMAS = 5.0
"""A statistical check fails beyond this many standard errors, so a right part fails about once in 10,000 seeds."""


class Fault(Exception):
    """A claim does not hold."""

    def __init__(self, declared: str, measured: str, cause: str) -> None:
        super().__init__(cause)
        self.declared, self.measured, self.cause = declared, measured, cause


class Skip(Exception):
    """The part makes no such claim. The message says why."""


class Inconclusive(Exception):
    """The part makes the claim, but the test could not tell whether it holds. The message says what was measured."""


@dataclass(frozen=True)
class Claim:
    title: str
    test: Callable[[], str]
    """Returns what it measured, or raises Fault, Skip or Inconclusive."""
    basic: bool = False
    """If this claim fails, the later ones are skipped: their failures would only hide the cause."""


def repeats(attempt: Callable[[], Any], advice: str) -> Claim:
    """The claim that two attempts from one seed give the same numbers."""

    def test() -> str:
        if not np.array_equal(attempt(), attempt(), equal_nan=True):
            raise Fault("it follows from its seed", "two runs from one seed differ", f"hidden randomness: {advice}")
        return "the same seed gives the same numbers"

    return Claim("no hidden randomness", test, basic=True)


@dataclass(frozen=True)
class Result:
    """The outcome of one check of one part.

    Parameters
    ----------
    part, check : str
        The part and the claim.
    status : str
        "passed", "failed", "skipped" where the check does not apply or waits for one that failed, or "not tested"
        where it ran and could not tell.
    measured : str
        What was found; for a skipped check, the reason.
    declared, cause : str or None
        For a failure, what the part claims and the likely cause.
    """

    part: str
    check: str
    status: Literal["passed", "failed", "skipped", "not tested"]
    measured: str
    declared: str | None = None
    cause: str | None = None

    def __str__(self) -> str:
        if self.status == "not tested":
            return f"  ?     {self.check}: not tested: {self.measured}"
        if self.status != "failed":
            return f"  {'ok' if self.status == 'passed' else 'skip':<5} {self.check}: {self.measured}"
        lines = {"declared": self.declared, "measured": self.measured, "likely cause": self.cause}
        return "\n".join([f"  FAIL  {self.check}", *(f"        {key}: {text}" for key, text in lines.items() if text)])


@dataclass(frozen=True, repr=False)
class CheckReport:
    """The results of `check`. It is true if no check failed, so `assert langbench.check(...)` is a test.

    Parameters
    ----------
    results : tuple of Result
        One for each check of each part.
    """

    results: tuple[Result, ...]

    @property
    def failures(self) -> list[Result]:
        """The results of the checks that failed."""
        return [result for result in self.results if result.status == "failed"]

    @property
    def passed(self) -> bool:
        """Whether no check failed."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def tally(self) -> str:
        """Count the results.

        Returns
        -------
        str
            How many passed, failed, were skipped and were not tested.
        """
        statuses = [result.status for result in self.results]
        return ", ".join(f"{statuses.count(each)} {each}" for each in ("passed", "failed", "skipped", "not tested"))

    def __repr__(self) -> str:
        return "\n".join([*transcript(self.results), self.tally()])


def transcript(results: Iterable[Result]) -> Iterator[str]:
    """The results as text, under the names of their parts."""
    part = None
    for result in results:
        if result.part != part:
            yield (part := result.part)
        yield str(result)


def examine(part: str, claims: Iterable[Claim]) -> Iterator[Result]:
    """Test each claim in turn. An exception in the author's code fails the claim, with its line."""
    blocked = None
    for claim in claims:
        if blocked:
            yield Result(part, claim.title, "skipped", f'waits for "{blocked}"')
            continue
        result = _examine(part, claim)
        if result.status == "failed" and claim.basic:
            blocked = claim.title
        yield result


def _examine(part: str, claim: Claim) -> Result:
    try:
        with np.errstate(all="ignore"):
            return Result(part, claim.title, "passed", claim.test())
    except Fault as fault:
        return Result(part, claim.title, "failed", fault.measured, fault.declared, fault.cause)
    except Inconclusive as reason:
        return Result(part, claim.title, "not tested", str(reason))
    except (Skip, Unfit) as reason:
        return Result(part, claim.title, "skipped", str(reason))
    except CompileError as error:
        return Result(part, claim.title, "failed", str(error), "compiled = True", "a line that numba does not support")
    except (Exception, SystemExit) as error:
        return Result(part, claim.title, "failed", explain(error), "it runs", "an error in the part's code")
