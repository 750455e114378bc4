"""Each weighting algorithm against sequences of losses, some chosen after seeing its weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from trueward.models.experts import ALGORITHMS, Algorithm, regret_bound, weights
from trueward.models.experts.weighting import Floats

Adversary = Callable[[Floats, Generator], Floats]
"""A function from the algorithm's weights to each expert's loss."""


def coin_flips(played: Floats, random: Generator) -> Floats:
    return random.integers(2, size=len(played)).astype(float)


def one_good_expert(played: Floats, random: Generator) -> Floats:
    chances = np.full(len(played), 0.5)
    chances[0] = 0.4
    return (random.random(len(played)) < chances).astype(float)


def lightest_half_wins(played: Floats, random: Generator) -> Floats:
    order = np.argsort(played, kind="stable")
    losses = np.ones(len(played))
    losses[order[played[order].cumsum() <= 0.5 + 1e-12]] = 0
    return losses


def heaviest_loses(played: Floats, random: Generator) -> Floats:
    return np.where(np.arange(len(played)) == played.argmax(), 1.0, 0.0)


ADVERSARIES: dict[str, Adversary] = {
    "coin flips": coin_flips,
    "one good expert": one_good_expert,
    "lightest half wins": lightest_half_wins,
    "heaviest loses": heaviest_loses,
}


class Result(NamedTuple):
    algorithm: Algorithm
    experts: int
    regrets: dict[str, Floats]  # to the best expert after each round, by adversary
    bounds: Floats  # NaN if there is none


def play(
    algorithm: Algorithm, adversary: Adversary, experts: int, rounds: int, seed: int, rank: int = 1
) -> Floats:
    """The regret to the expert of this rank after each round."""
    random, regrets, path = np.random.default_rng(seed), np.zeros(experts), np.empty(rounds)
    for now in range(rounds):
        played = weights(regrets, now + 1, algorithm, rounds)
        losses = adversary(played, random)
        regrets += played @ losses - losses
        path[now] = np.partition(regrets, -rank)[-rank]
    return path


def bounds(algorithm: Algorithm, experts: int, rounds: int, rank: int = 1) -> Floats:
    each = [regret_bound(algorithm, t, experts, rounds, rank) for t in range(1, rounds + 1)]
    return np.array(each, float)


def run_contest(experts: int, rounds: int, seed: int) -> list[Result]:
    results = []
    for algorithm in ALGORITHMS:
        count = 2 if algorithm.startswith("pair") else experts
        regrets = {name: play(algorithm, a, count, rounds, seed) for name, a in ADVERSARIES.items()}
        results.append(Result(algorithm, count, regrets, bounds(algorithm, count, rounds)))
    return results
