import gc
import os
import socket

import pytest
from hypothesis import settings

from deploy.kafka.launch import missing_programs
from tests import services
from tests.secured import Certificates, SecuredBroker
from tests.services import KVROCKS, KvrocksServer, RedisServer, Topics
from tests.workers import Deployment
from trueward.agents.warm_up import warm_up

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
services.FORKING = True
gc.set_threshold(100_000)  # As in the service.


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would look through all the modules and tests.


@pytest.fixture
def fresh_processes(monkeypatch):
    """Services and commands start as they do for users, and import only what they ask for."""
    monkeypatch.setattr(services, "FORKING", False)


@pytest.fixture(scope="session")
def compiled():
    """Compile once, so that the processes a test starts find the kernels cached."""
    warm_up()


@pytest.fixture
def redis_server(tmp_path, compiled):
    folder = tmp_path / "redis"
    folder.mkdir()
    with RedisServer(folder) as server:
        yield server


@pytest.fixture
def kvrocks_server(tmp_path, compiled):
    if not KVROCKS:
        pytest.skip("needs Apache Kvrocks, on the PATH or in build/kvrocks")
    (folder := tmp_path / "kvrocks").mkdir()
    with KvrocksServer(folder) as server:
        yield server


@pytest.fixture(params=["redis", "kvrocks"])
def store_server(request):
    """Each kind of server that can hold a deployment."""
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def broker(tmp_path_factory, certificates):
    if missing := missing_programs():
        pytest.skip(f"the Kafka tests need {' and '.join(missing)}")
    with SecuredBroker(tmp_path_factory.mktemp("kafka"), certificates) as running:
        yield running


@pytest.fixture
def dead_address():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def topics(broker):
    return Topics(broker.address)


@pytest.fixture
def deployment(topics, redis_server, tmp_path):
    with Deployment(topics, redis_server, tmp_path) as running:
        yield running


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("FAIL_ON_SKIP"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
