"""The alarms' admin interface."""

from typing import TypedDict, cast

from trueward.agents.admin import Admin, Request
from trueward.agents.alarms.monitor import Family, recent_alarms


class Alarm(TypedDict):
    """The figures are null in an alarm that comes from no stream of values."""

    id: str
    time: float
    family: Family
    project: str | None
    stream: str
    direction: str | None
    mean_before: float | None
    mean_since: float | None
    values_since: int | None
    deviations: float | None
    expected_leader: float | None
    streams: int | None


class ListAlarms(Request[list[Alarm]], kw_only=True):
    """The alarms that are kept, the newest first."""

    def run(self, admin: Admin) -> list[Alarm]:
        return cast(list[Alarm], recent_alarms(admin.store, admin.store.shard_count))
