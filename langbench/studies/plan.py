"""From a study to its plan: every case, checked and keyed, before any work is done."""

import difflib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, cast

from langbench.errors import InputError
from langbench.parts.base import Part, nested
from langbench.parts.observable import Observable
from langbench.parts.potential import Moments
from langbench.parts.study import Case, Problem, StudyKind
from langbench.parts.truth import Quantiles, Truth
from langbench.registry import Registry
from langbench.registry.files import plugin_paths
from langbench.registry.sources import source_digest
from langbench.studies import limits
from langbench.studies.identity import case_digest, digest, problem_digest, problem_identity
from langbench.studies.keys import StudyKeys, checked, refuse_unknown
from langbench.studies.labels import Methods
from langbench.studies.mistaken import pointer_to_race
from langbench.studies.problems import ProblemReader
from langbench.studies.source import Place, Source, from_mapping, read_source
from langbench.studies.supplied import Supplied
from langbench.wording import nearest, shorten

StudyLike = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Job:
    """A case with its digests."""

    case: Case
    problem: str
    """The digest of its model, prior and data."""
    stream: str
    """The digest of its parameters and data, which fixes its random numbers."""
    key: str
    """The digest of those and of the source that it runs. A stored run is reused under this key."""


@dataclass(frozen=True)
class Plan:
    stem: str
    text: str
    kind: type[StudyKind]
    seed: int
    timeout: float | None
    jobs: tuple[Job, ...]
    classes: tuple[type[Part], ...]
    """The classes of all the parts in use."""
    data: Mapping[str, Any]
    notes: Mapping[str, str]
    """For each line that says which rows and columns of a user's data are used, their digest."""
    plugins: tuple[Path, ...]
    registry: Registry
    rounds: "Callable[[Callable[[], Any]], Iterator[tuple[Plan, str]]] | None" = None
    """Where the study sizes itself, this plan is its first round. This gives every round's, as `StudyKind.rounds`."""

    @property
    def runs(self) -> int:
        return sum(job.case.replicates for job in self.jobs)


@dataclass(frozen=True)
class _Study:
    seed: int
    replicates: int
    problems: tuple[Problem, ...]
    registry: Registry
    source: Source
    references: Mapping[str, tuple[Place, Supplied]]
    truths: dict[tuple[str, str], tuple[Sequence[str], Truth]]
    """What the supplied references came to, by problem and target. Every round asks for them again."""

    def build(self, kind: str, expression: str) -> list[tuple[str, Any]]:
        holders = (key for key, value in self.source.keys.items() if expression in _listed(value))
        with self.source.at(*list(holders)[:1]):
            return self.registry.build(kind, expression)

    def reference(self, problem: Problem, target: Observable) -> tuple[Sequence[str], Moments, str] | None:
        if (found := self._supplied(problem, target)) is None:
            return None
        _, names, truth = found
        return names, Moments(truth.mean, truth.variance, None, truth.error, truth.variance_error), truth.method

    def quantiles(self, problem: Problem, target: Observable) -> tuple[Sequence[str], Quantiles] | None:
        found = self._supplied(problem, target)
        return (found[0], found[2].quantiles) if found and found[2].quantiles else None

    def _supplied(self, problem: Problem, target: Observable) -> tuple[Sequence[str], Sequence[str], Truth] | None:
        """The names of the values that the reference has, those of the target's outputs, and the reference."""
        if (found := self.references.get(repr(problem_identity(problem)))) is None:
            return None
        place, supplied = found
        with self.source.at(*place, "reference"):
            if missing := [name for name in problem.values or () if name not in supplied.names]:
                raise InputError(f"it lacks {shorten(missing[0])}, which is one of the problem's `values`")
            values = supplied.names if target.elementwise or target.evaluate is None else problem.names
            if (key := (problem.label, str(target))) not in self.truths:
                self.truths[key] = supplied.truth(target, problem.names)
            return values, *self.truths[key]


