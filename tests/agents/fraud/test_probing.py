import json
from functools import partial
from itertools import count
from random import Random

import numpy as np
import pandas
import pytest

from tests.pipeline import Pipeline, encode
from trueward.agents.alarms.monitor import recent_alarms
from trueward.agents.fraud.admin.erasure import Entity, EraseEntity
from trueward.agents.fraud.admin.gaming import gamed_fields
from trueward.agents.fraud.learning.offline import OfflineModel
from trueward.agents.fraud.probing import linking
from trueward.agents.fraud.probing.evidence import Evidence
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.settings import FraudSettings
from trueward.commands import model as commands
from trueward.models.ensemble.floor import GAMED, Floor
from trueward.models.features.rows import number_key
from trueward.simulation.fraudsters import Traffic
from trueward.streams.durations import DAY
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State

ENTITIES = ["card", "device", "merchant"]


def rule(field, op, value):
    return {"name": field, "then": "decline", "when": [{"field": field, "op": op, "value": value}]}


class Shop(Pipeline):
    """A quarter of its payers use Tor, and three in ten of those who are stopped try as before."""

    def __init__(self, *rules, learner="plain"):
        super().__init__(entities=ENTITIES, learner=learner)
        self.set(rules=list(rules))
        self.draw, self.numbers = Random(0), count()

    def payment(self, **fields):
        draw, person = self.draw, next(self.numbers)
        return {
            "card": f"card-{person}",
            "device": f"device-{person}",
            "merchant": draw.choice(["north", "south"]),
            "browser": draw.choice(["tor", "edge", "safari", "chrome"]),
            "amount": draw.randint(5, 100),
        } | fields

    def stopped(self, payments, after=10):
        self.wait(after)
        noise = ({"id": next(self.numbers), "latency": self.draw.random()} for _ in payments)
        sent = [payment | more for payment, more in zip(payments, noise, strict=True)]
        answers = self.send("transactions", *sent) if sent else []
        return [p for p, a in zip(sent, answers, strict=True) if a["decision"] != "approve"]

    def run(self, rounds, change=None, pause=10):
        for _ in range(rounds):
            stopped = self.stopped([self.payment() for _ in range(60)], after=300)
            retries = [p for p in stopped if change or self.draw.random() < 0.3]
            self.stopped([p | (change(p) if change else {}) for p in retries], pause)
        self.wait(1)
        return {gamed["field"]: gamed for gamed in self.model()["gaming"]}

    def alarms(self):
        return [alarm for alarm in recent_alarms(self.store, 1) if alarm["family"] == "probing"]


def to_chrome(payment):
    return {"browser": "chrome"}


@pytest.fixture
def shop():
    return Shop(rule("browser", "==", "tor"))


def test_probing_of_the_model_is_named_dated_and_raises_one_alarm(capsys):
    shop = Shop()
    past = [shop.payment(id=f"past-{i}") for i in range(800)]
    shop.send("transactions", *past)
    shop.send("labels", *({"id": p["id"], "label": p["browser"] == "tor"} for p in past))
    assert not shop.run(10) and not shop.alarms()
    start = shop.now
    [(field, gamed)] = shop.run(3, to_chrome).items()
    assert (field, gamed["since"]) == ("browser", start + 300)
    assert "by changing it. It lowered the log-odds" in gamed["evidence"][0]["text"]
    assert "Before, 0 of 1" in gamed["evidence"][0]["text"]
    commands.model.__wrapped__(shop)
    assert "browser, since 2027-01-15 08:56 UTC\n    Of " in capsys.readouterr().out
    shop.restart()
    assert shop.run(0) == {"browser": gamed}
    assert shop.run(3, to_chrome)["browser"]["since"] == gamed["since"]
    assert len(shop.alarms()) == 1


def test_probing_from_the_first_payment_is_found_and_ends_after_a_quiet_month(shop):
    assert "past a rule or list" in shop.run(12, to_chrome)["browser"]["evidence"][0]["text"]
    shop.wait(31 * DAY)
    assert not shop.run(0)
    shop.wait(60 * DAY)
    assert "retries" not in shop.stored()
    shop.restart()
    assert shop.run(12, to_chrome)
    assert [alarm["id"] for alarm in shop.alarms()] == ["fraud:0:1"]  # The first has expired.


@pytest.mark.parametrize(
    ("field", "change", "pause"),
    [("device", lambda p: {"device": f"new-{p['id']}"}, 10), ("time", lambda p: {}, 2 * 3600)],
)
def test_a_fresh_entity_or_a_pause_gets_past_a_velocity_rule(field, change, pause):
    shop = Shop(rule("device.count_1h", ">", 1))
    shop.payment = lambda made=shop.payment: made(device=f"device-{next(shop.numbers) // 4}")
    assert not shop.run(6)
    assert list(shop.run(2, change, pause)) == [field]


def test_a_merchant_links_nobody(shop):
    shop.run(3)
    before = sum(bucket.passed for bucket in Evidence(shop.store).counts.buckets)
    shop.wait(2 * DAY)
    shop.run(5)
    assert sum(bucket.passed for bucket in Evidence(shop.store).counts.buckets) == before


