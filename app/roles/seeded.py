"""Stores the field roles of a seeded model in its deployment, which must go on using them."""

import msgspec

from trueward.roles.choices import Choice, applied
from trueward.settings import Settings
from trueward.streams.redis.store import RedisStore

_KEY = "inferred-roles"


def record_roles(choices: list[Choice], store: RedisStore) -> None:
    store.record(_KEY, msgspec.json.encode(choices).decode())


def with_seeded_roles(settings: Settings, store: RedisStore) -> Settings:
    stored = store.metadata().get(_KEY)
    if not stored or not (settings.fraud.infer_roles or settings.fraud.check_leaks):
        return settings
    return with_roles(settings, msgspec.json.decode(stored, type=list[Choice]))


def with_roles(settings: Settings, choices: list[Choice]) -> Settings:
    return settings.model_copy(update={"fraud": applied(choices, settings.fraud)})
