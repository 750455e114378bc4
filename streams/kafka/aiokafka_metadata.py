"""Kafka's Metadata request at version 10, which gives topic ids and which aiokafka lacks."""

from collections.abc import Sequence
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import UnknownTopicOrPartitionError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

from trueward.streams.kafka.aiokafka_internals import send_request


def _fields(**types: Any) -> list[tuple[str, Any]]:
    return [*types.items(), ("tags", TaggedFields)]


def _list(**types: Any) -> Any:
    return CompactArray(*_fields(**types))


_TEXT, _NODES, _ID = CompactString("utf-8"), CompactArray(Int32), Schema(("a", Int64), ("b", Int64))
_NO_ID = 0, 0


class _MetadataResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    _PARTITIONS = _list(
        error=Int16,
        index=Int32,
        leader=Int32,
        epoch=Int32,
        replicas=_NODES,
        in_sync=_NODES,
        offline=_NODES,
    )
    SCHEMA = Schema(
        *_fields(
            throttle=Int32,
            brokers=_list(node=Int32, host=_TEXT, port=Int32, rack=_TEXT),
            cluster=_TEXT,
            controller=Int32,
            topics=_list(
                error=Int16,
                name=_TEXT,
                id=_ID,
                internal=Boolean,
                partitions=_PARTITIONS,
                rights=Int32,
            ),
            rights=Int32,
        )
    )


class _MetadataStruct(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _MetadataResponse
    SCHEMA = Schema(
        *_fields(
            topics=_list(id=_ID, name=_TEXT), create=Boolean, rights=Boolean, topic_rights=Boolean
        )
    )


class _MetadataRequest(Request[_MetadataStruct]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: Sequence[str]) -> None:
        self._topics: Any = [(_NO_ID, topic, {}) for topic in topics]

    def build(self, struct: Any) -> Any:
        return struct(self._topics, False, False, False, {})


async def topic_ids(admin: AIOKafkaAdminClient, topics: Sequence[str]) -> dict[str, str | None]:
    """Each topic's id, or None if it does not exist. One whose id is not told is left out."""
    try:
        response = await send_request(admin, _MetadataRequest(topics))
    except NotImplementedError:  # Before Kafka 2.8.
        return {}
    return {
        name: None if id_ == _NO_ID else "{:x}/{:x}".format(*id_)
        for error, name, id_, *_ in response.topics
        if id_ != _NO_ID or error == UnknownTopicOrPartitionError.errno
    }
