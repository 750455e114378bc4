"""Rules that are tried on stored traffic do as they would have done live."""

import time

import pytest

from tests.pipeline import Pipeline, traffic
from trueward.agents.fraud.admin.rule_results import GetRuleResults
from trueward.agents.fraud.admin.rule_trial import TryRules
from trueward.agents.fraud.trial import stored_traffic
from trueward.streams.durations import DAY


def rule(field, op, value=None, then="review", **more):
    when = [{"field": field, "op": op, "value": value, **more}]
    return {"name": f"{field} {op} {value}", "then": then, "when": when}


def run(rules=()):
    pipeline = Pipeline(entities=["card", "country"], categorical=["bin"])
    pipeline.now = time.time() // 1 - 2 * DAY
    pipeline.set(rules=list(rules)).add_to_list("block", "email", "u3@a.example")
    transactions, labels = traffic(300)
    for start in range(0, 300, 50):
        for i, body in enumerate(transactions[start : start + 50], start):
            body |= {"time": pipeline.now - 50 + i % 50, "bin": 400 + i % 3, "new": i % 4 == 0}
            body |= {"email": f"U{i % 7}@{'ab'[i % 2]}.example", "ip": f"10.{i % 3}.{i % 5}.1"}
            body |= {"items": [{"sku": f"s{i % 6}"}], "note": "x" * 70 + str(i % 2)}
        pipeline.send("transactions", *transactions[start : start + 50])
        pipeline.now += 30
        pipeline.send("labels", *labels[start : start + 50])
        pipeline.now += 70
    return pipeline


@pytest.fixture(scope="module")
def stored():
    return run()


SETTLED = [
    rule("card.count_5m", ">", 7),
    rule("card.fraud_3m", ">", 0),
    rule("card.count_1d[new=true]", ">", 4, "challenge"),
    rule("card.count_1h", "==", 11),
    rule("card", "==", "4111111111000007"),
    rule("email", "==", "u1@b.example", "approve"),
    rule("amount", ">", None, other="risk", times=60),
    rule("model.score", ">", 0.9, "challenge"),
    rule("items.sku", "in", ["S1", "s2"]),
    rule("bin", "==", 401),
    rule("new", "==", True),
    rule("email", "not ends with", "@a.example"),
    rule("ip", "in network", "10.2.0.0/15"),
    rule("note", "starts with", "xx"),
]


@pytest.mark.parametrize("rules", [SETTLED, SETTLED[3:]], ids=["replayed", "as stored"])
def test_a_trial_gives_the_figures_that_the_rules_would_have_had(stored, rules):
    before, live = stored.stored(), run(rules)
    tried = stored.call(TryRules(rules=rules))
    assert tried["rules"] == live.call(GetRuleResults())["rules"]
    assert all(each["matched"] for each in tried["rules"]) and not tried["warnings"]
    decisions = [[p.explain(f"t{i}")["decision"] for p in (stored, live)] for i in range(300)]
    assert tried["changed"] == sum(old != new for old, new in decisions)
    assert tried["transactions"] == 300 and stored.stored() == before
    assert live.call(TryRules(rules=rules))["changed"] == 0


@pytest.mark.parametrize(
    ("tried", "warning"),
    [
        (rule("email", "starts with", "u1"), "`email starts with u1` cannot be settled for 300 "),
        (rule("ip", "in network", "10.1.2.0/24"), "cannot be settled for 100 of 300"),
        (rule("card", "starts with", "4111"), "`card starts with 4111` cannot be settled"),
        (rule("note", "ends with", "1"), "`note ends with 1` cannot be settled"),
        (rule("amuont", ">", 1), "did you mean 'amount'"),
    ],
)
def test_what_stored_values_cannot_settle_is_named(stored, tried, warning):
    [found] = stored.call(TryRules(rules=[tried]))["warnings"]
    assert warning in found


def test_days_faulty_rules_and_too_long_a_replay(stored, monkeypatch):
    tried = stored.call(TryRules(rules=SETTLED, days=1))
    assert tried["warnings"] == ["no transaction of those days is stored"]
    assert "not an entity" in stored.call(TryRules(rules=[rule("bin.count_5m", ">", 1)])).cause
    assert stored.call(TryRules(rules=[{"name": "x"}])).field.startswith("rules")
    monkeypatch.setattr(stored_traffic, "MAX_REPLAYED", 299)
    assert "fewer days" in stored.call(TryRules(rules=SETTLED)).cause
    assert stored.call(TryRules(rules=SETTLED[3:]))["transactions"] == 300


def test_a_trial_reads_only_the_latest_of_too_many_transactions(stored, monkeypatch):
    monkeypatch.setattr(stored_traffic, "MAX_READ", 120)
    tried = stored.call(TryRules(rules=SETTLED[3:]))
    assert tried["transactions"] == 150
    [warning] = tried["warnings"]
    assert "the trial starts at" in warning
    assert "fewer days" in stored.call(TryRules(rules=SETTLED)).cause
