"""Settings, from flags, then the environment, then a TOML file."""

import ipaddress
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    SettingsConfigDict,
    SettingsError,
)

from trueward.agents.access.roles import Role
from trueward.agents.access.settings import AccessSettings, OidcSettings
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.groups import groups_of
from trueward.agents.router import KINDS
from trueward.agents.settings import Pipelines
from trueward.streams.durations import Seconds
from trueward.streams.errors import OperatorError
from trueward.streams.kafka.security import KafkaSecurity
from trueward.streams.redis.servers import read_url
from trueward.streams.tls import HttpTls
from trueward.streams.validation import refusals

DEFAULT_FILE = Path("trueward.toml")

_Input = Literal["transactions", "labels", "reports", "outcomes", "tasks"]
_Output = Literal["decisions", "consensus", "forecasts", "alarms", "private-releases"]


class Settings(BaseSettings, Pipelines):
    model_config = SettingsConfigDict(
        env_prefix="TRUEWARD_", env_nested_delimiter="__", extra="forbid", validate_default=False
    )

    name: str = Field(
        default="trueward",
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$",
        description="The Kafka consumer group, and the prefix of topics and Redis keys.",
    )
    kafka: Annotated[str, Field(min_length=1)] | None = Field(
        default=None,
        description="Brokers, as `host:port,host:port`. Without them the service is embedded.",
    )
    kafka_security: KafkaSecurity = KafkaSecurity()
    topics: dict[str, tuple[Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")], ...]] = (
        Field(
            default={},
            description="Topics of your own to read as well, by kind of event, such as "
            '`{transactions = ["payments"]}`.',
        )
    )
    without_topics: frozenset[Literal[_Input, _Output]] = Field(
        default=frozenset(),
        description='Topics of the deployment\'s own to switch off, such as `["tasks"]`.',
    )
    outbox_limit: Annotated[ByteSize, Field(ge=1024)] = Field(
        default=ByteSize(64 * 2**20),
        description="How much output may wait for Kafka before events are refused, such as `1GiB`.",
    )
    schema_registry: SecretStr | None = Field(
        default=None, description="The URL of a schema registry, for Avro or Protobuf records."
    )
    redis: SecretStr | None = Field(
        default=None,
        description="The URL of a Redis or a Kvrocks. Needed with `kafka`; without either, the "
        "service starts its own. It may end in `?durability=replica`, for a hosted service.",
    )
    data_dir: Path = Field(
        default=Path("trueward-data"), description="The embedded service's folder."
    )
    host: str = Field(
        default="127.0.0.1",
        description="Where HTTP listens. Any address but loopback needs a token or an account.",
    )
    port: int = Field(default=8000, ge=0, le=65535, description="The HTTP port.")
    tls: HttpTls = HttpTls()
    pipelines: Annotated[tuple[Literal["fraud", "crowd", "experts"], ...], NoDecode] = Field(
        default=("fraud", "crowd", "experts"),
        min_length=1,
        description="What this process runs. The crowd and the experts always run together.",
    )
    shards: int = Field(
        default=8,
        ge=1,
        le=256,
        description="The most workers that can share the work. The default rises to a multiple of "
        "`hash_tags`. `trueward reshard` changes it.",
    )
    hash_tags: Annotated[int, Field(ge=1, le=256)] | None = Field(
        default=None,
        description="Into how many parts a Redis Cluster can spread the shards. By default, one "
        "for each primary. `trueward reshard` changes it.",
    )
    entity_key: Annotated[SecretStr, Field(min_length=16)] | None = Field(
        default=None,
        description="The secret for hashing entities. With `redis`, you must supply it.",
    )
    submit_token: SecretStr | None = Field(
        default=None, description="Lets its holder post events and ask for assignments."
    )
    operator_token: SecretStr | None = Field(
        default=None, description="Lets its holder do everything."
    )
    access: AccessSettings = AccessSettings()
    oidc: OidcSettings = OidcSettings()
    session_timeout: Annotated[Seconds, Field(le=30)] = Field(
        default=10.0, description="How soon a dead worker's shards move to others. At most `30s`."
    )
    stall_timeout: Seconds = Field(
        default=30.0,
        description="How long a process may make no progress before it is stalled.",
    )
    outage_timeout: Seconds = Field(
        default=1.0, description="How long Redis may be silent before payments get a 503 at once."
    )
    accept_deletion: bool = Field(
        default=False, description="Start even if a shortened lifetime deletes stored data at once."
    )

    @property
    def tokens(self) -> dict[Role, list[str]]:
        """The tokens of each role. A setting may list several, so that one can be rotated."""
        given: dict[Role, SecretStr | None] = {
            "submitter": self.submit_token,
            "operator": self.operator_token,
        }
        return {role: _split(secret) for role, secret in given.items() if secret is not None}

    @property
    def groups(self) -> list[str]:
        return groups_of(self.pipelines)

    @field_validator("pipelines", mode="before")
    @classmethod
    def _with_commas(cls, pipelines: object) -> object:
        return re.findall(r"[^\s,\[\]\"]+", pipelines) if isinstance(pipelines, str) else pipelines

    @field_validator("submit_token", "operator_token")
    @classmethod
    def _hard_to_guess(cls, secret: SecretStr) -> SecretStr:
        if not all(re.fullmatch(r"[!-~]{16,}", token) for token in _split(secret)):
            raise ValueError(
                "a token has at least 16 ASCII characters and no spaces; try `openssl rand -hex 32`"
            )
        return secret

    @model_validator(mode="after")
    def _tokens_differ(self) -> Self:
        if set(self.tokens.get("submitter", ())) & set(self.tokens.get("operator", ())):
            raise ValueError("submit_token: must differ from operator_token")
        return self

    @field_validator("topics", mode="before")
    @classmethod
    def _one_or_several(cls, topics: object) -> object:
        if not isinstance(topics, dict):
            return topics
        return {
            kind: [names] if isinstance(names, str) else names for kind, names in topics.items()
        }

    @field_validator("topics")
    @classmethod
    def _each_of_one_kind(cls, topics: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        for kind in topics.keys() - KINDS:
            raise ValueError(f"{kind!r} is not one of {', '.join(KINDS)}")
        names = [name for names in topics.values() for name in names]
        if len(set(names)) < len(names):
            raise ValueError("name a topic once; fraud.select finds the labels among transactions")
        return topics

    @field_validator("redis")
    @classmethod
    def _redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            read_url(url.get_secret_value())
        return url

    @field_validator("schema_registry")
    @classmethod
    def _registry_url(cls, url: SecretStr | None) -> SecretStr | None:
        login, host = r"([^/?#@]*@)?", r"([\w.-]+|\[[\da-fA-F:]+])(:\d{1,5})?"
        if url and not re.fullmatch(rf"https?://{login}{host}(/[^@]*)?", url.get_secret_value()):
            raise ValueError("must be a URL, such as https://user:password@host, percent-encoded")
        return url


def _split(secret: SecretStr) -> list[str]:
    return [token.strip() for token in secret.get_secret_value().split(",")]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def load(file: str | Path | None = None, **flags: Any) -> Settings:
    """Read the settings, with `flags` over the environment and the file.

    Flags that are None or empty count as not given. Fraud settings may be given unnested.
    """
    given = {name: value for name, value in flags.items() if value is not None and value != []}
    given["fraud"] = {name: given.pop(name) for name in FraudSettings.model_fields if name in given}
    file = file or os.environ.get("TRUEWARD_CONFIG")
    file = Path(file) if file else DEFAULT_FILE if DEFAULT_FILE.exists() else None
    try:
        written = tomllib.loads(file.read_text("utf-8-sig")) if file else {}
    except (OSError, ValueError) as error:
        raise OperatorError(f"{file}: {error}") from None

    class WithFile(Settings):
        @classmethod
        def settings_customise_sources(cls, settings_cls: Any, *_: Any, **sources: Any) -> Any:
            in_file = InitSettingsSource(settings_cls, written)
            return sources["init_settings"], sources["env_settings"], in_file

    try:
        return WithFile(**given)
    except SettingsError as error:
        raise OperatorError(f"Bad setting: {error}. Lists in the environment are JSON.") from None
    except ValidationError as error:
        raise OperatorError("\n".join(f"Bad setting {r}" for r in refusals(error))) from None
