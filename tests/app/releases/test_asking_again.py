"""Asking again for what was paid for."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import replace
from unittest.mock import Mock

import pytest
from typer.testing import CliRunner

from tests.services import RedisServer, trueward
from trueward import settings
from trueward.agents.privacy.admin import StartSeries
from trueward.agents.privacy.answers import Claim
from trueward.cli import program
from trueward.models.privacy.means import Mean
from trueward.releases import Curator, OverBudget, Refusal, Stored
from trueward.service import deployment, parts
from trueward.service.connection import connect
from trueward.streams.errors import Gap, Unavailable
from trueward.streams.runtime.owner import Assignment, Owner

MEAN = {"column": "x", "bounds": (0, 10), "epsilon": 1}
TABLE = {"x": [4, 5, 6] * 100}
SERIES = {"of": "reports", "every": "1h", "steps": 2, "person": "worker", "max_rows": 1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def curator(server):
    server.client.flushall()
    curator = Curator(redis=server.url)
    curator.set_budget(10)
    return curator


@pytest.fixture
def file(tmp_path):
    (tmp_path / "d.csv").write_text("x\n" + "4\n5\n6\n" * 100)
    return tmp_path / "d.csv"


def test_a_command_run_again_prints_the_same_even_with_the_budget_gone(curator, server, file):
    curator.set_budget(1)
    words = f"release mean {file} --column x --bounds 0 10 --epsilon 1 --redis {server.url}"
    first, second = (
        CliRunner().invoke(program, words.split(), catch_exceptions=False).stdout for _ in range(2)
    )
    assert first == second
    assert curator.budget()["spent"] == 1


def test_equal_answers_never_tell_that_no_row_has_changed(curator, file):
    values = {curator.release("mean", data, **MEAN)["value"] for data in (TABLE, TABLE, file)}
    file.write_text(file.read_text())
    values.add(curator.release("mean", file, **MEAN)["value"])
    assert len(values) == curator.budget()["spent"] == 4


def test_callers_with_equal_rows_never_share_an_answer(curator):
    with ThreadPoolExecutor(8) as pool:
        values = set(pool.map(lambda _: curator.release("mean", TABLE, **MEAN)["value"], range(8)))
    assert len(values) == curator.budget()["spent"] == 8


@pytest.mark.parametrize("key", [None, "june"])
def test_retries_at_once_pay_once(curator, file, key):
    curator.set_budget(1)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: curator.release("mean", file, **MEAN, key=key), range(8)))
    assert found == found[:1] * 8


def test_a_key_gets_its_first_answer_whatever_the_rows_have_become(curator):
    first = curator.release("mean", TABLE, **MEAN, key="a")
    assert curator.release("mean", {"x": [9, 9]}, **MEAN, key="a") == first
    assert curator.release("mean", TABLE, **MEAN, key="b")["value"] != first["value"]
    with pytest.raises(Refusal, match="key: was used"):
        curator.release("mean", TABLE, **MEAN | {"bounds": (0, 9)}, key="a")
    assert curator.budget()["spent"] == 2


def test_a_process_that_dies_after_paying_leaves_its_answer(curator, server):
    script = f"""
import os
from trueward.agents.privacy import answers
from trueward.releases import Curator
answers.Claim.collect = lambda *_: os._exit(9)
Curator(redis={server.url!r}).release("mean", {TABLE}, **{MEAN})
"""
    assert subprocess.run([sys.executable, "-P", "-c", script], check=False).returncode == 9
    [entry] = curator.budget()["entries"]
    assert curator.release("mean", {"x": [0] * 300}, **MEAN)["value"] < 1
    assert curator.release("mean", TABLE, **MEAN)["time"] == entry["time"]
    assert curator.budget()["spent"] == 2


def test_a_file_that_is_exported_again_gets_the_answer_that_was_lost(curator, file, monkeypatch):
    monkeypatch.setattr(Claim, "collect", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        curator.release("mean", file, **MEAN)
    monkeypatch.undo()
    file.write_text(file.read_text())
    assert curator.release("mean", file, **MEAN)["budget"]["spent"] == 1


def test_stored_data_is_released_anew_only_once_its_answer_was_shown(curator):
    asked, show = {"person": "worker", "epsilon": 1}, Mock(side_effect=BrokenPipeError)
    with pytest.raises(BrokenPipeError):
        curator.release("counts", Stored("reports"), show, **asked)
    show.assert_called_once_with(curator.release("counts", Stored("reports"), **asked))
    assert curator.release("counts", Stored("reports"), **asked)["budget"]["spent"] == 2


def test_a_draw_that_fails_is_paid_for(curator, monkeypatch):
    monkeypatch.setattr(Mean, "release", Mock(side_effect=ArithmeticError))
    with pytest.raises(ArithmeticError):
        curator.release("mean", TABLE, **MEAN)
    assert curator.budget()["spent"] == 1


def start_and_fail(server):
    with connect(settings.load(None, redis=server.url)) as admin:

        def submit(events):
            if json.loads(events[0].body)["type"] == "Begin":
                raise Unavailable("no commit")
            return admin.submit(events)

        request = StartSeries.read({"series": SERIES | {"name": "s", "epsilon": 6}})
        with pytest.raises(Unavailable):
            replace(admin, submit=submit).call(request)


def test_a_series_that_was_paid_for_and_did_not_start_starts_free(curator, server):
    for _ in range(2):
        start_and_fail(server)
    with pytest.raises(OverBudget):
        curator.start_series("s", **SERIES, epsilon=5)
    assert curator.start_series("s", **SERIES, epsilon=6)["status"] == "running"
    assert curator.budget()["spent"] == 6


def test_a_restore_does_not_let_one_payment_start_a_series_twice(curator, server, tmp_path):
    start_and_fail(server)
    assert not trueward("backup", "b", "--redis", server.url, cwd=tmp_path).returncode
    curator.start_series("s", **SERIES, epsilon=6)
    restored = trueward("restore", "b", "--replace", "--redis", server.url, cwd=tmp_path)
    assert not restored.returncode, restored.stderr
    with pytest.raises(OverBudget):
        curator.start_series("s", **SERIES, epsilon=6)


def test_a_service_without_kafka_stops_each_series_after_lost_writes(curator, server, tmp_path):
    async def prepare():
        async with AsyncExitStack() as stack:
            await parts.prepare(chosen, stack)

    chosen = settings.load(redis=server.url, data_dir=tmp_path)
    assert curator.start_series("s", **SERIES, epsilon=1)["status"] == "running"
    with deployment.attach(chosen) as store:
        ahead = {0: store.fences()[0]._replace(commits=10**6)}
        with pytest.raises(Gap, match="lost writes"):
            Owner(store, Mock(), Assignment(frozenset({0})), "test", ahead)
    asyncio.run(prepare())
    assert curator.start_series("s", **SERIES, epsilon=1)["status"] == "stopped"
    assert curator.start_series("new", **SERIES, epsilon=1)["status"] == "running"


def test_accepting_a_gap_stops_each_series(curator, server):
    assert curator.start_series("s", **SERIES, epsilon=1)["status"] == "running"
    assert not CliRunner().invoke(program, ["accept-gap", "--redis", server.url]).exit_code
    assert curator.start_series("s", **SERIES, epsilon=1)["status"] == "stopped"
