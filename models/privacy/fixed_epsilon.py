"""The most accurate model at a given epsilon."""

import math

import numpy as np

from trueward.models.privacy.costs import Cost, Floats, Infeasible
from trueward.models.privacy.noise import SLACK, Noise, Perturbation, Sensitivity
from trueward.models.privacy.regression import Logistic, Ridge

_COVER_SHARE = 0.005
_CURVATURE_SHARE = 0.05
_MOST_CURVATURE = 0.25
_FINE = 2.0**44


class TiltedLogistic:
    """Logistic regression by objective perturbation: a random linear term joins the loss.

        w = argmin  mean ln(1 + exp(-y w'x)) + penalty w'w / 2 + b'w / n

    The density of b falls exponentially with the norm whose unit ball holds the rows. The proof is
    for real numbers. The weights computed here are within a known distance of that ideal's, and a
    little exact Laplace noise covers the distance.

    Parameters
    ----------
    rows, dimensions
        The public shape of the data.
    epsilon
        The guarantee, whose delta is zero.
    penalty
        The weight of w'w / 2 beside the mean loss. None chooses one that suits the noise.
    cell
        A bound on each of a row's cells, if rows lie in a box. That takes less noise.

    Examples
    --------
    >>> from trueward.models.privacy.simulation import SimulatedNoise
    >>> noise = SimulatedNoise(np.random.default_rng(0))
    >>> x = np.random.default_rng(1).uniform(-0.5, 0.5, (100_000, 2))
    >>> model = TiltedLogistic(100_000, 2, epsilon=1.0, penalty=0.01, cell=0.5)
    >>> model.release(x, np.sign(x[:, 0]), noise).round().astype(int).tolist()
    [5, 0]

    References
    ----------
    Chaudhuri, Monteleoni and Sarwate (2011). Differentially private empirical risk minimization.
    JMLR, 12.
    """

    def __init__(
        self, rows: int, dimensions: int, epsilon: float, penalty: float | None, cell: float | None
    ) -> None:
        self.cost, self._cell = Cost(epsilon), cell
        # The penalty holds weights against the noise, in directions where the data does not.
        against_noise = math.sqrt(dimensions + 1) / (2 * epsilon)
        ridge = max(_MOST_CURVATURE / (_CURVATURE_SHARE * epsilon), against_noise, 0.01)
        self.penalty = penalty or ridge / rows
        self._problem = Logistic(rows, dimensions, self.penalty)
        curvature = math.log1p(SLACK * _MOST_CURVATURE / (rows * self.penalty))
        if curvature > epsilon / 2:
            raise Infeasible(f"too few rows for this penalty; try {ridge / rows:.2g}, the default")
        self._scale = 2 * SLACK / ((1 - _COVER_SHARE) * epsilon - curvature)
        apart = 4 * self._problem.tolerance * max(self._scale, 1) / (rows * self.penalty)
        sensitivity = Sensitivity(dimensions, math.sqrt(dimensions) * apart)
        self._cover = Perturbation.calibrated(sensitivity, Cost(_COVER_SHARE * epsilon))

    def release(self, x: Floats, y: Floats, noise: Noise) -> Floats:
        return self._cover.add(self._problem.solve(x, y, self._tilt(x.shape[1], noise)), noise)

    def _tilt(self, size: int, noise: Noise) -> Floats:
        """Its density falls exponentially with the norm whose unit ball holds the rows."""
        lengths = self._scale * abs(noise.laplace(_FINE, size + 1) / _FINE)
        if self._cell:
            return np.asarray(lengths.sum() * self._cell * (2 * noise.uniform(size) - 1))
        direction = noise.gaussian(_FINE, size) / _FINE
        return np.asarray(lengths[1:].sum() * direction / np.linalg.norm(direction))


class NoisyRidge:
    """Ridge regression by covariance perturbation: Laplace noise on X'X and X'y.

        w = inverse(P(X'X + A) / n + penalty I) (X'y + b) / n

    Each cell of A and b is Laplace(4 / epsilon), and P sets negative eigenvalues to zero.

    Parameters
    ----------
    rows, dimensions
        The public shape of the data.
    epsilon
        The guarantee, whose delta is zero.
    penalty
        The weight of w'w / 2 beside the mean loss. None chooses one that suits the noise.

    Examples
    --------
    >>> from trueward.models.privacy.simulation import SimulatedNoise
    >>> noise = SimulatedNoise(np.random.default_rng(0))
    >>> x = np.random.default_rng(1).uniform(-0.5, 0.5, (100_000, 2))
    >>> model = NoisyRidge(100_000, 2, epsilon=1.0, penalty=None)
    >>> model.release(x, x @ [0.8, -0.4], noise).round(1).tolist()
    [0.8, -0.4]

    References
    ----------
    Ligett, Neel, Roth, Waggoner and Wu (2017). Accuracy first: selecting a differential privacy
    level for accuracy constrained ERM. NeurIPS.
    """

    def __init__(self, rows: int, dimensions: int, epsilon: float, penalty: float | None) -> None:
        self.cost = Cost.of_noise(epsilon, 0)
        # By default, about the spectral norm of the noise, so that it cannot swamp the inverse.
        self.penalty = penalty or 8 * math.sqrt(dimensions) / (epsilon * rows)
        self._problem = Ridge(rows, dimensions, self.penalty)

    def release(self, x: Floats, y: Floats, noise: Noise) -> Floats:
        added = Perturbation.calibrated(self._problem.sensitivity, self.cost)
        return self._problem.weights(added.add(self._problem.fit(x, y).statistic, noise))
