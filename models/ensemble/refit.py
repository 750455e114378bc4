"""A refit: the trees, and a floor if some fields are cheap to change.

Evidence also fades when fraud merely changes. So faded fields count as gamed only once a floor
without them would have caught clearly more of the latest frauds than the scores that were given.
They then stay so for as long as the sample shows the fade, since a floor that works hides its need.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trueward.models.ensemble.design import Design, Floats
from trueward.models.ensemble.fading import find_faded, is_known_fade
from trueward.models.ensemble.fitting import fit_forest
from trueward.models.ensemble.floor import GAMED, Floor, floored
from trueward.models.ensemble.floor_fitting import fit_floor
from trueward.models.ensemble.forest import Forest
from trueward.models.ensemble.registry import Member
from trueward.models.ensemble.sample import Snapshot
from trueward.models.features import cells

MOST_SEARCHES = 3
"""Without the first fields, others that stood behind them may turn out to have faded too."""
DECLINED_SHARES = np.geomspace(0.002, 0.2, 13)
"""Of honest payments. The model is not told where the threshold is."""
FEWEST_DECLINED = 15
LEAST_GAIN, LEAST_Z = 0.05, 2.25
"""In the share of frauds caught, and in its standard errors."""


def refit(
    snapshot: Snapshot,
    score_keys: Sequence[int],
    members: Sequence[tuple[int, Member]],
    cheap: Sequence[int],
    fixed: Sequence[int],
    known: NDArray[np.uint32],
) -> tuple[Forest, Floor]:
    """`cheap` fields are taken to be gamed, `fixed` ones never, and `known` ones were last time."""
    design = Design.of(snapshot.weighted())
    rest, gamed = design.without(cheap), np.zeros(0, GAMED)
    for _ in range(MOST_SEARCHES):
        faded, start = find_faded(rest, fixed, known)
        fewer = rest.without(faded["key"].tolist())
        if not 0 < len(fewer.keys) < len(rest.keys):
            break
        if not (is_known_fade(faded["key"], faded["z"], known) or _would_catch_more(fewer, start)):
            break
        rest, gamed = fewer, np.append(gamed, faded)
    has_floor = 0 < len(rest.keys) < len(design.keys)
    floor = Floor(fit_floor(rest), gamed) if has_floor else Floor.empty()
    return fit_forest(design, score_keys, members), floor


def _would_catch_more(design: Design, start: int) -> bool:
    """McNemar's test, on rows from `start` that the floor is not fitted to, at any threshold."""
    sample = design.sample
    frauds = np.flatnonzero(sample.labels)
    start = max(start, int(frauds[len(frauds) // 2]))
    tested = start + np.flatnonzero(~np.isnan(sample.margins[start:]))
    labels, weights, given = sample.labels[tested], sample.weights[tested], sample.margins[tested]
    shares = DECLINED_SHARES[DECLINED_SHARES * (labels == 0).sum() >= FEWEST_DECLINED]
    if not len(shares) or sample.labels[:start].all():
        return False
    if not len((earlier := design.first(start)).keys):
        return False
    floor = fit_floor(earlier).score(cells.take(sample.rows, tested)).margins
    then, now = (
        _caught(margins, labels, weights, shares) for margins in (given, floored(floor, given))
    )
    gain, differing = now.sum(axis=0) - then.sum(axis=0), (now != then).sum(axis=0)
    return bool((gain > np.maximum(LEAST_GAIN * len(now), LEAST_Z * np.sqrt(differing))).any())


def _caught(
    margins: Floats, labels: NDArray[np.int8], weights: Floats, shares: Floats
) -> NDArray[np.bool_]:
    """For each fraud, whether it is caught when each share of the honest rows is declined."""
    honest = labels == 0
    bars = np.quantile(margins[honest], 1 - shares, weights=weights[honest], method="inverted_cdf")
    caught: NDArray[np.bool_] = margins[~honest, None] > bars
    return caught
