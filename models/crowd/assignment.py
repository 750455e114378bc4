"""Assignment: tasks by how unsure their consensus is, and workers by an upper confidence bound.

Choosing by the bound, as a bandit algorithm does, gives work to those who are good and to those
who have hardly been tried. A worker's record is their surrogate score (Liu and Chen, 2016), so that
what pays best also wins the next task.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.models.crowd.arrays import SETTLED, Arrays, Floats, Indices
from trueward.models.crowd.consensus import Consensus
from trueward.models.crowd.sampling import sample_of
from trueward.models.crowd.task_reports import reports_on
from trueward.models.crowd.votes import as_shares

_SHORTLIST = 256
_REPORTS_COMPARED = 20_000
_REPORTS_OF_A_WORKER, _REPORTS_OF_A_LAPSE = 500, 50
_OVERALL_RECORD_IN_REPORTS = 3.0
_NO_OFFSET = 10.0  # In reports, since a few scores are mostly noise.
_LEAST_LEAD = 0.1
_EXPLORATION = 0.5
_SIMILARITY_POWER = 4  # Of the cosine, so that only close tasks count.


class Offsets(NamedTuple):
    """What turns each report's credit into its score, on the scale of credit.

    Scores are slow to compute, so a report that came after them goes by its credit for a while.
    """

    of_reports: Floats
    """With a last 0, which stands for those that came after."""
    of_workers: Floats
    """Their sums."""

    def at(self, reports: Indices) -> Floats:
        return self.of_reports.take(reports, mode="clip")


def upper_bounds(mean: Floats, count: Floats, total: float) -> Floats:
    """The most that a mean from 0 to 1 may plausibly be."""
    spread = np.maximum(mean * (1 - mean), 0.05) * np.log(total + 2)
    return np.asarray(mean + np.sqrt(_EXPLORATION * spread / (count + 0.5)))


def score_offsets(consensus: Consensus, scores: Floats, blind: float) -> Offsets:
    scored, offsets = np.flatnonzero(~np.isnan(scores)), np.zeros(len(scores) + 1)
    credit, scores = consensus.credit_for(scored)[0], scores[scored]
    if len(scored) and scores.mean() > blind:
        scale = max(credit.mean() - 1 / consensus.width, _LEAST_LEAD) / (scores.mean() - blind)
        workers = consensus.view.reports["worker"][scored]
        trust = 1 / (1 + _NO_OFFSET / np.bincount(workers)[workers])
        offsets[scored] = trust * (credit.mean() + scale * (scores - scores.mean()) - credit)
    return Offsets(offsets, np.bincount(consensus.view.reports["worker"], offsets[:-1]))


def worker_bounds(consensus: Consensus, task: int, busy: Indices, offsets: Offsets) -> Floats:
    """How well each worker might do the task, and last, how well a newcomer might.

    It is minus infinity for those who, or whose rings, have answered it.
    `busy` counts each worker's leases.
    """
    view = consensus.view
    (mean, count), discount = _records(consensus, offsets), view.workers["discount"].copy()
    if view.tasks["topic"][task] or view.features[task].any():
        recent = np.arange(max(0, len(view.reports) - _REPORTS_COMPARED), len(view.reports))
        tasks, places = np.unique(view.reports["task"][recent], return_inverse=True)
        credit, weight = consensus.credit_for(recent)
        weight *= _similarity(view, np.array([task]), tasks)[0, places]
        workers = view.reports["worker"][recent]
        sums = (
            np.bincount(workers, w, len(mean))
            for w in (weight * (credit + offsets.at(recent)), weight)
        )
        mean, count = _localised(mean, count, *sums)
        for worker in np.flatnonzero(discount):  # A lapse on other tasks says little of this one.
            if (own := weight[workers == worker]).any():
                discount[worker] *= min(own[-_REPORTS_OF_A_LAPSE:].mean() / own.mean(), 1)
    mean = mean.clip(0, 1)
    mean -= discount * np.maximum(mean - 1 / consensus.width, 0)
    # Work under way counts as tried, so that an unknown worker is not sent every task at once.
    usual = (mean @ count + 1) / (count.sum() + 2)
    bounds = upper_bounds(np.append(mean, usual), np.append(count + busy, 0), count.sum())
    places, _ = reports_on(view.tasks, view.reports, np.array([task]))
    bounds[:-1][_have_answered(view, view.reports["worker"][places])] = -np.inf
    return bounds


def rank_tasks(
    consensus: Consensus,
    worker: int | None,
    leases: Indices,
    allowed: NDArray[np.bool_],
    count: int,
    offsets: Offsets,
) -> Indices:
    """The tasks on which a worker would do the most good. `leases` is by task."""
    view = consensus.view
    allowed = allowed & (view.tasks["state"] < SETTLED)
    own = np.flatnonzero(view.reports["worker"] == (-1 if worker is None else worker))
    allowed[view.reports["task"][own]] = False
    if worker is not None and (ring := view.workers["ring"][worker]):
        allowed[view.reports["task"][view.workers["ring"][view.reports["worker"]] == ring]] = False
    tasks = np.flatnonzero(allowed)
    doubt = np.where(view.tasks["reports"][tasks], 1 - view.tasks["confidence"][tasks], 1.0)
    need = doubt / (1 + leases[tasks]) ** 2
    shortlist = _greatest(need, max(count, _SHORTLIST))
    tasks, need = tasks[shortlist], need[shortlist]
    if worker is not None and len(own):
        own = own[-_REPORTS_OF_A_WORKER:]
        credit, weight = consensus.credit_for(own)
        credit = credit + offsets.at(own)
        weights = _similarity(view, tasks, view.reports["task"][own]) * weight
        means, counts = _records(consensus, offsets)
        mean, tried = _localised(means[worker], counts[worker], weights @ credit, weights.sum(1))
        edge = np.minimum(upper_bounds(mean, tried, counts.sum()), 1) - 1 / consensus.width
        need = need * edge.clip(0.01) ** 2
    return tasks[np.argsort(-need, kind="stable")[:count]]


def _greatest(values: Floats, count: int) -> Indices:
    """Their positions, the greatest first, and equal ones in order."""
    least = np.partition(values, -count)[-count] if count < len(values) else -np.inf
    places = np.flatnonzero(values >= least)
    return places[np.argsort(-values[places], kind="stable")[:count]]


def _records(consensus: Consensus, offsets: Offsets) -> tuple[Floats, Floats]:
    credit, count = consensus.worker_credit()
    crowd = (credit.sum() + 1) / (count.sum() + 2)
    sums = np.append(offsets.of_workers, np.zeros(len(count) - len(offsets.of_workers)))
    offset = sums / consensus.view.workers["reports"].clip(1)
    return (credit + crowd) / (count + 1) + offset, count


def _have_answered(view: Arrays, workers: Indices) -> NDArray[np.bool_]:
    rings = view.workers["ring"]
    answered = np.isin(rings, rings[workers][rings[workers] > 0])
    answered[workers] = True
    return answered


def _localised(
    mean: Floats, count: Floats, credit: Floats, weight: Floats
) -> tuple[Floats, Floats]:
    """A record on similar tasks, which the overall record fills out."""
    overall = _OVERALL_RECORD_IN_REPORTS
    return (credit + overall * mean) / (weight + overall), weight + np.minimum(count, overall)


def _similarity(view: Arrays, these: Indices, those: Indices) -> Floats:
    """1 for the same topic. For a task with no topic, by the cosine of standardised features."""
    topic = view.tasks["topic"][these, None]
    similarity: Floats = 1.0 * (topic == view.tasks["topic"][those])
    if view.features.size:
        sample = view.features[sample_of(len(view.tasks), 1000)].astype(float)
        centre, scale = sample.mean(axis=0), sample.std(axis=0) + 1e-12
        rows = ((view.features[tasks] - centre) / scale for tasks in (these, those))
        left, right = (np.sign(row) * np.sqrt(as_shares(row**2)) for row in rows)
        similarity = np.where(topic, similarity, (left @ right.T).clip(0) ** _SIMILARITY_POWER)
    return similarity
