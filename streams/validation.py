"""Checks options against a Pydantic type."""

from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from trueward.streams.errors import Refusal

T = TypeVar("T")


def validated(kind: type[T], value: object) -> T:
    """Raises a refusal of the first fault."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        field = ".".join(map(str, error["loc"]))
        raise Refusal(field or None, error["msg"].removeprefix("Value error, ")) from None
