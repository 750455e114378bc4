"""What the release that wrote format 1 stored opens whole. `make.py` says how it was made."""

import csv
import json
import tarfile
import time
from pathlib import Path

import pytest

from tests.services import Service, trueward, wait_for
from trueward.agents.fraud.features.names import name_of
from trueward.streams.redis import backup
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.progress import PROGRESS, Progress, runtime

HERE = Path(__file__).parent
NOTED = json.loads((HERE / "answers.json").read_text())
for feature in NOTED["look_ups"]["fraud/model"]["features"]:  # Decayed sums now say so.
    feature["field"] = name_of(feature["field"], ["card"])
for noted in NOTED["look_ups"].values():
    if "trust_majority" in (
        settings := noted.get("settings", {}) if isinstance(noted, dict) else {}
    ):
        settings["trust_majority"] = None  # Its default is now to assume.
# This project's changelog is replayed by today's label model, whose confidence differs a little.
STATES = NOTED["look_ups"]["projects/default"]["tasks"]
OPEN_TASKS = STATES.pop("needs-reports") + STATES.pop("settled")
CONFIDENCE = NOTED["look_ups"]["tasks/t99"].pop("confidence")
del NOTED["look_ups"]["tasks/t99"]["probabilities"]


def assert_holds(found, noted, path="answer"):
    """An answer may have gained fields since."""
    if isinstance(noted, dict):
        for key, value in noted.items():
            assert_holds(found[key], value, f"{path}.{key}")
    elif isinstance(noted, list):
        assert len(found) == len(noted), path
        for i, value in enumerate(noted):
            assert_holds(found[i], value, f"{path}[{i}]")
    else:
        assert found == (pytest.approx(noted, 1e-5) if isinstance(noted, float) else noted), path


@pytest.fixture(params=["folder", "backup", "resharded"])
def service(request, tmp_path, monkeypatch, compiled, fresh_processes):
    # The service's clock is set back to when the data was made, or it would all have expired.
    behind = time.time() - NOTED["made_at"]
    clock = f"import time\nreal = time.time\ntime.time = lambda: real() - {behind}\n"
    (tmp_path / "sitecustomize.py").write_text(clock)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with tarfile.open(HERE / "folder.tar.gz") as archive:
        kept = [m for m in archive if request.param != "backup" or "appendonly" not in m.name]
        archive.extractall(tmp_path, kept, filter="data")
    if request.param == "backup":
        assert trueward("restore", HERE / "data.backup", cwd=tmp_path).returncode == 0
    if request.param == "resharded":
        assert trueward("reshard", "--shards", 3, cwd=tmp_path).returncode == 0
        file = tmp_path / "trueward.toml"
        file.write_text(file.read_text().replace("shards = 2", "shards = 3"))
    with Service(tmp_path) as running:
        yield running.ready()


def test_it_answers_as_it_did_and_carries_on(service, request, tmp_path):
    def look_up(path):
        status, answer = service.request(f"/v1/{path}")
        assert status == 200, path
        return answer

    for path, noted in NOTED["look_ups"].items():
        ended = path == "series" and request.node.callspec.id == "backup"  # A restore ends them.
        if "limit=" in path and request.node.callspec.id == "resharded":
            noted = {"total": noted["total"]}  # Cursors, and the order of ties, go by shard.
        assert_holds(look_up(path), [] if ended else noted, path)
    assert not trueward("export", "transactions", "--out=all.csv", cwd=tmp_path).returncode
    with (tmp_path / "all.csv").open() as file:
        exported = {row["id"]: row for row in csv.DictReader(file)}
    assert len(exported) > 300
    for name, value in NOTED["look_ups"]["transactions/t299"]["inputs"].items():
        assert exported["t299"][name] == str(value)
    states = look_up("projects/default")["tasks"]
    assert states["needs-reports"] + states["settled"] == OPEN_TASKS
    assert look_up("tasks/t99")["confidence"] == pytest.approx(CONFIDENCE, abs=0.02)

    for transaction, decision in NOTED["retries"]:
        assert service.post("transactions", transaction) == (200, decision)
    _, decisions = service.post("transactions", NOTED["unseen"]["transactions"])
    assert [d["score"] for d in decisions] == pytest.approx(NOTED["unseen"]["scores"], abs=0.01)
    counts = {k: v for k, v in NOTED["unseen"]["history"].items() if k.endswith("_30d")}
    history = look_up("transactions/unseen0")["history"]
    found = {name: history[name_of(name, ["card"])] for name in counts}
    assert found == pytest.approx(counts, rel=1e-3)
    wait_for(lambda: look_up("fraud/model")["backfill"] is None)
    service.post("transactions", NOTED["unseen"]["transactions"][0] | {"id": "backfilled"})
    history = look_up("transactions/backfilled")["history"]
    assert history["card.count_7d"] > history["card.decayed_count_7d"] > 2
    assert service.post("transactions", {"id": "n", "card": "stolen"})[1]["decision"] == "decline"
    service.post("transactions", {"id": "awaited"})
    assert look_up("transactions/awaited")["label"] == 1

    service.post("labels", {"id": "t0", "label": 1})
    assert look_up("fraud/model")["labels"] == {"honest": 243, "fraud": 57}
    quality = look_up("fraud/activity?span=quarter-hour")["totals"]["quality"]["live"]
    assert (quality["labels"], quality["frauds"]) == (300, 57)

    service.post("reports", {"task": "t99", "worker": "newcomer", "label": "1"})
    assert look_up("tasks/t99")["reports"] == 6
    service.post("outcomes", {"project": "weather", "task": "open", "label": 1})
    assert look_up("experts?project=weather")["rounds"] == 401


def test_a_worker_s_offsets_are_restored(redis_server):
    store, file = RedisStore(redis_server.url, "restored", 8), HERE / "worker.backup"
    backup.restore(store, file, backup.verify(file))
    stored = [Progress.load(*store.get(runtime(store, shard), [PROGRESS])) for shard in range(8)]
    places = {place: offset for progress in stored for place, offset in progress.offsets.items()}
    assert sum(n for (topic, _), n in places.items() if "transactions" in topic) == 20
