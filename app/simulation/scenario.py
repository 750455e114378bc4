"""The settings of a simulated fraud world. Light to import, for the command line's sake."""

from dataclasses import dataclass
from enum import StrEnum


class Behaviour(StrEnum):
    BEST_RESPONSE = "best-response"
    """See the deployed weights and make the move that pays best."""
    LAG = "lag"
    """Respond to a moving average of the deployed weights."""
    THRESHOLD = "threshold"
    """Move just far enough to pass, and only if that is worth the cost."""
    COPY = "copy"
    """See only their own scores, and respond to a linear copy fitted to them."""
    STILL = "still"
    """Do not move."""


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The settings of a simulation.

    Moving from `x` to `z` costs a fraudster `

    A (z - x)

    _p ** r / r`, in log-odds.
    """

    behaviour: Behaviour = Behaviour.BEST_RESPONSE
    p: float = 2.0
    r: float = 2.0
    fraud_share: float = 0.1
    correlated_costs: bool = False
    arbitrary_units: bool = False
    drift: float = 0.0
    """Standard deviations by which fraud's features swing for reasons of their own."""
    label_delay: int = 0
    """How many transactions pass before a label comes."""
    transactions: int = 300_000
    seed: int = 0

    def __post_init__(self) -> None:
        for name, holds, requirement in (
            ("p", self.p >= 1, "at least 1"),
            ("r", 1.1 <= self.r <= 100, "between 1.1 and 100"),
            ("fraud_share", 0 < self.fraud_share < 1, "above 0 and below 1"),
            ("drift", 0 <= self.drift <= 100, "between 0 and 100"),
            ("label_delay", self.label_delay >= 0, "at least 0"),
            ("transactions", self.transactions >= 1_000, "at least 1,000"),
            ("seed", self.seed >= 0, "at least 0"),
        ):
            if not holds:
                raise ValueError(f"{name} must be {requirement}, not {getattr(self, name)}")
