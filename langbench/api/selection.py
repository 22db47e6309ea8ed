"""The part of a study that a report shows, and the names that it shows it under."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from langbench.errors import InputError
from langbench.parts.density import select_values
from langbench.studies.labels import Methods, refuse_shared_names, spelling
from langbench.wording import nearest, shorten

Names = str | Iterable[str]
Labels = Mapping[str, str] | Iterable[tuple[str, str]]


@dataclass(frozen=True)
class Selection:
    """The chosen methods and problems, under their stored names, and the labels of the methods."""

    known: Methods
    known_problems: Sequence[str]
    methods: Sequence[str]
    problems: Sequence[str]
    labels: Mapping[str, str]
    values: Sequence[str] = ()
    """The values to judge, in place of those that the study chose."""

    @property
    def whole(self) -> bool:
        return len(self.methods) == len(self.known.names) and len(self.problems) == len(self.known_problems)

    @property
    def sentence(self) -> str:
        counts = ((self.methods, self.known.names, "methods"), (self.problems, self.known_problems, "problems"))
        parts = [f"{len(some)} of the study's {len(all_)} {noun}" for some, all_, noun in counts if some != all_]
        parts += [f"the values {', '.join(self.values)}"] * bool(self.values)
        return f"This covers only {' and '.join(parts)}." if parts else ""

    def narrowed(self, methods: Names, problems: Names, labels: Labels, values: Names = ()) -> "Selection":
        """Narrow the choice. Raises InputError for an unknown name, or a label that two methods would share."""
        pairs = label_pairs(labels)
        new = self.known.labelled((method, label) for text, label in pairs for method in self._methods(text, {}))
        wanted = {method for text in _listed(methods) for method in self._methods(text, new)}
        chosen = [method for method in self.known.names if method in (wanted or self.methods)]
        wanted = set(map(self._problem, _listed(problems)))
        chosen_problems = [problem for problem in self.known_problems if problem in (wanted or self.problems)]
        refuse_shared_names(chosen, {**self.labels, **new})
        return Selection(
            self.known,
            self.known_problems,
            chosen,
            chosen_problems,
            {**self.labels, **new},
            _listed(values) or self.values,
        )

    def rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The chosen rows. Those of no method, such as references, stay with their problem."""
        if self.whole and not self.values:
            return rows
        kept = rows["problem"].isin(self.problems)
        if "method" in rows:
            kept &= rows["method"].isin(self.methods) | ~rows["method"].isin(self.known.names)
        rows = rows[kept].reset_index(drop=True)
        return rows.assign(values=rows["problem"].map(dict(self._values(rows)))) if self.values else rows

    def _values(self, rows: pd.DataFrame) -> Iterator[tuple[str, list[str]]]:
        for problem, names in rows.drop_duplicates("problem")[["problem", "names"]].to_numpy():
            try:
                yield problem, [names[place] for place in select_values(names, self.values)]
            except InputError as error:
                raise InputError(f"{problem}: {error} To leave the problem out, use --problem.") from None

    def renamed(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with labels in its column `method`."""
        if not self.labels or "method" not in table:
            return table.copy(deep=False)
        return table.assign(method=table["method"].map(lambda method: self.labels.get(method, method)))

    def names(self) -> pd.DataFrame:
        """A row for each of the study's methods. `method` is what it is shown as, and null if it is not shown."""
        shown = [self.labels.get(name, name) if name in self.methods else None for name in self.known.names]
        return pd.DataFrame({"expression": self.known.names, "method": shown}, dtype=object)

    def _methods(self, text: str, new: Mapping[str, str]) -> list[str]:
        labelled = (
            method for each in (new, self.labels) for method in each if spelling(each[method]) == spelling(text)
        )
        if not (found := self.known.matching(text) or list(labelled)):
            raise self.known.unknown(text)
        return found

    def _problem(self, text: str) -> str:
        alike = [problem for problem in self.known_problems if spelling(problem) == spelling(text)]
        if not alike:
            raise InputError(f"the study has no problem {shorten(text)}. {nearest(text, self.known_problems)}")
        return text if text in alike else alike[0]


def label_pairs(labels: Labels) -> list[tuple[str, str]]:
    """Read an argument `labels`, which may be a mapping or pairs of method and label."""
    return list(labels.items() if isinstance(labels, Mapping) else labels)


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))
