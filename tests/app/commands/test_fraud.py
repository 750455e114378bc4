import json
import urllib.request

import pytest
from typer.testing import CliRunner

from tests.pipeline import traffic
from tests.services import Service
from trueward.cli import program
from trueward.streams.errors import OperatorError

KEY = "a key for these tests only"


def patch_policy(service, body):
    url = service.url + "/v1/fraud/policy"
    with urllib.request.urlopen(
        urllib.request.Request(url, json.dumps(body).encode(), method="PATCH")
    ):
        pass


def test_a_fraud_team_can_run_it_over_http_and_from_the_command_line(
    tmp_path, redis_server, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRUEWARD_ENTITY_KEY", KEY)

    def command(*arguments):
        arguments = [*map(str, arguments), "--redis", redis_server.url]
        result = CliRunner().invoke(program, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if result.stdout.startswith("{") else result.stdout

    transactions, labels = traffic(600)
    card, odd_id = transactions[0]["card"], "a/b \x1b[2J"
    when = [{"field": "amount", "op": ">", "value": 1e4}]
    with Service(tmp_path, "--entity", "card", redis=redis_server.url, entity_key=KEY) as service:
        service.ready().post("transactions", transactions)
        service.post("labels", labels)
        patch_policy(service, {"rules": [{"name": "large", "when": when, "then": "review"}]})
        service.post("transactions", [{"id": i, "amount": 1e5} for i in [odd_id, *range(40)]])
        service.post("transactions", {"id": "theirs", "amount": 1e5, "card": card})
        rules = [{"name": "large", "when": when, "then": "challenge"}]
        status, tried = service.request("/v1/fraud/rules/try", {"rules": rules, "days": 1})
        assert (status, tried["changes"]) == (
            200,
            [{"from": "review", "to": "challenge", "count": 42}],
        )
        ids, after = [], ""
        while after is not None:
            page = service.request(f"/v1/fraud/reviews?limit=9&after={after}")[1]
            ids, after = ids + [item["id"] for item in page["items"]], page["next"]
        assert sorted(ids) == sorted([odd_id, "theirs", *map(str, range(40))])
        assert "\x1b" not in command("reviews", "--limit", 50)

        path = urllib.request.quote(odd_id, safe="")
        assert service.post(f"fraud/reviews/{path}", {"verdict": "fraud"})[0] == 200
        found = service.request(f"/v1/transactions/{path}")[1]
        assert (found["label"], found["reasons"][0]) == (1, {"rule": "large"})
        assert service.post("fraud/reviews/nobody", {"verdict": "fraud"})[0] == 404
        assert service.post("fraud/reviews/0", {"verdict": "maybe"})[0] == 400
        assert command("verdict", 0, "honest") == {"id": "0", "label": 0}

        assert command("lists", "add", "block", "card", card) == {"added": 1}
        assert service.post("transactions", {"id": "x", "card": card})[1]["decision"] == "decline"
        hashed = command("explain", "x")["inputs"]["card"]
        assert service.request("/v1/fraud/lists")[1]["block"] == {"card": [hashed]}

        command("versions", "export", "--out", "model.json")
        status, imported = service.post("fraud/versions", (tmp_path / "model.json").read_bytes())
        assert status == 200
        totals = service.request("/v1/fraud/activity?span=quarter-hour")[1]["totals"]
        assert (totals["traffic"]["transactions"], totals["quality"]["live"]["labels"]) == (
            643,
            602,
        )

        count = sum(t["card"] == card for t in transactions)
        erased = service.post("fraud/erase-entity", {"field": "card", "value": card})[1]
        assert erased == {
            "list_entries": 1,
            "sampled_rows": count,
            "transactions": count + 2,
            "histories": 1,
        }
        digest = bytes.fromhex(hashed.partition(":")[2])
        client = redis_server.client
        for key in client.scan_iter(_type="hash"):
            assert not any(digest in k + v for k, v in client.hgetall(key).items()), key
        assert service.request("/v1/fraud/reviews")[1]["total"] == 39

    # With the service stopped, a command does the work itself.
    assert not any(command("erase-entity", "card", card).values())
    assert command("thresholds", "by=capacity", "reviews_per_day=10")["review_above"] > 0
    command("versions", "pin", imported["model_version"])
    assert "pinned" in command("model")
    command("versions", "roll-back", imported["model_version"])
    assert "rollback to" in command("versions", "list")
    assert command("shadow", "learner=plain")["shadow"]["learner"] == "plain"
    assert command("let-through", 0.1) == {"let_through": 0.1}
    (tmp_path / "policy.json").write_text(json.dumps(before := command("policy")))
    assert command("rules", "--off") == {"rules": []}
    tried = [{"name": "busy", "when": [{"field": "card.count_5m", "op": ">", "value": 0}]}]
    (tmp_path / "rules.json").write_text(json.dumps([tried[0] | {"then": "challenge"}]))
    assert "to challenge: " in command("rules", "rules.json", "--try", "--days", 1)
    assert command("rules") == {"rules": []}
    assert command("policy", "policy.json") == before
    with pytest.raises(OperatorError, match="not finite"):
        command("let-through", "nan")
    with pytest.raises(OperatorError, match="must be one of the entities"):
        command("erase-entity", "country", "NZ")
