"""The graph whose nodes are items and whose edges are pairs."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from trueward.models.crowd.arrays import Floats, Indices

_MOST_ITERATIONS = 50
_TOLERANCE = 1e-3
_SAMPLES = 32


class Comparisons:
    """Every method takes time in proportion to the pairs and items."""

    def __init__(self, pairs: Indices, items: int) -> None:
        self.left, self.right = np.ascontiguousarray(pairs.T)
        self.items = items

    def differences(self, scores: Floats) -> Floats:
        return np.asarray(scores[self.left] - scores[self.right])

    def sums(self, of_pairs: Floats) -> Floats:
        """By item, over its pairs."""
        return self._by_item(of_pairs, of_pairs)

    def gains(self, of_pairs: Floats) -> Floats:
        """The same, negated where it is on the right."""
        return self._by_item(of_pairs, -of_pairs)

    def solve(self, weights: Floats, target: Floats, ridge: float) -> Floats:
        """x such that (the weighted Laplacian + ridge) x = target, by conjugate gradients."""
        shape, diagonal, across = (self.items,) * 2, self.sums(weights) + ridge, self._incidence.T
        product = LinearOperator(
            shape, lambda x: across @ (weights * (self._incidence @ x)) + ridge * x, dtype=float
        )
        scaling = LinearOperator(shape, lambda x: x / diagonal, dtype=float)
        found, _ = cg(product, target, rtol=_TOLERANCE, maxiter=_MOST_ITERATIONS, M=scaling)
        return np.asarray(found)

    def variances(self, weights: Floats, ridge: float, groups: Indices) -> Floats:
        """Of each score less its group's mean, if that matrix is the scores' precision.

        Most of it is an item's variance given all the others, which is exact. The rest, which
        matters where few pairs link two parts of a group, is from samples of the posterior.

        References:
            P. Sidén, F. Lindgren, D. Bolin and M. Villani. Efficient covariance approximations for
            large sparse precision matrices. JCGS 27(4), 2018.
        """
        random, diagonal = np.random.default_rng(0), self.sums(weights) + ridge
        sizes, squares = np.bincount(groups), np.zeros(self.items)
        own_share = 1 - 1 / sizes[groups]
        for _ in range(_SAMPLES):
            target = self.gains(np.sqrt(weights) * random.normal(size=len(weights)))
            target += np.sqrt(ridge) * random.normal(size=self.items)
            sample = self.solve(weights, target, ridge)
            centred = sample - (np.bincount(groups, sample) / sizes)[groups]
            squares += (centred - own_share * target / diagonal) ** 2
        return np.asarray(own_share**2 / diagonal + squares / _SAMPLES)

    def groups(self) -> Indices:
        """A number for each item, which it shares with those that a chain of pairs links it to."""
        edges = np.ones(len(self.left), bool), (self.left, self.right)
        graph = csr_array(edges, shape=(self.items,) * 2)
        return np.asarray(connected_components(graph, directed=False)[1])

    @cached_property
    def _incidence(self) -> csr_array:
        count, ends = len(self.left), np.stack([self.left, self.right], axis=1).ravel()
        cells = np.tile([1.0, -1.0], count), ends, 2 * np.arange(count + 1)
        return csr_array(cells, shape=(count, self.items))

    def _by_item(self, left: Floats, right: Floats) -> Floats:
        sums = np.bincount(self.left, left, self.items) + np.bincount(self.right, right, self.items)
        return np.asarray(sums, float)
