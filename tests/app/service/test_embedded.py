"""The embedded service, as a process, through its API and commands."""

import csv
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.pipeline import traffic
from tests.services import Service, trueward, wait_for

pytestmark = pytest.mark.usefixtures("compiled")


@pytest.fixture(scope="module")
def service(tmp_path_factory, compiled):
    with Service(tmp_path_factory.mktemp("shared")) as running:
        yield running.ready()


def redis_of(service):
    children = psutil.Process(service.process.pid).children()
    [server] = [child for child in children if child.name().endswith("-server")]
    return server


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_a_list_is_answered_item_by_item(service):
    status, answers = service.post("transactions", [{"id": "l1"}, {"x": 1}, {"id": "l1", "x": 1}])
    assert status == 400
    assert answers[0] == service.post("transactions", {"id": "l1"})[1]
    assert [a["error"]["field"] for a in answers[1:]] == ["id", "id"]
    assert service.post("transactions", {"id": "l1", "x": 1})[0] == 409
    assert service.post("transactions", []) == (200, [])


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"id=1", 400, "not JSON"),
        (b"[" * 100_000, 400, "nested"),
        (b"[" + b"{}," * 10_000 + b"{}]", 400, "at most 10000"),
        (b" " * (16 * 2**20 + 1), 413, "bytes"),
    ],
    ids=["form", "deep", "long", "large"],
)
def test_a_bad_request_gets_its_cause(service, body, status, cause):
    answered, answer = service.post("transactions", body)
    assert (answered, cause in answer["error"]["cause"]) == (status, True)


def test_odd_events_in_a_list_hold_up_no_others(service):
    deep = b'[{"id": "shallow"}, {"id": "deep", "x": %b}]' % (b"[" * 300 + b"]" * 300)
    status, (shallow, refused) = service.post("transactions", deep)
    assert (status, shallow["id"], "too deeply" in str(refused)) == (400, "shallow", True)
    quoted = [{"id": f"q{i}", 'size 5"': 1, "x": float("nan")} for i in range(40)]
    assert service.post("transactions", quoted)[0] == 200


def test_send_keeps_the_services_entities_as_text(tmp_path):
    with Service(tmp_path, "--entity", "card") as running:
        running.ready()
        file = write_csv(tmp_path / "t.csv", [{"id": "a", "card": "1.10"}])
        assert trueward("send", "transactions", file, "--url", running.url).returncode == 0
        assert running.post("transactions", {"id": "a", "card": "1.10"})[0] == 200


def test_concurrent_repeats_are_counted_once(service):
    before = service.metric("transactions_total", outcome="scored")
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda i: service.post("transactions", {"id": i % 20}), range(200)))
    assert [(status, d["id"]) for status, d in answers] == [(200, str(i % 20)) for i in range(200)]
    assert service.metric("transactions_total", outcome="scored") == before + 20


@pytest.mark.parametrize("headers", [{"Origin": "https://shop.example"}, {"Host": "shop.example"}])
def test_a_page_from_another_site_is_refused(service, headers):
    assert service.request("/v1/labels", {"id": "a", "label": 0}, headers)[0] == 403


def test_metrics_are_all_ours_and_exist_from_the_start(service):
    lines = service.request("/metrics")[1].splitlines()
    assert all(line.startswith(("#", "trueward_")) for line in lines)
    assert service.metric("labels_total", outcome="expired") == 0


def test_state_survives_kill_9_and_a_clean_stop_leaves_nothing_running(tmp_path, fresh_processes):
    folder = tmp_path / ("long name " * 12)  # Too long for a socket's path.
    transactions, labels = traffic(300)
    with Service(tmp_path, "--data-dir", folder, "--entity", "card") as service:
        decisions = service.ready().post("transactions", transactions)
        service.post("labels", labels)
        second = trueward("run", "--data-dir", folder, "--port", 0)
        assert (second.returncode, "in use" in second.stderr) == (1, True)
        model = trueward("model", "--json", "--data-dir", folder).stdout
        assert json.loads(model)["status"] == "trained"

        orphan = redis_of(service)
        service.kill()
        service.start()
        assert service.ready().post("transactions", transactions) == decisions
        wait_for(lambda: not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE)

        redis_of(service).kill()
        wait_for(lambda: service.post("transactions", transactions) == decisions)
        server = redis_of(service)
        service.process.send_signal(signal.SIGINT)
        assert service.process.wait(30) == 0
        assert not server.is_running()

    assert trueward("model", "--json", "--data-dir", folder).stdout == model
    assert json.loads(trueward("explain", "t5", "--data-dir", folder).stdout)["id"] == "t5"
    assert not any(b"4111111111" in f.read_bytes() for f in folder.rglob("*") if f.is_file())
    assert "--entity" in trueward("run", "--data-dir", folder, "--port", 0).stderr


