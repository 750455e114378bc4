"""Says in plain words why a transaction was decided as it was."""

import math

from trueward.agents.fraud.admin.inspection import Explanation
from trueward.agents.fraud.policy import history, policy_store
from trueward.agents.fraud.policy.decider import thresholds_of
from trueward.agents.fraud.policy.rules import LISTS, list_name
from trueward.agents.fraud.policy.schema import ByCapacity, ByCost, ByScore, Policy, Thresholds
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import records
from trueward.agents.fraud.store.records import APPROVE, CHALLENGE, DECLINE, REVIEW
from trueward.streams.runtime.state import Store

_DONE = {
    APPROVE: "approved",
    REVIEW: "sent to review",
    DECLINE: "declined",
    CHALLENGE: "challenged",
}
_UNTRAINED = {
    records.NO_LABELS: "The model had no labels yet",
    records.TOO_FEW_LABELS: "The model had too few labels yet",
}
_REVISIONS_PER_READ = 8


def in_words(
    settings: FraudSettings, store: Store, found: Explanation, scored_at: float
) -> list[str]:
    done, score = _DONE[found["decision"]], _percent(found["score"])
    if found["loaded"]:
        return ["It was loaded as history, so it was scored but never decided."]
    untrained = _UNTRAINED.get(found["status"])
    if rule := next((reason["rule"] for reason in found["reasons"] if "rule" in reason), None):
        aside = f"{untrained}, so the score of {score} means little."
        otherwise = f"Lists and rules come before thresholds. The model's score was {score}."
        return [f"It was {done} {_by_override(rule)}.", aside if untrained else otherwise]
    if untrained:
        return [
            f"It was {done} because no list or rule stopped it.",
            f"{untrained}, and until it is trained its scores decide nothing.",
        ]
    if found["let_through"]:
        return [
            f"It was let through. Its score of {score} would have had it declined.",
            "A random share of such declines is approved, so that the model learns whether it was "
            "right about them.",
        ]
    thresholds = thresholds_of(_policy_at(store, scored_at), settings)
    cause = _by_thresholds(thresholds, found["decision"], found["score"])
    cause = cause or "called for that under the thresholds of the time, which have changed since"
    return [f"It was {done} because its score of {score} {cause}.", "No list or rule applied."]


def _by_override(name: str) -> str:
    for list_ in LISTS:
        if name.startswith(prefix := list_name(list_, "")):
            return f"because its {name.removeprefix(prefix)} was on the {list_} list"
    return f"by the rule “{name}”"


def _by_thresholds(thresholds: Thresholds, decision: str, score: float) -> str | None:
    """In words, how the thresholds led to a decision. None if they cannot have made it."""
    above = {CHALLENGE: thresholds.challenge_above}
    if not isinstance(thresholds, ByCost):
        above[DECLINE] = thresholds.decline_above
    if isinstance(thresholds, ByScore):
        above[REVIEW] = thresholds.review_above
    bars = {name: bar for name, bar in above.items() if bar is not None}
    if decision in bars:
        bar, ceiling = bars[decision], math.inf if decision == DECLINE else bars.get(DECLINE, 1)
        is_right = bar < score <= ceiling
        return f"was above the threshold for a {decision}, {_percent(bar)}" if is_right else None
    if isinstance(thresholds, ByCost):
        return "and its amount made that the choice with the lowest expected cost"
    if decision == CHALLENGE or score > bars[DECLINE]:
        return None
    if isinstance(thresholds, ByCapacity):
        among = "was among" if decision == REVIEW else "was not among"
        return f"{among} the highest, which fill {thresholds.reviews_per_day:,g} reviews a day"
    name, bar = min(bars.items(), key=lambda each: each[1])
    return f"was not above the threshold for a {name}, {_percent(bar)}" if score <= bar else None


def _policy_at(store: Store, scored_at: float) -> Policy:
    """The policy in force at a whole second. In the second of a change, that is the new one."""
    numbers = history.numbers(store)
    for start in range(0, len(numbers), _REVISIONS_PER_READ):
        for revision in history.read(store, numbers[start : start + _REVISIONS_PER_READ]):
            if (revision.time or 0) < scored_at + 1:
                return revision.policy
    return policy_store.read_in_force(store).policy


def _percent(share: float) -> str:
    """A share as a percentage, which is never rounded to 0 or to 100."""
    if 0 < min(share, 1 - share) < 1e-4:
        return "under 0.01%" if share < 0.5 else "over 99.99%"
    return f"{round(100 * share, 2):g}%"
