"""Frozen, validated settings."""

import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Self

import pydantic

from fewsound.errors import FewsoundError, suggest

Fraction = Annotated[float, pydantic.Field(ge=0, lt=1)]
Chance = Annotated[float, pydantic.Field(ge=0, le=1)]


class Config(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True):
    """Base of all settings: unknown names and values out of range are refused."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_names(cls, values: Any) -> Any:
        for name, value in values.items() if isinstance(values, Mapping) else ():
            if name not in cls.model_fields:
                raise ValueError(f"unknown setting '{name}'. {suggest(str(name), cls.model_fields)}")
            if isinstance(value, bool) and cls.model_fields[name].annotation is not bool:
                raise ValueError(f"'{name}' cannot be true or false")
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: object) -> Self:
        """Validate `values`; an error names `origin`, the place that they came from."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            raise FewsoundError(f"{origin}: " + "; ".join(map(cls._explain, error.errors()))) from None

    @classmethod
    def _explain(cls, error: Mapping[str, Any]) -> str:
        reason = error["msg"].removeprefix("Value error, ")
        if error["type"] not in ("value_error", "missing"):
            reason += f", not {reprlib.repr(error['input'])}"
        place = cls._name([part for part in error["loc"] if isinstance(part, str)])
        return f"{place}: {reason}" if place else reason

    @classmethod
    def _name(cls, path: list[str]) -> str:
        """How the user spells the setting at `path`."""
        return ".".join(path)
