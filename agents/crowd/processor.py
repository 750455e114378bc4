"""The crowd pipeline's processor: it takes reports, outcomes and tasks to their projects."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from trueward.agents.admin import answer_request
from trueward.agents.crowd import archive, credits, metrics
from trueward.agents.crowd.admin import REQUEST, AnyRequest, Context, ProjectRequest, SetProject
from trueward.agents.crowd.answers import corrections
from trueward.agents.crowd.changelog import Add
from trueward.agents.crowd.maintenance import Maintenance, publish
from trueward.agents.crowd.project_store import Entry, ProjectStore
from trueward.agents.crowd.settings import CrowdSettings
from trueward.agents.crowd.validation import Validation
from trueward.agents.domain_events import (
    ForecastsAccepted,
    ForecastsResolved,
    ReportsAccepted,
    ReportsCredited,
)
from trueward.agents.reports.batches import read_events
from trueward.agents.reports.events import OUTCOMES, REPORTS, TASKS, Outcome
from trueward.agents.router import in_groups
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_yes_or_no
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, State, Store

_STORED = b'{"status":"stored"}'


class CrowdProcessor:
    # Outcomes go after reports, so that no forecast beside one is taken to be late.
    kinds = (TASKS, REPORTS, OUTCOMES, REQUEST)

    def __init__(self, settings: CrowdSettings, store: Store, shards: Shards) -> None:
        self.project_store = ProjectStore(settings, store, shards)
        self._maintenance = Maintenance(self.project_store, store, shards)

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        return in_groups(events, self.kinds.index, partial(self._process_kind, state))

    def on_timer(self, state: State) -> bool:
        return self._maintenance.on_timer(state)

    def _process_kind(self, state: State, events: Sequence[Event]) -> list[Answer]:
        kind = events[0].kind
        if kind == REQUEST:
            respond = partial(self._answer, state)
            return [answer_request(event, state, AnyRequest, respond) for event in events]
        batch = read_events(kind, events)
        answers: list[Answer] = [_STORED] * len(events)
        # Kafka's timestamps are the producer's, and may be absent or ahead of our clock.
        now = state.now
        arrivals = [event.received if 0 < event.received < now else now for event in events]
        refusals, forwarded = dict(batch.refusals), 0
        for name, places, parsed in batch.by_project():
            if (shard := state.shards.of(name.encode())) in state.shards.owned:
                refused = self._take(state, name, kind, parsed, [arrivals[i] for i in places])
                refusals.update((places[i], refusal) for i, refusal in refused.items())
            else:
                forwarded += len(places)
                for i in places:
                    answers[i] = state.forward(shard, events[i])
        for i, refusal in refusals.items():
            answers[i] = refusal
            if events[i].topic:
                state.dead_letter(events[i], refusal)
        counters = metrics.EVENTS[kind]
        state.count(counters["stored"], len(events) - len(refusals) - forwarded)
        state.count(counters["refused"], len(refusals))
        state.count(counters["forwarded"], forwarded)
        return answers

    def _take(
        self, state: State, name: str, kind: str, events: list[Any], received: list[float]
    ) -> dict[int, Refusal]:
        entry = self.project_store.find(state, name)
        project = entry.project if entry else self.project_store.blank(name)
        retired: dict[int, Refusal] = {}
        if entry and entry.header.retirements:
            places = archive.retired_among(state, entry, [event.task for event in events])
            retired = dict.fromkeys(places, Refusal("task", "has retired", conflict=True))
        refusals = Validation(project).refusals(events, received, state.now) | retired
        accepted = [e for i, e in enumerate(events) if i not in refusals] if refusals else events
        if refusals:
            received = [time for i, time in enumerate(received) if i not in refusals]
        if accepted:
            try:
                entry = entry or self.project_store.create(state, name, project)
            except Refusal as refusal:
                return dict.fromkeys(range(len(events)), refusal)
            entry.header.active = state.now
            step = Add(state.now, received=received, **{kind: accepted})
            publish(state, entry, entry.do(state, step))
            _emit_events(state, entry, step)
            self._maintenance.keep_within_size(state, entry)
        return refusals

    def _answer(self, state: State, request: ProjectRequest[Any]) -> object:
        projects, name = self.project_store, request.project
        entry = (projects.find if request.writes else projects.read)(state, name)
        if not entry and isinstance(request, SetProject):
            request.configuration(projects, {})  # A refusal must leave no project behind.
            entry = projects.create(state, name, projects.blank(name))
        return entry and request.answer(Context(state, entry, projects, self._maintenance))


def _emit_events(state: State, entry: Entry, step: Add) -> None:
    name, project = entry.name, entry.project
    if step.reports:
        state.emit(ReportsAccepted(name, step.reports), name)
        if project.kind == "forecasts":
            state.emit(ForecastsAccepted(name, step.reports, step.received), name)
    elif step.outcomes and project.kind != "labels":
        outcomes = list(filter(_could_end_a_round, step.outcomes))
        taken_back = corrections(project, (outcome.task for outcome in outcomes))
        state.emit(ForecastsResolved(name, outcomes, taken_back), name)
    if project.kind and state.has_subscriber(ReportsCredited, name):
        # A label may answer a gold task, but a forecast must precede its outcome.
        events = step.outcomes or (step.reports if project.kind == "labels" else ())
        earned = dict(credits.credits_on(project, {event.task for event in events}))
        state.emit(ReportsCredited(name, earned, credits.OF_A_GUESS[project.kind]), name)


def _could_end_a_round(outcome: Outcome) -> bool:
    return outcome.label is None or read_yes_or_no(outcome.label) is not None
