"""The requests that read the fraud pipeline. They need the store, and no running service."""

import math
import time
from typing import Annotated, ClassVar, NotRequired, TypedDict

from msgspec import Meta

from trueward.agents.admin import Admin, Request
from trueward.agents.fraud.admin import inspection
from trueward.agents.fraud.admin.inspection import Explanation, ModelSummary
from trueward.agents.fraud.admin.overview import Overview, overview
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.learning.stored_model import (
    LIVE,
    SHADOW,
    VERSION,
    LoadedModel,
    tables_of,
)
from trueward.agents.fraud.policy import decider, policy_store
from trueward.agents.fraud.policy.schema import ByCapacity, Policy
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import review_queue
from trueward.streams.errors import Refusal
from trueward.streams.runtime.state import Store


def _place(admin: Admin) -> tuple[FraudSettings, Store, int]:
    return admin.settings.fraud, admin.store, admin.store.shard_count


class GetDecision(Request[Explanation | None], kw_only=True):
    """A stored decision, with its inputs, version, reasons and label."""

    id: str

    def run(self, admin: Admin) -> Explanation | None:
        return inspection.explain(*_place(admin), self.id)


class GetActivity(Request[Overview], kw_only=True):
    """Traffic, quality, scores and members' weights, for the span quarter-hour, day or month."""

    span: str = "day"

    def run(self, admin: Admin) -> Overview:
        return overview(*_place(admin), self.span, time.time())


class GetModel(Request[ModelSummary], kw_only=True):
    """The members' weights, and each numeric field's linear weight and ease of gaming."""

    def run(self, admin: Admin) -> ModelSummary:
        return inspection.describe_model(*_place(admin))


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


class Queued(Explanation):
    decided_at: float


class QueuePage(TypedDict):
    total: int
    next: str | None
    items: list[Queued]


class ListReviews(Request[QueuePage], kw_only=True):
    """Reviews that await a verdict, the oldest first. `after` is the `next` of an earlier page."""

    queue: ClassVar[str] = review_queue.REVIEWS
    limit: Annotated[int, Meta(ge=1, le=500)] = 50
    after: str = ""

    def run(self, admin: Admin) -> QueuePage:
        entries, cursor, total = review_queue.page(
            admin.store, admin.store.shard_count, self.queue, self.after, self.limit
        )
        found = inspection.explain_all(*_place(admin), [id_ for _, id_ in entries])
        items: list[Queued] = [{**found[i], "decided_at": at} for at, i in entries if i in found]
        return {"total": total, "next": cursor, "items": items}


class ListLetThrough(ListReviews, kw_only=True):
    """Would-be declines that were let through, the oldest first."""

    queue = review_queue.LET_THROUGH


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


class ExportShadow(Request[versions.ModelFile], kw_only=True):
    """Export the shadow model, which was learned with these settings."""

    settings: FraudSettings

    def run(self, admin: Admin) -> versions.ModelFile:
        model = LoadedModel(self.settings, admin.store.get_all(tables_of(SHADOW)[0]))
        file: versions.ModelFile = versions.ModelFile.of(
            model.pages(), model.version, self.settings, []
        )
        return file
