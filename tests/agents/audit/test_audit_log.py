"""What the audit log holds, whatever becomes of a caller, and what it never holds."""

import asyncio
import json
import time

import pytest

from tests.callers import OPERATOR, Caller, signed_in
from tests.services import RedisServer, Service, trueward, wait_for
from trueward import settings
from trueward.agents.access.admin import CreateKey, ListKeys, RevokeKey
from trueward.agents.admin import Admin
from trueward.agents.audit import admin as audit
from trueward.agents.audit.calls import Call, record_change, recording_command, stamp
from trueward.agents.audit.entries import redact_fields
from trueward.agents.audit.retention import expiring
from trueward.agents.fraud.admin.changes import AddToList, SetPolicy
from trueward.agents.fraud.admin.policy_history import GetPolicyHistory
from trueward.agents.fraud.policy import history
from trueward.agents.privacy.admin import SetBudget
from trueward.agents.privacy.ledger import Ledger
from trueward.service.connection import connect
from trueward.streams.errors import OperatorError, Unavailable
from trueward.streams.redis import backup
from trueward.streams.redis.store import StoreError

KEY = "a secret for tests only"
CARD, EMAIL = "4111111111111111", "someone@example.org"


def rule(field, value):
    return {"name": "r", "when": [{"field": field, "op": "==", "value": value}], "then": "review"}


@pytest.fixture(scope="module")
def redis(tmp_path_factory, compiled):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, redis):
    places = {"redis": redis.url, "entity_key": KEY, "operator_token": OPERATOR}
    with Service(tmp_path_factory.mktemp("audit"), "--entity", "card", **places) as running:
        yield running.ready()


@pytest.fixture
def admin(redis, request):
    """A deployment of its own, with no service."""
    with connect(settings.load(redis=redis.url, name=f"n{id(request)}"), create=True) as opened:
        yield opened


def entries(admin, **query):
    return admin.call(audit.ListAudit(**query))["rows"]


def test_a_policy_has_a_history_by_page_api_and_command_and_can_be_rolled_back(service, redis):
    api = Caller(service, OPERATOR)
    api.add_account("lead", "admin")
    start = api.ok("GET", "/v1/fraud/policy")
    first = signed_in(service, "lead").ok("PATCH", "/v1/fraud/policy", {"let_through": 0.1})
    api.ok("PATCH", "/v1/fraud/policy", {"let_through": 0.2, "rules": [rule("card", CARD)]})
    api.ok("PATCH", "/v1/fraud/policy", {"let_through": 0.2})
    assert api.patch("/v1/fraud/policy", json={"let_through": 7}).status_code == 400
    second = api.ok("GET", "/v1/fraud/policy")
    assert json.loads(trueward("policy", "--roll-back", 1, redis=redis.url).stdout) == first

    revisions = api.ok("GET", "/v1/fraud/policy/history")["rows"]
    assert [(r["revision"], r["via"]) for r in revisions] == [
        (3, "command"), (2, "api"), (1, "page"), (0, None),
    ]  # fmt: skip
    [logged] = api.audit(actor="Lead", action="set-policy")
    for found in logged, revisions[2]:
        shown = found["actor"], found["via"], found["before"], found["after"]
        assert shown == ("lead", "page", {"let_through": 0}, {"let_through": 0.1})
    [back] = json.loads(trueward("audit-log", "--via", "command", redis=redis.url).stdout)["rows"]
    assert (back["action"], back["subject"]) == ("roll-back-policy", {"revision": 1})
    assert back["after"] == {"let_through": 0.1, "rules": []}
    assert api.ok("POST", "/v1/fraud/policy/history/2/roll-back") == second
    assert api.ok("POST", "/v1/fraud/policy/history/0/roll-back") == start
    assert api.post("/v1/fraud/policy/history/99/roll-back").status_code == 400


