"""Lower bounds on epsilon, from an attack that looks for a row's fingerprint in a release.

A trial makes up rows and releases them once. It then scores a member, and an outsider who could
have stood in the member's place.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from trueward.models.privacy.costs import Floats
from trueward.models.privacy.noise import Noise

CONFIDENCE = 0.999
_THRESHOLDS = 100

Trial = Callable[[np.random.Generator, Noise], tuple[float, float]]


class Finding(NamedTuple):
    epsilon_at_least: float
    members_caught: int
    outsiders_accused: int


@dataclass(frozen=True)
class Weakened:
    """A deliberate fault: a hundredth of the noise that is asked for."""

    noise: Noise

    def laplace(self, scale: float, size: int) -> NDArray[np.int64]:
        return self.noise.laplace(scale, size) // 100

    def gaussian(self, scale: float, size: int) -> NDArray[np.int64]:
        return self.noise.gaussian(scale, size) // 100

    def uniform(self, size: int) -> Floats:
        return self.noise.uniform(size)


def epsilon_bound(caught: int, accused: int, trials: int, delta: float, confidence: float) -> float:
    """A lower bound on epsilon, from the results of a membership inference attack.

    With Clopper-Pearson limits on the attack's true and false positive rates,

        epsilon >= ln((lowest true rate - delta) / highest false rate)

    An audit can refute a claimed epsilon, but never prove one.

    Parameters
    ----------
    caught, accused
        How many members, and how many outsiders, the attack took for members.
    trials
        How many of each it judged.
    delta
        The delta that the mechanism claims.
    confidence
        The chance that the bound holds.

    Examples
    --------
    >>> round(epsilon_bound(caught=500, accused=10, trials=1000, delta=1e-5, confidence=0.95), 2)
    3.24

    References
    ----------
    Jagielski, Ullman and Oprea (2020). Auditing differentially private machine learning: how
    private is private SGD? NeurIPS.
    """
    if not caught or accused == trials:
        return 0.0
    tail = (1 - confidence) / 2
    true_rate = betaincinv(caught, trials - caught + 1, tail)
    false_rate = betaincinv(accused + 1, trials - accused, 1 - tail)
    return math.log(max((true_rate - delta) / false_rate, 1))


def attack(
    trial: Trial, trials: int, delta: float, random: np.random.Generator, noise: Noise
) -> Finding:
    """Run a membership inference attack that compares each trial's scores with a threshold.

    The threshold is chosen on trials of its own, so that the bound stays valid.
    """

    def judge(scores: Floats, threshold: float) -> Finding:
        caught, accused = (scores >= threshold).sum(0).tolist()
        bound = epsilon_bound(caught, accused, len(scores), delta, CONFIDENCE)
        return Finding(bound, caught, accused)

    practice, scores = (
        np.array([trial(random, noise) for _ in range(count)]) for count in (trials // 2, trials)
    )
    candidates = np.quantile(practice, np.linspace(0.5, 1, _THRESHOLDS))
    return judge(scores, max(candidates, key=lambda t: judge(practice, t).epsilon_at_least))


def fingerprints(matrix: Floats, rows: Floats) -> Floats:
    """The fingerprinting score of each row: how much an estimated covariance leans towards it.

    For standard normal rows z, it is (z' E z - trace E) / 2, where E = matrix - I. Its mean is 0
    for a row that the estimate did not use.

    Parameters
    ----------
    matrix
        The released covariance.
    rows
        The rows to score.

    Examples
    --------
    >>> fingerprints(np.diag([2.0, 1.0]), np.array([[3.0, 0.0], [0.0, 3.0]])).tolist()
    [4.0, -0.5]

    References
    ----------
    Portella and Harvey (2024). Lower bounds for private estimation of Gaussian covariance matrices
    under all reasonable parameter regimes.
    """
    error = matrix - np.eye(len(matrix))
    return np.asarray((((rows @ error) * rows).sum(1) - np.trace(error)) / 2)


def on_covariance(release: Callable[[Floats, Noise], Floats], rows: int, dimensions: int) -> Trial:
    """A trial against a release of the covariance of standard normal rows."""

    def trial(random: np.random.Generator, noise: Noise) -> tuple[float, float]:
        data = random.normal(size=(rows + 1, dimensions))
        matrix = release(data[1:], noise)
        spread = np.linalg.norm(matrix - np.eye(dimensions)) / math.sqrt(2)
        outsider, member = fingerprints(matrix, data[:2]) / spread
        return member, outsider

    return trial


def on_sign(release: Callable[[float, Noise], float]) -> Trial:
    """A trial against one number, which has room for a fingerprint of one bit.

    `release` puts a row of that sign among neutral ones. The outsider has the other sign.
    """

    def trial(random: np.random.Generator, noise: Noise) -> tuple[float, float]:
        sign = 2.0 * random.integers(2) - 1
        score = sign * release(sign, noise)
        return score, -score

    return trial
