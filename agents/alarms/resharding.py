"""How monitored streams and recent alarms follow their projects to other shards."""

from collections import defaultdict

import msgspec

from trueward.agents.alarms.monitor import ALARMS, COUNTS, COUNTS_KEY, place_of
from trueward.agents.reports.keys import project_in
from trueward.streams.runtime.resharding import Resharding, Rules, dropped
from trueward.streams.runtime.state import Table


def _streams(job: Resharding, name: str) -> None:
    def shard_for(project: str | None, old: Table) -> int:
        return job.shards.of(project.encode()) if project else (old.shard or 0) % job.shards.count

    pipeline, started, raised = name.removesuffix("-streams"), 0, 0
    for table in reversed(job.tables(name)):  # Of two workers' streams, the first's stays.
        for key, value in job.old.get_all(table).items():
            if key == COUNTS_KEY:
                theirs = COUNTS.unpack(value)
                started, raised = max(started, theirs[0]), max(raised, theirs[1])
            else:
                project = project_in(key.partition(b":")[2])  # The family comes first.
                job.state.put(Table(name, shard_for(project, table)), [(key, value)])
    recent = defaultdict(list)
    for table in job.tables(ALARMS):
        for body in job.old.get_all(table).values():
            if (alarm := msgspec.json.decode(body))["id"].startswith(f"{pipeline}:"):
                recent[shard_for(alarm["project"], table)].append((alarm["time"], body))
    # Every shard counts on from past all the old ones, so that no alarm's id comes twice.
    raised += sum(map(len, recent.values()))
    for shard in job.shards.owned:
        job.state.put(Table(name, shard), [(COUNTS_KEY, COUNTS.pack(started, raised))])
        for number, (_, body) in enumerate(sorted(recent[shard]), raised - len(recent[shard])):
            job.state.put(Table(ALARMS, shard), [(place_of(pipeline, number), body)])


RULES: Rules = {"*-streams": _streams, ALARMS: dropped}
