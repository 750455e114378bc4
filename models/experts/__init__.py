"""Prediction with expert advice, a change detector, and a parameter-free optimiser."""

from trueward.models.expert_algorithms import Algorithm
from trueward.models.experts.bounds import expected_leader, regret_bound, sleeping_bound
from trueward.models.experts.optimiser import Optimiser
from trueward.models.experts.potential import lambda_of
from trueward.models.experts.weighting import ALGORITHMS, weights

__all__ = [
    "ALGORITHMS",
    "Algorithm",
    "Optimiser",
    "expected_leader",
    "lambda_of",
    "regret_bound",
    "sleeping_bound",
    "weights",
]
