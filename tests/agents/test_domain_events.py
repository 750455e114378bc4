import pytest

from tests.pipeline import START, encode
from trueward.agents import domain_events as emitted
from trueward.agents.crowd.processor import CrowdProcessor
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.router import Router
from trueward.agents.settings import Pipelines
from trueward.streams.events import Event
from trueward.streams.runtime.state import MemoryStore, State, Subscription


class Listener:
    """Fraud and the crowd, with one subscriber that keeps what it is given."""

    def __init__(self, event_type, key=None):
        self.store, self.heard = MemoryStore(), []
        self._subscription = Subscription(event_type, lambda e, _: self.heard.append(e), key)
        settings, place = Pipelines(fraud={"entities": ("card",)}), (self.store, self.store.shards)
        fraud = FraudProcessor(settings.fraud, b"key", *place)
        self.router = Router(fraud, CrowdProcessor(settings.crowd, *place), subscribers=[self])

    def subscriptions(self):
        return [self._subscription]

    def send(self, kind, *bodies):
        state = State(self.store, self.store.shards, START)
        self.router.process([Event(kind, encode(body), START) for body in bodies], state)
        self.store.commit(state.writes)


@pytest.mark.parametrize(("key", "projects"), [(None, ["a", "b"]), ("b", ["b"]), ("c", [])])
def test_a_subscriber_gets_one_event_a_batch_for_each_project_that_it_wants(key, projects):
    listener = Listener(emitted.ReportsAccepted, key)
    reports = [{"task": t, "worker": "w", "label": 1, "project": p} for t in "12" for p in "ab"]
    listener.send("reports", *reports, {"task": "3", "worker": "w", "project": "b"})
    heard = [(event.project, [r.task for r in event.reports]) for event in listener.heard]
    assert heard == [(project, ["1", "2"]) for project in projects]


def test_scoring_and_labelling_give_the_same_hash_for_an_entity_and_leave_out_repeats():
    scored, labelled = Listener(emitted.TransactionsScored), Listener(emitted.LabelledAsFraud)
    for listener in (scored, labelled):
        for _ in range(2):
            listener.send("transactions", {"id": 1, "card": "x"}, {"id": 2, "card": "y"}, {"id": 3})
            listener.send("labels", *({"id": n, "label": n > 1} for n in (1, 2, 3)))
    [[x, y]] = [event.entities["card"] for event in scored.heard]
    assert x != y
    assert [found for event in labelled.heard for found in event.entities["card"]] == [y]
