"""Gangs that test cards, take over accounts and run rings, and what they do about a decline."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from random import Random
from typing import NamedTuple

from trueward.simulation.payments import customers
from trueward.simulation.payments.customers import (
    CATEGORIES,
    HOUR,
    Customer,
    Payment,
    Tries,
    later,
    pick,
)
from trueward.streams.durations import DAY


class Crime(StrEnum):
    CARD_TESTING = "card testing"
    """Tiny payments on many stolen cards, to sell those that work."""
    TAKEOVER = "account takeover"
    """Dear goods, bought from a customer's own account and sent elsewhere."""
    RING = "ring"
    """Stolen cards, used from a shared stock of devices and young accounts."""


class Habits(NamedTuple):
    """How a crime is done when nothing stands in its way."""

    gangs: float
    """The number of gangs for each 1,000 honest payments a day. Each does about one job a day."""
    payments: tuple[int, int]
    """The fewest and the most payments in a job."""
    seconds_apart: float
    session_seconds: float
    categories: dict[str, float]
    avs: dict[str, float]
    cvv: dict[str, float]
    new_address: float


HABITS = {
    Crime.CARD_TESTING: Habits(
        gangs=1, payments=(4, 14), seconds_apart=30, session_seconds=8,
        categories={"digital goods": 3, "donations": 2},
        avs={"match": 25, "postcode only": 20, "mismatch": 35, "unchecked": 20},
        cvv={"match": 45, "not given": 30, "mismatch": 25}, new_address=0.4,
    ),
    Crime.TAKEOVER: Habits(
        gangs=4, payments=(1, 3), seconds_apart=300, session_seconds=55,
        categories={"electronics": 4, "gift cards": 3, "travel": 1, "fashion": 2},
        avs={"match": 82, "postcode only": 8, "mismatch": 5, "unchecked": 5},
        cvv={"match": 35, "not given": 60, "mismatch": 5}, new_address=0.75,
    ),
    Crime.RING: Habits(
        gangs=4, payments=(1, 4), seconds_apart=600, session_seconds=70,
        categories={"electronics": 4, "gift cards": 2, "travel": 2, "fashion": 2},
        avs={"match": 42, "postcode only": 20, "mismatch": 26, "unchecked": 12},
        cvv={"match": 84, "not given": 8, "mismatch": 8}, new_address=0.65,
    ),
}  # fmt: skip


class Change(StrEnum):
    BROWSER = "browser"
    CHANNEL = "channel"
    SESSION = "longer session"
    PROXY = "proxy in the card's country"
    HOUR = "daytime"
    AMOUNT = "likelier amount"
    MERCHANT = "everyday merchant"
    DEVICE = "fresh device"
    EMAIL = "fresh e-mail"
    PACE = "slower pace"


TRY_COST = 0.5
COSTS = {
    Change.BROWSER: 0.1, Change.CHANNEL: 0.5, Change.SESSION: 0.3, Change.PROXY: 2.0,
    Change.HOUR: 1.0, Change.AMOUNT: 0.0, Change.MERCHANT: 0.0, Change.DEVICE: 4.0,
    Change.EMAIL: 1.5, Change.PACE: 1.0,
}  # fmt: skip
"""What each change costs for each try. A smaller amount or another merchant costs loot instead."""
TESTED_CARD_PRICE = 15.0

_MOST_TIMES = {Change.AMOUNT: 3, Change.PACE: 3}
_DRAWN_AFRESH = Change.BROWSER, Change.CHANNEL, Change.MERCHANT
_MOST_RETRIES = 5
_NEVER_RETRY = 0.2
_PRECAUTION = 0.2  # The chance that a new gang makes a change before it has met any decline.
_LAPSE = 0.05  # A change's chance, at each job, of being dropped to see if it is still needed.
_FADING = 0.98
_SCOUTING = 0.25  # The share of its jobs that a gang still tries while they do not pay.


class Forum:
    """What the gangs of one crime tell each other: how often each change got a retry through."""

    def __init__(self) -> None:
        self._passed, self._failed = dict.fromkeys(Change, 0.0), dict.fromkeys(Change, 0.0)

    def guess(self, draw: Random, change: Change) -> float:
        """A change's chance of passing, by Thompson sampling, so untried ones get a turn."""
        return draw.betavariate(1 + self._passed[change], 1 + self._failed[change])

    def tell(self, change: Change, passed: bool) -> None:
        self._passed[change] = _FADING * self._passed[change] + passed
        self._failed[change] = _FADING * self._failed[change] + (not passed)


