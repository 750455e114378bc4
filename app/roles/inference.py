"""Gives a role to each field of a sample that the settings do not name.

The steps go from the surest sign to the least, and each takes its fields from those that are left.
"""

import time
from collections.abc import Callable, Collection

import numpy as np

from trueward.agents.fraud.selection import implied_by
from trueward.agents.fraud.settings import FraudSettings
from trueward.replay.fraud.rows import LABEL_SOURCE, LABEL_TIME
from trueward.roles import columns, identifiers
from trueward.roles.choices import REVISED, Choice, Role, named_in
from trueward.roles.fields import Field, Floats
from trueward.roles.leaks import are_enough, why_it_leaks
from trueward.roles.sample import Sample
from trueward.streams.nesting import path_key
from trueward.streams.personal import Kind

MOST_ENTITIES = 5
ENOUGH_ROWS = 200
"""In fewer rows, it says little that a field never changes or never repeats."""
ENOUGH_TO_RETURN = 5_000
"""In fewer rows, a customer may well not have come back."""

_NOT_ENTITIES = (
    "city|state|region|country|zip|zipcode|postcode|code|mcc|category|type|status|job|title|agent"
    "|description|notes?|comments?|memo|version|url|browser|os|model|zone|timezone"
)


def infer_roles(
    sample: Sample, settings: FraudSettings, needed: Collection[str] = ()
) -> list[Choice]:
    """Choose a role for each field of a sample that the settings do not name.

    The `needed` fields, which rules read, may become entities or the amount, and nothing else.
    """
    inference = _Inference(sample, settings, needed)
    inference.run()
    if settings.check_leaks:  # These roles were given with no label to check them by.
        afresh = settings.model_copy(update=dict.fromkeys(REVISED, ()) | {"check_leaks": False})
        leaks = (c for c in infer_roles(sample, afresh, needed) if c.role is Role.LEAK)
        return list(dict.fromkeys([*inference.choices, *leaks]))
    return inference.choices


def why_unchecked(sample: Sample, choices: list[Choice]) -> str | None:
    """Why the sample could not be checked for fields that leak the label. None if it was."""
    name = next((field for field, role, _ in choices if role is Role.LABEL), "label")
    if name not in sample.fields:
        return "no label was found"
    return None if are_enough(columns.labels_in(sample.fields[name])) else "the labels are too few"