def plan_study(
    study: StudyLike | Source, plugins: Iterable[str | os.PathLike[str]] = (), added: Sequence[Any] = ()
) -> Plan:
    """Check and plan a study, with any `added` methods. Raises InputError if it, its plugins or its data are wrong."""
    extra = plugin_paths(plugins)
    source = study if isinstance(study, Source) else _read(study, extra)
    if "problems" not in source.keys:
        _refuse_lookalike_of_problems(source)
    keys = checked(StudyKeys, source, (), source.keys)
    named = list(map(source.path, keys.plugins) if source.plugins is None else source.plugins)
    files = tuple(dict.fromkeys(file.resolve() for file in named + extra))
    with source.at(*["plugins"][: len(named)]):
        registry = Registry.load(files)
    with source.at("kind"):
        kind_class = cast(type[StudyKind], registry.find("study", keys.kind))
    known = [*StudyKeys.model_fields, *kind_class.model_fields, "labels"]
    reader = ProblemReader(source, registry, known)
    refuse_unknown(source, (), source.keys, known)
    for index, table in enumerate(keys.problems):
        for key in table.keys() & {"density", "posteriordb"} if kind_class.needs_models else ():
            raise source.error(("problems", index, key), f"a study of the kind {keys.kind} needs a `model`")
        if "values" in table and not kind_class.judges_values:
            raise source.error(("problems", index, "values"), f"a study of the kind {keys.kind} judges every value")
        reader.read(index, table)
    shared = _Study(keys.seed, keys.replicates, reader.problems(), registry, source, reader.references, {})
    stem = Path(source.name).stem if source.from_file else "study"
    plan = Plan(stem, "", kind_class, keys.seed, keys.timeout, (), (), reader.data, reader.notes, files, registry)
    with source.at():
        whole = source.with_keys(checked(kind_class, source, (), source.keys).defaults(shared, bool(added)))
        plan = _Planner(plan, shared, _with_methods(whole, added, kind_class, registry)).first()
    if "labels" in source.keys and "labels" not in kind_class.model_fields:
        with source.at("labels"):
            Methods((job.case.labels for job in plan.jobs), registry).check(source.keys["labels"])
    return plan


class _Planner:
    """Gives an empty plan its text and its jobs: once, or for each round of a study that sizes itself."""

    def __init__(self, empty: Plan, study: _Study, whole: Source) -> None:
        self._empty, self._study, self._whole = empty, study, whole
        self._source_of = cache(source_digest)

    def first(self) -> Plan:
        for plan, _ in self._rounds(lambda: None):
            return replace(plan, rounds=self._rounds)
        return self._filled(self._whole)

    def _rounds(self, stored: Callable[[], Any]) -> Iterator[tuple[Plan, str]]:
        for keys, remark in self._kind(self._whole).rounds(self._study, stored):
            yield self._filled(self._whole.with_keys(keys)), remark

    def _kind(self, source: Source) -> StudyKind:
        return checked(self._empty.kind, self._study.source, (), source.keys)

    def _filled(self, source: Source) -> Plan:
        cases = _within_limits(self._kind(source).cases(self._study))
        jobs, classes = _jobs(self._empty.kind, self._empty.seed, cases, self._source_of)
        return replace(self._empty, text=source.text, jobs=jobs, classes=classes)


def _with_methods(source: Source, added: Sequence[Any], kind: type[StudyKind], registry: Registry) -> Source:
    """Add each method to the study's `schemes`, or to its `samplers` if only a sampler has that name."""
    for method in added:
        expression = method.name if isinstance(method, type) and issubclass(method, Part) else str(method)
        kinds = registry.kinds_of(re.split(r"[(+]", expression)[0].strip())
        is_sampler = expression.startswith("sampler:") or ("sampler" in kinds and "scheme" not in kinds)
        key = "samplers" if is_sampler else "schemes"
        if (field := kind.model_fields.get(key)) is None:
            raise InputError(f"{shorten(expression)} cannot be added: a study of the kind {kind.name} has no `{key}`")
        listed = _listed(source.keys[key]) if key in source.keys else [] if field.is_required() else list(field.default)
        if expression not in listed:
            source = source.with_keys({key: [*listed, expression]})
    return source


