"""The default fraud model: an ensemble of a linear learner, boosted trees and users' own scores."""

from trueward.models.ensemble.forest import Forest
from trueward.models.ensemble.model import OWN_MEMBERS, AnyLearner, Ensemble, EnsembleScores

__all__ = ["OWN_MEMBERS", "AnyLearner", "Ensemble", "EnsembleScores", "Forest"]
