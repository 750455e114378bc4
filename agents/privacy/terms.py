"""The privacy parameters that every release is asked for with, and their limits."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from trueward.streams.events import MAX_NAME_CHARACTERS


def _check_epsilon(epsilon: float) -> float:
    if not 1e-6 <= epsilon <= 1e9:
        raise ValueError("must be a number above zero, from 1e-6 to 1e9; about 1 is usual")
    return epsilon


def _check_delta(delta: float) -> float:
    if delta and not 1e-15 <= delta <= 0.1:
        raise ValueError("must be 0, or from 1e-15 to 0.1; keep it far below 1 / people")
    return delta


def distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("a name is given twice")
    return names


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARACTERS)]
Positive = Annotated[float, Field(ge=1e-100, le=1e100)]
Contributions = Annotated[int, Field(ge=1, le=100_000)]


class Request(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Terms(Request):
    epsilon: Annotated[float, AfterValidator(_check_epsilon)]
    delta: Annotated[float, AfterValidator(_check_delta)] = 0.0
