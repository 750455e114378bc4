"""How likely a task's reports are under each class, by what is known of their workers.

A **state** is a class and one of its subtypes, and is numbered class * subtypes + subtype.
"""

import math
from typing import Any

from trueward.models.compiled import helper
from trueward.models.crowd.arrays import Arrays, Floats

SUBTYPES = 3

_FIRST_GUESS = 0.7

# Weights of priors, in reports. A worker with few reports has little to show for a bias of their
# own, and learning one anyway lets the commonest class swallow the rest.
_CROWD_IN_A_WORKER, _FIRST_GUESS_IN_THE_CROWD = 8.0, 4.0
_SKILL_PER_CLASS, _SKILL_IN_A_SUBTYPE, _SKILL_OF_A_NEWCOMER = 0.25, 5.0, 30.0
_CHANCE_IN_A_CLASS = 0.4

# Full confusion counts learn a shared mistake as if it were skill; one skill misses real bias.
_SHARE_OF_ONE_SKILL = 0.25
_MOST_SKILL, _LEAST_GUESSING = 0.99, 0.1
_REPORTS_PER_LOGARITHM = 16  # A product of more could underflow.


@helper
def weight_of(a: Arrays, report: Any) -> float:
    """How much of a report's evidence counts: less in a ring, or in a lapse."""
    return float(a.workers[report["worker"]]["weight"] * (1 - report["discount"]))


@helper
def _ends_a_product(a: Arrays, link: int, taken: int, weight: float) -> bool:
    """Reports in a row that have one weight share a logarithm. `link` is to the next."""
    is_full = taken % _REPORTS_PER_LOGARITHM == 0
    return bool(not link or is_full or weight_of(a, a.reports[link - 1]) != weight)


@helper
def crowd_accuracy(a: Arrays) -> float:
    totals, guess = a.totals[0], _FIRST_GUESS * _FIRST_GUESS_IN_THE_CROWD
    return float((totals["credit"] + guess) / (totals["count"] + _FIRST_GUESS_IN_THE_CROWD))


@helper
def _skill_and_guess(
    a: Arrays, worker: int, label: int, accuracy: float, usual: float
) -> tuple[float, float]:
    """The chance that a worker knows an answer, and that they say this label when they do not.

    `usual` is the label's share of a newcomer's answers.
    """
    record, prior = a.workers[worker], _CROWD_IN_A_WORKER + a.totals[0]["lean_pull"]
    seen, said = 1 / (record["count"] + prior), 1 / (record["reports"] + prior)
    lucky = prior * usual * (record["count"] + record["reports"] + prior)
    for k in range(a.said.shape[1]):
        lucky += a.seen[worker, k] * a.said[worker, k]
    lucky *= seen * said
    skill = min(max((accuracy - lucky) / (1 - lucky), 0.0), _MOST_SKILL)
    habit = (a.said[worker, label] + prior * usual) * said
    known = skill * (a.seen[worker, label] + prior * usual) * seen
    return skill, min(max(habit - known, _LEAST_GUESSING * (1 - skill) * habit), 1 - skill)


@helper
def _accuracy(a: Arrays, worker: int, crowd: float, less_credit: float, less_count: float) -> float:
    record, prior = a.workers[worker], _CROWD_IN_A_WORKER + a.totals[0]["skill_pull"]
    credit = record["credit"] - less_credit + prior * crowd
    return float(credit / (record["count"] - less_count + prior))


@helper
def _take_logs(products: Floats, power: float, logs: Floats) -> None:
    for k in range(len(logs)):
        if products[k] != 1:
            logs[k] += power * math.log(products[k])
            products[k] = 1


