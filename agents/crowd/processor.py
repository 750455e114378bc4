"""The crowd pipeline's processor: it takes reports, outcomes and tasks to their projects."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from trueward.agents.admin import answer_request
from trueward.agents.crowd import archive, credits, metrics
from trueward.agents.crowd.admin import AnyRequest, SetProject
from trueward.agents.crowd.changelog import Add, Load
from trueward.agents.crowd.kinds import Kind
from trueward.agents.crowd.maintenance import Maintenance, publish
from trueward.agents.crowd.project_store import ProjectStore, StoredProject
from trueward.agents.crowd.reading import read_events
from trueward.agents.crowd.requests import REQUEST, Context, ProjectRequest
from trueward.agents.crowd.settings import CrowdSettings
from trueward.agents.crowd.validation import Validation
from trueward.agents.domain_events import ReportsAccepted, ReportsCredited
from trueward.agents.reports.events import OUTCOMES, REPORTS, TASKS
from trueward.agents.router import in_groups
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, State, Store

_STORED = b'{"status":"stored"}'


class CrowdProcessor:
    """An `offline` processor serves a replay or the Python model, and differs in two ways. It keeps
    its projects in memory, with nothing stored, published or retired. And if it refuses any of a
    project's events, it takes none of those that came with them.
    """

    # Outcomes go after reports, so that no forecast beside one is taken to be late.
    kinds = (TASKS, REPORTS, OUTCOMES, REQUEST)

    def __init__(
        self, settings: CrowdSettings, store: Store, shards: Shards, *, offline: bool = False
    ) -> None:
        self.project_store = ProjectStore(settings, store, shards, offline=offline)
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
        batch = read_events(kind, events, partial(self.kind_of, state))
        answers: list[Answer] = [_STORED] * len(events)
        # Kafka's timestamps are the producer's, and may be absent or ahead of our clock.
        now = state.now
        arrivals = [event.received for event in events]
        if min(arrivals) <= 0 or max(arrivals) > now:
            arrivals = [time if 0 < time < now else now for time in arrivals]
        refusals, forwarded = dict(batch.refusals), 0
        for name, places, parsed in batch.by_project():
            if (shard := state.shards.of(name.encode())) in state.shards.owned:
                own = arrivals if len(places) == len(events) else [arrivals[i] for i in places]
                refused = self.take(state, name, kind, parsed, own)
                refusals.update((places[i], refusal) for i, refusal in refused.items())
            else:
                forwarded += len(places)
                for i in places:
                    answers[i] = state.forward(shard, events[i])
        for name, unread in batch.unread.items():
            # Only its owner knows a project's kind, by which a report may yet be read.
            if name and (shard := state.shards.of(name.encode())) not in state.shards.owned:
                forwarded += len(unread)
                for i in unread:
                    answers[i] = state.forward(shard, events[i])
                    del refusals[i]
        for i, refusal in refusals.items():
            answers[i] = refusal
            if events[i].topic:
                state.dead_letter(events[i], refusal)
        counters = metrics.EVENTS[kind]
        state.count(counters["stored"], len(events) - len(refusals) - forwarded)
        state.count(counters["refused"], len(refusals))
        state.count(counters["forwarded"], forwarded)
        return answers

    def kind_of(self, state: State, name: str) -> Kind | None:
        if state.shards.of(name.encode()) not in state.shards.owned:
            return None
        stored = self.project_store.read(state, name)
        return (stored.project if stored else self.project_store.blank(name)).known_kind

    def take(
        self, state: State, name: str, kind: str, events: Sequence[Any], received: list[float]
    ) -> dict[int, Refusal]:
        """Check and add one project's events, of one kind. Returns refusals by position.

        Events with no `received` times are history. Their own times are believed, and the fit is
        left for `finish_fit`.
        """
        stored = self.project_store.find(state, name)
        project = stored.project if stored else self.project_store.blank(name)
        retired: dict[int, Refusal] = {}
        if stored and stored.header.retirements:
            places = archive.retired_among(state, stored, [event.task for event in events])
            retired = dict.fromkeys(places, Refusal("task", "has retired", conflict=True))
        offline = self.project_store.offline  # Where one refusal ends the call.
        refusals = Validation(project).refusals(events, received, state.now, stop_at_first=offline)
        refusals |= retired
        if refusals and offline:
            return refusals
        accepted = [e for i, e in enumerate(events) if i not in refusals] if refusals else events
        if refusals:
            received = [time for i, time in enumerate(received) if i not in refusals]
        if accepted:
            try:
                stored = stored or self.project_store.create(state, name, project)
            except Refusal as refusal:
                return dict.fromkeys(range(len(events)), refusal)
            stored.header.active = state.now
            change = (Add if received else Load)(state.now, received=received, **{kind: accepted})
            publish(state, stored, stored.apply(state, change))
            if state.subscriptions:
                _emit_events(state, stored, change)
            self._maintenance.keep_within_size(state, stored)
        return refusals

    def _answer(self, state: State, request: ProjectRequest[Any]) -> object:
        projects, name = self.project_store, request.project
        stored = (projects.find if request.writes else projects.read)(state, name)
        if not stored and isinstance(request, SetProject):
            request.configuration(projects, {})  # A refusal must leave no project behind.
            stored = projects.create(state, name, projects.blank(name))
        take = partial(self.take, state, name)
        return stored and request.answer(Context(state, stored, projects, self._maintenance, take))


def _emit_events(state: State, stored: StoredProject, change: Add) -> None:
    name, project = stored.name, stored.project
    if change.reports:
        state.emit(ReportsAccepted(name, change.reports), name)
    for event in project.kind.domain_events(name, project, change):
        state.emit(event, name)
    guess = project.kind.credit_of_a_guess
    if guess is not None and state.has_subscriber(ReportsCredited, name):
        # A label may answer a gold task, but a forecast must precede its outcome.
        events = change.outcomes or (() if project.consensus.closes_at_outcome else change.reports)
        earned = dict(credits.credits_on(project, {event.task for event in events}))
        state.emit(ReportsCredited(name, earned, guess), name)
