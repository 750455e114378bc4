"""The default fraud model: a linear learner, boosted trees and users' own scores, pooled."""

from trueward.models.ensemble.forest import Forest
from trueward.models.ensemble.model import OWN_MEMBERS, AnyLearner, Ensemble, Mixed

__all__ = ["OWN_MEMBERS", "AnyLearner", "Ensemble", "Forest", "Mixed"]
