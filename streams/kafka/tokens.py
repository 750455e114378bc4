"""Tokens for SASL's OAUTHBEARER: from an OIDC provider, or signed for Amazon MSK."""

import asyncio
import logging
import ssl
import time
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import aiohttp
import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from trueward.streams.errors import OperatorError

_USED_SHARE = 0.75  # Of a token's life, after which a new connection gets a new one.
_SIGNED_SECONDS = 300  # The temporary credentials behind a signature may have no longer left.
_TIMEOUT = aiohttp.ClientTimeout(total=4)

log = logging.getLogger(__name__)


class NoToken(KafkaConnectionError):  # type: ignore[misc]
    """No token could be had. aiokafka takes it for a failed connection, and tries again."""


class _Grant(msgspec.Struct):
    access_token: str = ""
    expires_in: float = 0
    error: str = "no token"


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """A cached token for each new connection. Several threads may ask at once."""

    def __init__(self, extensions: Mapping[str, str] = {}) -> None:
        self._extensions = extensions
        self._latest = "", 0.0, 0.0

    def extensions(self) -> Mapping[str, str]:
        return self._extensions

    async def token(self) -> str:
        (token, got_at, life), now = self._latest, time.time()
        if now >= got_at + life * _USED_SHARE:
            try:
                token, life = await self._new()
                self._latest = token, now, life
            except NoToken as error:
                if time.time() >= got_at + life:
                    raise
                log.warning("Kafka's token will soon expire. %s", *error.args)
        return token

    @abstractmethod
    async def _new(self) -> tuple[str, float]:
        """A token, and for how many seconds it is good."""


class OidcTokens(Tokens):
    """Tokens from an OIDC provider, by OAuth's grant of client credentials."""

    def __init__(
        self,
        url: str,
        login: tuple[str, str],
        parameters: Mapping[str, Any],
        extensions: Mapping[str, str],
        tls: ssl.SSLContext,
    ) -> None:
        # Slow to load, and every command loads this module.
        from authlib.oauth2.auth import ClientAuth
        from authlib.oauth2.rfc6749.parameters import prepare_token_request

        super().__init__(extensions)
        self._url, self._tls = url, tls
        body = prepare_token_request("client_credentials", **parameters)
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        client = ClientAuth(*login)
        _, self._headers, self._body = client.prepare("POST", url, headers, body)

    async def _new(self) -> tuple[str, float]:
        options: Any = {"data": self._body, "ssl": self._tls, "allow_redirects": False}
        try:
            async with (
                aiohttp.ClientSession(timeout=_TIMEOUT, headers=self._headers) as session,
                session.post(self._url, **options) as response,
            ):
                grant = msgspec.json.decode(await response.read(), type=_Grant, strict=False)
            if response.ok and grant.access_token:
                return grant.access_token, grant.expires_in
            trouble = f"answered {response.status} ({grant.error})"
        except aiohttp.ClientConnectorCertificateError as error:
            trouble = f"is not trusted ({error.certificate_error}); see kafka_security.ca_file"
        except (aiohttp.ClientError, TimeoutError) as error:
            trouble = f"is not answering ({type(error).__name__})"
        except msgspec.DecodeError:
            trouble = f"answered {response.status}, but not as OAuth does"
        raise NoToken(f"The token endpoint {self._url} {trouble}.")


class MskTokens(Tokens):
    """Tokens for Amazon MSK, signed with the credentials that AWS's own libraries find."""

    def __init__(self, region: str) -> None:
        super().__init__()
        try:
            from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        except ImportError:
            raise OperatorError("kafka_security.aws_region needs Trueward's extra `msk`.") from None
        self._sign, self._region = generate_auth_token, region

    async def _new(self) -> tuple[str, float]:
        try:
            token, _ = await asyncio.to_thread(self._sign, self._region)
        except AttributeError:  # The signer's way of saying so.
            raise NoToken("No AWS credentials were found, to sign in to Amazon MSK.") from None
        except Exception as error:  # Each source of credentials has its own.
            raise NoToken(f"Cannot sign in to Amazon MSK: {error}") from None
        return token, _SIGNED_SECONDS
