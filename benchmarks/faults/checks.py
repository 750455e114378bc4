"""The six guarantees, checked against what was sent. Each check yields a name and its failures."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import msgspec
import psutil

from benchmarks.faults.traffic import MARK, PROJECTS, REPORTS_PER_TASK
from benchmarks.faults.worker import OUTPUTS, TALLY, digest
from tests.services import wait_for
from tests.workers import entity_totals, settle
from trueward import settings
from trueward.agents import topology
from trueward.agents.crowd.admin import ClosePeriod
from trueward.agents.crowd.project_store import list_projects
from trueward.agents.crowd.requests import REQUEST
from trueward.agents.fraud.admin.inspection import describe_model
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.groups import CROWD
from trueward.service import deployment
from trueward.streams.durations import DAY
from trueward.streams.events import Event
from trueward.streams.personal import blanked
from trueward.streams.redis.store import GROUPS
from trueward.streams.runtime.outbox import DEAD_LETTERS
from trueward.streams.runtime.owner import Assignment, Owner

_PUBLIC_FIELDS = {"id", "score", "decision", "model_version", "status"}
_CARD = b"4111111111"
_PICKLES = b"\x80\x04\x95", b"\x80\x05\x95"


def violations(rig):
    traffic = rig.traffic
    traffic.finish()
    wait_for(lambda: traffic.post_unanswered(rig.workers[0]))
    rig.count_everything()
    settle(rig.topics, rig.store)
    checks = counted_once, delivered, stored_when_answered, refused, private, stored_soundly
    return {
        f"{check.__name__}: {name}": {"count": len(failures), "first": repr(failures[:5])}
        for check in checks
        for name, found in check(rig)
        if (failures := list(found))
    }


def _differences(found, wanted):
    keys = found.keys() | wanted.keys()
    return [(k, found.get(k), wanted.get(k)) for k in keys if found.get(k) != wanted.get(k)]


def counted_once(rig):
    traffic, worker = rig.traffic, rig.workers[0]
    tally = {key: int(times) for key, times in rig.whole(TALLY.name).items()}
    yield "records", _differences(tally, traffic.tally)
    frauds = sum(traffic.labels.values())
    learned = describe_model(FraudSettings(), rig.store, rig.store.shard_count)["labels"]
    yield "labels", _differences(learned, {"honest": len(traffic.labels) - frauds, "fraud": frauds})
    totals = {"transactions": len(traffic.transactions), "frauds": frauds}
    yield "entity history", _differences(entity_totals(rig.store), totals)
    for project, outcomes in traffic.tasks.items():
        rows = worker.request(f"/v1/tasks?project={project}&limit=10000")[1]["rows"]
        reports = {row["task"]: row["reports"] for row in rows}
        yield (
            f"reports of {project}",
            _differences(reports, dict.fromkeys(outcomes, REPORTS_PER_TASK)),
        )
        resolved = {row["task"]: int(row["label"]) for row in rows if row["state"] == "resolved"}
        yield f"outcomes of {project}", _differences(resolved, outcomes)
        if project in PROJECTS["forecasts"]:
            rounds = {
                t: worker.request(f"/v1/forecasts/{t}?project={project}")[1] for t in outcomes
            }
            labels = {task: round_["label"] for task, round_ in rounds.items()}
            yield f"rounds of {project}", _differences(labels, outcomes)
            # A forecast that its outcome overtakes rightly stays out of the round.
            counts = {t: round_["experts"] for t, round_ in rounds.items() if labels[t] is None}
            yield (
                f"experts of {project}",
                _differences(counts, dict.fromkeys(counts, REPORTS_PER_TASK)),
            )


def delivered(rig):
    committed = rig.whole(OUTPUTS).keys()
    outputs = {topic: rig.topics.read(topic) for topic in topology.OUTPUTS if topic != DEAD_LETTERS}
    seen = {digest(t.encode(), *record): record for t in outputs for record in outputs[t]}
    yield "never delivered", committed - seen.keys()
    still_committed = rig.whole(OUTPUTS).keys() | rig.lost_outputs
    yield "never committed", [seen[key] for key in seen.keys() - still_committed]
    decisions = defaultdict(set)
    for key, value in outputs["decisions"]:
        decisions[key.decode()].add(value)
    yield "decisions", decisions.keys() ^ rig.traffic.transactions.keys()
    yield "contradicted", [v for k, v in decisions.items() if len(v) > 1 + rig.lost_decisions[k]]


def stored_when_answered(rig):
    answered, worker = rig.traffic.answered, rig.workers[-1]
    sent = [rig.traffic.transactions[id_] for id_ in answered]
    # Another body first, since the same one would put back a transaction that had been lost.
    _, refusals = worker.post("transactions", [t | {"amount": -1} for t in sent])
    yield "another body", [answer for answer in refusals if "error" not in answer]
    status, again = worker.post("transactions", sent)
    yield "the same body", _differences({d.get("id"): d for d in again}, answered)
    yield "status", {status, worker.post("transactions", sent[0] | {"a": 1})[0]} ^ {200, 409}


def refused(rig):
    letters = list(map(json.loads, {value for _, value in rig.topics.read(DEAD_LETTERS)}))
    # Some letters hide their events' values, so all are compared without them.
    found = Counter((blanked(x["event"].encode()), x["field"]) for x in letters)
    sent = Counter((blanked(body.encode()), field) for body, field in rig.traffic.bad.items())
    yield "one letter each, with its field", _differences(found, sent)
    yield "cause", [x for x in letters if not x["cause"]]
    status, answer = rig.workers[0].post("labels", {"id": "x"})
    yield "over HTTP", [] if (status, answer["error"]["field"]) == (400, "label") else [answer]


def private(rig):
    sockets = [s for w in rig.workers for s in psutil.Process(w.process.pid).net_connections()]
    yield "addresses", {s.laddr.ip for s in sockets if s.status == "LISTEN"} ^ {"127.0.0.1"}
    fields = {field for _, value in rig.topics.read("decisions") for field in json.loads(value)}
    yield "decisions", fields ^ _PUBLIC_FIELDS
    yield "submitters", {rig.workers[0].request("/v1/workers", token="submit_token")[0]} - {403}
    files = filter(Path.is_file, rig.redis.folder.rglob("*"))
    yield "cards on disk", [file for file in files if _CARD in file.read_bytes()]
    yield "cards in tables", _tables_with(rig.store, lambda key, value: _CARD in key + value)


def stored_soundly(rig):
    """Last, because it lets ten years pass."""
    rig.kill_all()
    store = rig.store
    versioned = re.compile(rf"\{{{store.name}[.\d]*\}}:(deployment$|v\d+:)")
    yield "versions", [key for key in store.client.scan_iter() if not versioned.match(key.decode())]
    yield "pickles", _tables_with(store, lambda _, value: value.startswith(_PICKLES))
    last_run = deployment.as_last_run(
        settings.Settings(entity_key=rig.variables["entity_key"]), store
    )
    for writer in map(store.in_group, GROUPS):
        make_processor = deployment.processor_factory(last_run, writer)
        owner = Owner(
            writer, make_processor, Assignment(frozenset(range(store.shard_count))), "later"
        )
        for year in range(1, 11):
            is_due = True
            while is_due:
                state = owner.begin()
                state.now += year * 365 * DAY
                is_due = owner.processor.on_timer(state)
                owner.backlog.mark_delivered(len(owner.backlog.waiting))
                owner.commit(state)
            # No timer deletes pay that is owed, and retiring tasks can adjust it.
            if year <= 3 and writer.group == CROWD:
                yield f"periods not closed in year {year}", _close_periods(owner, year)
    yield "never ending", _tables_with(store, lambda key, value: MARK.encode() in key + value)
    yield "projects never ending", list_projects(store, store.shard_count)


def _close_periods(owner, year):
    state = owner.begin()
    state.now += year * 365 * DAY
    closings = [
        ClosePeriod(project=p, period=str(year))
        for p in list_projects(owner.store, owner.shards.count)
    ]
    events = [Event(REQUEST, msgspec.json.encode(closing), state.now) for closing in closings]
    answers = owner.process(events, {}, state)
    owner.backlog.mark_delivered(len(owner.backlog.waiting))
    owner.commit(state)
    return [str(answer) for answer in answers if not isinstance(answer, bytes)]


def _tables_with(store, is_wrong):
    return [t for t in store.tables() if any(is_wrong(*e) for e in store.get_all(t).items())]
