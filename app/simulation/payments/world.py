"""Customers and fraudsters at the checkout, an hour at a time, and the chargebacks that follow."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import NamedTuple

from trueward.simulation.payments.customers import HOUR, Customers, Payment, Tries, later
from trueward.simulation.payments.fraudsters import HABITS, Crime, Forum, Gang
from trueward.simulation.payments.scenario import (
    CHARGEBACK_FEE,
    DECLINE_COST,
    DECLINE_SHARE,
    Scenario,
)
from trueward.streams.durations import DAY

START = 1_735_689_600.0  # The first moment of 2025.
ENTITIES = "card", "device", "email", "merchant"

_TURNOVER = 0.02  # A gang's chance, each day, of giving way to newcomers.
_REPORTED = 0.9
_FALSELY_DISPUTED = 0.0005


class Try(NamedTuple):
    payment: Payment
    """What a defence may see."""
    crime: Crime | None
    retries: int
    """How many declined tries came before it."""
    payer: Tries


@dataclass
class Day:
    """A day's accounts."""

    fraud_losses: Counter[Crime] = field(default_factory=Counter)
    """The money lost to each crime, in cents."""
    decline_costs: float = 0.0
    honest: int = 0
    honest_declined: int = 0
    frauds: int = 0
    """The number of fraudulent payments, not counting retries."""
    frauds_passed: int = 0
    fraud_retries: int = 0

    @property
    def fraud_loss(self) -> float:
        return self.fraud_losses.total() / 100

    @property
    def loss(self) -> float:
        return self.fraud_loss + self.decline_costs


class World:
    """A simulated shop: `next_hour` gives tries, `decide` takes decisions, `chargebacks` labels.

    A retry comes in the batch after its decline, with its own time, which may be earlier.

    Examples:
        >>> world = World(Scenario(payments_per_day=200))
        >>> for _ in range(48):
        ...     tries = world.next_hour()
        ...     world.decide([each.payment["amount"] < 500 for each in tries])
        >>> len(world.days)
        2
    """

    def __init__(self, scenario: Scenario) -> None:
        self.now = START
        self.days: list[Day] = []
        self._scenario = scenario
        # Apart, so that no decision changes which customers and jobs there are.
        honest, self._jobs, self._chance = (Random(3 * scenario.seed + i) for i in range(3))
        self._customers = Customers(honest, scenario.payments_per_day, START)
        self._forums = {crime: Forum() for crime in Crime}
        scale = scenario.crime_rate * scenario.payments_per_day / 1000
        self._gangs = [
            self._new_gang(crime)
            for crime, habits in HABITS.items()
            for _ in range(max(1, round(habits.gangs * scale)))
        ]
        self._waiting: defaultdict[int, list[Try]] = defaultdict(list)
        self._disputes: defaultdict[int, list[Payment]] = defaultdict(list)
        self._tries: list[Try] = []
        self._numbers = count(1)

    @property
    def is_probed(self) -> bool:
        return len(self.days) > self._scenario.calm_days

    def next_hour(self) -> list[Try]:
        if self.now % DAY == 0:
            self._begin_day()
        due = self._waiting.pop(self._hour_of(self.now), [])
        self.now += HOUR
        self._tries = []
        for each in sorted(due, key=lambda each: each.payment["time"]):
            time = round(each.payment["time"], 3)
            stamp = {"time": time, "hour": int(time % DAY / HOUR)}
            payment = {"id": f"pay_{next(self._numbers)}"} | each.payment | stamp
            self._tries.append(each._replace(payment=payment))
        return self._tries

    def decide(self, approved: Sequence[bool]) -> None:
        for each, passed in zip(self._tries, approved, strict=True):
            self._book(each, passed)
            disputed = _REPORTED if each.crime else _FALSELY_DISPUTED
            if passed and self._chance.random() < disputed:
                time = self.now + later(self._chance, self._scenario.chargeback_days * DAY)
                label = {"id": each.payment["id"], "label": 1, "source": "chargeback"}
                self._disputes[self._hour_of(time)].append(label)
            with suppress(StopIteration):
                self._queue(Try(each.payer.send(passed), each.crime, each.retries + 1, each.payer))
        self._tries = []

    def chargebacks(self) -> list[Payment]:
        """The labels that have come since the last call. Nothing says that a payment was honest."""
        due = sorted(hour for hour in self._disputes if hour <= self._hour_of(self.now))
        return [label for hour in due for label in self._disputes.pop(hour)]

    def _begin_day(self) -> None:
        self.days.append(Day())
        for customer, payment in self._customers.payments(self.now):
            self._start(customer.pay(self._chance, payment), None)
        jobs = self._jobs
        self._gangs = [
            self._new_gang(g.crime) if jobs.random() < _TURNOVER else g for g in self._gangs
        ]
        for gang in self._gangs:
            victim = jobs.choice(self._customers.all)
            for payer in gang.job(Random(jobs.random()), self.now, victim, self.is_probed):
                self._start(payer, gang.crime)

    def _new_gang(self, crime: Crime) -> Gang:
        return Gang(self._jobs, crime, self._forums[crime], self.now)

    def _start(self, payer: Tries, crime: Crime | None) -> None:
        self._queue(Try(next(payer), crime, 0, payer))

    def _queue(self, each: Try) -> None:
        self._waiting[self._hour_of(each.payment["time"])].append(each)

    def _hour_of(self, time: float) -> int:
        return int(max(time, self.now) // HOUR)

    def _book(self, each: Try, passed: bool) -> None:
        day, amount = self.days[-1], each.payment["amount"]
        if each.crime:
            day.frauds += not each.retries
            day.fraud_retries += bool(each.retries)
            day.frauds_passed += passed
            day.fraud_losses[each.crime] += passed * round(100 * (amount + CHARGEBACK_FEE))
        else:
            day.honest += 1
            day.honest_declined += not passed
            day.decline_costs += (not passed) * (DECLINE_COST + DECLINE_SHARE * amount)
