"""The default fraud model: an ensemble of a linear learner, boosted trees and users' own scores."""

from trueward.models.ensemble.floor import Floor
from trueward.models.ensemble.forest import Forest
from trueward.models.ensemble.model import AnyLearner, Ensemble, EnsembleScores, Refit

__all__ = ["AnyLearner", "Ensemble", "EnsembleScores", "Floor", "Forest", "Refit"]