class Gang:
    """Fraudsters who remember the changes that got them through, and start later jobs with them."""

    def __init__(self, draw: Random, crime: Crime, forum: Forum, now: float) -> None:
        self.crime, self._habits, self._forum = crime, HABITS[crime], forum
        self._hour = draw.gauss(3, 4)
        self._tools = {
            "browser": pick(draw, {"chrome": 30, "firefox": 30, "opera": 15, "other": 25}),
            "channel": pick(draw, {"desktop web": 60, "api": 25, "mobile web": 15}),
            "ip_country": draw.choice(list(customers.COUNTRIES)),
        }
        self._stock = [self._identity(draw, now) for _ in range(5 if crime == Crime.RING else 2)]
        self._changes = [c for c in Change if c != Change.EMAIL or crime != Crime.TAKEOVER]
        self._kept = Counter(c for c in self._changes if draw.random() < _PRECAUTION)
        self._recent_profit = 0.0

    def job(self, draw: Random, midnight: float, victim: Customer, probes: bool) -> Iterator[Tries]:
        """A day's payments, each with its retries."""
        stays_away = draw.random() > _SCOUTING and self._recent_profit < 0 and probes
        retries = draw.randint(2, _MOST_RETRIES) * (draw.random() > _NEVER_RETRY and probes)
        lapsed = [change for change in Change if draw.random() < _LAPSE and probes]
        self._kept -= Counter(lapsed)
        time = midnight + draw.gauss(self._hour, 2.5) % 24 * HOUR
        if draw.random() < 0.5:  # Devices and accounts wear out.
            self._stock = [*self._stock[1:], self._identity(draw, time)]
        identity, opened = draw.choice(self._stock)
        account = identity | victim.account if self.crime == Crime.TAKEOVER else identity
        opened = victim.opened if self.crime == Crime.TAKEOVER else opened
        stolen = customers.card(draw, pick(draw, customers.COUNTRIES))
        for _ in range(draw.randint(*self._habits.payments)):
            if self.crime == Crime.CARD_TESTING or draw.random() < 0.5:
                stolen = customers.card(draw, pick(draw, customers.COUNTRIES))
            age = {"account_age_days": int(max(time - opened, 0) / DAY)}
            payment = self._payment(draw, time) | stolen | account | age
            own = Random(draw.random())
            if not stays_away:
                yield self._attempt(own, payment, retries)
            time += later(draw, self._habits.seconds_apart * 6 ** self._kept[Change.PACE])

    def _identity(self, draw: Random, now: float) -> tuple[Payment, float]:
        """A device and an account, and when that was opened."""
        domain = "tempmail.example" if draw.random() < 0.4 else pick(draw, customers.DOMAINS)
        identity = {"device": customers.token(draw, "device")} | customers.address(draw, domain)
        return identity, now - draw.expovariate(1 / (25 * DAY)) * (self.crime == Crime.RING)

    def _payment(self, draw: Random, time: float) -> Payment:
        habits = self._habits
        category = pick(draw, habits.categories)
        usual = 2 if self.crime == Crime.CARD_TESTING else 2 * CATEGORIES[category].usual_amount
        return {
            "time": time,
            "amount": round(usual * draw.lognormvariate(0, 0.6), 2),
            **self._tools,
            **customers.merchant(draw, category),
            "session_seconds": 1 + int(later(draw, habits.session_seconds)),
            "avs": pick(draw, habits.avs),
            "cvv": pick(draw, habits.cvv),
            "new_address": draw.random() < habits.new_address,
        }

    def _attempt(self, draw: Random, payment: Payment, retries: int) -> Tries:
        made = self._kept.copy()
        for change in made.elements():
            if change != Change.PACE:  # The job's times allow for that.
                payment = self._changed(draw, payment, change)
        spent = _cost(made)
        passed = yield payment
        for _ in range(retries):
            if passed or not (best := self._best_retry(draw, payment, made)):
                break
            change, payment = best
            made[change] = min(made[change] + 1, _MOST_TIMES.get(change, 1))
            spent += _cost(made)
            payment["time"] += later(draw, 120)
            self._forum.tell(change, passed := (yield payment))
            if passed:
                self._kept |= made
        profit = passed * self._loot(payment) - spent
        self._recent_profit = 0.9 * self._recent_profit + profit

    def _best_retry(
        self, draw: Random, payment: Payment, made: Counter[Change]
    ) -> tuple[Change, Payment] | None:
        """The one more change that is expected to pay best, if any pays at all."""
        best, most = None, 0.0
        for change in self._changes:
            if made[change] < _MOST_TIMES.get(change, 1) or change in _DRAWN_AFRESH:
                changed = self._changed(draw, payment, change)
                cost = _cost({*made, change})
                if (gain := self._forum.guess(draw, change) * self._loot(changed) - cost) > most:
                    best, most = (change, changed), gain
        return best

    def _changed(self, draw: Random, payment: Payment, change: Change) -> Payment:
        time, new = payment["time"], Payment()
        match change:
            case Change.BROWSER:
                new = {"browser": pick(draw, customers.BROWSERS)}
            case Change.CHANNEL:
                new = {"channel": pick(draw, customers.CHANNELS)}
            case Change.SESSION:
                new = {"session_seconds": customers.session_seconds(draw)}
            case Change.PROXY:
                new = {"ip_country": payment["card_country"]}
            case Change.HOUR if time % DAY < 11 * HOUR:
                new = {"time": time + 11 * HOUR}
            case Change.AMOUNT:
                factor = 2.5 if self.crime == Crime.CARD_TESTING else 0.6
                new = {"amount": round(factor * payment["amount"], 2)}
            case Change.MERCHANT:
                new = customers.merchant(draw, pick(draw, customers.POPULARITY))
            case Change.DEVICE:
                new = {"device": customers.token(draw, "device")}
            case Change.EMAIL:
                domain = pick(draw, customers.DOMAINS)
                new = customers.address(draw, domain) | {"account_age_days": 0}
            case Change.PACE:
                new = {"time": time + later(draw, 1.5 * HOUR)}
        return payment | new

    def _loot(self, payment: Payment) -> float:
        if self.crime == Crime.CARD_TESTING:
            return TESTED_CARD_PRICE
        return float(payment["amount"] * CATEGORIES[payment["category"]].resale)


def _cost(changes: Counter[Change] | set[Change]) -> float:
    return TRY_COST + sum(cost for change, cost in COSTS.items() if change in changes)
