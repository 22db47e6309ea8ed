"""How to read a user's data."""

import csv
import io
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from langbench.errors import InputError
from langbench.parts.model import Model
from langbench.wording import nearest

SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class DataOptions(BaseModel):
    """The data keys of a study file's problem, which are also options of the commands that read data."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    columns: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    response: str | None = None
    trials: str | None = None
    categorical: tuple[str, ...] = ()
    levels: dict[str, Annotated[tuple[str, ...], Field(min_length=2)]] = {}
    standardize: bool = False
    intercept: bool = False
    sep: str | None = None
    decimal: Literal[".", ","] = "."
    encoding: str = "utf-8"
    skip_rows: Annotated[int, Field(ge=0, le=10**9)] | None = None
    missing: tuple[str, ...] = ()
    drop_missing: bool = False

    @classmethod
    def of(cls, **options: Any) -> Self:
        """Read a function's keyword arguments, of which None means the default. Raises InputError."""
        for key in options.keys() - cls.model_fields.keys():
            raise InputError(f"unknown option {key}. {nearest(key, cls.model_fields)}")
        try:
            return cls(**{key: value for key, value in options.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("Tuple ")
            raise InputError(f"the option {fault['loc'][0]} {cause}") from None

    def model_for(self, model: Model) -> Model:
        """The model for rows that are read with these options: with `trials`, its parameter of that name is set.

        Raises InputError where an option does not suit the model.
        """
        for key in ("intercept", "response", "trials", "categorical", "levels"):
            if getattr(self, key) and not model.regression:
                raise InputError(f"the option {key} is for regressions, and the model {model} is not one")
        takes_trials = model.binary and "trials" in type(model).model_fields
        if self.trials is None:
            if takes_trials and dict(model)["trials"]:
                raise InputError(f"the model {model} needs a column of trials. Name it with --trials.")
            return model
        if not takes_trials:
            raise InputError(f"the option trials is for models of successes out of trials, and {model} is not one")
        return model.model_copy(update={"trials": True})

    @field_validator("columns", "categorical", mode="before")
    @classmethod
    def _split(cls, names: Any) -> Any:
        if not isinstance(names, str):
            return [names] if isinstance(names, int) else names
        cells = next(csv.reader([" ".join(names.splitlines())], skipinitialspace=True), [])
        return [name.strip() for name in cells if name.strip()]

    @field_validator("missing", mode="before")
    @classmethod
    def _listed(cls, codes: Any) -> Any:
        return [str(code) for code in (codes if isinstance(codes, list | tuple | set) else [codes])]

    @field_validator("missing")
    @classmethod
    def _one_code_each(cls, codes: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for code in codes:
            if info.data.get("decimal") != "," and re.fullmatch(r"[-+\d. ]+(,[-+\d. ]+)+", code):
                raise ValueError(f"takes each code by itself, and {code!r} looks like a list of them")
        return codes

    @field_validator("levels", mode="before")
    @classmethod
    def _by_column(cls, levels: Any) -> Any:
        if not isinstance(levels, dict):
            texts = levels if isinstance(levels, list | tuple) else [levels]
            if not all("=" in str(text) for text in texts):
                raise ValueError("should give a column and its levels, as in soil=clay,loam,sand")
            levels = dict(str(text).split("=", 1) for text in texts)
        return {str(name).strip(): cls._split(given) for name, given in levels.items()}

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
