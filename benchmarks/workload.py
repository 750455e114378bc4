"""The transactions that every contender gets, and the meter for their CPU."""

import msgspec
import numpy as np
import psutil

FIELDS = [f"f{j}" for j in range(20)]
SECONDS_TO_FIT_TREES = 4  # The first fit, with its imports, belongs to starting up.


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


def with_entities(transactions, seed):
    """The same, with one of 100,000 cards, one of 5,000 merchants, and an amount."""
    random = np.random.default_rng(seed)
    cards, merchants = (
        random.integers(n, size=len(transactions)).tolist() for n in (100_000, 5000)
    )
    amounts = random.lognormal(3, size=len(transactions)).round(2).tolist()
    return [
        b'%b,"card":"c%d","merchant":"m%d","amount":%r}' % (body[:-1], *more)
        for body, *more in zip(transactions, cards, merchants, amounts, strict=True)
    ]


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
