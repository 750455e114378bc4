"""What every TLS connection of ours checks, and the certificate of our own HTTP port."""

import ssl
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, FilePath, SecretStr, model_validator

from trueward.streams.errors import OperatorError

SKIPPED_CHECKS = ssl.VERIFY_X509_STRICT
"""Checks that Python 3.13 turns on, and that we leave off.

They reject an authority that does not list its key's uses, as those of `openssl req -x509` and
Strimzi do not. The chain, the dates and the host's name are still checked.
"""


def client_context(*authorities: Path | None) -> ssl.SSLContext:
    """A TLS context that trusts these PEM files, where None stands for the system's authorities."""
    context = ssl.create_default_context(cafile=authorities[0])
    context.verify_flags = context.verify_flags & ~SKIPPED_CHECKS | ssl.VERIFY_X509_PARTIAL_CHAIN
    for file in filter(None, authorities[1:]):
        context.load_verify_locations(file)
    return context


def load_certificate(
    context: ssl.SSLContext, cert_file: Path, key_file: Path | None, password: SecretStr | None
) -> None:
    # With no password at all, OpenSSL would wait for one at the terminal.
    context.load_cert_chain(cert_file, key_file, password.get_secret_value() if password else "")


def unusable(setting: str, error: OSError) -> OperatorError:
    return OperatorError(
        f"Cannot load the files of {setting}: {error}. They must be PEM, the key must be the "
        "certificate's, and an encrypted key needs its key_password."
    )


class HttpTls(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    cert_file: FilePath | None = Field(
        default=None,
        description="Serve HTTPS with this certificate and its chain, in PEM. It may hold its key.",
    )
    key_file: FilePath | None = Field(default=None, description="The certificate's key, in PEM.")
    key_password: SecretStr | None = Field(
        default=None, description="The password of an encrypted key."
    )
    server_name: str | None = Field(
        default=None,
        pattern=r"^[\w.:-]+$",
        description="A name in the certificate, for the service's address. By default, `host`.",
    )
    ca_file: FilePath | None = Field(
        default=None,
        description="Authorities that commands trust, besides the system's and `cert_file`.",
    )

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    def url(self, host: str, port: int) -> str:
        host = self.server_name or host
        scheme = "https" if self.cert_file else "http"
        return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"

    def for_server(self) -> ssl.SSLContext | None:
        if not self.cert_file:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            load_certificate(context, self.cert_file, self.key_file, self.key_password)
        except OSError as error:
            raise unusable("tls", error) from None
        return context

    def for_client(self) -> ssl.SSLContext:
        try:
            return client_context(None, self.ca_file, self.cert_file)
        except OSError as error:
            raise unusable("tls", error) from None
