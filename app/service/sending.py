"""Streams a file's events to the service, and reports the ones that are refused."""

import sys
from collections import Counter
from collections.abc import Generator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_json

from trueward.agents.fraud.selection import find
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.records import Decision
from trueward.agents.reports.events import OUTCOMES, REPORTS, TASKS, read_project
from trueward.service.client import Send, fetch, over_http, over_kafka
from trueward.service.deployment import ADDRESS_FILE
from trueward.settings import Settings
from trueward.streams.errors import OperatorError, Refusal
from trueward.streams.events import Event, parse_json, read_id, read_object
from trueward.streams.files import Chunk, CsvWriter
from trueward.streams.kafka.cluster import Cluster

_SHOWN_REFUSALS = 100

_Keyed = tuple[list[int], list[bytes], list[bytes], dict[int, Refusal]]
"""The rows to send, their keys and their bodies, and why the others are refused."""


@dataclass
class Tally:
    sent: Counter[str]
    """How many events of each kind were sent."""
    refused: int = 0
    waiting: int = 0

    def summary(self) -> str:
        parts = ["Sent " + " and ".join(f"{count:,} {kind}" for kind, count in self.sent.items())]
        if self.waiting:
            parts.append(f"{self.waiting:,} still wait for a transaction with the same id")
        if self.refused:
            parts.append(f"{self.refused:,} were refused")
        return "; ".join(parts) + "."


def service_url(settings: Settings) -> str | None:
    """The URL of the embedded service. None if the service is on Kafka."""
    if settings.kafka:
        return None
    if (address := settings.data_dir / ADDRESS_FILE).exists():
        return address.read_text()
    if "data_dir" in settings.model_fields_set:
        raise OperatorError(f"No service is running on {settings.data_dir}.")
    return settings.tls.url("127.0.0.1", settings.port)


def route(settings: Settings, url: str | None) -> AbstractAsyncContextManager[Send]:
    if url:
        return over_http(url, settings)
    cluster = Cluster(
        settings.kafka or "", settings.name, settings.kafka_security, settings.without_topics
    )
    return over_kafka(cluster, settings.shards)


async def with_roles_of(url: str, settings: Settings) -> FraudSettings:
    """The fraud settings with the service's field roles, so that codes are sent as text."""
    fraud, roles = settings.fraud, await fetch(url, "/v1/fields", settings)
    text = fraud.categorical | {*fraud.entities, *roles["categorical"]}
    update: dict[str, object] = {name: roles[name] for name in ("id", "time", "amount")}
    update["entities"], update["dates"] = roles["entities"], frozenset(roles.get("dates", ()))
    return fraud.model_copy(update=update | {"categorical": text.union(roles.get("personal", ()))})


async def selects(url: str | None, settings: Settings) -> bool:
    """Whether the service picks its transactions and labels out of other events."""
    if url:
        return "events" in await fetch(url, "/v1/fields", settings)
    return settings.fraud.selector is not None


async def send_chunks(
    route: AbstractAsyncContextManager[Send],
    kind: str,
    chunks: Generator[Chunk, None, None],
    out: Path | None,
    names: FraudSettings | None = None,
    *,
    whole: bool = False,
) -> Tally:
    """Send a file's chunks, print any refusals, and write the decisions to `out`.

    The file's `id` and `time` are renamed to the service's `names` for them. With `whole`, events
    are sent unchanged, for the service to select from.
    """
    tally = Tally(Counter({"events" if whole else kind: 0}))
    async with route as send, AsyncExitStack() as stack:
        writer = stack.enter_context(CsvWriter(out, Decision.__struct_fields__)) if out else None
        for chunk in stack.enter_context(closing(chunks)):
            own_kind = chunk.kind or kind
            rows, keys, bodies, refusals = (_as_they_are if whole else _keyed)(
                own_kind, chunk, names
            )
            answers = await send(own_kind, keys, bodies)
            for row, answer in zip(rows, answers, strict=False):
                if "error" in answer:
                    refusals[row] = Refusal(**answer["error"])
            if writer:
                items = (item for answer in answers for item in answer.get("items", [answer]))
                writer.write(list(item.values()) for item in items if "decision" in item)
            for row in sorted(refusals)[: max(0, _SHOWN_REFUSALS - tally.refused)]:
                print(f"{chunk.where(row)}: {refusals[row]}", file=sys.stderr)
            tally.sent["events" if whole else own_kind] += chunk.size - len(refusals)
            tally.refused += len(refusals)
            if kind == "labels":
                tally.waiting += sum(answer.get("status") == "waiting" for answer in answers)
    return tally


def _as_they_are(kind: str, chunk: Chunk, names: FraudSettings | None) -> _Keyed:
    """Key unchanged events by their transaction's id, so that Kafka keeps them in order."""
    rows, keys, bodies, refusals = [], [], [], {}
    selector, id_path = (names.selector, names.id) if names else (None, "id")
    for row, body in enumerate(chunk.lines):
        try:
            parse_json(body)
        except Refusal as refusal:
            refusals[row] = refusal
            continue
        found = selector.select(Event(kind, body, 0.0)) if selector else []
        ids = (find(parse_json(e.body), id_path) or find(parse_json(e.body), "id") for e in found)
        rows.append(row)
        keys.append(str(next(ids, "")).encode())
        bodies.append(body)
    return rows, keys, bodies, refusals


def _keyed(kind: str, chunk: Chunk, names: FraudSettings | None) -> _Keyed:
    rows, keys, bodies, refusals = [], [], [], {}
    renames = {"id": names.id, "time": names.time} if names else {}
    for row, body in enumerate(chunk.events()):
        try:
            fields = read_object(body)
            by_project = kind in (REPORTS, OUTCOMES, TASKS)
            keys.append(
                read_project(fields).encode() if by_project else read_id("id", fields.get("id"))
            )
        except Refusal as refusal:
            refusals[row] = refusal
        else:
            if any(plain != name for plain, name in renames.items()):
                body = to_json({renames.get(name, name): value for name, value in fields.items()})
            rows.append(row)
            bodies.append(body)
    return rows, keys, bodies, refusals
