"""Honest customers, each with habits, and the merchants where they pay."""

from collections.abc import Generator
from random import Random
from typing import Any, NamedTuple, TypeVar

from trueward.streams.durations import DAY

Payment = dict[str, Any]
Tries = Generator[Payment, bool, Any]
"""Someone at a checkout: yields each try, and is sent whether it was approved."""
T = TypeVar("T")

HOUR = 3600.0
COUNTRIES = {"US": 52, "GB": 14, "DE": 10, "FR": 8, "CA": 7, "BR": 4, "NL": 3, "SG": 2}
BROWSERS = {"chrome": 52, "safari": 31, "edge": 8, "firefox": 6, "opera": 2.5, "other": 0.5}
CHANNELS = {"mobile web": 38, "app": 34, "desktop web": 27, "api": 1}
DOMAINS = {"mail.example": 55, "inbox.example": 28, "work.example": 15, "tempmail.example": 2}
CARD_TYPES = {"debit": 52, "credit": 43, "prepaid": 5}


class Category(NamedTuple):
    popularity: float
    usual_amount: float
    resale: float
    """The share of its price that a fraudster gets for what is sold there."""


CATEGORIES = {
    "groceries": Category(24, 45, 0.25),
    "food delivery": Category(20, 25, 0.2),
    "fashion": Category(17, 70, 0.4),
    "digital goods": Category(13, 9, 0.5),
    "home": Category(9, 85, 0.35),
    "electronics": Category(7, 190, 0.65),
    "travel": Category(4, 310, 0.5),
    "gift cards": Category(4, 60, 0.8),
    "donations": Category(2, 12, 0.0),
}
POPULARITY = {name: category.popularity for name, category in CATEGORIES.items()}
_MERCHANTS_PER_CATEGORY = 12
_DAYS_BETWEEN_PAYMENTS = 4


def pick(draw: Random, weights: dict[T, Any]) -> T:
    """Draw a key by its weight. On so few, this is quicker than `Random.choices`."""
    left = draw.random() * sum(weights.values())
    for value, weight in weights.items():
        if (left := left - weight) < 0:
            return value
    return value


def token(draw: Random, kind: str) -> str:
    return f"{kind}_{draw.getrandbits(40):010x}"


def address(draw: Random, domain: str) -> Payment:
    return {"email": f"{token(draw, 'user')}@{domain}", "email_domain": domain}


def merchant(draw: Random, category: str) -> Payment:
    number = 1 + int(_MERCHANTS_PER_CATEGORY * draw.random() ** 2)  # A few are much the busiest.
    return {"merchant": f"{category.replace(' ', '-')}-{number:02}", "category": category}


def device(draw: Random) -> Payment:
    kind = {"browser": pick(draw, BROWSERS), "channel": pick(draw, CHANNELS)}
    return {"device": token(draw, "device")} | kind


def card(draw: Random, country: str) -> Payment:
    kind = {"card_country": country, "card_type": pick(draw, CARD_TYPES)}
    return {"card": token(draw, "card")} | kind


def session_seconds(draw: Random) -> int:
    return 1 + int(draw.lognormvariate(5, 0.9))


def later(draw: Random, seconds: float) -> float:
    """A random wait whose median is `seconds`."""
    return seconds * draw.lognormvariate(0, 0.6)


class Customer:
    """An honest customer, with their own cards, devices and habits."""

    def __init__(self, draw: Random, opened: float) -> None:
        self.opened = opened
        self.country = pick(draw, COUNTRIES)
        self.account = card(draw, self.country) | address(draw, pick(draw, DOMAINS))
        self.hour = draw.gauss(15.5, 3.5)
        self._devices = [device(draw), device(draw)]
        self._favourites = [merchant(draw, pick(draw, POPULARITY)) for _ in range(4)]
        self._spending = draw.lognormvariate(0, 0.4)
        self._avs = pick(draw, {"match": 84, "postcode only": 8, "mismatch": 3, "unchecked": 5})
        self._abroad = 0.7 if draw.random() < 0.05 else 0.02  # Some travel, or use a VPN.

    def payment(self, draw: Random, time: float) -> Payment:
        if draw.random() < 0.03:
            self._devices = [device(draw), self._devices[0]]
        is_habit, is_abroad = draw.random() < 0.7, draw.random() < self._abroad
        shop = draw.choice(self._favourites) if is_habit else merchant(draw, pick(draw, POPULARITY))
        usual = CATEGORIES[shop["category"]].usual_amount * self._spending
        return {
            "time": time,
            "amount": round(0.5 + usual * draw.lognormvariate(0, 0.7), 2),
            **self.account,
            **self._devices[draw.random() < 0.25],
            **shop,
            "ip_country": pick(draw, COUNTRIES) if is_abroad else self.country,
            "session_seconds": session_seconds(draw),
            "account_age_days": int(max(time - self.opened, 0) / DAY),
            "avs": self._avs if draw.random() < 0.97 else "mismatch",
            "cvv": "match" if (roll := draw.random()) < 0.8 else _other_cvv(roll),
            "new_address": draw.random() < (0.4 if time - self.opened < DAY else 0.07),
        }

    def pay(self, draw: Random, payment: Payment) -> Tries:
        """Try a payment. After a decline half try again, a few with another card or device."""
        while not (yield payment) and draw.random() < 0.5:
            payment = payment | {"time": payment["time"] + later(draw, 90)}
            if (roll := draw.random()) < 0.25:
                payment |= card(draw, self.country)
            elif roll < 0.35:
                payment |= self._devices[payment["device"] == self._devices[0]["device"]]


def _other_cvv(roll: float) -> str:
    return "not given" if roll < 0.985 else "mismatch"


class Customers:
    """A population in which newcomers take the place of those who leave."""

    def __init__(self, draw: Random, payments_per_day: int, start: float) -> None:
        self._draw, self._payments_per_day = draw, payments_per_day
        self.all = [
            Customer(draw, start - draw.expovariate(1 / (500 * DAY)))
            for _ in range(payments_per_day * _DAYS_BETWEEN_PAYMENTS)
        ]

    def payments(self, midnight: float) -> list[tuple[Customer, Payment]]:
        """A day's first tries. No decision changes them, so every defence meets the same ones."""
        draw = self._draw
        made: list[tuple[Customer, Payment]] = []
        while len(made) < self._payments_per_day:
            place = int(len(self.all) * draw.random() ** 1.5)  # Some pay far more often.
            if draw.random() < 0.05:
                self.all[place := draw.randrange(len(self.all))] = Customer(draw, midnight)
            customer = self.all[place]
            time = midnight + draw.gauss(customer.hour, 3) % 24 * HOUR
            made.append((customer, customer.payment(draw, time)))
            while draw.random() < 0.1:
                time += later(draw, 600)
                made.append((customer, customer.payment(draw, time)))
        return made
