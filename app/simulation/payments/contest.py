"""Each defence against the same customers, and against fraudsters who adapt to it alone."""

from collections.abc import Callable

from trueward.agents.fraud.settings import FraudSettings
from trueward.simulation.payments.defences import BY_COST, NEVER, Pipeline, rule
from trueward.simulation.payments.rival import RetrainedLightGBM
from trueward.simulation.payments.scenario import Defence, Scenario
from trueward.simulation.payments.world import ENTITIES, Day, World
from trueward.streams.durations import DAY

RULES = [
    rule("Busy device", "decline", ("device.count_1h", ">", 3)),
    rule("Many cards on a device", "decline", ("device.distinct_card_30d", ">", 3)),
    rule("Device had a chargeback", "decline", ("device.fraud_30d", ">", 0)),
    rule("Large, to a new address", "decline", ("amount", ">", 250), ("new_address", "==", True)),
    rule("Script", "decline", ("channel", "==", "api"), ("session_seconds", "<", 60)),
]

_LEARNING_SECONDS = DAY / 4


def make(defence: Defence, decline_above: float | None) -> Pipeline | RetrainedLightGBM | None:
    """Make a defence. Learners decline above `decline_above`, or else where that costs less."""
    settings = FraudSettings(entities=ENTITIES)
    by_score = {"by": "score", "review_above": decline_above, "decline_above": decline_above}
    policy = {"thresholds": BY_COST if decline_above is None else by_score}
    plain = FraudSettings(entities=ENTITIES, learner="plain")
    makers: dict[Defence, Callable[[], Pipeline | RetrainedLightGBM | None]] = {
        Defence.NONE: lambda: None,
        Defence.RULES: lambda: Pipeline(plain, {"thresholds": NEVER, "rules": RULES}),
        Defence.PLAIN: lambda: Pipeline(plain, policy),
        Defence.LIGHTGBM: lambda: RetrainedLightGBM(settings, decline_above),
        Defence.TRUEWARD: lambda: Pipeline(settings, policy),
    }
    return makers[defence]()


def play(scenario: Scenario, defender: Pipeline | RetrainedLightGBM | None) -> list[Day]:
    world = World(scenario)
    for _ in range(24 * scenario.days):
        payments = [each.payment for each in world.next_hour()]
        decisions = defender.decide(payments, world.now) if defender and payments else None
        world.decide([d == "approve" for d in decisions] if decisions else [True] * len(payments))
        if defender and world.now % _LEARNING_SECONDS == 0:
            defender.label(world.chargebacks(), world.now)
            defender.catch_up(world.now)
    return world.days
