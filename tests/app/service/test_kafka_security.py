"""TLS, SASL and ACLs, on Apache Kafka."""

import asyncio
import logging

import pytest
from confluent_kafka import admin

from tests.pipeline import encode, traffic
from tests.secured import PASSWORD
from tests.services import trueward, wait_for
from trueward.agents.router import KINDS
from trueward.agents.topology import OUTPUTS
from trueward.service.client import over_kafka
from trueward.streams.errors import OperatorError
from trueward.streams.kafka.cluster import Cluster
from trueward.streams.kafka.security import KafkaSecurity
from trueward.streams.kafka.topics import latest


def login(mechanism, username="admin", password=PASSWORD):
    return {"mechanism": mechanism, "username": username, "password": password}


def variables(**security):
    return {f"kafka_security__{name}": value for name, value in security.items()}


def send_and_read(hosts, name, **security):
    async def both():
        cluster = Cluster(hosts, name, KafkaSecurity(**security))
        async with over_kafka(cluster, 2) as send:
            await send("labels", [b"key"], [b"value"])
        return await latest(cluster, "labels", 5)

    return asyncio.run(both())


@pytest.mark.parametrize(
    ("listener", "security"),
    [
        ("SASL_SSL", login("PLAIN")),
        ("SASL_SSL", login("SCRAM-SHA-256")),
        ("SASL_SSL", login("SCRAM-SHA-512")),
        ("SASL_PLAINTEXT", login("SCRAM-SHA-256") | {"tls": False}),
        ("SSL", {}),
    ],
)
def test_each_way_of_logging_in_works(broker, certificates, topics, listener, security):
    files = {"ca_file": certificates.ca, "cert_file": None if security else certificates.pem}
    hosts = broker.addresses[listener]
    assert send_and_read(hosts, topics.cluster.name, **security, **files) == [b"value"]


@pytest.mark.parametrize(
    ("listener", "security", "message"),
    [
        ("SASL_SSL", login("PLAIN", password=PASSWORD + "x"), "refused the username 'admin' or"),
        ("SASL_SSL", login("SCRAM-SHA-512", password=PASSWORD + "x"), "refused the username"),
        ("SASL_SSL", login("PLAIN") | {"ca_file": None}, "not trusted: .*ca_file"),
        ("SASL_SSL", {"tls": False}, "hung up on a PLAINTEXT connection"),
        ("SASL_SSL", {}, "hung up on a SSL connection"),
        ("SSL", {}, "hung up on a SSL connection"),
        ("SASL_PLAINTEXT", login("SCRAM-SHA-256"), "hung up on a SASL_SSL connection"),
        ("SASL_PLAINTEXT", login("PLAIN") | {"tls": False}, "not take the SASL mechanism PLAIN"),
        ("SASL_SSL", login("PLAIN", "limited"), "denies this user access .* needs Write"),
        (None, login("PLAIN"), "No Kafka broker answers"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(
    broker, certificates, topics, dead_address, caplog, listener, security, message
):
    hosts = broker.addresses.get(listener, dead_address)
    caplog.set_level(logging.INFO)
    with pytest.raises(OperatorError, match=message) as refused:
        send_and_read(hosts, topics.cluster.name, **{"ca_file": certificates.ca} | security)
    assert PASSWORD not in str(refused.value) + caplog.text


def allow(topics, resource, *operations):
    client = admin.AdminClient(topics.librdkafka)
    prefixed = resource, topics.cluster.name, admin.ResourcePatternType.PREFIXED
    rights = [
        admin.AclBinding(*prefixed, "User:limited", "*", operation, admin.AclPermissionType.ALLOW)
        for operation in operations
    ]
    for created in client.create_acls(rights).values():
        created.result()


def test_a_worker_names_what_it_is_denied_and_needs_only_read_and_write(
    deployment, broker, certificates, tmp_path
):
    topics, (transactions, labels) = deployment.topics, traffic(20)
    deployment.variables["kafka"] = broker.addresses["SASL_SSL"]
    deployment.variables |= variables(ca_file=certificates.ca, **login("PLAIN", "limited"))

    def last_words(**changes):
        worker = deployment.worker(session_timeout="1s", **changes)
        assert worker.process.wait(60) == 1
        assert PASSWORD not in worker.log
        return worker.log.splitlines()[-1]

    assert "refused the username 'limited'" in last_words(**variables(password=PASSWORD + "x"))
    assert "(Authorization failed.). Have these topics created, with 8 part" in last_words()
    topics.create(*KINDS, *OUTPUTS, "internal")
    allow(topics, admin.ResourceType.TOPIC, admin.AclOperation.READ, admin.AclOperation.WRITE)
    assert "denies this user access" in last_words()
    allow(topics, admin.ResourceType.GROUP, admin.AclOperation.READ)

    worker, file = deployment.worker().ready(), tmp_path / "transactions.jsonl"
    file.write_bytes(b"\n".join(map(encode, transactions)))
    assert trueward("send", "transactions", file, **deployment.variables).returncode == 0
    topics.produce("labels", [b"k"] * 21, [*map(encode, labels), b"junk"])
    [letter] = wait_for(lambda: worker.request("/v1/dead-letters")[1])
    assert letter["event"] == "****"
    assert {worker.request("/v1/dead-letters")[0] for _ in range(15)} == {200}
    deployment.settle()
    assert len(deployment.decisions()) == 20
    assert PASSWORD not in worker.log
