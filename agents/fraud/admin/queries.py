"""The requests that read the fraud pipeline. They need the store, and no running service."""

import math
import time
from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

from trueward.agents.admin import Admin, Request
from trueward.agents.fraud.admin import inspection
from trueward.agents.fraud.admin.inspection import ModelSummary
from trueward.agents.fraud.admin.overview import Overview, overview
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.learning.stored_model import LIVE, VERSION, tables_of
from trueward.agents.fraud.policy import decider, policy_store
from trueward.agents.fraud.policy.schema import ByCapacity, Policy
from trueward.agents.fraud.settings import FraudSettings
from trueward.streams.errors import Refusal
from trueward.streams.runtime.state import Store


def _place(admin: Admin) -> tuple[FraudSettings, Store, int]:
    return admin.settings.fraud, admin.store, admin.store.shard_count


class GetActivity(Request[Overview], kw_only=True):
    """Traffic, quality, scores and members' weights, for the span quarter-hour, day or month."""

    span: str = "day"

    def run(self, admin: Admin) -> Overview:
        return overview(*_place(admin), self.span, time.time())


class GetModel(Request[ModelSummary], kw_only=True):
    """The members' weights, the fields being gamed, and each numeric field's linear weight."""

    version: Annotated[int, Meta(ge=0)] | None = None

    def run(self, admin: Admin) -> ModelSummary:
        return inspection.describe_model(*_place(admin), self.version)


class GetPolicy(Request[Policy], kw_only=True):
    """The rules, thresholds, let-through share, pinned version and shadow."""

    def run(self, admin: Admin) -> Policy:
        return policy_store.read_in_force(admin.store).policy


class GetThresholds(Request[dict[str, str | float | None]], kw_only=True):
    """The thresholds in force, with the score that a capacity now comes to."""

    def run(self, admin: Admin) -> dict[str, str | float | None]:
        settings, store, shard_count = _place(admin)
        thresholds = decider.thresholds_of(policy_store.read_in_force(store).policy, settings)
        found = thresholds.model_dump()
        if isinstance(thresholds, ByCapacity):
            now = time.time()
            found["review_above"] = decider.review_above(thresholds, store, shard_count, now)
        return found


class ListedValues(TypedDict):
    block: dict[str, list[str]]
    allow: dict[str, list[str]]
    expires: NotRequired[dict[str, dict[str, float]]]


class GetLists(Request[ListedValues], kw_only=True):
    """The allow and block lists, by field, and when the values that expire do so."""

    def run(self, admin: Admin) -> ListedValues:
        found: ListedValues = {"block": {}, "allow": {}}
        for entry in policy_store.read_entries(admin.store, time.time()).values():
            listed = found["block"] if entry.list == "block" else found["allow"]
            listed.setdefault(entry.field, []).append(entry.value)
            if entry.expires < math.inf:
                of_field = found.setdefault("expires", {}).setdefault(entry.field, {})
                of_field[entry.value] = entry.expires
        return found


class SavedVersions(TypedDict):
    latest: int
    pinned: int | None
    saved: list[versions.Note]


class ListVersions(Request[SavedVersions], kw_only=True):
    """The saved versions of the model."""

    def run(self, admin: Admin) -> SavedVersions:
        return {
            "latest": int(admin.store.get(tables_of(LIVE)[0], [VERSION])[0] or 0),
            "pinned": policy_store.read_in_force(admin.store).policy.pinned,
            "saved": versions.read_notes(admin.store),
        }


class ExportModel(Request[versions.ModelFile], kw_only=True):
    """Export a saved version, or `latest`."""

    version: str = "latest"

    def run(self, admin: Admin) -> versions.ModelFile:
        if self.version != "latest" and not (self.version.isdecimal() and len(self.version) < 19):
            raise Refusal("version", "must be a whole number")
        number = None if self.version == "latest" else int(self.version)
        file: versions.ModelFile = versions.export(*_place(admin), number)
        return file
