"""One worker of each strategy joins a crowd of peers, and is paid under each rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueward.agents.crowd.offline import OfflineCrowd, check_prior
from trueward.agents.crowd.reading import Batch
from trueward.agents.crowd.results import Leaderboard
from trueward.agents.crowd.settings import CrowdSettings
from trueward.agents.reports.events import DEFAULT_PROJECT, REPORTS, Report

Answers = NDArray[np.bool_]
Pay = dict[str, dict[str, dict[str, float | None]]]
"""The mean score by crowd, rule and strategy. None where the rule gives no number."""

_PEERS, _PEERS_PER_TASK = 60, 6
_WORDS = {False: "false", True: "true"}


@dataclass
class World:
    """Tasks with known answers, and the ways in which simulated workers answer them."""

    truth: Answers
    cheap_signal: Answers
    """Something that everyone sees without effort, such as a text's length."""
    error: float
    random: np.random.Generator

    def effort(self) -> Answers:
        return self.truth ^ self.coin(self.error)

    def coin(self, chance: float) -> Answers:
        return self.random.random(len(self.truth)) < chance


Strategy = Callable[[World], Answers]

STRATEGIES: dict[str, Strategy] = {
    "honest": World.effort,
    "lazy": lambda world: world.coin(0.5),
    "always the same": lambda world: np.zeros_like(world.truth),
    "inverting": lambda world: ~world.effort(),
    "colluding": lambda world: world.cheap_signal,
}


def _partly(strategy: str, share: float) -> Strategy:
    return lambda world: np.where(world.coin(share), STRATEGIES[strategy](world), world.effort())


# The peers' strategy, and whether the cheap signal is recorded as each task's group.
CROWDS: dict[str, tuple[Strategy, bool]] = {
    "honest": (World.effort, False),
    "noisy": (_partly("lazy", 0.4), False),
    "inverting": (STRATEGIES["inverting"], False),
    "colluding": (_partly("colluding", 0.3), False),
    "colluding, signal recorded": (_partly("colluding", 0.3), True),
}
RULES = {
    "surrogate": "one-over-prior",
    "output agreement": "output-agreement",
    "correlated agreement": "correlated-agreement",
}


def make_world(tasks: int, prior: float, error: float, seed: int) -> World:
    random = np.random.default_rng(seed)
    truth = random.random(tasks) < prior
    return World(truth, random.random(tasks) < np.where(truth, 0.55, 0.35), error, random)


def run_contest(tasks: int, prior: float, error: float, seed: int) -> Pay:
    world = make_world(tasks, prior, error, seed)
    pay: Pay = {}
    for crowd, (strategy, is_recorded) in CROWDS.items():
        chosen = world.random.random((tasks, _PEERS)).argsort(axis=1)[:, :_PEERS_PER_TASK]
        groups = world.cheap_signal.tolist() if is_recorded else [None] * tasks
        peers = [
            r for column in chosen.T for r in _reports(column.tolist(), strategy(world), groups)
        ]
        pay[crowd] = {rule: {} for rule in RULES}
        # Each player meets the peers alone, or the players would be each other's peers.
        for name, played in STRATEGIES.items():
            reports = peers + _reports([name] * tasks, played(world), groups)
            for shown, score in zip(RULES, _scores(name, reports, prior), strict=True):
                pay[crowd][shown][name] = score
    return pay


def _scores(worker: str, reports: list[Report], prior: float) -> Iterator[float | None]:
    """A worker's mean score under each rule."""
    crowd = OfflineCrowd(CrowdSettings(prior=prior, trust_prior=True))
    crowd.add(REPORTS, Batch([DEFAULT_PROJECT] * len(reports), reports, {}))
    project = crowd.finish(DEFAULT_PROJECT).project
    check_prior(DEFAULT_PROJECT, project)
    for rule in RULES.values():
        project.configure(project.settings.model_copy(update={"rule": rule}))
        leaderboard = Leaderboard(DEFAULT_PROJECT, project)
        yield leaderboard.rows(np.array([leaderboard.numbers[worker]]))[0].score


def _reports(workers: list[Any], answers: Answers, groups: list[Any]) -> list[Report]:
    return [
        Report(str(task), str(worker), 0.0, _WORDS[answer], group=_WORDS.get(group))
        for task, (worker, answer, group) in enumerate(
            zip(workers, answers.tolist(), groups, strict=True)
        )
    ]
