"""How to read a user's data."""

import csv
import io
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from langbench.errors import InputError
from langbench.wording import nearest

SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class DataOptions(BaseModel):
    """The data keys of a study file's problem, which are also options of the commands that read data."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    columns: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    response: str | None = None
    standardize: bool = False
    intercept: bool = False
    sep: str | None = None
    decimal: Literal[".", ","] = "."
    encoding: str = "utf-8"
    skip_rows: Annotated[int, Field(ge=0, le=10**9)] | None = None
    drop_missing: bool = False

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From a function's keyword arguments, of which None means the default. Raises InputError."""
        for key in options.keys() - cls.model_fields.keys():
            raise InputError(f"unknown option {key}. {nearest(key, cls.model_fields)}")
        try:
            return cls(**{key: value for key, value in options.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("Tuple ")
            raise InputError(f"the option {fault['loc'][0]} {cause}") from None

    @field_validator("columns", mode="before")
    @classmethod
    def _split(cls, columns: Any) -> Any:
        if not isinstance(columns, str):
            return [columns] if isinstance(columns, int) else columns
        names = next(csv.reader([" ".join(columns.splitlines())], skipinitialspace=True), [])
        return [name.strip() for name in names if name.strip()]

    @field_validator("sep")
    @classmethod
    def _one_character(cls, sep: str | None) -> str | None:
        sep = sep and SEPARATORS.get(sep.lower(), sep)
        if sep is not None and (len(sep) != 1 or sep in '"\r\n.+-' or sep.isalnum()):
            raise ValueError(f"should be tab, space or one mark such as ; or |, not {sep!r}")
        return sep

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError(f"should be a text encoding such as utf-8, cp1252 or utf-16, not {encoding!r}") from None
        return encoding
