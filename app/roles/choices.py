"""The roles that were chosen for fields, as settings, as a summary and as a settings file."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from pydantic import ValidationError

from trueward.agents.fraud.settings import FraudSettings, parts_of
from trueward.streams.errors import OperatorError
from trueward.streams.events import Fields
from trueward.streams.nesting import path_key
from trueward.streams.validation import refusals


class Role(StrEnum):
    ID = "id"
    TIME = "time"
    LABEL = "label"
    AMOUNT = "amount"
    ENTITY = "entity"
    CODE = "code"
    DATE = "date"
    COORDINATES = "coordinates"
    PERSONAL = "personal"
    LEAK = "leak"
    NOISE = "noise"
    CATEGORY = "category"
    NUMBER = "number"
    SECRET = "secret"


class Choice(NamedTuple):
    field: str
    """The field's name. For coordinates, `LAT,LON`."""
    role: Role
    why: str = ""


SINGLE = (Role.ID, Role.TIME, Role.LABEL, Role.AMOUNT)
"""The roles that one field has. Each is a setting of the same name."""
LISTED = {
    Role.ENTITY: "entities",
    Role.CODE: "categorical",
    Role.DATE: "dates",
    Role.COORDINATES: "coordinates",
    Role.PERSONAL: "personal",
    Role.LEAK: "ignore",
    Role.NOISE: "ignore",
}
"""The setting that lists the fields of each role. The remaining roles need none."""
REVISED = "entities", "categorical", "dates", "personal"
"""The settings from which `check_leaks` may take a field."""

_COMMENTS = {
    "id": "What tells one transaction from another.",
    "time": "When it happened.",
    "label": "In a file of history, whether it was fraud.",
    "amount": "The sum of money.",
    "entities": "Things that come back. Each has a history, and is stored as a keyed hash.",
    "categorical": "Numbers that are codes, and not quantities.",
    "dates": "Each gives the model its age at the time of the transaction.",
    "coordinates": "Latitude and longitude. They give distances and speeds.",
    "personal": "Stored only as a keyed hash and a masked form.",
    "ignore": "Dropped on arrival. Take a field off this list if a rule or a reviewer needs it.",
}


def named_in(settings: FraudSettings) -> set[str]:
    """The fields that have a role, by `path_key`."""
    fields = [*settings.never_features, *settings.categorical, *settings.ignore, *settings.dates]
    fields += [*settings.personal, *settings.scores, *settings.all_costs, *settings.keep]
    fields += [part for entity in settings.entities for part in parts_of(entity)]
    fields += [part for pair in settings.coordinates for part in pair.split(",")]
    fields += [settings.amount] if "amount" in settings.model_fields_set else []
    return set(map(path_key, fields))


def applied(
    choices: Sequence[Choice], settings: FraudSettings, defaults: Fields | None = None
) -> FraudSettings:
    """The settings with these roles added. Whatever they already say wins, unless it is a leak."""
    leaks = {field for field, role, _ in choices if role is Role.LEAK and settings.check_leaks}
    revised = {name: getattr(settings, name) for name in REVISED}
    settings = settings.model_copy(
        update={
            k: type(v)(f for f in v if f not in leaks) for k, v in revised.items() if leaks & {*v}
        }
    )
    given, named = (defaults or {}) | settings.model_dump(exclude_unset=True), named_in(settings)
    for field, role, _ in choices:
        parts = field.split(",") if role is Role.COORDINATES else [field]
        is_respelled = role in SINGLE and path_key(field) == role != field  # Such as `ID`.
        if is_respelled or named.isdisjoint(map(path_key, parts)):
            if role in SINGLE:
                given.setdefault(role.value, field)
            elif role in LISTED and (role is not Role.ENTITY or given.get("entities", True)):
                given[LISTED[role]] = [*given.get(LISTED[role], ()), field]
    try:
        return FraudSettings.model_validate(given)
    except ValidationError as error:
        raise OperatorError(
            f"The inferred roles do not fit the settings: {refusals(error)[0]}. Name the field's "
            "role yourself, or set infer_roles = false."
        ) from None


def summary(choices: Iterable[Choice]) -> Iterator[tuple[str, str]]:
    """Each role with its fields, as text. Fields that are left out are grouped by the reason."""
    groups: dict[tuple[Role, str], list[str]] = {}
    for field, role, why in sorted(choices, key=lambda choice: list(Role).index(choice.role)):
        is_left_out = role in (Role.LEAK, Role.NOISE, Role.SECRET)
        groups.setdefault((role, why if is_left_out else ""), []).append(field)
    for (role, why), fields in groups.items():
        shown = ", ".join(f if f.isprintable() else repr(f) for f in fields)
        yield role, f"{shown} (left out: {why})" if why else shown


def as_toml(
    choices: list[Choice], settings: FraudSettings, heading: Iterable[str], others: Fields
) -> str:
    """The text of a settings file.

    `settings` have had the choices applied. `others` are the settings outside `[fraud]`.
    """
    reasons = {field: why for field, _, why in choices}
    found = {role for _, role, _ in choices} | settings.model_fields_set
    lines = [*(f"# {_comment(line)}" for line in heading), ""]
    lines += [*_pairs(others), "", "[fraud]"] if others else ["[fraud]"]
    lines += ["# A replay uses these roles as they are, and adds none.", "infer_roles = false"]
    for name, comment in _COMMENTS.items():
        if name == "label" and any(selection.kind == name for selection in settings.select):
            continue
        value = getattr(settings, name)
        lines += ["", f"# {comment}"]
        if isinstance(value, str):
            line = f"{name} = {_quoted(value)}"
            lines.append(line if name in found else f"# {line}  # The sample showed none.")
        else:
            lines += _list(name, value if isinstance(value, tuple) else sorted(value), reasons)
    rest = settings.model_dump(exclude_unset=True, exclude={*_COMMENTS, "infer_roles"})
    selections = rest.pop("select", ())
    lines += ["", *_pairs(rest)] if rest else []
    for selection in selections:
        lines += ["", "[[fraud.select]]", *_pairs(selection)]
    plain = [c for c in choices if c.role not in SINGLE and c.role not in LISTED]
    lines += ["", "# These need no setting."] if plain else []
    lines += [f"# {role}: {_comment(fields)}" for role, fields in summary(plain)]
    return "\n".join(lines) + "\n"


def _list(name: str, fields: Iterable[str], reasons: Mapping[str, str]) -> list[str]:
    items = [
        f"    {_quoted(field)}," + (f"  # {_comment(why)}" if (why := reasons.get(field)) else "")
        for field in fields
    ]
    return [f"{name} = [", *items, "]"] if items else [f"{name} = []"]


def _pairs(table: Fields) -> list[str]:
    return [
        f"{key if re.fullmatch('[A-Za-z_]+', key) else _quoted(key)} = {_value(value)}"
        for key, value in table.items()
        if value is not None
    ]


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(_pairs(value))}}}"
    if isinstance(value, list | tuple | frozenset):
        items = sorted(value) if isinstance(value, frozenset) else value
        return f"[{', '.join(map(_value, items))}]"
    return _quoted(value) if isinstance(value, str) else str(value).lower()


def _quoted(text: str) -> str:
    """Text as a TOML string, which is JSON's except that DEL must be escaped."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


def _comment(text: str) -> str:
    """Text for a TOML comment, without the control characters that would end it."""
    return "".join(character if character.isprintable() else " " for character in text)
