"""Which of a file's fields a fraudster can change."""

from collections.abc import Collection

import numpy as np

from trueward.agents.fraud.settings import NEVER_FEATURES, FraudSettings, parts_of
from trueward.roles.fields import Field
from trueward.streams.errors import OperatorError
from trueward.streams.files import Layout
from trueward.streams.nesting import is_inside, parents_of, path_key

TIME = "time"

_IDENTITIES = "device|e ?mail|ip|ipv|phone|cookie|session|visitor"
_CHOICES = (
    "browser|channel|source$|os|platform|user ?agent|language|locale|time ?zone|screen|referr?er"
    "|utm|vpn|proxy|hour|weekday|merchant|mcc|category|store|shop|seller|terminal|shipping"
    "|quantity|qty|items?|sku|product"
)
# A fraudster picks a device, but not its age or its risk score. A card is what was stolen.
_OUT_OF_REACH = (
    "age|count|days|since|per|previous|prev|first|last|seen|mean|avg|velocity|score|risk|verified"
    "|lat|latitude|lon|long|lng|longitude|card|cc"
)


class CheapFields:
    """Sorts fields into cheap and fixed: by the options, then the settings, then the name.

    Attributes:
        cheap: Those that can be changed. To change `TIME` is to wait.
        fresh: Those of them that get a value that no transaction has had.
        fixed: The rest.
    """

    def __init__(
        self, settings: FraudSettings, cheap: Collection[str] = (), fixed: Collection[str] = ()
    ) -> None:
        self.cheap: list[str] = []
        self.fresh: list[str] = []
        self.fixed: list[str] = []
        self._settings = settings
        self.amount = settings.amount
        self._spellings: dict[str, str] = {}
        self._plain = {TIME: TIME, path_key(self.amount): self.amount}
        self._hashed = {path_key(part) for e in settings.entities for part in parts_of(e)}
        self._unused = set(map(path_key, (*NEVER_FEATURES, *settings.ignore))) - {TIME}
        self._unused -= self._hashed
        given = ((*settings.dates, *settings.scores), settings.cheap, settings.fixed, cheap, fixed)
        self._told = {
            self._key(part): is_cheap
            for names, is_cheap in zip(given, (False, True, False, True, False), strict=True)
            for name in names
            for part in parts_of(name)
        }
        self._options = dict.fromkeys(cheap, "--cheap")
        self._options |= {name: "--fixed" for name in fixed if not is_inside(name, self._unused)}
        for name in cheap:
            if self._key(name) in map(self._key, fixed):
                raise OperatorError(f"{name!r} is named by both --cheap and --fixed.")

    def spelled(self, name: str) -> str:
        """One spelling for each field: the first, unless it is the time or the amount."""
        if (key := path_key(name)) not in self._spellings:
            self._spellings[key] = name = self._plain.get(key, name)
            if key in self._hashed or not is_inside(name, self._unused):
                self._sort(name, key)
        return self._spellings[key]

    def check_options(self) -> None:
        """Refuse a name that is none of the fields so far."""
        used = [*self.cheap, *self.fixed]
        keys = {key for field in used for key in (path_key(field), *parents_of(field))}
        for name, option in self._options.items():
            if not keys.issuperset(map(self._key, parts_of(name))):
                raise OperatorError(
                    f"{option}: neither the model nor the rules get a field {name!r}. "
                    f"They get {', '.join(map(repr, used))}."
                )

    def shown(self, field: str) -> str:
        return f"{field} (waiting)" if field == TIME else field + " (fresh)" * (field in self.fresh)

    def _key(self, name: str) -> str:
        """A field's `path_key`, or `TIME`, as a file's reader calls the time's column."""
        return TIME if path_key(name) == path_key(self._settings.time) else path_key(name)

    def _sort(self, name: str, key: str) -> None:
        field = Field(name, np.zeros(0), Layout(required=()))
        is_cheap = key in self._plain or (
            field.is_called(f"{_IDENTITIES}|{_CHOICES}") and not field.is_called(_OUT_OF_REACH)
        )
        for path in (*parents_of(name), key):
            is_cheap = self._told.get(path, is_cheap)
        (self.cheap if is_cheap else self.fixed).append(name)
        if is_cheap and key in self._hashed and not field.is_called(_CHOICES):
            self.fresh.append(name)
