"""Plays learners against fraudsters, and measures them against the best fixed weights."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logit

from trueward.models.ensemble import AnyLearner, Ensemble
from trueward.models.evaluation import average_precision
from trueward.models.features.rows import Rows
from trueward.models.strategic import LEARNERS, Examples, Loss
from trueward.simulation.fraudsters import LaggedSlopes, LinearCopy
from trueward.simulation.scenario import Behaviour, Scenario
from trueward.simulation.world import FIELDS, Arrivals, Floats, World

BEST_FIXED = "best fixed weights"
CONTESTANTS: tuple[AnyLearner, ...] = ("mixture", *LEARNERS)
BATCH = 100
"""Transactions scored between one round of learning and the next."""
FITTING_SAMPLE = 100_000
FITTING_STEP = 0.01
"""The step of numerical gradients: wide enough to see past single fraudsters giving up."""


@dataclass(frozen=True)
class Result:
    """How one learner did in a contest."""

    name: str
    is_fraud: NDArray[np.bool_]
    log_odds: Floats
    regrets: Floats
    """Each transaction's logistic loss, less what the best fixed weights would have lost on it."""
    weights: Floats
    """The final weights, in log-odds for each standard deviation of honest customers."""

    @property
    def regret(self) -> float:
        """Stackelberg regret, per transaction."""
        return float(self.regrets.mean())

    @property
    def average_precision(self) -> float | None:
        """Average precision over the second half of the transactions."""
        half = len(self.log_odds) // 2
        return average_precision(self.is_fraud[half:], self.log_odds[half:])


def run_contest(
    scenario: Scenario, learners: Iterable[AnyLearner] = CONTESTANTS, loss: Loss = "logistic"
) -> dict[str, Result]:
    """Play each learner against the same people. Returns results by name, `BEST_FIXED` first."""
    world = World(scenario)
    arrivals = world.arrivals(scenario.transactions)
    plays = {BEST_FIXED: play_best_fixed(world, arrivals)}
    for learner in learners:
        plays[learner] = play(Ensemble(learner, loss=loss), world, arrivals)
    least = _losses(plays[BEST_FIXED][0], arrivals)
    return {
        name: Result(
            name, arrivals.is_fraud, log_odds, _losses(log_odds, arrivals) - least, weights
        )
        for name, (log_odds, weights) in plays.items()
    }


def play(model: Ensemble, world: World, arrivals: Arrivals) -> tuple[Floats, Floats]:
    """The log-odds that the model gives each transaction as it learns, and its last weights."""
    behaviour, size = world.scenario.behaviour, len(arrivals.is_fraud)
    lagged, copy = LaggedSlopes(), LinearCopy()
    unlabelled: deque[tuple[Examples, NDArray[np.float16]]] = deque()
    log_odds = np.zeros(size)
    for start in range(0, size, BATCH):
        batch = slice(start, min(start + BATCH, size))
        people = arrivals.select(batch)
        fraud, seeds = people.is_fraud, np.arange(batch.start, batch.stop, dtype=np.uint64)

        # Scoring changes nothing, so scoring the true features shows what each person faces.
        faced, _ = model.score(Rows.of_numbers(FIELDS, world.in_units(people.features)), seeds)
        slopes = faced.slopes.reshape(people.features.shape) * world.units
        match behaviour:
            case Behaviour.LAG:
                sent = world.sent(people, lagged.slopes)
                lagged.update(slopes)
            case Behaviour.COPY:
                sent = world.sent(people, copy.slopes)
            case Behaviour.THRESHOLD:
                sent = world.sent(people, slopes, logit(faced.probabilities))
            case _:
                sent = world.sent(people, slopes)

        rows = Rows.of_numbers(FIELDS, world.in_units(sent))
        scored, members = model.score(rows, seeds)
        log_odds[batch] = logit(scored.probabilities)
        if behaviour is Behaviour.COPY:
            copy.update(sent[fraud], scored.probabilities[fraud])

        labels, previous = fraud.astype(np.int8), np.full(rows.size, -1, np.int8)
        examples = Examples(rows, scored.slopes, scored.margins, seeds, labels, previous)
        unlabelled.append((examples, members))
        if len(unlabelled) > world.scenario.label_delay / BATCH:
            model.fit(*unlabelled.popleft())
    return log_odds, slopes.mean(axis=0)


def play_best_fixed(world: World, arrivals: Arrivals) -> tuple[Floats, Floats]:
    """Like `play`, for the fixed weights that lose least once fraudsters have responded to them.

    Fraudsters who lag or copy come to know fixed weights exactly. The loss is convex in the
    weights, except against those who stop at the threshold, where this finds a local minimum.
    """

    def log_odds(parameters: Floats, people: Arrivals) -> Floats:
        intercept, weights = float(parameters[0]), parameters[1:]
        unmoved: Floats = people.features @ weights + intercept
        if not people.is_fraud.any():
            return unmoved
        stops = world.scenario.behaviour is Behaviour.THRESHOLD
        sent = world.sent(people, weights, unmoved if stops else None)
        moved: Floats = sent @ weights + intercept
        return moved

    sample = arrivals.select(slice(None, None, max(len(arrivals.is_fraud) // FITTING_SAMPLE, 1)))
    classes = sample.select(sample.is_fraud), sample.select(~sample.is_fraud)

    def mean_loss(parameters: Floats) -> float:
        total = sum(_losses(log_odds(parameters, people), people).sum() for people in classes)
        return float(total / len(sample.is_fraud))

    def gradient(parameters: Floats) -> Floats:
        steps = FITTING_STEP * np.eye(len(parameters))
        rises = [mean_loss(parameters + step) - mean_loss(parameters - step) for step in steps]
        return np.array([rise / (2 * FITTING_STEP) for rise in rises], np.float64)

    start = np.append(logit(world.scenario.fraud_share), np.full(len(FIELDS), 0.2))
    best = minimize(mean_loss, start, jac=gradient, method="L-BFGS-B", options={"ftol": 1e-6}).x
    return log_odds(best, arrivals), best[1:]


def _losses(log_odds: Floats, people: Arrivals) -> Floats:
    losses: Floats = np.logaddexp(0, np.where(people.is_fraud, -log_odds, log_odds))
    return losses
