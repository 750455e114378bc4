import json

import pytest
from pytest import approx

from tests.pipeline import START, Pipeline, encode
from trueward.agents import admin
from trueward.agents.fraud.admin.export import ExportColumns
from trueward.agents.fraud.review.requests import REVIEW_REQUEST, GiveVerdict, UndoVerdict
from trueward.agents.privacy.admin import REQUEST, Begin, End
from trueward.agents.privacy.aggregator import PRIVATE_TOPIC
from trueward.agents.privacy.processor import KEPT_SECONDS
from trueward.agents.privacy.series import Series
from trueward.agents.settings import Pipelines
from trueward.agents.topology import make_router
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State

EXACT = {"name": "s", "every": "1m", "steps": 4, "epsilon": 1e6}
BY_CARD = {"person": "card", "max_rows": 2}
RATED = {"workers": ["good", "bad", "idle"], "person": "task"}


class TwoShards(MemoryStore):
    """Tables of the second shard read as empty."""

    def get_all(self, table):
        return {} if table.shard == 1 else super().get_all(table)


class Service:
    def __init__(self, **series):
        self.store, self.now, self.published = TwoShards(), START, []
        self.restart()
        if series:
            self.series = Series(**EXACT | series)
            self.send(REQUEST, admin.encode(Begin(series=self.series)))

    def restart(self, entities=("shop", "card"), shards=MemoryStore.shards, **more):
        self.shards = shards
        self.router = make_router(
            Pipelines(fraud={"entities": entities, **more}), b"k", self.store, shards
        )

    def send(self, kind, *bodies):
        events = [Event(kind, encode(body), self.now) for body in bodies]
        return self.run(lambda state: self.router.process(events, state))

    def buy(self, *ids):
        """The first letter of an id is its card."""
        self.send("transactions", *({"id": i, "card": i[0], "shop": "s", "amount": 1} for i in ids))

    def step(self, seconds=60):
        self.now += seconds
        while self.run(self.router.on_timer):
            pass
        return self.published[-1]["value"] if self.published else None

    def run(self, action):
        self.state = state = State(self.store, self.shards, self.now)
        result = action(state)
        self.store.commit(state.writes)
        self.published += map(json.loads, state.outbox.topics.get(PRIVATE_TOPIC, ((), ()))[1])
        return result


def test_a_person_counts_up_to_the_limit_through_repeats_and_restarts():
    service = Service(of="transactions", **BY_CARD)
    service.buy("a1", "b1", "b1")
    service.send("transactions", {"id": "nobody's"})
    assert service.step() == 2
    service.restart()
    service.buy("b1", "a2", "a3")
    service.restart()
    assert service.step() == 3
    service.buy("a4", "c1")
    assert service.step(3600) == 4
    assert [(p["step"], p["time"] - START) for p in service.published] == [
        (n, 60 * n) for n in (1, 2, 3, 4)
    ]


def test_frauds_count_when_they_are_labelled():
    service = Service(of="frauds", **BY_CARD)
    service.buy("a1", "b1")
    service.send(
        "labels", {"id": "a1", "label": 1}, {"id": "b1", "label": 0}, {"id": "c1", "label": 1}
    )
    service.send("labels", {"id": "a1", "label": 1})
    assert service.step() == 1
    service.buy("c1")
    assert service.step() == 2


@pytest.mark.parametrize(
    ("steps", "frauds"),
    [
        ("verdict", 1),
        ("verdict undo", 0),
        ("verdict chargeback", 1),
        ("chargeback verdict", 1),
        ("label verdict", 1),
        ("verdict undo verdict", 1),
        ("verdict undo chargeback", 1),
        ("label honest undo", 1),
    ],
)
def test_a_fraud_counts_once_around_a_held_verdict(steps, frauds):
    service = Service(of="frauds", **BY_CARD)
    service.restart(maturity="30d")
    service.buy("a1")
    events = {
        "verdict": (REVIEW_REQUEST, admin.encode(GiveVerdict(id="a1", verdict=1, hold=True))),
        "honest": (
            REVIEW_REQUEST,
            admin.encode(GiveVerdict(id="a1", verdict=0, hold=True, force=True)),
        ),
        "undo": (REVIEW_REQUEST, admin.encode(UndoVerdict(id="a1"))),
        "chargeback": ("labels", {"id": "a1", "label": 1, "source": "chargeback"}),
        "label": ("labels", {"id": "a1", "label": 1}),
    }
    for step in steps.split():
        [answer] = service.send(*events[step])
        assert isinstance(answer, bytes)
        service.now += 5
    service.step(70)
    assert service.step() == frauds