def test_cards_whose_every_payment_differs_are_not_probing_even_when_a_rule_comes():
    pipeline = Pipeline(entities=["card"], learner="plain")
    for round_ in range(60):
        if round_ == 30:
            pipeline.set(rules=[rule("amount", ">", 40)])
        pipeline.train(40, seed=round_, prefix=f"{round_}-").wait(20)
    assert sum(bucket.passed for bucket in Evidence(pipeline.store).counts.buckets) > 200
    assert not pipeline.model()["gaming"]


def test_an_erased_or_expired_attempt_is_forgotten(shop):
    stopped = shop.stopped([shop.payment(browser="tor", merchant=None) for _ in range(3)])
    shop.call(EraseEntity(entity=Entity(field="card", value=stopped[0]["card"])))
    for payment, after in zip(stopped, (1, 1, 2 * DAY), strict=True):
        shop.stopped([payment | {"time": shop.now + 2}], after)
    shop.wait(1)
    assert sum(bucket.retried for bucket in Evidence(shop.store).counts.buckets) == 1


def test_a_flood_of_stops_is_sampled_in_bounded_memory(shop, monkeypatch):
    monkeypatch.setattr(linking, "MOST_CHAINS", 500)
    for _ in range(30):
        shop.stopped([shop.payment(browser="tor") for _ in range(100)], after=0)
    assert len(shop.processor.scoring.probing._linker._chains) == 500
    assert 500 < sum(bucket.stops for bucket in Evidence(shop.store).counts.buckets) < 1100


def test_what_two_workers_find_adds_up(shop):
    places = [Shards(2, frozenset({shard})) for shard in range(2)]
    workers = [FraudProcessor(shop.settings, b"key", shop.store, place) for place in places]

    def run(shard, events):
        state = State(shop.store, places[shard], shop.now)
        answers = workers[shard].process(events, state) if events else []
        workers[shard].on_timer(state)
        shop.store.commit(state.writes)
        if to_learner := [event for event in state.messages[0] if event.kind == "retries"]:
            run(0, to_learner)
        return answers

    def send(kind, *payments):
        answers = {}
        for shard, place in enumerate(places):
            own = [p for p in payments if place.of(b"%d" % p["id"]) == shard]
            found = run(shard, [Event(kind, encode(p), shop.now) for p in own])
            answers |= {p["id"]: json.loads(a) for p, a in zip(own, found, strict=True)}
        return [answers[p["id"]] for p in payments]

    shop.send, shop.wait = send, lambda seconds: setattr(shop, "now", shop.now + seconds)
    assert not shop.run(10)
    assert list(shop.run(8, to_chrome)) == ["browser"]
    assert len(shop.alarms()) == 1


def test_faded_evidence_raises_the_alarm_and_joins_that_of_retries_under_the_users_field():
    shop = Shop(learner="mixture").train(300)
    live = shop.processor.learner.live
    gamed = np.array([(number_key("card.time_since_first"), 1e9, 120, 0.25, 5)], GAMED)
    shop._run(partial(live._take_refit, live.model.forest, Floor(live.model.forest, gamed)))
    [(field, found)] = shop.run(0).items()
    assert (field, found["since"], len(shop.alarms())) == ("card", 1e9, 1)
    assert (
        "120 confirmed frauds, card.time_since_first has kept 25%" in found["evidence"][0]["text"]
    )
    assert "never in its favour" in found["response"]

    shop.set(rules=[rule("card.count_1h", ">", 1)])
    shop.payment = lambda made=shop.payment: made(card=f"card-{next(shop.numbers) // 4}")
    shop.run(6)
    found = shop.run(3, lambda payment: {"card": f"new-{payment['id']}"})["card"]
    assert [each["kind"] for each in found["evidence"]] == ["retries", "faded"]
    assert len(shop.alarms()) == 1


def test_a_rarely_seen_field_is_not_said_to_be_gamed_because_others_are():
    model, people = OfflineModel(FraudSettings(learner="response-aware")), Traffic()
    random, fields = np.random.default_rng(0), [*people.fields, *(f"rare_{i}" for i in range(10))]
    for _ in range(300):
        features, is_fraud = people.draw(200)
        rare = np.where(random.random((200, 1)) < 0.003, random.lognormal(size=(200, 10)), np.nan)
        rows = pandas.DataFrame(np.hstack([features, rare]), columns=fields)
        people.show(model.score(rows).tolist())
        model.learn(rows, is_fraud)
    names = {number_key(field): field for field in fields}
    easiest = max(model.ensemble.linear.describe(), key=lambda feature: feature.ease)
    assert names[easiest.key].startswith("rare")
    listed = [
        g["field"] for g in gamed_fields(model.settings, MemoryStore(), model.ensemble, names)
    ]
    assert len(listed) >= 3 and all(field.startswith("cheap") for field in listed)


def test_the_history_of_a_field_that_is_called_cheap_is_cheap():
    cheap = Pipeline(entities=ENTITIES, cheap=["device"]).processor.learner.live.model.cheap
    assert {number_key("device.exact_count_1h"), number_key("card.new_device")} <= cheap
    assert number_key("card.exact_count_1h") not in cheap