def test_while_redis_is_down_it_says_so_and_afterwards_nothing_is_lost(tmp_path, redis_server):
    with Service(tmp_path, "--redis", redis_server.url, stall_timeout="2s") as service:
        first = service.ready().post("transactions", {"id": "before"})
        redis_server.kill()
        status, answer = service.post("transactions", {"id": "during"})
        assert (status, "Redis" in answer["error"]["cause"]) == (503, True)
        wait_for(lambda: service.metric("healthy") == 0)
        redis_server.start()
        assert service.ready().post("transactions", {"id": "before"}) == first
        assert service.post("transactions", {"id": "during"})[0] == 200
        assert service.metric("healthy") == 1
        assert service.metric("transactions_total", outcome="scored") == 2


def test_a_label_that_waits_in_vain_goes_to_the_dead_letter_file(tmp_path):
    with Service(tmp_path, fraud__early_label_wait="0.1s") as service:
        service.ready().post("labels", {"id": "ghost", "label": 1})
        letters = tmp_path / "trueward-data" / "dead-letters.jsonl"
        wait_for(lambda: letters.exists() and "ghost" in letters.read_text())


def test_send_finds_the_running_service_and_names_refused_lines(tmp_path):
    transactions, labels = traffic(200)
    labels[3]["label"] = "maybe"
    with Service(tmp_path) as service:
        service.ready()
        file = write_csv(tmp_path / "in.csv", transactions)
        sent = trueward("send", "transactions", file, "--out", "out.csv", cwd=tmp_path)
        assert (sent.returncode, sent.stdout) == (0, "Sent 200 transactions.\n")
        assert len((tmp_path / "out.csv").read_text().splitlines()) == 201
        assert service.post("transactions", transactions)[0] == 200  # The same bodies as JSON.

        sent = trueward("send", "labels", write_csv(tmp_path / "labels.csv", labels), cwd=tmp_path)
        assert (sent.returncode, sent.stderr.startswith("line 5: label:")) == (1, True)
        assert service.metric("examples_learned_total") == 199


def test_a_replay_seeds_a_stopped_or_a_running_service(tmp_path):
    transactions, labels = traffic(1000)
    history = [
        t | label | {"time": "2026-01-01"} for t, label in zip(transactions, labels, strict=True)
    ]
    replay = "replay", "fraud", write_csv(tmp_path / "history.csv", history), "--out", "out.csv"
    seed = *replay, "--label-delay", 100, "--seed-service", "--entity", "card"
    probe = transactions[0] | {"id": "probe", "risk": 4, "time": "2026-01-01"}

    assert trueward(*seed, "--data-dir", "cold", cwd=tmp_path).returncode == 0
    with Service(tmp_path, "--data-dir", "cold", "--entity", "card") as service:
        expected = service.ready().post("transactions", probe)[1]
        assert expected["decision"] == "decline"

    with Service(tmp_path, "--entity", "card") as service:
        service.ready()
        assert "entities" in trueward(*replay, "--seed-service", cwd=tmp_path).stderr
        assert trueward(*seed, cwd=tmp_path).returncode == 0
        assert "1,000 labels" in trueward(*seed, cwd=tmp_path).stderr
        assert trueward(*seed, "--replace", cwd=tmp_path).returncode == 0
        assert service.post("transactions", probe)[1]["score"] == expected["score"]
        assert (
            service.post("transactions", probe | {"id": "s", "card": "n"})[1]["score"]
            != expected["score"]
        )


def test_the_demo_keeps_out_of_a_configured_deployment(tmp_path):
    demo = trueward("demo", "--seconds", 1, "--port", 0, cwd=tmp_path, kafka="127.0.0.1:1")
    assert (demo.returncode, "http://127.0.0.1:" in demo.stdout) == (0, True)
    assert not list(tmp_path.iterdir())
