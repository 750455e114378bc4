"""Checks input against a Pydantic type, and words Pydantic's errors for users."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from trueward.streams.errors import Refusal

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], value: object) -> M:
    """Validate a value as a Pydantic model. Raises the first of the `refusals`."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise refusals(error)[0] from None


def refusals(invalid: ValidationError) -> list[Refusal]:
    """Each fault, with the dotted path of its field. The value is left out: it may be a secret."""
    return [
        Refusal(
            ".".join(map(str, error["loc"])) or None,
            "there is no such setting"
            if error["type"] == "extra_forbidden"
            else error["msg"].removeprefix("Value error, "),
        )
        for error in invalid.errors()
    ]
