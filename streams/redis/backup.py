"""A deployment's data as one file, taken at one moment while its workers carry on.

The tables are scanned bit by bit. Meanwhile each commit also appends its changes to a journal in
Redis, which is copied in between. Applied in order, the whole is the data after the last commit.

The file is gzip: a line with the version, then MessagePack frames, each after its length.
"""

import gzip
import os
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import starmap
from pathlib import Path

import msgspec
import redis
from msgspec import msgpack

from trueward.streams.errors import OperatorError
from trueward.streams.redis.layout import FORMER_LAYOUT
from trueward.streams.redis.log import LOG, Log
from trueward.streams.redis.store import GROUPS, Change, RedisStore
from trueward.streams.redis.tables import RESTORING_KEY, require_known_format
from trueward.streams.runtime.progress import GAP_KEY, KAFKA_KEY
from trueward.streams.runtime.scanning import scan_table
from trueward.streams.runtime.state import Table

_MAGIC = b"trueward backup "
_VERSION = b"1\n"
_LENGTH_BYTES = 8
_JOURNAL_ENTRIES = 100
_JOURNAL_SECONDS = 30  # If the backup is killed, commits stop feeding its journal this soon.

Ledger = dict[str, bytes | list[bytes]]


class Summary(msgspec.Struct):
    """A backup's last frame. Every other frame is a list of changes."""

    taken: str
    metadata: dict[str, str] = msgspec.field(name="facts")
    ledgers: dict[str, Ledger]


_decode = msgpack.Decoder(list[Change] | Summary).decode


class _Missed(Exception):
    """A commit was under way as the journal began, so its changes are not there."""


def back_up(store: RedisStore, path: Path) -> None:
    """Write a backup. The file appears only once it is whole, and only its owner may read it."""
    store.require_whole()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as folder:
        partial = Path(folder, path.name)
        partial.touch(0o600)
        with partial.open("wb") as raw:
            with gzip.GzipFile(fileobj=raw, mode="wb", compresslevel=1) as file:
                file.write(_MAGIC + _VERSION)
                for frame in _frames(store):
                    file.write(len(frame).to_bytes(_LENGTH_BYTES) + frame)
            raw.flush()
            os.fsync(raw.fileno())
        partial.replace(path)


def _frames(store: RedisStore) -> Iterator[bytes]:
    # Redis drops an empty list, so the first entry is always one that needs no copying.
    start = (b"RPUSH", store.journal, b"[]"), (b"EXPIRE", store.journal, b"%d" % _JOURNAL_SECONDS)
    if store.client.exists(store.journal) or store.write_note(*start)[0] > 1:
        raise OperatorError(
            f"Another backup is under way, or was killed under {_JOURNAL_SECONDS} seconds ago."
        )
    try:
        while True:
            with suppress(_Missed):
                yield from _scan(store)
                return
            yield msgpack.encode([])
    finally:
        with suppress(redis.RedisError):
            store.client.delete(store.journal)


def _scan(store: RedisStore) -> Iterator[bytes]:
    groups = list(map(store.in_group, GROUPS))

    def catch_up() -> None:
        """Or a scan could overwrite a journalled change with the value before it."""
        for group in groups:
            group.catch_up()

    catch_up()
    for table in store.tables():
        for entries in scan_table(store, table):
            if entries:
                yield msgpack.encode([(*table, list(entries), list(entries.values()))])
            yield from _journalled(store)
            catch_up()
    taken, metadata = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), store.metadata()
    yield from _journalled(store)
    # Last, so that it has every change above. A restore adds it to the log that is there.
    for records in Log(store).backwards():
        yield msgpack.encode([(*LOG, records, [b""] * len(records))])
    store.require_whole()  # Resharding may have begun meanwhile, and moved what was yet to be read.
    yield msgpack.encode(Summary(taken, metadata, _read_ledgers(store)))