class _Inference:
    def __init__(self, sample: Sample, settings: FraudSettings, needed: Collection[str]) -> None:
        self.choices: list[Choice] = []
        self._sample, self._settings = sample, settings
        self._needed = set(map(path_key, needed))
        named = named_in(settings) | {"id", "time", "label", LABEL_TIME, LABEL_SOURCE}
        self._left = [f for f in sample.fields.values() if path_key(f.name) not in named]
        self._times: Floats | None = None
        self._labels = np.full(sample.size, np.nan)
        self._labelled: list[Field] = []  # Fields that tell the label choose no entity.

    def run(self) -> None:
        if not self._sample.size:
            return
        self._find_id_time_and_label()
        self._leave_out_the_useless()
        for field in list(self._left):
            if columns.moments_in(field, self._times) is not None and self._times is not None:
                self._choose(field, Role.DATE)
        if "coordinates" not in self._settings.model_fields_set:
            for north, east in columns.find_places([f for f in self._left if "," not in f.name]):
                self._left = [field for field in self._left if field not in (north, east)]
                self.choices.append(Choice(f"{north.name},{east.name}", Role.COORDINATES))
        self._choose(self._amount(), Role.AMOUNT)
        self._find_entities()
        for field in list(self._left):
            if field.kind and field.kind is not Kind.TEXT:
                self._choose(field, Role.PERSONAL, field.kind)
            elif identifiers.is_code(field):
                self._choose(field, Role.CODE)
            else:
                self._choose(field, Role.NUMBER if field.is_numeric else Role.CATEGORY)

    def _choose(self, field: Field | None, role: Role, why: str = "") -> None:
        if field:
            self._left.remove(field)
            if role in (Role.ENTITY, Role.AMOUNT) or path_key(field.name) not in self._needed:
                self.choices.append(Choice(field.name, role, why))

    def _find_id_time_and_label(self) -> None:
        size, now = self._sample.size, time.time()
        if label := self._find(Role.LABEL, columns.find_label):
            self._labels = columns.labels_in(label)
            self._labelled.append(label)
        if clock := self._find(Role.TIME, lambda fields: columns.find_time(fields, now)):
            self._times = columns.times_in(clock)
        self._find(Role.ID, lambda fields: columns.find_id(fields, size))

    def _find(self, role: Role, search: Callable[[list[Field]], Field | None]) -> Field | None:
        """The field for a role: the one that the user named, or else what `search` finds."""
        fields = self._sample.fields
        selections = self._settings.select or implied_by(self._settings.id)
        is_selected = any(selection.kind == role for selection in selections)
        if is_selected or role in self._settings.model_fields_set:
            return fields.get(role)
        found = next((field for name, field in fields.items() if path_key(name) == role), None)
        if found := found or search(self._left):
            self.choices.append(Choice(found.name, role))
            self._left = [field for field in self._left if field is not found]
        return found

    def _amount(self) -> Field | None:
        if "amount" in self._settings.model_fields_set:
            return None
        plain = (field for field in self._left if path_key(field.name) == "amount")
        return next(plain, None) or columns.find_amount(self._left)

    def _leave_out_the_useless(self) -> None:
        amount = self._amount()
        for field in list(self._left):
            if field.kind is Kind.SECRET:
                self._choose(field, Role.SECRET, "never kept")
                continue
            useless = None if field is amount else self._why_useless(field)
            leak = why_it_leaks(field, self._labels, self._times, field is amount)
            # In a file that is sorted by label, a row number tells the label too.
            if leak and not (useless and field.filled.all()):
                self._choose(field, Role.LEAK, f"gives the label away, as {leak}")
                self._labelled.append(field)
            elif useless:
                self._choose(field, Role.NOISE, useless)

    def _why_useless(self, field: Field) -> str | None:
        if self._sample.size >= ENOUGH_ROWS and self._sample.spans_file:
            if not field.size:
                return "always empty"
            if len(field.values) == 1 and field.filled.all():
                return "always the same"
        if self._times is not None and field.size and columns.copies_time(field, self._times):
            return "follows from the time"
        return "a row number" if self._sample.size >= 30 and columns.is_row_number(field) else None

    def _find_entities(self) -> None:
        everything = [f for f in self._sample.fields.values() if f not in self._labelled]
        found = [field for field in self._left if identifiers.is_identifier(field, everything)]
        told = set(map(path_key, self._settings.entities))
        owners = [field for field in everything if path_key(field.name) in told]
        # History cannot be kept of the future, where a simulated file may lie.
        is_future = self._times is not None and (self._times > time.time()).any()
        room = 0 if is_future or "entities" in self._settings.model_fields_set else MOST_ENTITIES
        for field in identifiers.by_promise(found, everything):
            is_hinted = identifiers.hint_rank(field) > 0
            may_return = is_hinted and field.size < ENOUGH_TO_RETURN
            if not identifiers.comes_back(field) and not may_return:
                if field.size >= ENOUGH_ROWS and not (is_hinted and field.kind):
                    self._choose(field, Role.NOISE, "hardly ever repeats")
            elif not is_hinted and (owner := _owner_of(field, owners)):
                self._choose(field, Role.NOISE, f"follows from {owner.name}")
            elif room and _may_be_entity(field) and not _owner_of(field, owners):
                owners.append(field)
                room -= 1
                self._choose(field, Role.ENTITY, f"{len(field.values):,} in {field.size:,} rows")
            elif field.is_numeric and not field.kind:
                self._choose(field, Role.CODE)
        for field in [field for field in self._left if not field.is_numeric]:
            # With a value for every few owners, it does little but name them.
            fine = [o for o in owners if len(field.values) >= max(len(o.values) / 3, 10)]
            if not identifiers.hint_rank(field) and (owner := _owner_of(field, fine)):
                self._choose(field, Role.NOISE, f"follows from {owner.name}")


def _owner_of(field: Field, owners: list[Field]) -> Field | None:
    return next((owner for owner in owners if identifiers.adds_nothing_to(field, owner)), None)


def _may_be_entity(field: Field) -> bool:
    is_described = field.kind in (Kind.NAME, Kind.ADDRESS, Kind.TEXT, Kind.BIRTH_DATE)
    return not (is_described or field.ends_in(_NOT_ENTITIES) or "+" in field.name)
