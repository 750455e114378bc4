"""The settings of a payments world. Light to import, for the command line's sake."""

from dataclasses import dataclass
from enum import StrEnum

CHARGEBACK_FEE = 15.0
"""A fraud that gets through costs this and its amount."""
DECLINE_COST, DECLINE_SHARE = 5.0, 0.1
"""Declining an honest payment costs this much goodwill, and this share of its amount."""


class Defence(StrEnum):
    NONE = "none"
    RULES = "rules"
    PLAIN = "plain"
    LIGHTGBM = "lightgbm"
    TRUEWARD = "trueward"


@dataclass(frozen=True, kw_only=True)
class Scenario:
    days: int = 60
    calm_days: int = 30
    """The days before probing starts. Until then, a fraudster who is declined gives up."""
    payments_per_day: int = 2000
    """The number of honest payments a day. Fraud grows in step."""
    crime_rate: float = 1.0
    """Multiplies the number of gangs."""
    chargeback_days: float = 5.0
    """The median wait for a chargeback."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name, low, high in (
            ("days", 1, 365),
            ("calm_days", 0, 365),
            ("payments_per_day", 100, 20_000),
            ("crime_rate", 0, 10),
            ("chargeback_days", 0, 60),
            ("seed", 0, 2**32),
        ):
            if not low <= (value := getattr(self, name)) <= high:
                raise ValueError(f"{name} must be from {low} to {high:,}, not {value}")
