"""A study as its author gave it, in a TOML file or a dict: plain keys, and where each was written."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from langbench.errors import InputError
from langbench.parts.base import Part
from langbench.studies import limits

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""
DATA_IN_MEMORY = "\n# data: a "
"""What stands for an array or a DataFrame in the text of a study that was given in Python."""

# tomllib takes quadratic time over the parts of one dotted key.
_DEEP_KEY = re.compile(rf"""^[ \t\[]*+(?:[\w"' -]++\.){{{limits.NESTING}}}""", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    keys: Mapping[str, Any]
    folder: Path
    """What the study's paths are relative to."""
    from_file: bool = True
    """Whether the text is what the author wrote, so that messages can cite its line numbers."""
    moved: Mapping[Path, Path] = field(default_factory=dict)
    """Where some files and folders are, by the paths that the study gives them, if it comes from a results folder."""
    plugins: tuple[Path, ...] | None = None
    """The plugin files that then stand for those that it names."""

    def path(self, written: str | os.PathLike[str]) -> Path:
        """Where a file is that the study names."""
        path = Path(written)
        holder = next((each for each in (path, *path.parents) if each in self.moved), None)
        return self.moved[holder] / path.relative_to(holder) if holder else self.folder / os.path.expanduser(path)

    def error(self, place: Place, cause: str) -> InputError:
        names = [key for key in place if isinstance(key, str)]
        where = [self.name]
        if self.from_file and (line := self._line(place)):
            where.append(f"line {line}")
        if len(place) > 1 and place[0] == "problems" and isinstance(place[1], int):
            where.append(f"problem {place[1] + 1}")
            names = names[1:]
        return InputError(f"{', '.join(where + [f'`{name}`' for name in names[:1]])}: {cause}")

    def cause(self, error: InputError) -> str:
        """An error's message without its place in the study."""
        return re.sub(rf"^{re.escape(self.name)}(, [^:]*)?: ", "", str(error))

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Add this place to an InputError raised within."""
        try:
            yield
        except InputError as error:
            if str(error).startswith((f"{self.name},", f"{self.name}:")):
                raise
            raise self.error(place, str(error)) from None

    def with_keys(self, keys: Mapping[str, Any]) -> "Source":
        """The study with these top-level keys set, in its text too. The rest of the text stays as it was written."""
        source = self
        for key, value in keys.items():
            source = Source._with_key(source, key, value)
        return source

    def _with_key(self, key: str, value: Any) -> "Source":
        keys = {**self.keys, key: _plain(value)}
        lines, assignment = self.text.split("\n"), _as_toml({key: keys[key]}).rstrip()
        first = len(lines) if _has_sections(value) else (self._line((key,)) or 1) - 1
        # The old value may take any number of lines, or none.
        for end in range(first, len(lines) + 1) if self.from_file else ():
            text = "\n".join([*lines[:first], assignment, *lines[end:]])
            with suppress(tomllib.TOMLDecodeError):
                if tomllib.loads(text) == keys:
                    return replace(self, text=text, keys=keys)
        return replace(self, text=_as_toml(keys), keys=keys)

    def _line(self, place: Place) -> int | None:
        lines = self.text.split("\n")
        headers = [i for i, line in enumerate(lines) if re.match(r"\s*\[\[\s*problems\s*\]\]", line)]
        first, end, found = 0, headers[0] if headers else len(lines), None
        if len(place) > 1 and place[0] == "problems" and isinstance(place[1], int) and place[1] < len(headers):
            first, end = [*headers, len(lines)][place[1] : place[1] + 2]
            found, place = first + 1, place[2:]
        if not place:
            return found
        assignment = re.compile(rf"""\s*["']?{re.escape(str(place[0]))}["']?\s*=""")
        return next((i + 1 for i in range(first, end) if assignment.match(lines[i])), found)


def read_source(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            content = file.read(limits.STUDY_BYTES + 1)
        if len(content) > limits.STUDY_BYTES:
            raise InputError(f"{path}: a study file may hold at most {limits.STUDY_BYTES:,} bytes")
        text = content.decode("utf-8-sig")
        if _DEEP_KEY.search(text):
            raise RecursionError
        keys = _plain(tomllib.loads(text))
    except OSError as error:
        raise InputError(f"cannot read the study file {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path}: values may be nested at most {limits.NESTING} deep") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_toml_hint(text, str(error))}") from None
    return Source(str(path), text, keys, path.parent)


def from_mapping(study: Mapping[str, Any]) -> Source:
    try:
        keys = _plain(study)
    except RecursionError:
        raise InputError(f"the study: values may be nested at most {limits.NESTING} deep") from None
    return Source("the study", _as_toml(keys), keys, Path(), from_file=False)


def _toml_hint(text: str, message: str) -> str:
    number = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    if "\xa0" in line:
        return ". The line has a no-break space: type it again."
    if line.startswith("```"):
        return ". Remove the lines of backticks."
    if re.search("[“”‘’]", line):
        return '. Use straight quotes (") in place of curly ones.'
    if "\\" in line:
        return ". Write a path with / or within single quotes."
    if re.search(r"=[\s\[]*[A-Za-z]", line):
        return ". Text goes within quotes, and true and false are lower case."
    return ""


def _plain(value: Any, depth: int = 0) -> Any:
    """Turn Python's and NumPy's other sequences into lists, and parts and paths into text. Data stay as they are."""
    if depth > limits.NESTING:
        raise RecursionError
    if isinstance(value, Mapping):
        return {
            str(key): item if key == "data" else _plain(item, depth + 1)
            for key, item in value.items()
            if item is not None
        }
    if isinstance(value, list | tuple | range):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, Part | os.PathLike):
        return str(value)
    if isinstance(value, type) and issubclass(value, Part):
        return value.name
    return value.tolist() if hasattr(value, "tolist") else value


def _as_toml(keys: Mapping[str, Any]) -> str:
    def line(key: str, value: Any) -> str:
        if key == "data" and hasattr(value, "shape"):
            return f"{DATA_IN_MEMORY.lstrip()}{type(value).__name__} of shape {value.shape}"
        if key == "data" and isinstance(value, Mapping) and any(hasattr(each, "shape") for each in value.values()):
            return f"{DATA_IN_MEMORY.lstrip()}{type(value).__name__} with arrays"
        # With = between keys and values, a JSON object is a TOML inline table.
        return f"{key} = {json.dumps(value, ensure_ascii=False, default=str, separators=(', ', ' = '))}"

    sectioned = {key: value for key, value in keys.items() if key != "problems" and _has_sections(value)}
    lines = [line(key, value) for key, value in keys.items() if key not in ("problems", *sectioned)]
    problems = keys.get("problems")
    for problem in problems if isinstance(problems, list) else [problems]:
        if isinstance(problem, Mapping):
            lines += ["", "[[problems]]", *(line(key, value) for key, value in problem.items())]
    for key, sections in sectioned.items():
        for name, table in sections.items():
            lines += ["", f"[{key}.{_quoted(name)}]", *(line(_quoted(inner), value) for inner, value in table.items())]
    return "\n".join(lines) + "\n"


def _has_sections(value: Any) -> bool:
    """Whether it is a table of tables, which one line would make unreadable."""
    return isinstance(value, Mapping) and bool(value) and all(isinstance(each, Mapping) for each in value.values())


def _quoted(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)
