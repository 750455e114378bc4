"""Finds rings: accounts that copy each other, or share answers that owe nothing to the task.

Pairs of workers suggest groups, `tetrad` tests each against the workers outside it, and outcomes
have the last word. The cost is bounded by the size of the sample, whatever the project's.

References:
    X. L. Dong, L. Berti-Equille and D. Srivastava. Integrating conflicting data: the role of
    source dependence. VLDB 2009.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from trueward.models.crowd.arrays import UNKNOWN, Arrays, Floats, Indices, Records, places_in_order
from trueward.models.crowd.overlaps import (
    FEWEST_SHARED,
    Agreement,
    Overlaps,
    Sample,
    components,
    find_overlaps,
    means,
    pairs_within,
    shuffled_within,
)
from trueward.models.crowd.sampling import sample_of
from trueward.models.crowd.tetrad import MEMBERS_ON_A_TASK, Evidence, weigh

Credit = Callable[[Indices], tuple[Floats, Floats]]

FIELDS = ["weight", "ring", "ring_tasks", "ring_agreement", "ring_expected"]
"""Those of a worker that tell of their ring."""

# Shares of the expected disagreement that must be missing. Two honest people with a habit in
# common reach a half, but three seldom share one.
_COPIED_BY_TWO, _COPIED_BY_MORE, _COPIED_PLAINLY = 0.55, 0.2, 0.75
_COPIED_PER_SKILL = 0.5  # Experts also share what the crowd misses, in step with their skill.
_COPIED_BY_TWO_GOOD = 0.7  # Who agree with outsiders as well as these do with each other.
_Z_OF_A_RING, _Z_OF_EXCESS, _Z_OF_A_SUSPICION, _Z_OF_GOLD = 4.5, 3.0, 2.5, 2.0
_Z_OF_SKILL = 2.5
_EXACT, _CLOSE = 0.995, 0.7  # Of kappa. Between them, closeness is as likely to be skill.
_FEWEST_OUTSIDERS, _FEWEST_GOLD = 4, 8
_LINKS = 0.99, 0.9, 0.7, 0.5, 0.35, 0.25  # Of kappa.
_REPORTS_TO_SUSPECT, _REPORTS_TO_TEST, _REPORTS_IN_A_TEST = 48, 1000, 12_000
_OVERHEAD_IN_REPORTS, _REPORTS_PER_GROUP = 2000, 400
_ROUNDS, _CORE = 3, 4


def find_rings(
    view: Arrays, agreement: Agreement, credit: Credit, size: int, *, afresh: bool
) -> None:
    """Set the workers' ring fields. `afresh` tests the known rings again, and else they stand."""
    workers = view.workers
    known = members_by_ring(workers["ring"])
    is_active = workers["reports"] >= FEWEST_SHARED
    if is_active.sum() < 2:
        forget(workers)
        return
    each = np.maximum(size / 2 / len(view.reports) * workers["reports"], _REPORTS_TO_SUSPECT)
    overlaps = find_overlaps(Sample.of(view, is_active * each, size), agreement, 4 * size)
    groups = [*(known if afresh else ()), *(_suspects(overlaps) if overlaps else ())]
    if afresh:
        forget(workers)
    groups = list({group.tobytes(): group for group in groups}.values())
    groups = groups[: size // _REPORTS_PER_GROUP + len(known)]
    if groups:
        _Inquiry(view, agreement, credit, groups, size).run()
    if workers["ring"].any():
        _set_weights(view)


def forget(workers: Records) -> None:
    workers[FIELDS] = 1, 0, 0, 0, 0


def members_by_ring(rings: Indices) -> list[Indices]:
    members = np.flatnonzero(rings)
    members = members[np.argsort(rings[members], kind="stable")]
    return np.split(members, np.flatnonzero(np.diff(rings[members])) + 1) if len(members) else []


def later_copies(view: Arrays) -> Indices:
    """The reports of rings, but for the first that each ring made on each task. Ties go by row."""
    own, keys = _reports_of_rings(view)
    order = np.lexsort((places_in_order(view.reports)[own], view.reports["arrived"][own], keys))
    return np.asarray(own[order][np.diff(keys[order], prepend=-1) == 0])


def unskilled(view: Arrays, gains: Floats) -> NDArray[np.bool_]:
    """By report: whether its ring's gains over knowing nothing, where not NaN, could be luck."""
    ring, is_scored = view.workers["ring"][view.reports["worker"]], ~np.isnan(gains)
    owner, gains, size = ring[is_scored], gains[is_scored], ring.max(initial=0) + 1
    mean, count = means(owner, gains, size), np.bincount(owner, minlength=size)
    spread = np.sqrt(means(owner, (gains - mean[owner]) ** 2, size))
    return np.asarray((ring > 0) & (mean * np.sqrt(count) <= _Z_OF_SKILL * spread)[ring])


def _reports_of_rings(view: Arrays) -> tuple[Indices, Indices]:
    """Their positions, and a number for each that stands for its ring and task."""
    rings = view.workers["ring"]
    worker = view.reports["worker"][: None if rings.any() else 0]
    own = np.flatnonzero(rings[worker])
    return own, rings[worker[own]] * len(view.tasks) + view.reports["task"][own]


def _set_weights(view: Arrays) -> None:
    """One over the number of their ring's reports that a member's tasks have, on average."""
    own, keys = _reports_of_rings(view)
    _, place, together = np.unique(keys, return_inverse=True, return_counts=True)
    members, member = np.unique(view.reports["worker"][own], return_inverse=True)
    view.workers["weight"][members] = 1 / means(member, together[place]).round(1)


def _suspects(pairs: Overlaps) -> Iterator[Indices]:
    """Groups worth a test, the likeliest first."""
    excess, error = pairs.kappa - pairs.expected, pairs.shared**-0.5
    room, found = (1 - pairs.expected).clip(0.01), []
    luckiest = np.sqrt(2 * np.log(len(excess))) - 0.5  # About the largest z that chance gives.
    is_odd = excess > max(_Z_OF_A_SUSPICION, luckiest) * error * np.sqrt(room)
    links = [is_odd & (excess > share * room) for share in (_COPIED_BY_TWO, _COPIED_BY_MORE)]
    # A large ring is most of its own pairs' "others", so closeness alone must suggest it too.
    links += [pairs.kappa > np.maximum(least, _Z_OF_A_RING * error) for least in _LINKS]
    for number, linked in enumerate(links):
        if not linked.any() or (number > 2 and (linked == links[number - 1]).all()):
            continue
        group = components(pairs.first[linked], pairs.second[linked], pairs.second.max() + 1)
        one, other, sizes = group[pairs.first], group[pairs.second], np.bincount(group)
        within, across = (
            sum(np.bincount(end, weights * pairs.kappa, len(sizes)) for end in (one, other))
            / (1e-9 + sum(np.bincount(end, weights, len(sizes)) for end in (one, other)))
            for weights in (pairs.shared * (one == other), pairs.shared * (one != other))
        )
        stands_out = (number < 2) | (across < within / 3) | (within > _LINKS[1])
        is_suspect = (sizes > 1) & stands_out & ((sizes > 2) | (within > _COPIED_BY_TWO - 0.1))
        doubt = ((across - within) * np.log(sizes))[group]
        found += [
            (doubt[each[0]], each) for each in members_by_ring(is_suspect[group] * (group + 1))
        ]
    return (members for _, members in sorted(found, key=lambda entry: entry[0]))


class _Inquiry:
    """Tests groups, and enters the rings. A round ends when it has read `size` reports in vain."""

    def __init__(
        self, view: Arrays, agreement: Agreement, credit: Credit, groups: list[Indices], size: int
    ) -> None:
        self._view, self._agreement, self._credit = view, agreement, credit
        self._size = self._budget = size
        self._groups, self._ring = groups, view.workers["ring"]
        wanted = np.zeros(len(view.workers))
        wanted[np.concatenate(groups)] = _REPORTS_TO_TEST
        self._sample = Sample.of(view, wanted, 2 * size)

    def run(self) -> None:
        # A ring among the outsiders makes honest workers look odd, so the plainest goes first.
        for _ in range(_ROUNDS):
            self._budget = self._size
            tested = (self._test(group) for group in self._groups if self._budget > 0)
            found = [evidence for evidence in tested if evidence]
            found.sort(key=lambda e: e.support / e.kappa(e.agreement))
            for number, first in enumerate(found):
                if evidence := self._test(first.members) if number else first:
                    self._enter(evidence)
                    self._recruit(evidence)
            if not found:
                return

    def _test(self, members: Indices, without: Indices | None = None) -> Evidence | None:
        """The evidence against those of the members who make a ring that is not yet known."""
        rings = self._ring[members]
        if rings[0] and (rings == rings[0]).all():
            return None
        sample = self._around(members, without)
        while len(members) > 1:
            if (found := weigh(sample, self._agreement, members)) is None:
                self._budget -= len(sample.task) + _OVERHEAD_IN_REPORTS
                return None
            skill = (found.expected - found.chance) / (found.agreement - found.chance).clip(1e-9)
            least = _COPIED_BY_MORE + _COPIED_PER_SKILL * skill.clip(0, 1)
            if len(found.members) == 2:
                ends = _COPIED_BY_TWO, _COPIED_BY_TWO_GOOD
                least = least.clip(np.interp(found.support, (0, found.outsiders_kappa), ends))
            shown = found.copied / least, found.z / _Z_OF_EXCESS, found.z_if_honest / _Z_OF_A_RING
            if (margin := np.min(shown, axis=0)).min() >= 1 and self._is_ring(found, sample):
                return found
            self._budget -= len(sample.task) + _OVERHEAD_IN_REPORTS
            if margin.min() >= 1:
                return None
            # Strangers dilute the rest, so only the least suspect are let off at once.
            members = found.members[
                margin > np.clip(margin.max() / 3, np.quantile(margin, 0.25), 1)
            ]
        return None

    def _around(self, members: Indices, without: Indices | None = None) -> Sample:
        """The reports on tasks that two of them share, without those of other rings."""
        task, worker = self._sample.task, self._sample.worker
        is_member = np.isin(worker, members)
        sizes = np.bincount(task[is_member], minlength=len(self._view.tasks))
        tasks = np.flatnonzero(sizes > 1)
        share = _REPORTS_IN_A_TEST / max(self._view.tasks["reports"][tasks].sum(), 1)
        tasks = tasks[sample_of(len(tasks), max(share * len(tasks), 4 * FEWEST_SHARED))]
        rows = np.flatnonzero(np.isin(task, tasks))
        is_outsider = self._ring == 0
        if without is not None:
            is_outsider[without] = False
        return self._sample.where(rows[is_member[rows] | is_outsider[worker[rows]]])

    def _is_ring(self, found: Evidence, sample: Sample) -> bool:
        """Two groups that each agree only within: which is the ring, and which the crowd?"""
        lead, shared_mistakes, outsiders_least = self._on_gold(found.members, sample)
        is_apart = 5 * found.support < found.kappa(found.agreement)
        # Two sides that are both right would agree. If they do not, this one has spotted the gold.
        has_spotted = is_apart and outsiders_least > found.chance.mean()
        if lead > _Z_OF_GOLD and shared_mistakes < 0.5 and not has_spotted:
            return False
        if lead < -_Z_OF_GOLD and is_apart:
            return True
        if found.outsiders < _FEWEST_OUTSIDERS and np.median(found.copied) < _COPIED_PLAINLY:
            return False
        # Exact copies, or else the smaller, unless the other is nearly as small and much closer.
        # Of two that tie, it is the closer.
        ours, theirs = (
            (size**3 * (1 - (kappa if kappa > _EXACT else min(kappa, _CLOSE))), -kappa)
            for size, kappa in (
                (len(found.members), found.kappa(found.agreement)),
                (found.outsiders, found.outsiders_kappa),
            )
        )
        return ours <= theirs

    def _on_gold(self, members: Indices, sample: Sample) -> tuple[float, float, float]:
        """Their lead over outsiders in standard errors, the correlation of their own mistakes,
        and the least that the outsiders' credit can be.
        """
        gold = sample.where(self._view.tasks["outcome"][sample.task] > UNKNOWN)
        credit, is_member = self._credit(gold.report)[0], np.isin(gold.worker, members)
        tasks = np.intersect1d(gold.task[is_member], gold.task[~is_member])
        if len(tasks) < _FEWEST_GOLD:
            return 0.0, 0.0, 0.0
        ours, theirs = (means(gold.task[s], credit[s])[tasks] for s in (is_member, ~is_member))
        lead = (ours - theirs).mean() * len(tasks) ** 0.5 / ((ours - theirs).std() + 1e-9)
        surprise = credit[is_member] - credit[is_member].mean()
        left, right = pairs_within(gold.task[is_member], _REPORTS_IN_A_TEST)
        # One shared mistake is not yet a habit.
        spread = len(left) * (surprise.var() + 4 * credit.var() / len(tasks)) + 1e-12
        least = theirs.mean() - _Z_OF_EXCESS * theirs.std() / len(tasks) ** 0.5
        return float(lead), float(surprise[left] @ surprise[right] / spread), float(least)

    def _recruit(self, found: Evidence) -> None:
        """Test those who follow the ring as its members do, whom the first look can miss."""
        report, task, worker = self._around(found.members)
        is_member = np.isin(worker, found.members)
        leader = np.zeros(len(self._view.tasks), np.intp)
        leader[task[is_member]] = report[is_member]
        agreed = self._agreement(report, leader[task])
        chance = self._agreement(report[shuffled_within(worker)], leader[task])
        kappa = means(worker, agreed - chance) / means(worker, 1 - chance).clip(1e-9)
        usual = (found.kappa(found.agreement) + found.kappa(found.expected)) / 2
        follows = (kappa > usual) & (np.bincount(worker) >= FEWEST_SHARED)
        recruits = np.setdiff1d(np.flatnonzero(follows), found.members)
        core = found.members[np.argsort(-found.shared, kind="stable")[:_CORE]]
        for start in range(0, len(recruits), step := MEMBERS_ON_A_TASK - _CORE):
            if more := self._test(np.union1d(core, recruits[start : start + step]), recruits):
                self._enter(more)

    def _enter(self, found: Evidence) -> None:
        workers, rings = self._view.workers, self._ring
        joined = np.union1d(
            found.members, np.flatnonzero(np.isin(rings, rings[found.members]) * rings)
        )
        rings[joined] = joined[0] + 1
        workers["ring_tasks"][found.members] = found.shared
        workers["ring_agreement"][found.members] = found.agreement
        workers["ring_expected"][found.members] = found.expected
