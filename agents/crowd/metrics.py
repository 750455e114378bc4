"""Prometheus metrics of the crowd pipeline."""

from trueward.agents.reports.events import OUTCOMES, REPORTS, TASKS
from trueward.streams.runtime.metrics import counter, series

EVENTS = {
    kind: series(
        counter(f"{kind}_total", f"{kind.capitalize()}, by what became of them", "outcome"),
        ["stored", "refused", "forwarded"],
    )
    for kind in (REPORTS, OUTCOMES, TASKS)
}
CHANGES = counter("consensus_changes_total", "Changes of a task's result that were published")
RETIRED = counter("tasks_retired_total", "Tasks that were retired")
