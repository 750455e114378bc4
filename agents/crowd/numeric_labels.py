"""Tells class codes, such as 0 to 4, from numbers that were sent as labels by mistake."""

import re
from collections import Counter
from collections.abc import Collection
from operator import itemgetter

import numpy as np

from trueward.agents.crowd.project import Project
from trueward.streams.columnar import Coded, as_list

ADVICE = (
    "State the kind: number or rating if near values are alike, or label if they are only codes. "
    "Use --kind, or the project's `kind` setting"
)

_NUMBER = re.compile(r"[$€£¥]? ?([-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?) ?[%€]?")
_MOSTLY = 0.9
_MOST_PLAIN_CODES = 11
_FEWEST_DISAGREEMENTS = 20
_NEAR = 0.95  # The gap between two answers to a task, as a share of that between any two.


def are_numbers(labels: Collection[str]) -> bool:
    return all(map(_NUMBER.fullmatch, labels))


def are_measurements(of_tasks: Coded, said: Coded) -> bool:
    """Whether labels are numbers with fractions, or many that are round or that miss narrowly.

    A few whole numbers could be either, and are taken as classes.
    """
    labels = Counter[str]()
    counts = np.bincount(np.arange(len(said.values))[said.codes]).tolist()
    for label, count in zip(said.values, counts, strict=True):
        labels[label or ""] += count
    found = ((label, _NUMBER.fullmatch(label)) for label in labels)
    numbers = {label: float(match[1].replace(",", ".")) for label, match in found if match}
    labels = Counter({label: labels[label] for label in numbers})
    if not labels or labels.total() < _MOSTLY * sum(counts):  # A few may say "unsure".
        return False
    if not all(number.is_integer() for number in numbers.values()):
        return True
    if len(labels) <= _MOST_PLAIN_CODES:
        return False
    # The commonest is often a default, such as 0, which is near nothing.
    del numbers[labels.most_common(1)[0][0]]
    rounded = sum(labels[label] for label, number in numbers.items() if number % 5 == 0)
    if rounded > sum(map(labels.__getitem__, numbers)) / 2:  # People round what they estimate.
        return True
    rank = {label: i for i, label in enumerate(sorted(numbers, key=numbers.__getitem__))}
    rows = zip(as_list(of_tasks), as_list(said), strict=True)
    ranked = [(task, rank[label]) for task, label in rows if label in rank]
    tasks, ranks = map(np.array, zip(*sorted(ranked, key=itemgetter(0)), strict=True))
    gaps = np.abs(np.diff(ranks))[tasks[1:] == tasks[:-1]]
    if len(gaps := gaps[gaps > 0]) < _FEWEST_DISAGREEMENTS:
        return False
    by_chance = np.abs(np.diff(np.random.default_rng(0).permutation(ranks)))
    at_most = gaps.mean() + 3 * gaps.std() / np.sqrt(len(gaps))
    return bool(at_most < _NEAR * by_chance[by_chance > 0].mean())


def warning(project: Project) -> str | None:
    classes, is_assumed = project.classes.names, not project.settings.kind
    if is_assumed and project.kind.option == "label" and len(classes) > 2 and are_numbers(classes):
        return f"The labels are all numbers, and are taken as classes with no order. {ADVICE}."
    return None
