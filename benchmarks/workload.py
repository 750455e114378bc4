"""The transactions that every contender gets, and the meter for their CPU."""

import json
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np
import psutil

FIELDS = [f"f{j}" for j in range(20)]
SECONDS_TO_FIT_TREES = 4  # The first fit, with its imports, belongs to starting up.
START, SECONDS_APART = 1_700_000_000, 20  # So 130,000 transactions fill a window of 30 days.


def draw(count, seed):
    """Twenty numbers for each transaction, and whether it is fraud."""
    random = np.random.default_rng(seed)
    fraud = random.random(count) < 0.1
    return (random.normal(size=(count, len(FIELDS))) + 0.5 * fraud[:, None]).round(4), fraud


def events(count, seed):
    """Keys, transactions of about 300 bytes, and their labels."""
    numbers, fraud = draw(count, seed)
    ids = [f"{seed}-{i:09}" for i in range(count)]
    transactions = [
        msgspec.json.encode({"id": id_, "time": 1.7e9 + i, **dict(zip(FIELDS, row, strict=True))})
        for i, (id_, row) in enumerate(zip(ids, numbers.tolist(), strict=True))
    ]
    labels = [
        msgspec.json.encode({"id": id_, "label": label})
        for id_, label in zip(ids, fraud.tolist(), strict=True)
    ]
    return [id_.encode() for id_ in ids], transactions, labels


def plain_columns(times, random):
    """Twenty numbers. 10% is fraud."""
    numbers, fraud = draw(len(times), random)
    return fraud, {"time": times, **dict(zip(FIELDS, numbers.T, strict=True))}


def default_columns(times, random):
    """The same, with one of 100,000 cards, one of 5,000 merchants, and an amount."""
    count, (fraud, columns) = len(times), plain_columns(times, random)
    return fraud, columns | {
        "card": _named("c", random.integers(100_000, size=count)),
        "merchant": _named("m", random.integers(5000, size=count)),
        "amount": random.lognormal(3, size=count).round(2),
    }