def _read(study: StudyLike, plugins: list[Path]) -> Source:
    if isinstance(study, Mapping):
        return from_mapping(study)
    path = Path(os.path.expanduser(study))
    if os.path.exists(path) and not os.path.isdir(path):
        try:
            return read_source(path)
        except InputError as error:
            pointer = pointer_to_race(os.fspath(study), Registry.load(plugins, warn=False))
            raise InputError(pointer or str(error)) from None
    registry, name = Registry.load(plugins, warn=False), os.fspath(study).lower()
    if name in registry.studies:
        return read_source(registry.studies[name])
    hint = nearest(name, [*registry.studies, *map(str, path.parent.glob("*.toml"))])
    unknown = f"{study} is neither a study file nor a built-in study. {hint}"
    raise InputError(pointer_to_race(os.fspath(study), registry) or unknown)


def _refuse_lookalike_of_problems(source: Source) -> None:
    for key in difflib.get_close_matches("problems", source.keys, n=1, cutoff=0.7):
        raise source.error((key,), "unknown key. Did you mean [[problems]]?")
    raise source.error((), "a study needs at least one [[problems]] table, with a `model` or a `density`")


def _within_limits(cases: Iterable[Case]) -> list[Case]:
    kept, runs = [], 0
    for case in cases:
        _check_case(case)
        kept.append(case)
        runs += case.replicates
        if runs > limits.RUNS:
            raise InputError(f"a study may have at most {limits.RUNS:,} runs. Lower `replicates`, or split the study.")
        if len(kept) > limits.CASES:
            raise InputError(
                f"a study may have at most {limits.CASES:,} cases (problems times data sets times methods times "
                "budgets). Split the study."
            )
    if not runs:
        raise InputError("the study has nothing to run")
    return kept


def _check_case(case: Any) -> None:
    """Refuse a case that a study kind has filled with the wrong sort of thing."""
    if not isinstance(case, Case):
        raise InputError(f"a study kind's `cases` must yield Case objects, not {type(case).__name__}")
    if not isinstance(case.problem, Problem):
        raise InputError(f"`Case.problem` must be one of `study.problems`, not {type(case.problem).__name__}")
    for field in ("parts", "settings", "labels"):
        if not isinstance(value := getattr(case, field), Mapping):
            raise InputError(f"`Case.{field}` must be a dictionary, not {type(value).__name__}")
    for key, part in case.parts.items():
        if not isinstance(part, Part):
            raise InputError(
                f"`Case.parts` must hold parts, but its {key!r} is a {type(part).__name__}. "
                "`study.build(kind, text)` returns (label, part) pairs; plain values belong in `Case.settings`."
            )
    for field in ("settings", "labels"):
        try:
            digest(getattr(case, field))
        except TypeError as error:
            raise InputError(f"`Case.{field}` must hold JSON values; parts belong in `Case.parts`. {error}.") from None
    if not isinstance(case.replicates, Integral):
        raise InputError(f"`Case.replicates` must be a whole number, not {case.replicates!r}")


def _jobs(
    kind: type[StudyKind], seed: int, cases: list[Case], source_of: Callable[[tuple[type[Part], ...]], str]
) -> tuple[tuple[Job, ...], tuple[type[Part], ...]]:
    """Key the cases. A repeated case is kept once, because counting its runs twice would narrow the error bars."""
    problems: dict[int, str] = {}
    jobs: dict[str, Job] = {}
    used: dict[type[Part], None] = {}
    for case in cases:
        problem = case.problem
        if id(problem) not in problems:
            problems[id(problem)] = problem_digest(problem)
        parts = (problem.model, problem.prior, *case.parts.values())
        classes = dict.fromkeys([kind, *(type(inner) for part in parts for inner in nested(part))])
        used |= classes
        stream = case_digest(seed, problems[id(problem)], case)
        key = digest([stream, kind.name, source_of(tuple(classes)), case.misfit])
        if key not in jobs or case.replicates > jobs[key].case.replicates:
            jobs[key] = Job(case, problems[id(problem)], stream, key)
    return tuple(jobs.values()), tuple(used)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
