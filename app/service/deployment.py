"""Opens a deployment's stored data, and refuses settings that contradict it."""

import hashlib
import json
import logging
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.groups import FRAUD, OF_PIPELINE
from trueward.agents.settings import Pipelines
from trueward.settings import Settings
from trueward.streams.errors import NoDeployment, OperatorError
from trueward.streams.redis import local_server
from trueward.streams.redis.store import RedisStore, StoreError
from trueward.streams.runtime.migration import SETTINGS_KEY, migrate
from trueward.streams.runtime.owner import MakeProcessor

ADDRESS_FILE = "address"
ENTITY_KEY_CHECK = "entity-key-check"
_KEY_FILE = "entity.key"
_ENTITY_KEY = "entity:"
_ROLES_KEY = "roles:"
_PERSONAL_KEY = "personal-values"

log = logging.getLogger(__name__)


@contextmanager
def open_store(url: str, settings: Settings, *, create: bool) -> Iterator[RedisStore]:
    shards = settings.shards if "shards" in settings.model_fields_set else None
    try:
        store = RedisStore(url, settings.name, shards, settings.hash_tags, create=create)
    except (StoreError, ValueError, TypeError) as error:
        raise OperatorError(f"Cannot use Redis: {error}") from None
    with closing(store):
        fixed = {"shards": store.shard_count, "hash_tags": len(store.tags)}
        for name, count in fixed.items():
            if name in settings.model_fields_set and getattr(settings, name) != count:
                raise OperatorError(
                    f"This deployment has {name} = {count}. To change that, stop it and run "
                    "`trueward reshard`."
                )
        try:
            yield store
        except StoreError as error:
            raise OperatorError(f"Cannot use Redis: {error}") from None


@contextmanager
def attach(settings: Settings, *, create: bool = False) -> Iterator[RedisStore]:
    """Open the deployment's store, whether or not its service is running."""
    if settings.redis:
        with open_store(settings.redis.get_secret_value(), settings, create=create) as store:
            yield store
        return
    if not create and not settings.data_dir.is_dir():
        raise NoDeployment(
            f"There is no data folder {settings.data_dir}. Pass --data-dir or --redis."
        )
    with (
        local_server.attached(settings.data_dir) as url,
        open_store(url, settings, create=create) as store,
    ):
        yield store


def entity_key(settings: Settings, store: RedisStore) -> bytes:
    """The secret that entities and personal values are hashed with.

    Redis holds only a check value, so a copy of Redis does not reveal the key. The result is empty
    if there is no key and no setting needs one. Personal values then get no hash.
    """
    path = settings.data_dir / _KEY_FILE
    is_lost = ENTITY_KEY_CHECK in store.metadata() and not path.exists()
    is_needed = settings.fraud.entities or settings.fraud.personal
    if not is_needed and not settings.entity_key and (settings.redis or is_lost):
        return b""
    if settings.entity_key:
        secret = settings.entity_key.get_secret_value()
    elif settings.redis:
        raise OperatorError(
            "Entities and personal fields are stored as keyed hashes, and every worker needs the "
            "same key. Set TRUEWARD_ENTITY_KEY to a lasting secret, such as one from "
            "`openssl rand -hex 32`."
        )
    else:
        path.touch(mode=0o600)
        secret = path.read_text().strip()
        if not secret:
            with path.open("w") as file:
                file.write(secret := secrets.token_hex(32))
                file.flush()
                os.fsync(file.fileno())
    key = hashlib.sha256(secret.encode()).digest()
    check = hashlib.blake2b(b"check", key=key, digest_size=8).hexdigest()
    if store.settle(ENTITY_KEY_CHECK, check) != check:
        raise OperatorError(
            "The entity key is not the one that the stored history was hashed with. Set "
            f"TRUEWARD_ENTITY_KEY to that one; an embedded service keeps it in {_KEY_FILE}."
        )
    return key


def processor_factory(settings: Settings, store: RedisStore) -> MakeProcessor:
    """A function that makes the processor of the store's group of pipelines."""
    return processor_factories(settings, store, [store.group])[store.group]


