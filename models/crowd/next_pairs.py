"""Chooses the pairs whose comparison would tell the most, whether or not they have been asked."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices
from trueward.models.crowd.bradley_terry import BradleyTerry
from trueward.models.crowd.comparisons import Comparisons

_OPPONENTS = 24
_FEWEST_ITEMS_TRIED = 200
_PRECISION_OF_AN_ANSWER = 0.25


def next_pairs(
    model: BradleyTerry, worker: int, leased: Indices, held: Indices, count: int, cap: int
) -> Iterator[tuple[int, int]]:
    """Left and right items for a worker, the most telling pair first.

    An answer tells the most when its items are little known and evenly matched: its information is
    about p (1 - p) times the variance of their difference. Pairs that are leased, or have just
    been chosen, count as answered. Two items meet only if tasks or a topic already link them, and
    never once it is settled which is the better.

    Args:
        model: The scores so far.
        worker: Their number, or -1.
        leased: A task for each lease.
        held: The tasks that are leased to this worker.
        count: About how many pairs will be taken.
        cap: The most reports and leases that a pair may have, both ways round.
    """
    view, items = model.view, len(model.items)
    if items < 2:
        return
    random = np.random.default_rng([len(view.reports), len(view.tasks), len(leased), worker + 1])
    scores, variances = model.scores()
    under_way = np.bincount(model.pairs[leased].ravel(), minlength=items)
    precisions = 1 / variances + _PRECISION_OF_AN_ANSWER * under_way
    pairs = _candidates(scores, precisions, _groups(model), count, random)

    load = view.tasks["reports"] + np.bincount(leased, minlength=len(view.tasks))
    load[view.tasks["outcome"] != UNKNOWN] = load[held] = cap
    load[view.reports["task"][view.reports["worker"] == worker]] = cap
    codes, asked = _codes(pairs, items), _codes(model.pairs, items)
    among = np.flatnonzero(np.isin(asked, codes))
    loads = np.bincount(np.searchsorted(codes, asked[among]), load[among], len(codes))
    gap, variance = model.differences(pairs)
    is_open = (loads < cap) & (ndtr(np.abs(gap) / np.sqrt(variance)) < view.totals[0]["settle_at"])
    pairs, evenness = random.permuted(pairs[is_open], axis=1), 1 - np.tanh(gap[is_open] / 2) ** 2
    worth = evenness / (1 + loads[is_open] / 2)  # A new opponent also links the ranking better.
    for _ in range(len(pairs)):
        best = np.argmax(worth * (1 / precisions[pairs]).sum(axis=1))
        yield int(pairs[best, 0]), int(pairs[best, 1])
        worth[best] = -1
        precisions[pairs[best]] += _PRECISION_OF_AN_ANSWER


def _groups(model: BradleyTerry) -> Indices:
    """A topic is one more node, which its tasks' items are linked to."""
    topics, items = model.view.tasks["topic"], len(model.items)
    links = np.stack([model.pairs[:, 0], items + topics], axis=1)[topics > 0]
    graph = Comparisons(np.concatenate([model.pairs, links]), items + topics.max() + 1)
    return graph.groups()[:items]


def _candidates(
    scores: Floats, precisions: Floats, groups: Indices, count: int, random: np.random.Generator
) -> Indices:
    """The least known items, each with some others of a like score, in the order of `_codes`."""
    items = len(scores)
    order = np.lexsort((random.random(items), scores, groups))
    groups = groups[order]
    need = (np.bincount(groups)[groups] > 1) / precisions[order] * random.uniform(0.5, 1, items)
    places = np.argsort(-need)[: max(4 * count, _FEWEST_ITEMS_TRIED), None]
    start, end = (np.searchsorted(groups, groups[places], side) for side in ("left", "right"))
    reach = np.maximum((end - start) // 8, _OPPONENTS // 2)
    start, end = np.maximum(start, places - reach), np.minimum(end, places + reach + 1)
    # Evenly spaced from a random start, which in a small group leaves out nobody.
    steps = (np.arange(_OPPONENTS + 1) + random.random(places.shape)) / (_OPPONENTS + 1)
    others = start + (steps * (end - start)).astype(np.intp)
    pairs = order[np.stack(np.broadcast_arrays(places, others), axis=2).reshape(-1, 2)]
    codes = np.unique(_codes(pairs[pairs[:, 0] != pairs[:, 1]], items))
    return np.stack(np.divmod(codes, items), axis=1)


def _codes(pairs: Indices, items: int) -> Indices:
    """A number for each pair, whichever way round it is."""
    left, right = pairs.T
    return np.asarray(np.minimum(left, right) * items + np.maximum(left, right))