def test_a_block_keeps_its_noise_through_a_restart():
    def noisy_blocks():
        return service.router._pipelines[3]._all["s"].progress.blocks.noisy

    service = Service(of="transactions", **BY_CARD, epsilon=0.01)
    service.step(120)
    [first_two] = noisy_blocks()
    service.restart()
    service.step(0)
    assert len(service.published) == 2
    service.step()
    assert noisy_blocks()[0] == first_two != [0]


def test_another_worker_passes_people_to_the_counting_shard():
    service = Service(of="transactions", **BY_CARD)
    service.restart(shards=Shards(2, frozenset({1})))
    service.step(1)
    ids = [f"{card}1" for card in "abcdefgh"]
    service.buy(*ids)
    messages = [event for event in service.state.messages[0] if event.kind == "privacy-people"]
    service.restart(shards=Shards(2, frozenset({0})))
    service.run(lambda state: service.router.process(messages, state))
    assert service.step() == sum(service.shards.of(id_.encode()) for id_ in ids) > 0


def test_a_finished_series_keeps_nothing_exact_and_then_goes():
    service = Service(of="reports", person="worker", max_rows=2)
    service.send(
        "reports",
        *({"task": t, "worker": w, "label": 1} for w, t in ("a1", "a1", "b1", "b2", "b3")),
    )
    assert service.step() == 3
    service.send(REQUEST, admin.encode(End(series=service.series)))
    service.step()
    assert len(service.published) == 1
    assert not service.store._tables["series-counted:s"]
    service.step(KEPT_SECONDS)
    assert not any(table for name, table in service.store._tables.items() if "series" in name)


def play(service, field, answers, tasks=30):
    for task in range(tasks):
        reports = [{"task": task, "worker": w, field: said} for w, said in answers.items()]
        service.send("reports", *reports)
        for _ in range(2):
            service.send("outcomes", {"task": task, "label": 1})


@pytest.mark.parametrize(
    ("leader", "weights"), [("regularised", [0.9, 0, 0.1]), ("perturbed", [1, 0, 0])]
)
def test_expert_weights_follow_the_best_listed_forecaster(leader, weights):
    service = Service(of="experts", **RATED, leader=leader, tasks=100 if weights[2] else 1)
    play(service, "probability", {"good": 1.0, "bad": 0.0, "unlisted": 1.0})
    assert list(service.step().values()) == approx(weights, abs=0.01)


@pytest.mark.parametrize(("unit", "counted"), [({}, 30), ({"person": "worker", "max_rows": 4}, 4)])
def test_reputations_try_the_unknown_first_and_count_a_report_once(unit, counted):
    service = Service(of="reputations", **RATED | unit)
    play(service, "label", {"good": "true", "bad": "false"})
    rows = {row["worker"]: row["reputation"] for row in service.step()}
    assert list(rows) == ["idle", "good", "bad"]
    assert rows["good"] == approx((counted + 0.5) / (counted + 1), abs=1e-3)


def test_stored_columns_name_each_entity_whatever_their_order_was():
    pipeline = Pipeline()
    for number, entities in enumerate([("card",), ("shop", "card"), ("card", "shop")]):
        pipeline.restart(entities=entities)
        pipeline.score({"id": number, "card": "a", "shop": number})
    cards = pipeline.call(ExportColumns(numbers=[], texts=["card"])).texts["card"]
    assert cards == [pipeline.explain("0")["inputs"]["card"]] * 3


@pytest.mark.parametrize("entities", [("card", "shop"), ("card",)])
def test_a_late_label_never_takes_another_entity_for_the_person(entities):
    service = Service(of="frauds", **BY_CARD)
    service.send("transactions", *({"id": n, "card": "a", "shop": n} for n in range(9)))
    service.restart(entities)
    service.send("labels", *({"id": n, "label": 1} for n in range(9)))
    assert service.step() == 2
