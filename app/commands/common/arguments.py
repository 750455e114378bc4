"""Arguments that take parsing or checking: documents, assignments, priors and rates."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter

from trueward.streams.errors import OperatorError

Assignments = Annotated[list[str] | None, Argument(metavar="[NAME=VALUE]...", show_default=False)]


def read_document(path: Path) -> Any:
    """Read a file of JSON, or of TOML if its name ends in `.toml`."""
    import tomllib

    try:
        text = path.read_text("utf-8-sig")
        return tomllib.loads(text) if path.suffix == ".toml" else json.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise OperatorError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def split_assignments(assignments: list[str]) -> dict[str, str]:
    parts = [assignment.partition("=") for assignment in assignments]
    for name in (name for name, equals, _ in parts if not equals):
        raise BadParameter(f"{name!r} has no '='")
    return {name.replace("-", "_"): value for name, _, value in parts}


def assigned(assignments: list[str]) -> dict[str, Any]:
    """Parse `name=value` arguments. Each value is JSON, or else text."""
    chosen: dict[str, Any] = split_assignments(assignments)
    for name, value in chosen.items():
        with suppress(ValueError):
            chosen[name] = json.loads(value)
    return chosen


def parse_prior(text: str) -> float | dict[str, float]:
    try:
        if "=" not in text:
            return float(text)
        parts = (part.rpartition("=") for part in text.split(","))
        return {label.strip(): float(share) for label, _, share in parts}
    except ValueError:
        raise BadParameter("a prior is like 0.3, or like cat=0.3,dog=0.7") from None


def finite(number: float | None) -> float | None:
    if number is not None and not math.isfinite(number):
        raise BadParameter("must be a finite number")
    return number
