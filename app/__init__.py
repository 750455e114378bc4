"""Streaming scores for events from people who have a stake in the score."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trueward.estimators.crowd import CrowdModel
    from trueward.estimators.experts import ExpertsModel
    from trueward.estimators.fraud import FraudModel

__all__ = ["CrowdModel", "ExpertsModel", "FraudModel"]

_MODULES = {"CrowdModel": "crowd", "ExpertsModel": "experts", "FraudModel": "fraud"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without numba.
    if name in _MODULES:
        return getattr(import_module(f"trueward.estimators.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
