"""What a shorter `retire_after` would end."""

from collections import Counter

from trueward.agents.crowd.maintenance import old_tasks
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.project_store import Header, headers_in, read_project
from trueward.agents.crowd.settings import CrowdSettings
from trueward.streams.runtime.state import Store


def count_due(settings: CrowdSettings, store: Store, shard_count: int, now: float) -> Counter[str]:
    """How many of each thing these settings end now, that the stored ones keep. It only reads."""
    due = Counter[str]()
    for shard in range(shard_count):
        for name, header in headers_in(store, shard).items():
            project = read_project(store, name, shard, header)
            after = settings.for_project(name, project.overrides).retire_after
            due += count_due_in(project, header, after, now)
    return due


def count_due_in(project: Project, header: Header, retire_after: float, now: float) -> Counter[str]:
    kept_from, cut = now - project.settings.retire_after, now - retire_after
    return +Counter(
        {
            "closed pay periods": sum(kept_from <= t < cut for t in header.periods.values()),
            "batches of retired results": sum(
                kept_from <= t < cut for t in header.retirements.values()
            ),
            "crowd tasks": len(old_tasks(project, cut)) - len(old_tasks(project, kept_from)),
        }
    )
