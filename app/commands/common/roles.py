"""What `init` and `replay fraud` share about the roles of fields."""

import sys
from collections.abc import Sequence
from typing import TextIO

from pydantic import ValidationError
from typer import BadParameter

from trueward.agents.fraud.settings import FraudSettings
from trueward.roles.choices import Choice, Role, summary
from trueward.streams.validation import refusals


def chosen_entities(entities: list[str] | None, none: bool) -> tuple[str, ...] | None:
    """The entities that the flags name. None if they leave the choice to inference."""
    if entities and none:
        raise BadParameter("cannot go with --entity", param_hint="--no-entities")
    return tuple(entities or ()) if entities or none else None


def told_by(written: dict[str, object], **flags: object) -> FraudSettings:
    """Fraud settings from flags over a file's settings, with nothing from the environment."""
    given = {name: value for name, value in flags.items() if value not in (None, [])}
    try:
        return FraudSettings.model_validate(written | given)
    except ValidationError as error:
        raise BadParameter(str(refusals(error)[0])) from None


def without_hashing(choices: Sequence[Choice]) -> list[Choice]:
    """The choices without entities and personal fields, which need an entity key."""
    for field in (choice.field for choice in choices if choice.role is Role.ENTITY):
        print(f"{field!r} would be an entity, if TRUEWARD_ENTITY_KEY were set.", file=sys.stderr)
    return [choice for choice in choices if choice.role not in (Role.ENTITY, Role.PERSONAL)]


def print_roles(choices: Sequence[Choice], file: TextIO | None = None) -> None:
    if choices:
        print("Roles, from the fields' values:", file=file)
    for role, fields in summary(choices):
        print(f"  {role:13}{fields}", file=file)
