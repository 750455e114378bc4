"""The code flow of OpenID Connect, with PKCE. Nothing is kept between its steps but a cookie."""

import hmac
import secrets
from base64 import b64encode
from typing import Any, NamedTuple
from urllib.parse import quote_plus

import aiohttp
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from yarl import URL

from trueward.agents.access.roles import AccountRole
from trueward.agents.access.settings import OidcSettings
from trueward.streams.tls import client_context

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_LEEWAY_SECONDS = 60
_TLS = client_context(None)
_TIMEOUT = aiohttp.ClientTimeout(total=10)
_STRONGEST_FIRST: tuple[AccountRole, ...] = ("admin", "analyst", "viewer")

Json = dict[str, Any]


class ProviderError(Exception):
    """The provider cannot be reached, or its answer cannot be trusted."""


FAILURES = (ProviderError, aiohttp.ClientError, TimeoutError, JoseError, ValueError, KeyError)


class Person(NamedTuple):
    name: str
    is_verified: bool
    """Whether the name is an e-mail address that the provider has checked."""
    role: AccountRole | None


class Flow:
    """One sign-in. Its state, nonce and PKCE verifier derive from a secret in the browser."""

    def __init__(self, settings: OidcSettings, callback: str, secret: str | None = None) -> None:
        self._settings, self._callback = settings, callback
        self.secret = secret or secrets.token_urlsafe(32)
        self.state, self._nonce, self._verifier = (
            hmac.digest(self.secret.encode(), purpose, "sha256").hex()
            for purpose in (b"state", b"nonce", b"verifier")
        )

    async def start(self) -> str:
        """The provider's URL to send the browser to."""
        async with _client() as client:
            provider = await self._discover(client)
        asked = {
            "response_type": "code",
            "client_id": str(self._settings.client_id),
            "redirect_uri": self._callback,
            "scope": " ".join(dict.fromkeys(["openid", *self._settings.scopes.split()])),
            "state": self.state,
            "nonce": self._nonce,
            "code_challenge": create_s256_code_challenge(self._verifier),
            "code_challenge_method": "S256",
        }
        return str(URL(provider["authorization_endpoint"]).update_query(asked))

    async def finish(self, code: str) -> Person:
        settings = self._settings
        async with _client() as client:
            provider = await self._discover(client)
            tokens = await self._redeem(client, provider, code)
            keys: Any = await _json(client.get(provider["jwks_uri"]))
            claims = self._verified(tokens, KeySet.import_key_set(keys), provider["issuer"])
            wanted = [settings.name_claim, *([settings.role_claim] if settings.roles else ())]
            if "userinfo_endpoint" in provider and any(_at(claims, c) is None for c in wanted):
                bearer = {"Authorization": f"Bearer {tokens['access_token']}"}
                more = await _json(client.get(provider["userinfo_endpoint"], headers=bearer))
                claims = more | claims if more.get("sub") == claims["sub"] else claims
        if not isinstance(name := _at(claims, settings.name_claim), str):
            raise ProviderError(f"it gave no claim {settings.name_claim!r}; set oidc.name_claim")
        verified = str(claims.get("email_verified")).lower() if name == claims.get("email") else ""
        if verified == "false":
            raise ProviderError("it has not verified the e-mail address")
        groups = _at(claims, settings.role_claim)
        roles = [
            settings.roles.get(str(g)) for g in (groups if type(groups) is list else [groups]) if g
        ]
        role = next((role for role in _STRONGEST_FIRST if role in roles), None)
        return Person(name, verified == "true", role)

    async def _discover(self, client: aiohttp.ClientSession) -> Json:
        issuer = str(self._settings.issuer).rstrip("/")
        provider = await _json(client.get(f"{issuer}/.well-known/openid-configuration"))
        if str(provider["issuer"]).rstrip("/") != issuer:
            raise ProviderError(f"it calls itself {provider['issuer']!r}, and not oidc.issuer")
        return provider

    async def _redeem(self, client: aiohttp.ClientSession, provider: Json, code: str) -> Json:
        client_id, secret = str(self._settings.client_id), self._settings.client_secret
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": self._callback}
        form["code_verifier"], headers = self._verifier, {}
        basic = "client_secret_basic"
        if secret and basic in provider.get("token_endpoint_auth_methods_supported", [basic]):
            login = f"{quote_plus(client_id)}:{quote_plus(secret.get_secret_value())}"
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        else:
            form["client_id"] = client_id
            form |= {"client_secret": secret.get_secret_value()} if secret else {}
        return await _json(client.post(provider["token_endpoint"], data=form, headers=headers))

    def _verified(self, tokens: Json, keys: KeySet, issuer: str) -> Json:
        token, client_id = (
            jwt.decode(tokens["id_token"], keys, _ALGORITHMS),
            self._settings.client_id,
        )
        options: Json = {"iss": {"essential": True, "value": issuer}}
        options["aud"] = {"essential": True, "value": client_id}
        sent = {
            "nonce": self._nonce,
            "client_id": client_id,
            "access_token": tokens["access_token"],
        }
        CodeIDToken(token.claims, token.header, options, sent).validate(leeway=_LEEWAY_SECONDS)
        return token.claims


def _client() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(ssl=_TLS)
    return aiohttp.ClientSession(
        connector=connector, timeout=_TIMEOUT, raise_for_status=True, trust_env=True
    )


async def _json(request: Any) -> Json:
    async with request as response:
        if not isinstance(answer := await response.json(content_type=None), dict):
            raise ProviderError(f"{response.url} gave no JSON object")
        return answer


def _at(claims: Any, path: str) -> object:
    """A claim by its name, which may be a URL, or else by a dotted path."""
    if not isinstance(claims, dict):
        return None
    first, dot, rest = path.partition(".")
    return claims.get(path) if path in claims or not dot else _at(claims.get(first), rest)
