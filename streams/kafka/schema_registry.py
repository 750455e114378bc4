"""Turns records framed for a Confluent-style schema registry into JSON events.

Such a record is a zero byte, a schema's id in four bytes, and then the value.

Confluent's own client would replace only `_request`, and would add 30 MB. It takes `{}` for a
schema, leaves its caller to tell an outage from a missing schema, and gives fastavro any
schema unchecked, although some make a short record overflow the stack or never end.
"""

import re
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from urllib.parse import quote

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
_FORMATS = {"AVRO": "Avro", "PROTOBUF": "Protobuf"}
"""The formats. Each has a module beside this one, and an extra, of its name."""
_CONTEXT = re.compile(r":\.[^:]*:")  # As in the subject ":.eu:payments-value".
_TIMEOUT = aiohttp.ClientTimeout(total=5)
_HEADERS = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}

_encode = msgspec.json.Encoder(decimal_format="number").encode

ToJson = Callable[[bytes], bytes]
_Key = tuple[str | None, bytes]
"""A topic and a schema's id. An id is unique only within a context, and topics' may differ."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Schema(msgspec.Struct, rename={"schema_type": "schemaType"}):
    schema: str = ""
    schema_type: str = "AVRO"
    subject: str | None = None
    references: list[_Reference] | None = None


class _Error(msgspec.Struct):
    error_code: int


class SchemaRegistry:
    """A registry's client, which fetches each schema once and decodes records with it."""

    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        if not find_spec("fastavro") and not (find_spec("google") and find_spec("google.protobuf")):
            raise OperatorError("schema_registry needs Trueward's extra `avro` or `protobuf`.")
        self._url = URL(url)
        self._tls = tls
        self._readers: dict[_Key, ToJson] = {}

    async def to_json(self, events: Sequence[Event]) -> tuple[list[Event], Outbox]:
        """The events that can be read, and dead letters for the rest."""
        readable, letters = [], Outbox()
        unknown: dict[_Key, ToJson] = {}
        for event in events:
            body = event.body
            try:
                if body[:1] == b"\0" and _FRAME_BYTES <= len(body) <= MAX_EVENT_BYTES:
                    key = event.topic, body[1:_FRAME_BYTES]
                    read = self._readers.get(key) or unknown.get(key)
                    read = read or await self._fetch_reader(key, unknown)
                    event.body = read(body[_FRAME_BYTES:])
                readable.append(event)
            except Refusal as refusal:
                letters.add(DEAD_LETTERS, *blanked_letter(event, refusal))
        return readable, letters

    async def _fetch_reader(self, key: _Key, unknown: dict[_Key, ToJson]) -> ToJson:
        number = int.from_bytes(key[1])
        plain = self._url / "schemas" / "ids" / str(number)
        # By the topic's subject the registry finds the context. Subjects may be named otherwise.
        for url in (plain % {"subject": f"{key[0]}-value"}, plain) if number <= _LAST_ID else ():
            if found := await self._get(url):
                try:
                    return self._readers.setdefault(key, await self._reader(number, url, found))
                except Unavailable:
                    raise
                except Exception as error:  # The libraries' have no common base.
                    cause = f"schema {number} cannot be used: {error}"
                    break
        else:
            cause = f"the schema registry has no schema {number}"
        return unknown.setdefault(key, partial(_refuse, cause))

    async def _reader(self, number: int, url: URL, found: _Schema) -> ToJson:
        if found.schema_type == "JSON":
            return bytes
        if not (name := _FORMATS.get(found.schema_type)):
            raise ValueError(f"it is {found.schema_type}; send Avro, Protobuf or JSON")
        try:
            module = import_module(f"{__package__}.{name.lower()}")
        except ImportError:
            raise ValueError(f"{name} needs Trueward's extra `{name.lower()}`") from None
        query = {"format": "serialized"} if found.schema_type == "PROTOBUF" else {}
        found = (query and await self._get(url % query)) or found
        schemas = [*await self._referred(found, query, set()), (str(number), found.schema)]
        return partial(_to_json, module.reader(schemas), f"not {name} of schema {number}")

    async def _referred(
        self, found: _Schema, query: dict[str, str], seen: set[URL]
    ) -> list[tuple[str, str]]:
        """The names and texts of the schemas that it refers to, each after those that it needs."""
        schemas, context = [], _CONTEXT.match(found.subject or "")
        for reference in found.references or ():
            subject = reference.subject
            if context and not _CONTEXT.match(subject):
                subject = context[0] + subject
            url = self._url.joinpath("subjects", quote(subject, safe=":"), encoded=True)
            url = url / "versions" / str(reference.version) % {"deleted": "true", **query}
            if url not in seen:
                seen.add(url)
                if not (referred := await self._get(url)):
                    raise ValueError(f"the registry lacks {subject!r}, which it refers to")
                referred.subject = subject
                schemas += await self._referred(referred, query, seen)
                schemas.append((reference.name, referred.schema))
        return schemas

    async def _get(self, url: URL) -> _Schema | None:
        """Fetch a schema. None only if a real registry lacks it, so a wrong address loses no
        events."""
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


def _to_json(read: Callable[[bytes], object], cause: str, value: bytes) -> bytes:
    try:
        return _encode(read(value))
    except Exception:  # Which one depends on where the bytes go wrong, and it may quote them.
        raise Refusal(None, cause) from None


def _refuse(cause: str, _: bytes) -> bytes:
    raise Refusal(None, cause)
