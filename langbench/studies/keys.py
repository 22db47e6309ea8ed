"""The keys that every study file shares, and the checking of keys against a pydantic model."""

import reprlib
from collections.abc import Collection, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from langbench.studies.source import Place, Source
from langbench.wording import nearest

Count = Annotated[int, Field(ge=1)]
Keys = TypeVar("Keys", bound=BaseModel)
_SEQUENCE_EXPECTED = ("list_type", "tuple_type")


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class StudyKeys(_Keys):
    kind: str = "cost"
    seed: int = Field(0, ge=0)
    replicates: Count = 32
    timeout: float | None = Field(None, gt=0, le=1e8)
    plugins: tuple[str, ...] = ()
    problems: tuple[dict[str, Any], ...] = Field(min_length=1)


class PartKeys(_Keys):
    model: str | None = None
    prior: str = "flat"
    density: Any = None
    """An expression or, from Python, another library's model."""
    name: str | None = Field(None, min_length=1, max_length=200)
    values: tuple[str, ...] | None = Field(None, min_length=1)


class DatabaseKeys(_Keys):
    posteriordb: str = Field(min_length=1)
    posteriors: tuple[str, ...] | None = Field(None, min_length=1)


class SimulationKeys(_Keys):
    n: tuple[Count, ...] = Field(min_length=1)
    p: tuple[Count, ...] | None = Field(None, min_length=1)
    theta: tuple[float, ...] = Field((0.0,), min_length=1)
    datasets: Count = 1


def refuse_unknown(source: Source, place: Place, keys: Collection[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise source.error((*place, key), f"unknown key. {nearest(key, known)}")


def checked(model: type[Keys], source: Source, place: Place, keys: Mapping[str, Any]) -> Keys:
    """The model's own keys, validated. A whole float counts as an integer, and one value as a list of one."""
    values = {key: value for key, value in keys.items() if key in model.model_fields}
    try:
        try:
            result = model.model_validate(values, strict=False)
        except ValidationError as error:
            lone = {str(fault["loc"][0]) for fault in error.errors() if fault["type"] in _SEQUENCE_EXPECTED}
            values |= {key: [values[key]] for key in lone if not isinstance(values[key], list)}
            result = model.model_validate(values, strict=False)
    except ValidationError as error:
        faults = error.errors()
        first = faults[0]["loc"][:1]
        raise source.error((*place, *first), _cause([f for f in faults if f["loc"][:1] == first])) from None
    for key, value in values.items():
        if _has_boolean(value) and not _has_boolean(getattr(result, key)):
            raise source.error((*place, key), "should be a number, not true or false")
    return result


def _cause(faults: list[Any]) -> str:
    first = faults[0]
    if first["type"] == "missing":
        return "this key is required"
    if first["type"] == "too_short":
        return "the list is empty" if not first["input"] else str(first["msg"])
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    # A union fails once for each of its forms, all on the same value.
    wanted = dict.fromkeys(
        fault["msg"].removeprefix("Input should be ").split(", unable")[0].split(", got")[0].replace("tuple", "list")
        for fault in faults
        if fault["input"] is first["input"] and fault["type"] != "too_short"
    )
    return f"should be {' or '.join(wanted)}, not {reprlib.repr(first['input'])}"


def _has_boolean(value: Any) -> bool:
    return any(map(_has_boolean, value)) if isinstance(value, list | tuple) else isinstance(value, bool)