def processor_factories(
    settings: Settings, store: RedisStore, groups: Sequence[str]
) -> dict[str, MakeProcessor]:
    """Check and record the settings, and return each group's function to make its processor."""
    # Imported late, since it loads Numba, which most commands never need.
    from trueward.agents.topology import make_router

    last = as_last_run(settings, store)
    own = {name: getattr(settings, name) for name, g in OF_PIPELINE.items() if g in groups}
    key = _checked_key(settings, store) if FRAUD in groups else b""
    if not settings.accept_deletion:
        _refuse_deletion(last, last.model_copy(update=own), store)
    migrate(store)
    earlier_roles = []
    if FRAUD in groups:
        for field in settings.fraud.entities:
            store.settle(_ENTITY_KEY + field, "")
        earlier_roles = _earlier_roles(last.fraud, settings.fraud, key, store)
    for group in groups:
        stored = settings.model_dump_json(include={n for n in own if OF_PIPELINE[n] == group})
        store.record(store.in_group(group).named(SETTINGS_KEY), stored)
    make = partial(make_router, settings, key, earlier_roles=earlier_roles)
    return {group: partial(make, groups=[group]) for group in groups}


def _checked_key(settings: Settings, store: RedisStore) -> bytes:
    """The entity key, once it is clear that these settings would store no entity unhashed."""
    key = entity_key(settings, store)
    hidden = {*settings.fraud.entities, *settings.fraud.personal, *settings.fraud.ignore}
    # The parts of an entity `a+b` were never hidden by it.
    for field in sorted(name for name in known_entities(store) - hidden if "+" not in name):
        raise OperatorError(
            f"{field!r} is an entity in this deployment's data. Name it with --entity, or drop it "
            "with --ignore; otherwise its values would be stored unhashed."
        )
    if (loss := store.settle("loss", settings.fraud.loss)) != settings.fraud.loss:
        raise OperatorError(
            f"This deployment's weights are for the {loss} loss, which is for life."
        )
    if not key and ENTITY_KEY_CHECK in store.metadata():
        log.warning(
            "This deployment has had an entity key, which is not at hand. Until "
            "TRUEWARD_ENTITY_KEY is set to it, lists and rules cannot match what it hashed."
        )
    return key


def _refuse_deletion(last: Settings, settings: Settings, store: RedisStore) -> None:
    from trueward.agents.deletion import would_delete

    if losses := would_delete(last, settings, store, store.shard_count, time.time()):
        raise OperatorError(
            "\n".join(losses) + "\nNothing has been deleted. Put the setting back, or start once "
            "with --accept-deletion; `trueward backup` keeps a copy first."
        )


def _earlier_roles(
    last: FraudSettings, fraud: FraudSettings, key: bytes, store: RedisStore
) -> list[FraudSettings]:
    """The settings of earlier runs, within `retention`, that read events otherwise than this one.

    Each is noted with when it ended. Format 1 noted nothing of how it kept personal values.
    """
    before, current = (
        _ROLES_KEY + json.dumps(settings.field_roles | settings.field_names)
        for settings in (last, fraud)
    )
    kept_as, metadata = "hashed" if key else "masked", store.metadata()
    if SETTINGS_KEY in metadata and (before, metadata.get(_PERSONAL_KEY)) != (current, kept_as):
        store.record(before, repr(time.time()))
    store.record(_PERSONAL_KEY, kept_as)
    return [
        FraudSettings.model_validate_json(roles.removeprefix(_ROLES_KEY))
        for roles, ended in store.metadata().items()
        if roles.startswith(_ROLES_KEY) and float(ended) > time.time() - fraud.retention
    ]


def known_entities(store: RedisStore) -> set[str]:
    """The fields that have been entities in any run."""
    return {f.removeprefix(_ENTITY_KEY) for f in store.metadata() if f.startswith(_ENTITY_KEY)}


def as_last_run(settings: Settings, store: RedisStore) -> Settings:
    """A copy of the settings, in which each pipeline has those that it last ran with."""
    metadata, last = store.metadata(), {}
    for name, group in OF_PIPELINE.items():
        stored = metadata.get(store.in_group(group).named(SETTINGS_KEY), metadata.get(SETTINGS_KEY))
        if stored and name in (pipelines := Pipelines.model_validate_json(stored)).model_fields_set:
            last[name] = getattr(pipelines, name)
    return settings.model_copy(update=last)
