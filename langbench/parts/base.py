"""What every part has: a kind, a name and validated parameters."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Array = NDArray[Any]
"""An array of float64, unless it says otherwise. NumPy's own annotations lose the type under arithmetic."""
Positive = Annotated[float, Field(gt=0)]
Vector = Annotated[float | tuple[float, ...], BeforeValidator(lambda v: tuple(v) if isinstance(v, list) else v)]


class Part(BaseModel):
    """The base class of everything that a plugin provides. It is a frozen pydantic model.

    Its annotated attributes are its parameters, and `str(part)` is its canonical expression. A parameter that holds
    another part, as in romberg(euler), is annotated with that part's base class.

    Attributes
    ----------
    kind : str
        The interface that it implements. Each base class sets this.
    name : str
        What studies call it. It is unique within its kind.
    differs_from_paper : str
        How it differs from the paper that it is named after, if it does. A ranking says so beside its row.
    thread_safe : bool
        True lets `draws`, `estimate` and `reference` run its chains on several threads. It promises that they share
        nothing that is written to. Each thread calls a model's `prepare` for itself. A subclass must declare it again.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    kind: ClassVar[str]
    name: ClassVar[str]
    differs_from_paper: ClassVar[str] = ""
    thread_safe: ClassVar[bool] = False

    def __str__(self) -> str:
        arguments: list[str] = []
        for index, (key, field) in enumerate(type(self).model_fields.items()):
            value = getattr(self, key)
            if index == 0 and isinstance(value, Part):
                arguments.append(str(value))
            elif value != field.default:
                arguments.append(f"{key}={_literal(value)}")
        return f"{self.name}({', '.join(arguments)})" if arguments else self.name


def nested(part: Part) -> Iterator[Part]:
    """The part, then every part that it wraps."""
    yield part
    for _, value in part:
        if isinstance(value, Part):
            yield from nested(value)


def _literal(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float):
        return repr(float(value) + 0.0).removesuffix(".0")  # adding zero turns -0.0 into 0.0
    return str(value) if isinstance(value, Part) else repr(value)
