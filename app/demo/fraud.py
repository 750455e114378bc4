"""The payments world against the service, and a copy of it against a plain learner.

A shadow model would not do for the plain learner: it looks good as long as nobody is gaming it.
"""

import asyncio
import time
from collections import Counter, deque
from itertools import count
from random import Random
from typing import Any

import msgspec

from trueward.agents.fraud.admin.changes import AddToList, Change, SetPolicy
from trueward.agents.fraud.processor import LABELS, TRANSACTIONS
from trueward.agents.fraud.settings import FraudSettings
from trueward.api.system import DEMO_KEY
from trueward.service.client import Send
from trueward.service.connection import connect
from trueward.settings import Settings
from trueward.simulation.payments.customers import Payment
from trueward.simulation.payments.defences import Pipeline, rule
from trueward.simulation.payments.scenario import Scenario
from trueward.simulation.payments.world import Try, World
from trueward.streams.columnar import encode_each
from trueward.streams.redis.store import RedisStore

SETTINGS = {
    "entities": ["card", "device", "email"],
    "maturity": "8s",
    "retention": "5m",
    "early_label_wait": "5s",
    "features": ["card.count_5s", "device.count_5s", "device.distinct_card_1m", "card.new_device"],
}
SCENARIO = Scenario(calm_days=20, crime_rate=4, chargeback_days=1.5)
_HOUR_SECONDS = 0.08

_POLICY = {
    "thresholds": {"by": "score", "review_above": 0.6, "decline_above": 0.8},
    "let_through": 0.05,
    "rules": [
        rule("Card testing", "decline", ("device.distinct_card_1m", ">", 4), ("amount", "<", 5)),
        rule(
            "Large, to a new address", "review", ("amount", ">", 600), ("new_address", "==", True)
        ),
        rule(
            "Wrong CVV and address", "decline", ("cvv", "==", "mismatch"), ("avs", "==", "mismatch")
        ),
    ],
}
_CLOCK = "time", "hour"  # With a day in seconds, the hour would raise a drift alarm as often.
_REVIEW_COST = 3.0
_LEFT_FOR_THE_VISITOR = 0.03
_HOURS_PER_TIMER = 6
_DAYS_MEASURED, _DAYS_PER_LINE, _POINTS_KEPT = 7, 5, 600


class Shop:
    """A payments world, whose payments are stamped on arrival, and analysts who are never wrong."""

    def __init__(self) -> None:
        self.world = World(SCENARIO)
        self._tries: list[Try] = []
        self._reviews: Counter[int] = Counter()
        self._suspects: list[str] = []
        self._draw = Random(0)

    def next_hour(self) -> list[Payment]:
        self._tries = self.world.next_hour()
        return [{k: v for k, v in each.payment.items() if k not in _CLOCK} for each in self._tries]

    def settle(self, decisions: list[str]) -> list[Payment]:
        """Apply the decisions. Returns the labels now due: verdicts on reviews, and chargebacks."""
        verdicts, approved = [], []
        for (payment, crime, *_), decision in zip(self._tries, decisions, strict=True):
            approved.append(decision == "approve" or (decision == "review" and not crime))
            if decision == "review" and self._draw.random() > _LEFT_FOR_THE_VISITOR:
                verdicts.append({"id": payment["id"], "label": bool(crime), "source": "analyst"})
                self._suspects = [payment["device"]] if crime else self._suspects
        self._reviews[len(self.world.days)] += decisions.count("review")
        self.world.decide(approved)
        return verdicts + self.world.chargebacks()

    def blocks(self) -> list[AddToList]:
        """Requests to block the devices of the frauds that an analyst has just found."""
        entries = {"list": "block", "field": "device", "expires_in": "2m"}
        suspects, self._suspects = self._suspects, []
        return [AddToList.read({"entries": entries | {"values": [each]}}) for each in suspects]

    @property
    def daily_loss(self) -> float:
        days = list(enumerate(self.world.days, 1))[-_DAYS_MEASURED:]
        return sum(day.loss + _REVIEW_COST * self._reviews[n] for n, day in days) / len(days)


async def transact(send: Send, settings: Settings, store: RedisStore) -> None:
    ours, theirs = Shop(), Shop()
    plain = Pipeline(FraudSettings.model_validate(SETTINGS | {"learner": "plain"}), _POLICY)
    contest: deque[dict[str, Any]] = deque(maxlen=_POINTS_KEPT)
    story: dict[str, Any] = {"simulated": True, "adapting_since": None, "contest": []}
    await asyncio.to_thread(_change, settings, SetPolicy.read({"parts": _POLICY}))
    await send(LABELS, [], encode_each([{"id": "never-sent", "label": 1}]))  # For a dead letter.
    print(f"{'lost a day':>19}\nday  Trueward   plain", flush=True)
    for day in count(1):
        await asyncio.to_thread(store.record, DEMO_KEY, msgspec.json.encode(story).decode())
        if day == SCENARIO.calm_days + 1:
            story["adapting_since"] = time.time()
            print("Fraudsters start to probe.", flush=True)
        for hour in range(24):
            now = time.time()
            answers = await send(TRANSACTIONS, [], encode_each(ours.next_hour()))
            await send(LABELS, [], encode_each(ours.settle([a["decision"] for a in answers])))
            plain.label(theirs.settle(plain.decide(theirs.next_hour(), now)), now)
            if not hour % _HOURS_PER_TIMER:
                plain.catch_up(now)
            await asyncio.sleep(now + _HOUR_SECONDS - time.time())
        for block in ours.blocks():
            await asyncio.to_thread(_change, settings, block)
        for block in theirs.blocks():
            plain.change(block, now)
        contest.append({"time": now, "ours": ours.daily_loss, "plain": theirs.daily_loss})
        story["contest"] = list(contest)
        if not day % _DAYS_PER_LINE:
            losses = (f"${shop.daily_loss:,.0f}" for shop in (ours, theirs))
            print("{:3}  {:>8} {:>7}".format(day, *losses), flush=True)


def _change(settings: Settings, request: Change[Any]) -> None:
    with connect(settings) as admin:
        admin.call(request)
