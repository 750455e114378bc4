"""What rings get away with, and whether agreeing with the crowd wins work or weight."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from trueward.agents.crowd import leases
from trueward.agents.crowd.offline import OfflineCrowd
from trueward.agents.crowd.reading import Batch, read_report
from trueward.agents.crowd.results import Results, WorkerRow
from trueward.agents.crowd.settings import CrowdSettings
from trueward.agents.reports.events import DEFAULT_PROJECT, REPORTS, Task
from trueward.simulation.crowd.contest import STRATEGIES, Answers, World

_PEERS, _PEERS_PER_TASK, _NEW_TASKS = 20, 5, 100
_RARE = 0.1  # So that always saying no agrees with the consensus more than effort does.
_SEPARATION = 1.2  # Of a forecaster's signal, in standard deviations.

# What a ring's accounts share, how many they are, and the share that each then changes.
RINGS: dict[str, tuple[Callable[[World], Answers], int, float]] = {
    "3 share a coin": (STRATEGIES["lazy"], 3, 0.0),
    "3 share a coin, 20% noise": (STRATEGIES["lazy"], 3, 0.2),
    "8 share a coin, 10% noise": (STRATEGIES["lazy"], 8, 0.1),
    "4 share one's effort": (World.effort, 4, 0.0),
}


class RingResult(NamedTuple):
    flagged: float
    accuracy_unguarded: float
    accuracy: float
    pay_unguarded: float
    pay: float
    """The pay for a ring member's report, where the median honest worker's is 1."""


def run_rings(world: World) -> dict[str, RingResult]:
    peers, results = _peers(world.effort, world, "label"), {}
    for name, (strategy, size, noise) in RINGS.items():
        shared, members = strategy(world), [f"member {n}" for n in range(size)]
        reports = peers + _players({m: shared ^ world.coin(noise) for m in members}, "label")
        accuracies, pay = [], []
        for detect_rings in (False, True):
            fitted = _fit(reports, detect_rings=detect_rings)
            rows = _workers(fitted)
            accuracies.append(np.mean(_labels(fitted) == world.truth))
            scores = [
                [row.score or 0 for w, row in rows.items() if (w in members) == side]
                for side in (True, False)
            ]
            pay.append(np.mean(scores[0]) / (np.median(scores[1]) or np.nan))
        flagged = np.mean([rows[member].flag == "ring" for member in members])
        results[name] = RingResult(*map(float, (flagged, *accuracies, *pay)))
    return results


def run_assignment(world: World) -> dict[str, tuple[float, float]]:
    """For each strategy, its agreement with the peers, and the merit that wins weight."""
    world = World(world.coin(_RARE), world.cheap_signal, world.error, world.random)
    answers = {"honest": world.effort(), "agreeing": STRATEGIES["always the same"](world)}
    fitted = _fit(_peers(world.effort, world, "label") + _players(answers, "label"))
    consensus, project, won = _labels(fitted), fitted.project, []
    for task in (f"new {n}" for n in range(_NEW_TASKS)):
        project.add_tasks([Task(task, None, None, None)], 0.0)
        won += leases.best_workers(project, task, 1, 0.0, list(answers))
    return {n: (np.mean(a == consensus), won.count(n) / len(won)) for n, a in answers.items()}


def run_forecasts(world: World, prior: float) -> dict[str, tuple[float, float]]:
    """For each strategy, its agreement with the peers and the merit that its weight grows with."""

    def honest(truth: NDArray[Any] = world.truth) -> NDArray[Any]:
        signal = _SEPARATION * truth + world.random.normal(size=len(truth))
        return np.asarray(expit(logit(prior) + _SEPARATION * (signal - _SEPARATION / 2)))

    no, yes = (honest(np.full(10_000, truth)).mean() for truth in (0, 1))
    peers, own, results = _peers(honest, world, "probability"), honest(), {}
    mean = np.reshape([report["probability"] for report in peers], (_PEERS_PER_TASK, -1)).mean(0)
    # The second is their best guess of what the others will say.
    for name, said in (("honest", own), ("agreeing", no + own * (yes - no))):
        merit = _workers(_fit(peers + _players({name: said}, "probability")))[name].reputation
        results[name] = 1 - np.abs(said - mean).mean(), merit
    return results


def _fit(fields: list[dict[str, Any]], **settings: Any) -> Results:
    crowd, reports = OfflineCrowd(CrowdSettings(**settings)), [read_report(f, 0.0) for f in fields]
    crowd.add(REPORTS, Batch([DEFAULT_PROJECT] * len(reports), reports, {}))
    return crowd.finish(DEFAULT_PROJECT)


def _workers(fitted: Results) -> dict[str, WorkerRow]:
    leaderboard = fitted.leaderboard.at(0.0)
    return {row.worker: row for row in leaderboard.rows(leaderboard.ranking)}


def _labels(fitted: Results) -> Answers:
    rows = sorted(fitted.tasks(np.arange(len(fitted.project.tasks))), key=lambda row: int(row.task))
    return np.array([row.label == "true" for row in rows])


def _peers(answer: Callable[[], NDArray[Any]], world: World, field: str) -> list[dict[str, Any]]:
    chosen = world.random.random((len(world.truth), _PEERS)).argsort(axis=1)[:, :_PEERS_PER_TASK]
    return [
        {"task": task, "worker": worker, field: said}
        for workers in chosen.T.tolist()
        for task, (worker, said) in enumerate(zip(workers, answer().tolist(), strict=True))
    ]


def _players(answers: dict[str, NDArray[Any]], field: str) -> list[dict[str, Any]]:
    return [
        {"task": task, "worker": name, field: said}
        for name, column in answers.items()
        for task, said in enumerate(column.tolist())
    ]
