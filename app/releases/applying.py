"""Puts a decision into effect, through the fraud pipeline's admin interface."""

from math import nextafter

from trueward.agents.admin import Admin
from trueward.agents.fraud.admin.changes import LATEST, PromoteShadow, SetPolicy
from trueward.agents.fraud.admin.queries import GetPolicy
from trueward.agents.fraud.policy.decider import thresholds_of
from trueward.agents.fraud.policy.schema import LIVE_FIELD, SHADOW_FIELD, ByCapacity, ByScore
from trueward.releases.base import Json
from trueward.releases.questions import Between, Outcome, Question, Threshold
from trueward.streams.errors import Refusal


def apply(admin: Admin, question: Question, outcome: Outcome) -> Json:
    """Put the chosen candidate in force.

    Of two classifiers in a file, the second is the shadow. Listed candidates are saved versions.
    """
    result = outcome.candidates[outcome.chosen]
    if isinstance(question, Threshold):
        if outcome.candidates[0] < 0 or outcome.candidates[-2] > 1:
            raise Refusal("apply", "the service's scores are from 0 to 1, and these are not")
        # Only the lowest cut is itself a score, and the service declines strictly above.
        return _decline_above(admin, min(result if outcome.chosen else nextafter(result, 0), 1.0))
    if isinstance(question, Between):
        are_named = not {LIVE_FIELD, SHADOW_FIELD}.isdisjoint(outcome.candidates)
        if result == SHADOW_FIELD if are_named else outcome.chosen:
            return _promote_shadow(admin)
        return {"change": "none: the live model stays"}
    if not all(name.isdecimal() or name == LATEST for name in outcome.candidates):
        raise Refusal("apply", "name each candidate by the number of its saved model version")
    policy = _set_policy(admin, {"pinned": result if result == LATEST else int(result)})
    return {"change": "pinned a version", "pinned": policy["pinned"]}


def _decline_above(admin: Admin, cut: float) -> Json:
    now = thresholds_of(admin.call(GetPolicy()), admin.settings.fraud)
    if isinstance(now, ByCapacity):
        changed = now.model_dump() | {"decline_above": cut}
    else:
        review = now.review_above if isinstance(now, ByScore) else admin.settings.fraud.review_above
        changed = {"by": "score", "review_above": min(review, cut), "decline_above": cut}
    policy = _set_policy(admin, {"thresholds": changed})
    return {"change": "set the thresholds", "thresholds": policy["thresholds"]}


def _promote_shadow(admin: Admin) -> Json:
    if (shadow := admin.call(GetPolicy()).shadow) is None:
        raise Refusal("apply", "the shadow won, but the service has none")
    return {"change": "promoted the shadow", **admin.call(PromoteShadow(expected=shadow))}


def _set_policy(admin: Admin, changes: Json) -> Json:
    return admin.call(SetPolicy(parts=changes)).model_dump(mode="json")
