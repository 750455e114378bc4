"""TLS and SASL settings for Kafka."""

import ssl
from functools import cached_property
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, FilePath, SecretStr, model_validator

from trueward.streams.tls import client_context, load_certificate, unusable

_OAUTH = "OAUTHBEARER"


class KafkaSecurity(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    tls: bool | None = Field(
        default=None,
        description="By default on if a mechanism or a file is set, to keep passwords secret.",
    )
    ca_file: FilePath | None = Field(
        default=None, description="Authorities to trust, in PEM. By default the system's."
    )
    cert_file: FilePath | None = Field(
        default=None, description="A client certificate, in PEM. It may hold its key too."
    )
    key_file: FilePath | None = Field(
        default=None, description="The client certificate's key, in PEM."
    )
    key_password: SecretStr | None = Field(
        default=None, description="The password of an encrypted key."
    )
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = Field(
        default=None,
        description="The SASL mechanism. OAUTHBEARER needs `token_url` or `aws_region`, and the "
        "others `username` and `password`.",
    )
    username: str | None = Field(default=None, description="The SASL user.")
    password: SecretStr | None = Field(
        default=None, description="The SASL password. Keep it in the environment."
    )
    token_url: str | None = Field(
        default=None,
        pattern=r"^https?://[^@\s]+$",
        description="An OIDC provider's token endpoint. It needs `client_id` and `client_secret`.",
    )
    client_id: str | None = Field(default=None, description="Who we are to that provider.")
    client_secret: SecretStr | None = Field(
        default=None, description="The client's secret. Keep it in the environment."
    )
    scope: str | None = Field(default=None, description="The scope to ask for, if any.")
    audience: str | None = Field(default=None, description="The audience to ask for, if any.")
    extensions: dict[str, str] = Field(
        default={}, description="SASL extensions, such as Confluent Cloud's `logicalCluster`."
    )
    aws_region: str | None = Field(
        default=None,
        pattern=r"^[a-z0-9-]+$",
        description="Log in to Amazon MSK in this region with IAM. It needs the extra `msk`.",
    )

    @model_validator(mode="after")
    def _whole(self) -> Self:
        self._check_login()
        if self.token_url and self.uses_tls:
            url = urlsplit(self.token_url)
            if url.scheme == "http" and url.hostname not in ("localhost", "127.0.0.1", "::1"):
                raise ValueError("token_url must be https, to keep client_secret secret")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    def _check_login(self) -> None:
        oidc = bool(self.token_url), bool(self.client_id), bool(self.client_secret)
        if self.mechanism == _OAUTH:
            if self.username or self.password or {*oidc} != {not self.aws_region}:
                raise ValueError(
                    f"{_OAUTH} needs either all of token_url, client_id and client_secret, or "
                    "aws_region, and no username or password"
                )
        elif any(oidc) or self.aws_region or self.scope or self.audience or self.extensions:
            raise ValueError(f'settings for tokens need mechanism = "{_OAUTH}"')
        elif len({bool(self.mechanism), bool(self.username), bool(self.password)}) > 1:
            raise ValueError("SASL needs all of mechanism, username and password")

    @property
    def uses_tls(self) -> bool:
        implied = bool(self.ca_file or self.cert_file or self.mechanism)
        return implied if self.tls is None else self.tls

    @cached_property
    def client_options(self) -> dict[str, Any]:
        """The security options for any of aiokafka's clients."""
        channel = "SSL" if self.uses_tls else "PLAINTEXT"
        return {
            "security_protocol": f"SASL_{channel}" if self.mechanism else channel,
            "ssl_context": self.tls_context() if self.uses_tls else None,
            "sasl_mechanism": self.mechanism or "PLAIN",
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password and self.password.get_secret_value(),
            "sasl_oauth_token_provider": self._tokens() if self.mechanism == _OAUTH else None,
        }

    def __getstate__(self) -> dict[Any, Any]:
        """Pickle only the fields, for the child process. The cached TLS context cannot be sent."""
        return super().__getstate__() | {
            "__dict__": {n: getattr(self, n) for n in type(self).model_fields}
        }

    def tls_context(self, *, with_systems: bool = False) -> ssl.SSLContext:
        """The TLS context. `with_systems` trusts the system's authorities beside any `ca_file`."""
        try:
            context = client_context(*[None] * with_systems, self.ca_file)
            if self.cert_file:
                load_certificate(context, self.cert_file, self.key_file, self.key_password)
        except OSError as error:
            raise unusable("kafka_security", error) from None
        return context

    def _tokens(self) -> object:
        from trueward.streams.kafka import tokens  # Slow to load, and settings seldom need it.

        if not (self.token_url and self.client_id and self.client_secret):
            return tokens.MskTokens(self.aws_region or "")
        login = self.client_id, self.client_secret.get_secret_value()
        asked = {"scope": self.scope, "audience": self.audience}
        tls = self.tls_context(with_systems=True)
        return tokens.OidcTokens(self.token_url, login, asked, self.extensions, tls)
