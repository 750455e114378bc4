"""Strategy-proof rules. Each gives a lottery: the chance of every candidate.

The package's docstring defines the terms and cites the papers.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Errors = NDArray[Any]
Lottery = list[Fraction]

_MOST_EXACT_WEIGHTS = 64


def support(errors: Errors) -> tuple[int, int]:
    """The weight behind each of two candidates. Errors count only points on which they differ."""
    sizes, prefers_first = errors.sum(1), errors[:, 0] <= errors[:, 1]
    return int(sizes[prefers_first].sum()), int(sizes[~prefers_first].sum())


def weighted_majority(errors: Errors) -> Lottery:
    """Choose between two candidates: each party puts all its points behind the one that it prefers.

    With `P` points behind the first and `N` behind the second, the first wins if `P >= N`. The
    ratio is 3, and no deterministic strategy-proof rule does better.

    Examples:
        The first candidate has 5 points behind it and the second 4, though it makes more errors.

        >>> print(*weighted_majority(np.array([[2, 3], [4, 0]])))
        1 0
    """
    first, second = support(errors)
    return [Fraction(first >= second), Fraction(first < second)]


def squared_weights(errors: Errors) -> Lottery:
    """As `weighted_majority`, but the first wins with the chance `P**2 / (P**2 + N**2)`.

    The ratio is 2 on average, and no strategy-proof rule does better.

    Examples:
        >>> print(*squared_weights(np.array([[2, 3], [4, 0]])))
        25/41 16/41
    """
    first, second = support(errors)
    chance = Fraction(second**2, first**2 + second**2 or 1)
    return [1 - chance, chance]


def dictator_chances(weights: Sequence[Fraction]) -> tuple[list[Fraction], Fraction]:
    """Each party's chance to be the `random_dictator`, and the ratio that this guarantees.

    With weights `w` that sum to 1, chances are in proportion to `q = w / (2 - 2 * w)`. The ratio is
    `1 + 1 / sum(q)`, which for `n` equal parties is `3 - 2 / n`.

    Examples:
        >>> chances, ratio = dictator_chances([Fraction(1)] * 3)
        >>> print(*chances, ratio)
        1/3 1/3 1/3 7/3
    """
    total = sum(weights)
    if total in weights:
        return [Fraction(weight == total) for weight in weights], Fraction(1)
    odds = [w / (2 * (total - w)) for w in weights]
    if len(set(weights)) > _MOST_EXACT_WEIGHTS:  # Sums of unlike fractions grow without bound.
        odds = [Fraction(float(odd)) for odd in odds]
    whole = sum(odds, Fraction())
    return [odd / whole for odd in odds], 1 + 1 / whole


def random_dictator(errors: Errors, chances: Sequence[Fraction]) -> Lottery:
    """One party is drawn, and gets its favourite. The ratio holds if all label the same points.

    Examples:
        >>> print(*random_dictator(np.array([[0, 2], [3, 1], [1, 0]]), [Fraction(1, 3)] * 3))
        1/3 2/3
    """
    lottery = [Fraction()] * errors.shape[1]
    for favourite, chance in zip(errors.argmin(1).tolist(), chances, strict=True):
        lottery[favourite] += chance
    return lottery


def in_turn(errors: Errors, order: Iterable[int]) -> tuple[int, int]:
    """Each party keeps its favourites among those left. The winner, and how many had a turn."""
    left, turns = np.arange(errors.shape[1]), 0
    for party in order:
        if len(left) == 1:
            break
        own, turns = errors[party][left], turns + 1
        left = left[own == own.min()]
    return int(left[0]), turns


def iterative_dictator(errors: Errors) -> Lottery:
    """The iterative random dictator: `in_turn`, with the parties in a uniformly random order.

    For thresholds on a line the ratio is O(k**2), where `k` is the most points that one party has,
    whatever the number of parties. The time can be exponential in the number of parties.

    Examples:
        The first party likes two candidates equally, and so leaves the choice to the second.

        >>> print(*iterative_dictator(np.array([[0, 0, 1], [2, 1, 0]])))
        0 1/2 1/2
    """

    @cache
    def winners(left: tuple[int, ...]) -> dict[int, Fraction]:
        own = errors[:, left]
        kept = own == own.min(1, keepdims=True)
        narrowed = [tuple(np.array(left)[row].tolist()) for row in kept[~kept.all(1)]]
        chances = {} if narrowed else {left[0]: Fraction(1)}
        for rest, parties in Counter(narrowed).items():
            for winner, chance in winners(rest).items():
                share = chance * parties / len(narrowed)
                chances[winner] = chances.get(winner, Fraction()) + share
        return chances

    found = winners(tuple(range(errors.shape[1])))
    return [found.get(candidate, Fraction()) for candidate in range(errors.shape[1])]


def sampled_dictator(
    errors: Errors, orders: int, most_turns: int, random: np.random.Generator
) -> tuple[Lottery, int]:
    """An estimate of `iterative_dictator`, and the number of orders behind it."""
    winners: list[int] = []
    while len(winners) < orders and most_turns > 0:
        winner, turns = in_turn(errors, random.permutation(len(errors)))
        winners.append(winner)
        most_turns -= turns
    wins = np.bincount(winners, minlength=errors.shape[1]).tolist()
    return [Fraction(count, len(winners)) for count in wins], len(winners)
