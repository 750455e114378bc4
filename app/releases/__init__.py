"""Private releases and strategy-proof decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trueward.streams.errors import Refusal

if TYPE_CHECKING:
    from trueward.agents.privacy.ledger import OverBudget
    from trueward.releases.audits import audit
    from trueward.releases.curator import Curator, decide
    from trueward.releases.planner import plan
    from trueward.releases.releasing import Stored
    from trueward.releases.sources import File

__all__ = ["Curator", "File", "OverBudget", "Refusal", "Stored", "audit", "decide", "plan"]

_MODULES = {
    "Curator": ".curator",
    "File": ".sources",
    "OverBudget": "trueward.agents.privacy.ledger",
    "Stored": ".releasing",
    "audit": ".audits",
    "decide": ".curator",
    "plan": ".planner",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that importing one module of this package does not load the rest.
    if name in _MODULES:
        return getattr(import_module(_MODULES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
