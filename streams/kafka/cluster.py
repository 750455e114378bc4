"""A Kafka cluster's address, and plain errors when it cannot be reached."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn

from trueward.streams.errors import OperatorError
from trueward.streams.kafka import aiokafka_client
from trueward.streams.kafka.security import KafkaSecurity
from trueward.streams.kafka.tokens import NoToken

aiokafka_client.install()

_CONNECT_SECONDS = 5
_IDLE_MS = 180_000  # Azure drops a connection without a word after four idle minutes.

DENIALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)


@dataclass(frozen=True)
class Cluster:
    """Where a deployment's topics are. Each is named `NAME.TOPIC`."""

    hosts: str
    name: str
    security: KafkaSecurity = field(default_factory=KafkaSecurity)
    without: frozenset[str] = frozenset()
    """The topics that are switched off."""

    def topic(self, short_name: str) -> str:
        return f"{self.name}.{short_name}"

    @property
    def servers(self) -> list[str]:
        return [host.strip() for host in self.hosts.split(",")]

    @property
    def client_options(self) -> dict[str, Any]:
        timing = {"connections_max_idle_ms": _IDLE_MS, "metadata_max_age_ms": _IDLE_MS}
        return {"bootstrap_servers": self.servers, **timing, **self.security.client_options}


def denied(error: BaseException) -> OperatorError:
    return OperatorError(
        f"Kafka denies this user access ({error}). Sending needs Write on the deployment's "
        "topics. A worker also needs Read on them, and on its group."
    )


@asynccontextmanager
async def explaining_errors(cluster: Cluster) -> AsyncIterator[None]:
    """Turn a failure to connect into an error that names its cause."""
    try:
        yield
    except errors.KafkaConnectionError:
        raise OperatorError(await _why_unreachable(cluster)) from None
    except DENIALS as error:
        raise denied(error) from None


async def _why_unreachable(cluster: Cluster) -> str:
    """Why Kafka cannot be reached. It connects once more, since clients give one error for all."""
    security = cluster.security
    for host, port, _ in collect_hosts(cluster.servers):
        broker = f"Kafka at {host}:{port}"
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                (await create_conn(host, port, **security.client_options)).close()
        except NoToken as error:
            return str(*error.args)
        except (errors.SaslAuthenticationFailed, errors.AuthenticationFailedError):
            if not security.username:
                return f"{broker} refused the token. Its log says why."
            return f"{broker} refused the username {security.username!r} or its password."
        except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
            return f"{broker} does not take the SASL mechanism {security.mechanism}."
        except ssl.SSLCertVerificationError as error:
            return f"{broker} is not trusted: {error.verify_message}. See kafka_security.ca_file."
        except (errors.KafkaError, ssl.SSLError, ConnectionResetError):
            pass
        except OSError:
            continue
        return (
            f"{broker} hung up on a {security.client_options['security_protocol']} connection. "
            "Set kafka_security to match its listener: TLS, a client certificate, or SASL."
        )
    return f"No Kafka broker answers at {cluster.hosts}."


async def close_soon(closing: Coroutine[Any, Any, None], seconds: float = 0.2) -> None:
    """Close a client, with a short wait: TLS can wait 30 seconds for the broker's goodbye."""
    await asyncio.wait([asyncio.create_task(closing)], timeout=seconds)
