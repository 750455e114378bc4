"""How to prove who we are to Kafka, and know that it is Kafka."""

import ssl
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FilePath, SecretStr, model_validator

from trueward.streams.errors import OperatorError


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
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = Field(
        default=None, description="The SASL mechanism. It needs `username` and `password`."
    )
    username: str | None = Field(default=None, description="The SASL user.")
    password: SecretStr | None = Field(
        default=None, description="The SASL password. Keep it in the environment."
    )

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if len({bool(self.mechanism), bool(self.username), bool(self.password)}) > 1:
            raise ValueError("SASL needs all of mechanism, username and password")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    @property
    def uses_tls(self) -> bool:
        implied = bool(self.ca_file or self.cert_file or self.mechanism)
        return implied if self.tls is None else self.tls

    @cached_property
    def client_options(self) -> dict[str, Any]:
        """For any of aiokafka's clients."""
        channel = "SSL" if self.uses_tls else "PLAINTEXT"
        return {
            "security_protocol": f"SASL_{channel}" if self.mechanism else channel,
            "ssl_context": self.tls_context() if self.uses_tls else None,
            "sasl_mechanism": self.mechanism or "PLAIN",
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password and self.password.get_secret_value(),
        }

    def tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                # With no password at all, OpenSSL would wait for one at the terminal.
                password = self.key_password.get_secret_value() if self.key_password else ""
                context.load_cert_chain(self.cert_file, self.key_file, password)
        except OSError as error:
            raise OperatorError(
                f"Cannot load the files of kafka_security: {error}. They must be PEM, and an "
                "encrypted key needs its key_password."
            ) from None
        return context
