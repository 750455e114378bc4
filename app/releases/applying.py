"""Puts a decision into effect, by the operations that the fraud pipeline offers to operators."""

from math import nextafter

import msgspec

from trueward.agents.fraud.admin.operations import LATEST, operation
from trueward.agents.fraud.learning.stored_model import SHADOW, LoadedModel, tables_of
from trueward.agents.fraud.learning.versions import ModelFile
from trueward.agents.fraud.policy import policy_store
from trueward.agents.fraud.policy.decider import thresholds_of
from trueward.agents.fraud.policy.schema import ByCapacity, ByScore
from trueward.agents.fraud.settings import ModelSettings
from trueward.releases import sources
from trueward.releases.base import Facts
from trueward.releases.questions import Between, Outcome, Question, Threshold
from trueward.releases.site import Site
from trueward.streams.errors import Refusal


def apply(site: Site, question: Question, outcome: Outcome) -> Facts:
    """Of a file's two classifiers, the second is the shadow. Listed ones are saved versions."""
    result = outcome.candidates[outcome.chosen]
    if isinstance(question, Threshold):
        if outcome.candidates[0] < 0 or outcome.candidates[-2] > 1:
            raise Refusal("apply", "the service's scores are from 0 to 1, and these are not")
        # Only the lowest cut is itself a score, and the service declines strictly above.
        return _decline_above(site, min(result if outcome.chosen else nextafter(result, 0), 1.0))
    if isinstance(question, Between):
        are_named = not {sources.LIVE, sources.SHADOW}.isdisjoint(outcome.candidates)
        if result == sources.SHADOW if are_named else outcome.chosen:
            return _promote_shadow(site)
        return {"change": "none: the live model stays"}
    if not all(name.isdecimal() or name == LATEST for name in outcome.candidates):
        raise Refusal("apply", "name each candidate by the number of its saved model version")
    policy = _set_policy(site, {"pinned": result if result == LATEST else int(result)})
    return {"change": "pinned a version", "pinned": policy["pinned"]}


def _decline_above(site: Site, cut: float) -> Facts:
    now = thresholds_of(policy_store.read_in_force(site.store).policy, site.settings.fraud)
    if isinstance(now, ByCapacity):
        changed = now.model_dump() | {"decline_above": cut}
    else:
        review = now.review_above if isinstance(now, ByScore) else site.settings.fraud.review_above
        changed = {"by": "score", "review_above": min(review, cut), "decline_above": cut}
    policy = _set_policy(site, {"thresholds": changed})
    return {"change": "set the thresholds", "thresholds": policy["thresholds"]}


def _promote_shadow(site: Site) -> Facts:
    if (shadow := policy_store.read_in_force(site.store).policy.shadow) is None:
        raise Refusal("apply", "the shadow won, but the service has none")
    live, learning = site.settings.fraud, set(ModelSettings.model_fields)
    own = live.model_copy(update={name: getattr(shadow, name) for name in learning})
    if own.scores != live.scores:
        raise Refusal(
            "apply", "the shadow mixes other scores; restart the service with its settings"
        )
    model = LoadedModel(own, site.store.get_all(tables_of(SHADOW)[0]))
    file = msgspec.to_builtins(ModelFile.of(model.pages(), model.version, own, []))
    facts: Facts = {"change": "promoted the shadow", **site.ask(*operation("import", file))}
    parts = shadow.model_dump(mode="json", include={"rules", "thresholds"})
    _set_policy(site, {name: p for name, p in parts.items() if p is not None} | {"shadow": None})
    if differing := {name for name in learning if getattr(own, name) != getattr(live, name)}:
        facts["restart_with"] = own.model_dump(mode="json", include=differing)
    return facts


def _set_policy(site: Site, changes: Facts) -> Facts:
    policy: Facts = site.ask(*operation("set-policy", changes))
    return policy