def realistic_columns(times, random):
    """With the id, 30 fields of a shop's payments, by their dotted paths. 1% is fraud.

    The busiest card has 0.4% of the traffic, and the busiest merchant 8%. Fraud mostly comes from
    a few devices, which change every week, and shows a little in many fields.
    """
    count = len(times)
    fraud, week = random.random(count) < 0.01, (times - times[0]) // (7 * 86_400)

    def flag(usually, in_fraud):
        return random.random(count) < np.where(fraud, in_fraud, usually)

    def skewed(size, flat_head=1):
        """Zipf's law: the nth is drawn in proportion to 1 / (n + flat_head)."""
        return (flat_head * ((size / flat_head + 1) ** random.random(count) - 1)).astype(int)

    def word(words, index=None):
        words = np.array(words.split(), object)
        return words[(skewed(len(words)) if index is None else index) % len(words)]

    card, merchant = skewed(200_000, flat_head=25), skewed(5000)
    device = np.where(flag(0.1, 1), random.integers(300_000, size=count), card)
    device = np.where(flag(0, 0.6), 300_000 + week * 20 + skewed(20), device)
    countries, is_shipped = "US GB DE FR BR IN CA AU MX JP ES NL", flag(0.7, 0.4)
    network = (device * 2_654_435_761 + skewed(3)).tolist()
    return fraud, {
        "time": [f"{t}Z" for t in np.datetime_as_string(times.astype("datetime64[s]")).tolist()],
        "payment.amount": random.lognormal(3 + merchant % 3 / 2 + 0.7 * fraud).round(2),
        "payment.currency": word("USD EUR GBP BRL INR", merchant),
        "payment.channel": word("web app pos phone"),
        "payment.installments": 1 + skewed(12) * flag(0.2, 0.05),
        "payment.recurring": flag(0.15, 0.02),
        "card.fingerprint": [f"fp_{n * 0x9E3779B97F4A7C15 % 2**64:016x}" for n in card.tolist()],
        "card.brand": word("visa mastercard visa amex visa mastercard discover", card),
        "card.funding": word("credit debit prepaid", card % 11 // 5),
        "card.country": word(countries, card),
        "card.checks.cvc_check": np.where(flag(0.02, 0.2), "fail", word("pass unavailable")),
        "card.checks.three_d_secure": flag(0.4, 0.1),
        "customer.email": [f"buyer{n}@mail{n % 7}.example" for n in card.tolist()],
        "customer.account_days": (random.exponential(np.where(fraud, 150, 500))).astype(int),
        "customer.orders": random.poisson(np.where(fraud, 3, 6) * random.exponential(size=count)),
        "customer.verified": flag(0.8, 0.5),
        "customer.billing.country": word(countries, card + flag(0.03, 0.3)),
        "customer.billing.zip": [f"{n * 7919 % 30_000:05}" for n in card.tolist()],
        "device.id": _named("dev_", device),
        "device.os": word("ios android windows macos linux", device),
        "device.ip": [f"10.{n >> 16 & 255}.{n >> 8 & 255}.{n & 255}" for n in network],
        "device.proxy": flag(0.03, 0.25),
        "device.session_seconds": np.where(
            flag(0.1, 0.1), None, random.lognormal(5 - fraud).round(1)
        ),
        "merchant.id": _named("shop_", merchant),
        "merchant.category": word(
            "food travel games fashion fuel books tickets health", merchant // 3
        ),
        "cart.items": 1 + skewed(10),
        "cart.discount": (random.random(count) / 2 * flag(0.3, 0.1)).round(2),
        "shipping.speed": np.where(is_shipped, word("standard express pickup"), None),
        "shipping.km": np.where(is_shipped, random.lognormal(3 + fraud, 1.5).round(1), None),
    }


def _named(prefix, numbers):
    return [f"{prefix}{n}" for n in numbers.tolist()]


def _nested(columns):
    """An object for each row. One with no values, such as a download's `shipping`, is left out."""
    members = {}
    for path, column in columns.items():
        name, dot, rest = path.partition(".")
        if dot:
            members.setdefault(name, {})[rest] = column
        else:
            members[name] = column.tolist() if isinstance(column, np.ndarray) else column
    inner = [name for name, member in members.items() if isinstance(member, dict)]
    members |= {name: _nested(members[name]) for name in inner}
    for values in zip(*members.values(), strict=True):
        row = dict(zip(members, values, strict=True))
        for name in inner:
            if row[name] is None:
                del row[name]
        yield row if values.count(None) < len(values) else None


class Job(NamedTuple):
    """A stream of payments, each of which gets a label later."""

    draw: Callable
    settings: dict
    """Arguments for `FraudSettings`."""
    label_delays: tuple[int, int]
    """The least and the most, as a number of later transactions."""

    @property
    def entities(self):
        return self.settings["entities"]

    @property
    def amount(self):
        return self.settings.get("amount", "amount")

    @property
    def variables(self):
        """The settings, as `tests.services.Service` takes them."""
        return {
            f"fraud__{name}": value if isinstance(value, str) else json.dumps(value)
            for name, value in self.settings.items()
        }

    def columns(self, count, seed=0, start=START):
        """Whether each transaction is fraud, and a column for each field."""
        times = start + SECONDS_APART * np.arange(count)
        fraud, columns = self.draw(times, np.random.default_rng(seed))
        return fraud, {"id": [f"{seed}-{i:09}" for i in range(count)], **columns}

    def rounds(self, count, size, seed=0, start=START):
        """For each `size` transactions, them and the labels then due, as keys and values by topic.

        A label is always in a later round than its transaction.
        """
        fraud, columns = self.columns(count, seed, start)
        keys, place = list(map(str.encode, columns["id"])), np.arange(count)
        bodies = list(map(msgspec.json.encode, _nested(columns)))
        delays = np.geomspace(*self.label_delays, 1000)
        due = place + np.random.default_rng(seed).choice(delays, count)
        order, is_fraud = np.argsort(due, kind="stable"), fraud.tolist()
        rounds = np.maximum(due // size, place // size + 1)[order]
        for number, first in enumerate(range(0, count, size)):
            labelled = order[rounds == number].tolist()
            labels = [
                msgspec.json.encode({"id": columns["id"][i], "label": is_fraud[i]})
                for i in labelled
            ]
            yield {
                "transactions": (keys[first : first + size], bodies[first : first + size]),
                "labels": ([keys[i] for i in labelled], labels),
            }


PLAIN = Job(plain_columns, {}, (10_000, 10_000))
DEFAULT = Job(default_columns, {"entities": ["card", "merchant"]}, (10_000, 10_000))
REALISTIC = Job(
    realistic_columns,
    {"entities": ["card.fingerprint", "device.id", "merchant.id"], "amount": "payment.amount"},
    (5000, 100_000),
)
JOBS = {"default": DEFAULT, "realistic": REALISTIC}


def check_scores(is_fraud, scores):
    """Scores must rank fraud far better than chance, and be about as high as its rate."""
    from sklearn.metrics import average_precision_score

    precision, rate = average_precision_score(is_fraud, scores), np.mean(is_fraud)
    assert precision > 5 * rate, f"an average precision of {precision}"
    assert rate / 5 < np.mean(scores) < 5 * rate, f"a mean score of {np.mean(scores)}"
    return {"average precision": precision, "mean score over fraud rate": np.mean(scores) / rate}


def reports(count, seed, workers=1000, classes=4, per_task=5):
    """Columns of tasks, workers and labels, shuffled."""
    random = np.random.default_rng(seed)
    tasks = count // per_task
    task = np.arange(tasks).repeat(per_task)
    # Steps of a size that is prime to the number of workers never repeat one on a task.
    worker = (
        random.integers(workers, size=tasks)[task] + 37 * (np.arange(count) % per_task)
    ) % workers
    is_right = random.random(count) < random.uniform(0.4, 0.95, workers)[worker]
    label = (
        random.integers(classes, size=tasks)[task] + ~is_right * random.integers(1, classes, count)
    ) % classes
    order = random.permutation(count)
    columns = {"task": (f"{seed}-t", task), "worker": ("w", worker), "label": ("class ", label)}
    return {
        name: [f"{p}{n}" for n in column[order].tolist()] for name, (p, column) in columns.items()
    }


def cpu_seconds(*children):
    """User and system time of these processes and their own, such as Redis's log rewrites."""
    roots = [psutil.Process(child.process.pid) for child in children]
    family = [member for root in roots for member in (root, *root.children(recursive=True))]
    return sum(sum(member.cpu_times()[:4]) for member in family)
