"""The two groups of pipelines. Each has its own engine, commits and Kafka consumer group.

So payments never wait for a crowd. The experts run with the crowd, whose reports they weigh, and a
continual release runs with the pipeline that it counts.
"""

from collections.abc import Iterable

from trueward.streams.redis.store import FIRST_GROUP, SECOND_GROUP

FRAUD, CROWD = FIRST_GROUP, SECOND_GROUP
OF_PIPELINE = {"fraud": FRAUD, "crowd": CROWD, "experts": CROWD}

_CROWD_KINDS = ("reports", "outcomes", "tasks")
_CROWD_PREFIX = "crowd-"


def group_of(kind: str) -> str:
    """The group that takes a kind of event."""
    return CROWD if kind in _CROWD_KINDS or kind.startswith(_CROWD_PREFIX) else FRAUD


def kind_in(group: str, kind: str) -> str:
    """A group's own name for a kind of event that both take."""
    return _CROWD_PREFIX + kind if group == CROWD else kind


def groups_of(pipelines: Iterable[str]) -> list[str]:
    return sorted({OF_PIPELINE[pipeline] for pipeline in pipelines})
