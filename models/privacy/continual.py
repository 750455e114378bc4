"""Running sums under continual observation, and the choices that are made from them."""

import math
from dataclasses import dataclass

import numpy as np

from trueward.models.privacy.costs import Cost, Floats
from trueward.models.privacy.noise import Noise, Perturbation, Sensitivity

_FINE = 2.0**40


@dataclass
class Blocks:
    """The sums of the dyadic blocks that make up the steps so far, the longest first."""

    steps: int
    exact: list[list[float]]
    noisy: list[list[float]]


class Tree:
    """The binary tree mechanism: a running sum that is released after every step.

    Each dyadic block of steps gets noise once, and the sum of t steps adds up popcount(t) blocks. A
    step lies in L = floor(log2 horizon) + 1 blocks. So for a sensitivity D, a block's noise is
    Laplace(L D / epsilon), or Gaussian with deviation sqrt(L) D / mu.

    Parameters
    ----------
    horizon
        The most steps that there will be.
    sensitivity
        That of the sums of any blocks that do not overlap, taken together.
    cost
        The cost of the whole series.

    Examples
    --------
    >>> from trueward.models.privacy.simulation import SimulatedNoise
    >>> noise = SimulatedNoise(np.random.default_rng(0))
    >>> tree, blocks = Tree(8, Sensitivity(size=1, l1=1), Cost(1.0)), Blocks(0, [], [])
    >>> [round(tree.step(blocks, np.array([100.0]), noise)[0]) for _ in range(4)]
    [99, 200, 296, 400]

    References
    ----------
    Dwork, Naor, Pitassi and Rothblum (2010). Differential privacy under continual observation.
    STOC.
    """

    def __init__(self, horizon: int, sensitivity: Sensitivity, cost: Cost) -> None:
        self._horizon, self._levels = horizon, horizon.bit_length()
        size, l1, l2 = sensitivity
        whole = Sensitivity(2 * horizon * size, l1 * self._levels, l2 * math.sqrt(self._levels))
        self._added = Perturbation.calibrated(whole, cost)

    def step(self, blocks: Blocks, values: Floats, noise: Noise) -> Floats:
        """Take one step's values into the blocks, and return the noisy running sums."""
        if blocks.steps >= self._horizon:
            raise ValueError("the horizon has been reached")
        blocks.steps += 1
        kept = blocks.steps.bit_count() - 1
        block = np.sum([*blocks.exact[kept:], values.tolist()], axis=0)
        blocks.exact[kept:] = [block.tolist()]
        blocks.noisy[kept:] = [self._added.add(block, noise).tolist()]
        return np.asarray(np.sum(blocks.noisy, axis=0))

    def deviation(self, steps: int | None = None) -> float:
        """The noise's standard deviation after so many steps, or at its largest."""
        return self._added.deviation * math.sqrt(steps.bit_count() if steps else self._levels)


def regularised_leader(totals: Floats, rounds: int) -> Floats:
    """Follow the regularised leader: weights softmax(sqrt(2 ln n / rounds) totals) for n experts.

    Parameters
    ----------
    totals
        Each expert's noisy total gain. A round's gain is from -1 to 1.
    rounds
        The number of rounds that the rate is tuned for.

    Examples
    --------
    >>> regularised_leader(np.array([10.0, 0.0]), rounds=100).round(2).tolist()
    [0.76, 0.24]

    References
    ----------
    Agarwal and Singh (2017). The price of differential privacy for online learning. ICML.
    """
    weights = np.exp(math.sqrt(2 * math.log(len(totals)) / rounds) * (totals - totals.max()))
    return np.asarray(weights / weights.sum())


def perturbed_leader(totals: Floats, rounds: int, deviation: float, noise: Noise) -> Floats:
    """Follow the perturbed leader: all weight on the best expert, after Gaussian noise.

    The noise tops the totals' own up to a standard deviation of sqrt(rounds).

    Parameters
    ----------
    totals, rounds
        As for `regularised_leader`.
    deviation
        The standard deviation of the noise that the totals already have.
    noise
        The source of randomness.

    Examples
    --------
    >>> from trueward.models.privacy.simulation import SimulatedNoise
    >>> noise = SimulatedNoise(np.random.default_rng(0))
    >>> perturbed_leader(np.array([0.0, 80.0]), rounds=100, deviation=5, noise=noise).tolist()
    [0.0, 1.0]

    References
    ----------
    Kalai and Vempala (2005). Efficient algorithms for online decision problems. JCSS, 71(3).
    """
    more = math.sqrt(max(rounds - deviation**2, 0))
    leader = np.argmax(totals + more * noise.gaussian(_FINE, len(totals)) / _FINE)
    return np.where(np.arange(len(totals)) == leader, 1.0, 0.0)


def optimistic_means(credits: Floats, counts: Floats, deviation: float) -> tuple[Floats, Floats]:
    """Means from 0 to 1, and upper confidence bounds that allow for the noise in both sums."""
    counts = counts.clip(0)
    means = ((credits + 0.5) / (counts + 1)).clip(0, 1)
    reach = math.sqrt(math.log(counts.sum() + 2) / 2)
    return means, means + reach * np.sqrt(counts + 1 + 8 * deviation**2) / (counts + 1)