def test_it_holds_no_personal_value_and_nobody_who_was_erased(service):
    api = Caller(service, OPERATOR)
    api.ok("POST", "/v1/transactions", {"id": "t", "card": CARD, "email": EMAIL})
    api.ok("POST", "/v1/reports", {"task": 1, "worker": "wendy", "label": "cat"})
    for field, value in ("card", CARD), ("email", EMAIL), ("country", "XX"):
        for list_ in "allow", "block":
            api.ok("POST", f"/v1/fraud/lists/{list_}", {"field": field, "values": [value]})
    moved = api.audit()[0]
    assert moved["subject"] == {"name": "block", "field": "country"}
    assert moved["before"] == {"allow": ["XX"], "block": []}
    assert moved["after"] == {"allow": [], "block": ["XX"]}
    api.ok("PATCH", "/v1/fraud/policy", {"rules": [rule("email", EMAIL)]})
    api.ok("POST", "/v1/fraud/reviews/t", {"verdict": "fraud", "note": f"Ask {EMAIL}"})
    api.ok("POST", "/v1/fraud/erase-entity", {"field": "card", "value": CARD})
    api.ok("DELETE", "/v1/workers/wendy")
    assert api.audit(action="erase-entity")[0]["after"]["erased"]["transactions"] == 1
    said = json.dumps([api.audit(), api.ok("GET", "/v1/fraud/policy/history")])
    assert "erase-worker" in said
    assert not [value for value in (CARD, EMAIL, "wendy") if value in said]
    assert api.audit(action="add-to-list", search="card")[0]["after"]["block"] == ["***"]


def test_each_step_of_a_review_has_a_before_and_an_after(service):
    api = Caller(service, OPERATOR)
    api.ok("PATCH", "/v1/fraud/policy", {"rules": [rule("check", 1)]})
    api.ok("POST", "/v1/transactions", {"id": "steps", "check": 1})
    note, verdict = {"note": "Stolen."}, {"verdict": "fraud"}
    steps = {"claim": None, "notes": note, "reviews": verdict, "undo": None}
    for step, body in steps.items():
        for _ in range(2):
            api.ok("POST", f"/v1/fraud/{step}/steps", body)
    letter = {"kind": "labels", "event": '{"id": "steps", "label": 1}'}
    api.ok("POST", "/v1/dead-letters/steps/resend", letter)
    found = [
        tuple(next(iter(entry[side].values())) for side in ("before", "after"))
        for entry in api.audit(search="steps")[::-1]
    ]
    me = "token:operator"
    assert found == [
        *[(None, me), (me, me), (0, 1), (1, 1), (None, "fraud"), ("fraud", "fraud")],
        *[("fraud", None), (None, None), ("dead", "mended")],
    ]


def test_personal_values_that_format_1_stored_in_clear_are_masked(admin):
    hashed = "keyed-hash:50f2673767ab0114 424242******4242"
    for after in {"rules": [rule("pan", int(CARD))]}, {"block": [EMAIL]}, {"block": [hashed]}:
        with recording_command(admin.store, "test"):
            record_change({}, after)
    hashed, listed, ruled = entries(admin)
    assert "50f2673767ab0114 " in hashed["after"]["block"][0]
    assert listed["after"]["block"] == ["s***@example.org"]
    assert ruled["after"]["rules"][0]["when"][0]["value"] == "411111******1111"


def test_values_are_hidden_once_their_field_becomes_personal(admin):
    admin.call(SetPolicy(parts={"rules": [rule("user", "u17"), rule("x", 1) | {"name": "s"}]}))
    admin.call(AddToList.read({"entries": {"list": "block", "field": "user", "values": ["u17"]}}))
    assert len(entries(admin, search="U17")) == 2
    redact_fields(admin.store, ["User"])
    assert not entries(admin, search="u17")
    assert [r["when"][0]["value"] for r in entries(admin)[1]["after"]["rules"]] == ["***", 1]


def test_a_long_list_is_cut_short_and_counted(admin):
    values = [f"v{n}" for n in range(2500)]
    admin.call(AddToList.read({"entries": {"list": "block", "field": "x", "values": values}}))
    assert entries(admin)[0]["after"]["block"] == [*values[:1000], "and 1,500 more"]


