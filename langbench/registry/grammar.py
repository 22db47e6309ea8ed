"""The call expressions that name parts: parsed with `ast` and never evaluated."""

import ast
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, get_args, get_origin

from pydantic import ValidationError

from langbench.errors import InputError
from langbench.parts.base import Part
from langbench.wording import nearest, shorten

MAX_LENGTH = 100_000
MAX_DEPTH = 12
MAX_SWEEP = 1_000

Finder = Callable[[str, str], type[Part]]
Choices = list[tuple[str, Any]]
WORDS = {"true": True, "false": False, "none": None}


def expand(kind: str, expression: str, find: Finder) -> list[tuple[str, Part]]:
    """Each part that the expression names, beside its text as written. Braces sweep; a repeated part counts once."""
    if len(expression) > MAX_LENGTH:
        raise InputError(f"a {kind} of {len(expression):,} characters is past the limit of {MAX_LENGTH:,}")
    text = " ".join(line.strip() for line in expression.strip().splitlines())
    try:
        tree = _parse(text, kind)
        _sweep_size(tree, 0)
        choices = _Reader(text, find).value(tree, Part, kind)
    except InputError as error:
        raise InputError(str(error) if text.isidentifier() or not text else f"in {shorten(text)}: {error}") from None
    first: dict[str, tuple[str, Part]] = {}
    for written, part in choices:
        if not isinstance(part, Part):
            raise InputError(f"{shorten(written)} is not the name of a {kind}")
        first.setdefault(str(part), (written, part))
    return list(first.values())


def leading_name(expression: str) -> str:
    """Return the name that an expression or a sweep begins with, without parsing the rest."""
    return re.split(r"[(,}]", expression.strip("{ "))[0].strip()


def _parse(text: str, kind: str) -> ast.expr:
    if not text:
        raise InputError(f"the name of the {kind} is empty")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError) as error:
        cause = shorten(getattr(error, "msg", str(error)))
        raise InputError(f"{cause}. Write a {kind} as name or name(parameter=value, ...)") from None
    except (RecursionError, MemoryError):
        raise InputError(f"the nesting is past the limit of {MAX_DEPTH} levels") from None


def _children(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    return node.elts if isinstance(node, ast.Set | ast.List | ast.Tuple) else []


def _sweep_size(node: ast.expr, depth: int) -> int:
    """Count the combinations of a sweep, and check the limits before anything is built."""
    if depth > MAX_DEPTH:
        raise InputError(f"the nesting is past the limit of {MAX_DEPTH} levels")
    counts = [_sweep_size(child, depth + 1) for child in _children(node)]
    count = sum(counts) if isinstance(node, ast.Set) else math.prod(counts)
    if count > MAX_SWEEP:
        raise InputError(f"the sweep is past the limit of {MAX_SWEEP:,} combinations")
    return count


def _types(annotation: Any) -> Iterator[type]:
    """Every class that an annotation mentions."""
    origin = get_origin(annotation) or annotation
    if isinstance(origin, type):
        yield origin
    for argument in get_args(annotation):
        yield from _types(argument)


class _Reader:
    def __init__(self, text: str, find: Finder) -> None:
        self.source = text.encode()  # ast counts columns in bytes
        self.find = find

    def value(self, node: ast.expr, annotation: Any, kind: str | None = None) -> Choices:
        """Every value that the node stands for, read as the annotation suggests."""
        types = list(_types(annotation))
        kind = kind or next((getattr(cls, "kind", None) for cls in types if issubclass(cls, Part)), None)
        written = self.source[node.col_offset : node.end_col_offset].decode()
        match node:
            case ast.Set(elts=items):
                return [choice for item in items for choice in self.value(item, annotation, kind)]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                sequence = list if list in types else tuple
                crossed = self.cross(node, items, [self.value(item, annotation, kind) for item in items])
                return [(text, sequence(values)) for text, values in crossed]
            case ast.Name(id=word) if word.lower() in WORDS:
                return [(written, WORDS[word.lower()])]
            case ast.Name(id=name) if kind:
                return [(written, construct(self.find(kind, name), {}))]
            case ast.Call(func=ast.Name(id=name)) if kind:
                return self.call(node, self.find(kind, name))
            case ast.Name(id=word):
                return [(written, word)]
            case ast.Constant(value=str() | bool() | None as constant):
                return [(written, constant)]
            case (
                ast.Constant(value=int() | float())
                | ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=ast.Constant(value=int() | float()))
            ) if written.lstrip("+- ") not in ("True", "False"):
                return [(written, _number(ast.literal_eval(node), types))]
        wanted = f"the name of a {kind}" if kind else "a number, a [vector] or a {sweep}"
        raise InputError(f"{shorten(written)} is not {wanted}; nothing is evaluated")

    def call(self, node: ast.Call, cls: type[Part]) -> Choices:
        cls.model_rebuild()  # resolves annotations written as text
        fields = cls.model_fields
        if len(node.args) > len(fields):
            raise InputError(f"too many values for {cls.name}, whose parameters are: {', '.join(fields) or 'none'}")
        given = dict(zip(fields, node.args, strict=False))
        for keyword in node.keywords:
            word = keyword.arg or "**"
            key = word if word in fields else next((key for key in fields if key.lower() == word.lower()), None)
            if key is None:
                raise InputError(f"{cls.name} has no parameter {shorten(word)}. {nearest(word, fields)}")
            if key in given:
                raise InputError(f"the parameter {key} of {cls.name} is given twice")
            given[key] = keyword.value
        options = [self.value(child, fields[key].annotation) for key, child in given.items()]
        crossed = self.cross(node, list(given.values()), options)
        return [(text, construct(cls, dict(zip(given, values, strict=True)))) for text, values in crossed]

    def cross(self, node: ast.expr, children: Sequence[ast.expr], options: Sequence[Choices]) -> Choices:
        """Every combination of the children's choices, with the node's text rewritten to match."""
        starts = [node.col_offset, *(child.end_col_offset for child in children)]
        ends = [*(child.col_offset for child in children), node.end_col_offset]
        *gaps, tail = (self.source[start:end].decode() for start, end in zip(starts, ends, strict=True))
        return [
            ("".join(gap + text for gap, (text, _) in zip(gaps, choice, strict=True)) + tail, [v for _, v in choice])
            for choice in itertools.product(*options)
        ]


def _number(value: float, types: list[type]) -> float:
    """Convert a whole float where an integer is wanted, so that a count can be written 1e3."""
    whole = isinstance(value, float) and value.is_integer()
    return int(value) if whole and int in types and float not in types else value


def construct(cls: type[Part], arguments: dict[str, Any]) -> Part:
    """Make the part. Raises InputError, which names the parameter that is not valid."""
    try:
        return cls(**arguments)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = str(fault.get("ctx", {}).get("error", ""))
        if not fault["loc"]:
            raise InputError(f"{cls.name}: {cause}") from None
        key = str(fault["loc"][0])
        if fault["type"] == "missing":
            raise InputError(f"{cls.name} needs a value for its parameter {key}") from None
        cause = f"is not valid: {cause}" if cause else fault["msg"].removeprefix("Input ")
        given = f", not {shorten(str(arguments[key]))}" if key in arguments and cause.startswith("should") else ""
        raise InputError(f"the parameter {key} of {cls.name} {cause}{given}") from None
