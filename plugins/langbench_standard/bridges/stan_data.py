"""Holds data to a Stan program's declarations. stanli alone would refill an array of the wrong shape in silence."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from langbench.plugin import Array
from langbench_standard.bridges.bridgestan import StanError
from langbench_standard.bridges.stan_source import Declaration, Source, words

_SIZES = "sizes: "
_MOST_INT = 2**31 - 1


def declared_data(source: Source, data: Mapping[str, Any], set_up: Callable[[str, Any], Any]) -> dict[str, Any]:
    """The fields that the program declares, as stanli reads them. `set_up(program, data)` raises Stan's message."""
    declarations = list(source.data())
    fields: dict[str, Any] = {}
    sizes: dict[str, int] = {}
    for declaration in declarations:
        if not sizes.keys() >= set(declaration.sizes):
            # One question settles every size that the fields so far determine, and most programs need only one.
            later = {each.name for each in declarations} - fields.keys()
            asked = list({size: None for each in declarations for size in each.sizes if not words(size) & later})
            sizes |= zip(asked, _evaluate(source, declarations[: len(fields)], asked, fields, set_up), strict=True)
        array = _fitted(declaration, tuple(sizes[size] for size in declaration.sizes), data)
        fields[declaration.name] = _as_json(array.astype(int) if declaration.whole else array)
    return fields


def _evaluate(
    source: Source,
    known: list[Declaration],
    sizes: list[str],
    fields: Mapping[str, Any],
    set_up: Callable[[str, Any], Any],
) -> list[int]:
    """Have Stan evaluate the sizes, by a program that rejects with them. It prints six digits, so they go in halves."""
    needed, texts = words(" ".join(sizes)), list[str]()
    for declaration in reversed(known):
        if declaration.name in needed:
            needed |= words(declaration.text)
            texts.append(declaration.text)
    printed = "".join(f', ({size}) %/% 100000, " ", ({size}) % 100000, " "' for size in sizes)
    blocks = f'data {{ {" ".join(reversed(texts))} }} transformed data {{ reject("{_SIZES}"{printed}); }}'
    try:
        set_up(source.block_code("functions") + blocks, {name: fields[name] for name in needed & fields.keys()})
    except StanError as error:
        if not str(error).startswith(_SIZES):
            raise
        halves = np.array(str(error).removeprefix(_SIZES).split(), dtype=int)
    return (halves[::2] * 100_000 + halves[1::2]).tolist()


def _fitted(declaration: Declaration, shape: tuple[int, ...], data: Mapping[str, Any]) -> Array:
    name = declaration.name
    if min(shape, default=0) < 0:
        raise StanError(f"{name} is declared {_size(shape)}, and a size cannot be negative")
    if name not in data and 0 not in shape:
        alike = [field for field in data if field.strip().casefold() == name.casefold()]
        raise StanError(f"the field {name} is missing" + "".join(f", though there is {field!r}" for field in alike))
    array = _numbers(name, data.get(name, []))
    # R writes a number as a list of one, or the reverse. An axis of length one cannot change the order of the entries.
    padded = array.ndim != len(shape) and array.squeeze().shape == tuple(size for size in shape if size != 1)
    if not (array.shape == shape or padded or (0 in shape and not array.size)):
        turned = ". It may be transposed: JSON lists a matrix row by row" * (array.shape == shape[::-1])
        raise StanError(f"{name} is declared {_size(shape)}, and given {_size(array.shape)}{turned}")
    if declaration.whole and (wrong := array[(array != array.round()) | (abs(array) > _MOST_INT)]).size:
        raise StanError(f"{name} is declared int, and holds {wrong[0]:.15g}")
    return array.reshape(shape)


def _numbers(name: str, value: Any) -> Array:
    """Booleans count as 0 and 1, and text such as "Inf" as the number that it spells."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        text = str(error).partition("string to float: ")[2]
        cause = f"holds {text[:40]}, which is no number" if text else "is not a number or a rectangular list of them"
        raise StanError(f"{name} {cause}") from None
    if np.isnan(array).any() and None in np.array(value, dtype=object).ravel():
        raise StanError(f"{name} has a missing value, and Stan takes none")
    return array


def _as_json(array: Array) -> Any:
    entries = array.astype(object)
    for text, where in (("NaN", np.isnan(array)), ("Inf", array == math.inf), ("-Inf", array == -math.inf)):
        entries[where] = text
    return entries.tolist() if array.size else []


def _size(shape: tuple[int, ...]) -> str:
    return f"a list of {shape[0]}" if len(shape) == 1 else " by ".join(map(str, shape)) or "a single number"