def _read_ledgers(store: RedisStore) -> dict[str, Ledger]:
    names, reading = store.ledger_names(), store.client.pipeline()
    for key in starmap(store.ledger_key, names):
        if store.client.type(key) == b"list":
            reading.lrange(key, 0, -1)
        else:
            reading.get(key)
    ledgers: dict[str, Ledger] = {}
    for (name, ledger), value in zip(names, reading.execute(), strict=True):
        ledgers.setdefault(ledger, {})[name] = value
    return ledgers


def _restore_ledgers(store: RedisStore, ledgers: dict[str, Ledger]) -> None:
    """Restore each ledger, unless the present one is as long: what was spent stays spent."""

    def length(of: Ledger) -> int:
        return sum(len(value) if isinstance(value, list) else 1 for value in of.values())

    present, writing = _read_ledgers(store), store.client.pipeline()
    for ledger, values in ledgers.items():
        for name, value in (
            values.items() if length(values) > length(present.get(ledger, {})) else ()
        ):
            key = store.ledger_key(name, ledger)
            if isinstance(value, list):
                writing.delete(key).rpush(key, *value)
            else:
                writing.set(key, value)
    writing.execute()


def _journalled(store: RedisStore) -> Iterator[bytes]:
    """Take the commits so far from the journal."""
    client, journal = store.client, store.journal
    left = client.llen(journal) - 1
    while client.expire(journal, _JOURNAL_SECONDS):
        if left <= 0:
            return
        entries = client.lrange(journal, 1, min(left, _JOURNAL_ENTRIES))
        client.ltrim(journal, len(entries), -1)
        left -= len(entries)
        if not all(entries):
            raise _Missed
        yield from (entry for entry in entries if entry != b"[]")
    raise OperatorError("The backup stalled for too long, and lost track of the commits.")


def verify(path: Path) -> Summary:
    """Read the whole file, so that a damaged one is refused before anything is changed."""
    summary = None
    for frame in _read(path):
        summary = frame if isinstance(frame, Summary) else None
    if summary is None:
        raise OperatorError(f"{path} is damaged: it ends early.")
    require_known_format(summary.metadata)
    return summary


def restore(
    store: RedisStore, path: Path, summary: Summary, left_out: tuple[str, ...] = ()
) -> None:
    """Replace the data with a verified file's, but for tables whose names start as `left_out`."""
    store.record(RESTORING_KEY, "")
    shards = range(max(store.shard_count, int(summary.metadata["shards"])))
    for group in GROUPS:
        writer = store.in_group(group)
        fences = writer.claim(shards, "restore", again=False, accept_loss=True)
    store.clear()
    for layout in store.noted_layouts().values():
        store.laid_out(layout).delete_generation()
    for frame in _read(path):
        if not frame:  # The scan began again here.
            store.clear()
        elif isinstance(frame, list):
            writes: dict[Table, dict[bytes, bytes | None]] = {}
            for name, shard, keys, values in frame:
                if not name.startswith(left_out):
                    writes.setdefault(Table(name, shard), {}).update(zip(keys, values, strict=True))
            fences = writer.commit(fences, writes)
    _restore_ledgers(store, summary.ledgers)
    # Offsets cannot show what came over HTTP since, so only the operator knows if anything did.
    gap = {GAP_KEY: f"Redis was restored to {summary.taken}, and lacks anything later"}
    metadata = summary.metadata | (gap if KAFKA_KEY in summary.metadata else {})
    metadata.pop(FORMER_LAYOUT, None)
    # The hash tags stay, since they suit this Redis.
    store.replace_metadata(metadata, store.layout._replace(shards=int(metadata["shards"])))


def _read(path: Path) -> Iterator[list[Change] | Summary]:
    try:
        with gzip.open(path) as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise OperatorError(f"{path} is not a Trueward backup.")
            if file.readline(16) != _VERSION:
                raise OperatorError(f"{path} is a later kind of backup. Upgrade Trueward.")
            while length := file.read(_LENGTH_BYTES):
                yield _decode(file.read(int.from_bytes(length)))
    except (
        gzip.BadGzipFile,
        EOFError,
        zlib.error,
        ValueError,
        OverflowError,
        MemoryError,
    ) as error:
        raise OperatorError(f"{path} is damaged, or is not a backup: {error}.") from None
