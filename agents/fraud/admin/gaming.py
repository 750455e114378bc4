"""Which fields are being gamed, since when, on what evidence, and what the model does about it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, TypedDict

import numpy as np

from trueward.agents.fraud.features.names import name_of
from trueward.agents.fraud.probing.evidence import Evidence
from trueward.agents.fraud.probing.sources import Sources, source_of
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.ensemble import Ensemble
from trueward.models.retries import Figures
from trueward.streams.runtime.state import Store

Kind = Literal["retries", "faded", "ease"]


class Finding(TypedDict):
    kind: Kind
    since: float | None
    text: str


class GamedField(TypedDict):
    field: str
    since: float | None
    evidence: list[Finding]
    response: str


def gamed_fields(
    settings: FraudSettings, store: Store, model: Ensemble, names: Mapping[int, str]
) -> list[GamedField]:
    """The fields being gamed, with the strongest evidence of each kind. Most kinds come first."""
    evidence, found = Evidence(store), defaultdict[str, dict[Kind, Finding]](dict)
    figures = {f: evidence.counts.figures(f, seen.since) for f, seen in evidence.probed.items()}
    for field in sorted(figures, key=lambda field: -figures[field].helped):
        since, text = evidence.probed[field].since, _of_retries(field, figures[field], settings)
        found[field]["retries"] = {"kind": "retries", "since": since, "text": text}
    for key, finding in _of_labels(evidence, model):
        name = name_of(names.get(key & ~1) or f"field {key:08x}", settings.entities)
        field = _own_field(name, evidence, settings)
        finding["text"] = finding["text"].format("it" if name == field else name)
        found[field].setdefault(finding["kind"], finding)
    sources = Sources(settings)
    sources.note(names.values() if found else ())
    return [
        {
            "field": field,
            "since": min(filter(None, (each["since"] for each in kinds.values())), default=None),
            "evidence": list(kinds.values()),
            "response": _response(kinds, sources.keys_from([field]), model),
        }
        for field, kinds in sorted(found.items(), key=lambda item: -len(item[1]))
    ]


def _own_field(name: str, evidence: Evidence, settings: FraudSettings) -> str:
    """The user's field that best stands for a feature: `device` for `card.new_device`."""
    fields = source_of(name, settings).fields or (name,)
    return max(reversed(fields), key=lambda f: (f in evidence.probed, f != settings.time))


def _of_retries(field: str, figures: Figures, settings: FraudSettings) -> str:
    stops, retried, passed, helped, past_rule, drop, stops_before, helped_before = figures
    how = f"with another {field}" if field in settings.entities else "by changing it"
    how = "by waiting for a count of payments to fall" if field == settings.time else how
    text = (
        f"Of {stops:,.0f} people stopped since then, {retried:,.0f} tried again and {passed:,.0f} "
        f"got through, {helped:,.0f} of them {how}."
    )
    if past_rule:
        text += f" That took {past_rule:,.0f} past a rule or list."
    if drop:
        text += (
            f" It lowered the log-odds of fraud by {drop / (helped - past_rule):.1f} on average."
        )
    if stops_before >= 1:
        text += f" Before, {helped_before:,.0f} of {stops_before:,.0f} got through that way."
    return text


def _of_labels(evidence: Evidence, model: Ensemble) -> Iterator[tuple[int, Finding]]:
    """The evidence from labels, by feature key. Each text has `{}` for the feature's name."""
    for key, since, frauds, kept, z in np.sort(model.floor.gamed, order="z")[::-1].tolist():
        text = (
            f"In the last {frauds:,.0f} confirmed frauds, {{}} has kept {kept:.0%} of its former "
            f"weight as a sign of fraud. That is a fall of {z:.1f} standard errors."
        )
        yield key, {"kind": "faded", "since": since, "text": text}
    for key, ease, z in sorted(model.linear.responses(), key=lambda moved: -moved.ease):
        text = (
            f"Confirmed frauds move {{}} by {ease:.2f} standard deviations for each unit of its "
            f"weight. That is {z:.1f} standard errors from no move."
        )
        seen = evidence.moved.get(key)
        yield key, {"kind": "ease", "since": seen.since if seen else None, "text": text}


def _response(kinds: Mapping[Kind, Finding], keys: set[int], model: Ensemble) -> str:
    floor = model.floor
    is_left_out = keys.isdisjoint(key & ~1 for key in floor.forest.keys.tolist())
    if "faded" in kinds or (floor.is_set and is_left_out):
        return "The model now counts it against a payment, and never in its favour."
    if "ease" in kinds:
        return "The model allows for the move, and so gives it less weight."
    if model.linear_only:
        return "A linear learner does nothing about it. A rule can."
    return "The model does nothing about it yet. It will if labels show the same."
