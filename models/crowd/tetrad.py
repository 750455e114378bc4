"""The test of whether some workers agree more than their skill explains.

If workers answer independently, given what there is to see in a task, then the covariance of two
workers' answers is the product of their skills. So for members a and b, and outsiders c and d,

    cov(a, b) = cov(a, c) * cov(b, d) / cov(c, d)

which is Spearman's tetrad condition. No consensus enters it, so a ring gains nothing by capturing
one. It holds for experts, who agree with outsiders too, and for a task that misleads everyone. A
covariance here is agreement less the agreement of the same workers' shuffled answers.
"""

from typing import NamedTuple

import numpy as np

from trueward.models.crowd.arrays import Floats, Indices
from trueward.models.crowd.overlaps import (
    FEWEST_SHARED,
    Agreement,
    Sample,
    means,
    pairs_within,
    shuffled_within,
)
from trueward.models.crowd.sampling import generator

MEMBERS_ON_A_TASK, _OUTSIDERS_ON_A_TASK = 16, 10
_SHUFFLES, _PAIRS_SHUFFLED = (3, 12), 40_000  # A small sample can afford more, and needs them.
_Z_OF_A_SIGNAL = 2.5


class Evidence(NamedTuple):
    """Columns by member, from the tasks that they share with another member and two outsiders."""

    members: Indices
    shared: Indices
    agreement: Floats
    chance: Floats
    expected: Floats
    z: Floats
    """`agreement - expected`, in standard errors."""
    z_if_honest: Floats
    """The same, by the variance that they would show as honest workers. Copies show none."""
    outsiders: int
    outsiders_kappa: float
    support: float
    """Their kappa with an outsider, where each account counts once however much it answers."""

    @property
    def copied(self) -> Floats:
        """The share of their expected disagreement that is missing."""
        return np.asarray((self.agreement - self.expected) / (1 - self.expected).clip(1e-9))

    def kappa(self, agreement: Floats) -> float:
        return float(self.shared @ (agreement - self.chance) / (self.shared @ (1 - self.chance)))


def weigh(sample: Sample, agreement: Agreement, members: Indices) -> Evidence | None:
    """None if there are too few outsiders on their tasks, or these seem only to guess."""
    report, task, worker = _compared(sample, members)
    if not len(task) or (tasks := task[-1] + 1) < FEWEST_SHARED:
        return None
    is_member = np.isin(worker, members)
    left, right = pairs_within(task, np.inf)
    streams = range(int(np.clip(_PAIRS_SHUFFLED // len(left), *_SHUFFLES)))
    shuffles = (report[shuffled_within(worker, stream)] for stream in streams)
    chance = np.mean([agreement(other[left], other[right]) for other in shuffles], axis=0)
    agreed = agreement(report[left], report[right])
    within, among = is_member[left], ~is_member[right]
    across, own = ~within & ~among, np.flatnonzero(is_member)
    crowd = means(task[left[among]], (agreed - chance)[among], tasks)
    if crowd.mean() * tasks**0.5 <= _Z_OF_A_SIGNAL * crowd.std() + 1e-9:
        return None

    # By member's report: its covariance with partners, with outsiders, and its partners' with them.
    ends = np.append(left[within], right[within])
    inner, luck = (means(ends, np.tile(v[within], 2))[own] for v in (agreed - chance, chance))
    outer, task = means(right[across], (agreed - chance)[across])[own], task[own]
    partners = np.bincount(task)[task] - 1
    theirs = (np.bincount(task, outer)[task] - outer) / partners

    members, member, shared = np.unique(worker[own], return_inverse=True, return_counts=True)
    ab, by_luck, ac, bd, cd = (means(member, v) for v in (inner, luck, outer, theirs, crowd[task]))
    cd = cd.clip(crowd.mean() / 4)
    expected = by_luck + np.clip(ac * bd / cd, 0, 1 - by_luck)
    influence = inner - (outer * bd[member] + theirs * ac[member]) / cd[member]
    influence += crowd[task] * (ac * bd / cd**2)[member]
    observed = means(member, influence**2) - means(member, influence) ** 2
    gaps = 1 - agreed[across]
    if_honest = (1 - expected) * (gaps @ gaps / (gaps.sum() + 1e-12) - (1 - expected))
    z, z_if_honest = (
        (ab + by_luck - expected) / (np.sqrt(v.clip(0) / shared) + (1 - by_luck) / shared + 1e-9)
        for v in (observed, if_honest * means(member, 1 / partners))
    )
    outsiders, outsider = np.unique(worker[left[across]], return_inverse=True)
    support = means(outsider, (agreed - chance)[across]).mean() / (1 - chance[across].mean() + 1e-9)
    of_members = members, shared, ab + by_luck, by_luck, expected, z, z_if_honest
    return Evidence(*of_members, len(outsiders), crowd.mean() / (1 - chance[among].mean()), support)


def _compared(sample: Sample, members: Indices) -> Sample:
    """Tasks with two members and two outsiders, numbered afresh: some outsiders, then members."""
    is_member, task = (
        np.isin(sample.worker, members),
        np.cumsum(np.diff(sample.task, prepend=-1) > 0),
    )
    is_usable = (np.bincount(task, is_member) > 1) & (np.bincount(task, ~is_member) > 1)
    kept = np.flatnonzero(is_usable[task])
    task = is_usable.cumsum()[task] - 1
    sides = 2 * task[kept] + is_member[kept]
    order = np.argsort(sides + generator().random(len(kept)))
    kept, sides = kept[order], sides[order]
    place = np.arange(len(kept)) - np.searchsorted(sides, sides)
    most = np.where(is_member[kept], MEMBERS_ON_A_TASK, _OUTSIDERS_ON_A_TASK)
    return sample._replace(task=task).where(kept[place < most])