def test_an_owners_change_is_recorded_though_its_caller_hears_nothing(admin):
    def lose_the_answer(events):
        admin.submit(events)
        raise Unavailable("no answer came in time")

    with pytest.raises(Unavailable):
        Admin(admin.settings, admin.store, lose_the_answer).call(
            SetPolicy(parts={"let_through": 1})
        )
    [entry] = entries(admin)
    assert (entry["outcome"], entry["after"]) == ("done", {"let_through": 1})


def test_any_other_change_is_recorded_before_it_starts_or_else_does_not_start(admin, monkeypatch):
    def fail(*_):
        raise StoreError

    def set_and_lose_redis(*arguments, set_=Ledger.set):
        patch.setattr(admin.store, "log", fail)
        return set_(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "set", set_and_lose_redis)
        admin.call(SetBudget.read({"terms": {"epsilon": 2}}))
        with pytest.raises(StoreError):
            admin.call(SetBudget.read({"terms": {"epsilon": 3}}))
    [entry] = entries(admin)
    assert (entry["outcome"], entry["subject"]["epsilon"]) == ("unconfirmed", 2)
    assert Ledger(admin.store).budget().epsilon == 2


def test_pages_hold_each_entry_once_whatever_the_filter(admin, monkeypatch):
    for number in range(150):  # Two records each, so that reads split an entry.
        with recording_command(admin.store, "even" if number % 2 == 0 else "odd", number=number):
            pass
    monkeypatch.setattr(audit, "_MOST_READ", 40)
    for query, numbers in ({}, range(150)), ({"action": "odd"}, range(1, 150, 2)):
        for limit in 7, 1000:
            found, page = [], {"next": None}
            while not found or page["next"]:
                page = admin.call(audit.ListAudit(**query, limit=limit, cursor=page["next"]))
                found += page["rows"]
            assert [entry["subject"]["number"] for entry in found] == list(numbers)[::-1]
    admin.store.log([Call(admin.actor, "old", id=stamp(1e9) + "0" * 8).record()])
    assert [e["action"] for e in entries(admin, since="2001-09-09", until="2002-01-01")] == ["old"]


def test_old_entries_expire_but_not_by_a_slip_in_the_settings(admin):
    for days in 1, 10:
        at = stamp(time.time() - days * 86400)
        admin.store.log([Call(admin.actor, f"{days} days", id=at + "0" * 8).record()])
    expiring(admin.store, 20 * 86400, accept_deletion=False)
    with pytest.raises(OperatorError, match="--accept-deletion"):
        expiring(admin.store, 5 * 86400, accept_deletion=False)
    job = expiring(admin.store, 5 * 86400, accept_deletion=True)

    async def run_a_while():
        task = asyncio.create_task(job())
        await asyncio.to_thread(wait_for, lambda: len(entries(admin)) == 1)
        task.cancel()

    asyncio.run(run_a_while())
    assert entries(admin)[0]["action"] == "1 days"


def test_a_restore_keeps_the_log_and_brings_back_no_revoked_key(admin, redis, tmp_path):
    admin.call(CreateKey(name="leaked", scopes=["admin"]))
    backup.back_up(admin.store, file := tmp_path / "backup")
    admin.call(RevokeKey(name="leaked"))
    restored = trueward("restore", file, "--replace", redis=redis.url, name=admin.store.name)
    assert not restored.returncode, restored.stderr
    assert [e["action"] for e in entries(admin)] == ["restore", "revoke-key", "create-key"]
    assert not admin.call(ListKeys())
    with connect(settings.load(redis=redis.url, name="fresh"), create=True) as fresh:
        backup.restore(fresh.store, file, backup.verify(file))
        assert entries(fresh) == entries(admin)[2:]
        assert [key["name"] for key in fresh.call(ListKeys())] == ["leaked"]


def test_the_policys_history_is_bounded(admin, monkeypatch):
    monkeypatch.setattr(history, "REVISIONS_KEPT", 3)
    for number in range(1, 7):
        admin.call(SetPolicy(parts={"let_through": number / 10}))
    assert len(admin.store.get_all(history._HISTORY)) == 5
    page = admin.call(GetPolicyHistory(offset=1, limit=2))
    assert [(r.revision, r.before["let_through"]) for r in page["rows"]] == [(5, 0.4), (4, 0.3)]