@helper
def add_by_class(
    a: Arrays, t: int, classes: float, own: Floats, logs: Floats, scratch: Floats
) -> float:
    """Add the log-likelihood of each class to `logs`, and return the reports' total weight.

    `classes` is the number in use, since errors do not go to typos. `own` is what to take out of
    each worker's counts, to judge them by their other tasks alone.
    """
    detailed, plain, own_count, voters = scratch[0], scratch[1], 0.0, 0.0
    for k in range(len(logs)):
        detailed[k] = plain[k] = 1
        own_count += own[k]
    crowd, usual, flat = crowd_accuracy(a), 1 / classes, _CHANCE_IN_A_CLASS / len(logs)
    least_pull = _SKILL_PER_CLASS * classes + a.totals[0]["lean_pull"]
    link, taken = a.tasks[t]["first"], 0
    while link:
        report = a.reports[link - 1]
        worker, label, weight = report["worker"], int(report["value"]), weight_of(a, report)
        row, is_in = report["row"] - 1, 1.0 if report["discount"] == 0 else 0.0
        accuracy = _accuracy(a, worker, crowd, is_in * own[label], is_in * own_count)
        skill, guess = _skill_and_guess(a, worker, label, accuracy, usual)
        guess *= 1 - a.classes[2, label]
        pull = least_pull + _SKILL_OF_A_NEWCOMER / a.workers[worker]["reports"]
        for k in range(len(logs)):
            said = a.confusion[row, k] - is_in * own[k] + pull * (guess + skill * (k == label))
            seen = a.seen[worker, k] - is_in * own[k] + pull
            detailed[k] *= (said + flat) / (seen + _CHANCE_IN_A_CLASS)
        plain[label] *= 1 + skill / guess
        link, taken, voters = report["next"], taken + 1, voters + weight
        if _ends_a_product(a, link, taken, weight):
            _take_logs(detailed, weight * (1 - _SHARE_OF_ONE_SKILL), logs)
            _take_logs(plain, weight * _SHARE_OF_ONE_SKILL, logs)
    return voters


@helper
def add_by_subtype(
    a: Arrays, t: int, classes: float, own: Floats, logs: Floats, scratch: Floats
) -> float:
    """As `add_by_class`, for each state. Rates are drawn towards one accuracy for their worker."""
    products, rarity, own_count, voters = scratch[0], a.classes[2], 0.0, 0.0
    for state in range(len(logs)):
        products[state] = 1
        own_count += own[state]
    crowd, flat = crowd_accuracy(a), _CHANCE_IN_A_CLASS / len(rarity)
    least_pull = _SKILL_IN_A_SUBTYPE + a.totals[0]["lean_pull"]
    link, taken = a.tasks[t]["first"], 0
    while link:
        report = a.reports[link - 1]
        worker, label, weight = report["worker"], int(report["value"]), weight_of(a, report)
        row, is_in, own_credit = report["row"] - 1, 1.0 if report["discount"] == 0 else 0.0, 0.0
        for subtype in range(SUBTYPES):
            own_credit += own[label * SUBTYPES + subtype]
        right = _accuracy(a, worker, crowd, is_in * own_credit, is_in * own_count)
        wrong = (1 - right) * (1 - rarity[label])
        pull = least_pull + _SKILL_OF_A_NEWCOMER / a.workers[worker]["reports"]
        for k in range(len(rarity)):
            prior = flat + pull * (right if k == label else wrong / (classes - 1 + rarity[k]))
            for subtype in range(SUBTYPES):
                state = k * SUBTYPES + subtype
                said = a.confusion[row, state] - is_in * own[state] + prior
                seen = a.seen[worker, state] - is_in * own[state] + pull + _CHANCE_IN_A_CLASS
                products[state] *= said / seen
        link, taken, voters = report["next"], taken + 1, voters + weight
        if _ends_a_product(a, link, taken, weight):
            _take_logs(products, weight, logs)
    return voters


@helper
def add_votes(a: Arrays, t: int, classes: float, logs: Floats) -> float:
    """As `add_by_class`, but with every worker as accurate as the crowd."""
    accuracy, subtypes = crowd_accuracy(a), a.totals[0]["subtypes"]
    vote = math.log(accuracy * (classes - 1) / (1 - accuracy))
    link, voters = a.tasks[t]["first"], 0.0
    while link:
        report = a.reports[link - 1]
        for subtype in range(subtypes):
            logs[int(report["value"]) * subtypes + subtype] += vote * weight_of(a, report)
        link, voters = report["next"], voters + weight_of(a, report)
    return voters
