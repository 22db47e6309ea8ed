"""Which of a study's methods a user's text names, and the labels that they are shown under."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from langbench.errors import InputError
from langbench.registry import Registry
from langbench.registry.grammar import leading_name
from langbench.wording import nearest, shorten

LONGEST_LABEL = 200
_PLUS = re.compile(r"\+(?=\s*[^\W\d])")


class Methods:
    """A study's methods, from the columns `method`, `scheme` and `estimator` of its cases or rows."""

    def __init__(self, records: Iterable[Mapping[str, Any]], registry: Registry) -> None:
        self._registry = registry
        self._written: dict[str, set[str]] = {}
        for record in records:
            if isinstance(method := record.get("method"), str):
                scheme, estimator = record.get("scheme"), record.get("estimator")
                forms = [scheme, f"{scheme} + {estimator}"] if isinstance(scheme, str) else []
                self._written.setdefault(method, set()).update(map(spelling, forms))
        self.names = list(self._written)

    def matching(self, text: str) -> list[str]:
        """The methods that the text names: as the tables do, in any other spelling, or as the study wrote them."""
        if text in self._written:
            return [text]
        for forms in ([text], self._canonical(text)):
            if found := [name for name in self.names if spelling(name) in map(spelling, forms)]:
                return found
        return [name for name, forms in self._written.items() if spelling(text) in forms][:1]

    def unknown(self, text: str) -> InputError:
        """The error for a text that names none of them."""
        if not self.names:
            return InputError("this study has no methods to choose or label")
        return InputError(f"the study has no method {shorten(text)}. {nearest(text, self.names)}")

    def labelled(self, pairs: Iterable[tuple[str, Any]]) -> dict[str, str]:
        """The label of each method that some pair names. Raises InputError for a bad label, or two for one method."""
        labels: dict[str, str] = {}
        for text, label in pairs:
            if not isinstance(label, str) or not label.strip() or len(label) > LONGEST_LABEL:
                raise InputError(f"the label of {shorten(text)} must be text of 1 to {LONGEST_LABEL} characters")
            for method in self.matching(text):
                if labels.setdefault(method, label) != label:
                    raise InputError(f"{method} has two labels, {labels[method]!r} and {label!r}")
        return labels

    def check(self, table: Any) -> None:
        """Refuse a faulty [labels] table. It may label a valid method that the study does not run."""
        if not isinstance(table, Mapping):
            raise InputError('should be a table: write [labels], then lines such as "romberg(euler)" = "Romberg"')
        labels = self.labelled(table.items())
        for text in table:
            if not self.matching(text) and not self._canonical(text):
                raise self.unknown(text)
        refuse_shared_names(self.names, labels)

    def _canonical(self, text: str) -> list[str]:
        """The canonical forms of an expression, with sweeps expanded; none if its parts are not known."""
        pieces = []
        for piece in _PLUS.split(text):
            kinds = self._registry.kinds_of(leading_name(piece))
            try:
                pieces.append(
                    [str(part) for kind in kinds[:1] for _, part in self._registry.build(kind, piece.strip())]
                )
            except InputError:
                return []
        return [" + ".join(each) for each in itertools.islice(itertools.product(*pieces), 10_000)]


def spelling(text: str) -> str:
    """The text without what does not count in a name: letter case and spaces."""
    return "".join(text.casefold().split())


def refuse_shared_names(methods: Iterable[str], labels: Mapping[str, str]) -> None:
    """Two methods under one name would be drawn and ranked as one. Raises InputError."""
    holders: dict[str, str] = {}
    for method in methods:
        name = labels.get(method, method)
        if holders.setdefault(name, method) != method:
            raise InputError(f"{holders[name]} and {method} would both be called {name!r}. Give each its own label.")
