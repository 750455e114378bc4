"""Turns records framed for a Confluent-style schema registry into JSON events.

Such a record is a zero byte, a schema's id in four bytes, and then the value.

Confluent's own client would replace only `_request`, and would add 30 MB. It takes `{}` for a
schema, leaves its caller to tell an outage from a missing schema, and gives fastavro any
schema unchecked, although some make a short record overflow the stack or never end.
"""

import io
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from trueward.streams.errors import OperatorError, Refusal, Unavailable
from trueward.streams.events import MAX_EVENT_BYTES, Event
from trueward.streams.runtime.outbox import DEAD_LETTERS, Outbox, blanked_letter

_FRAME_BYTES = 5
_LAST_ID = 2**31 - 1
_NO_SUCH_SCHEMA = 40403
_NOT_FOUND_STATUSES = 400, 404, 410, 422
_MOST_TYPES, _MOST_DEPTH = 10_000, 32
_TIMEOUT = aiohttp.ClientTimeout(total=5)
_HEADERS = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}

_encode = msgspec.json.Encoder(decimal_format="number").encode

ToJson = Callable[[bytes], bytes]


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Schema(msgspec.Struct, rename={"schema_type": "schemaType"}):
    schema: str = ""
    schema_type: str = "AVRO"
    references: list[_Reference] | None = None


class _Error(msgspec.Struct):
    error_code: int


class SchemaRegistry:
    """A registry's client, which fetches each schema once and decodes records with it."""

    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        try:
            import fastavro
        except ImportError:
            raise OperatorError("schema_registry needs Trueward's extra `avro`.") from None
        self._avro: Any = fastavro
        self._url = URL(url)
        self._tls = tls
        self._readers: dict[bytes, ToJson] = {}  # An id means the same schema for ever.

    async def to_json(self, events: Sequence[Event]) -> tuple[list[Event], Outbox]:
        """The events that can be read, and dead letters for the rest."""
        readable, letters = [], Outbox()
        unknown: dict[bytes, ToJson] = {}
        for event in events:
            body = event.body
            try:
                if body[:1] == b"\0" and _FRAME_BYTES <= len(body) <= MAX_EVENT_BYTES:
                    id_ = body[1:_FRAME_BYTES]
                    read = self._readers.get(id_) or unknown.get(id_)
                    read = read or await self._fetch_reader(id_, unknown)
                    event.body = read(body[_FRAME_BYTES:])
                readable.append(event)
            except Refusal as refusal:
                letters.add(DEAD_LETTERS, *blanked_letter(event, refusal))
        return readable, letters

    async def _fetch_reader(self, id_: bytes, unknown: dict[bytes, ToJson]) -> ToJson:
        number = int.from_bytes(id_)
        url = self._url / "schemas" / "ids" / str(number)
        if number > _LAST_ID or not (found := await self._get(url)):
            cause = f"the schema registry has no schema {number}"
        elif found.schema_type == "JSON":
            return self._readers.setdefault(id_, bytes)
        elif found.schema_type != "AVRO":
            cause = f"schema {number} is {found.schema_type}; send Avro or JSON"
        else:
            try:
                named: dict[str, Any] = {}
                schema = await self._parse(found, named, set())
                _takes_bytes(schema, named, count(), 0)
                return self._readers.setdefault(id_, partial(self._read_avro, number, schema))
            except Unavailable:
                raise
            except Exception as error:  # fastavro's have no common base.
                cause = f"schema {number} cannot be used: {error}"
        return unknown.setdefault(id_, partial(_refuse, cause))

    async def _parse(self, found: _Schema, named: dict[str, Any], seen: set[URL]) -> Any:
        for reference in found.references or ():
            subject = URL.build(path=reference.subject).raw_path.replace("/", "%2F")
            url = self._url.joinpath("subjects", subject, encoded=True)
            if (url := url / "versions" / str(reference.version) % {"deleted": "true"}) not in seen:
                seen.add(url)
                if not (referred := await self._get(url)):
                    raise ValueError(
                        f"the registry lacks {reference.subject!r}, which it refers to"
                    )
                await self._parse(referred, named, seen)
        return self._avro.parse_schema(msgspec.json.decode(found.schema), named)

    def _read_avro(self, number: int, schema: Any, value: bytes) -> bytes:
        stream = io.BytesIO(value)
        try:
            body = _encode(self._avro.schemaless_reader(stream, schema))
        except Exception:  # Which one depends on where the bytes go wrong, and it may quote them.
            body = b""
        if not body or stream.tell() < len(value):
            raise Refusal(None, f"not Avro of schema {number}")
        return body

    async def _get(self, url: URL) -> _Schema | None:
        """None if the registry has no such schema. A wrong address must lose no events."""
        status, body = await self._request(url)
        with suppress(ValueError, RecursionError):
            if status == 200 and (found := msgspec.json.decode(body, type=_Schema)).schema:
                return found
        if status in _NOT_FOUND_STATUSES:
            with suppress(ValueError, RecursionError):
                if msgspec.json.decode(body, type=_Error).error_code == _NO_SUCH_SCHEMA:
                    return None
            # Asked again, since a proxy may answer 404 just until the registry is back.
            if await self._is_a_registry() and (await self._request(url))[0] == status:
                return None
        raise self._unavailable(
            f"answered {status}" + ", but not as a registry does" * (status == 200)
        )

    async def _is_a_registry(self) -> bool:
        _, body = await self._request(self._url / "schemas" / "types")
        with suppress(ValueError):
            return "AVRO" in msgspec.json.decode(body, type=list[str])
        return False

    async def _request(self, url: URL) -> tuple[int, bytes]:
        try:
            async with (
                aiohttp.ClientSession(timeout=_TIMEOUT, headers=_HEADERS) as session,
                session.get(url, ssl=self._tls) as response,
            ):
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unavailable(f"is not answering ({type(error).__name__})") from None

    def _unavailable(self, trouble: str) -> Unavailable:
        return Unavailable(f"the schema registry at {self._url.with_user(None)} {trouble}")


def _takes_bytes(schema: Any, named: dict[str, Any], types: Iterator[int], depth: int) -> bool:
    """Whether each value does. Raises if a short record could overflow the stack or never end."""
    if depth > _MOST_DEPTH or next(types) > _MOST_TYPES:
        raise ValueError("it contains itself, or is too deep or too large")
    inner = partial(_takes_bytes, named=named, types=types, depth=depth + 1)
    match schema:
        case str() if schema in named:
            return inner(named[schema])
        case list():
            for branch in schema:
                inner(branch)
        case {"type": "record" | "error", "fields": fields}:
            return sum(inner(field["type"]) for field in fields) > 0
        case {"type": "array", "items": items} if not inner(items):
            raise ValueError("it has an array whose items take no bytes")
        case {"type": "map", "values": values}:
            inner(values)
        case "null" | {"type": "null"} | {"type": "fixed", "size": 0}:
            return False
    return True


def _refuse(cause: str, _: bytes) -> bytes:
    raise Refusal(None, cause)
