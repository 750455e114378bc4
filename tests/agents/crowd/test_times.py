"""Answers that come after their outcome, and times that cannot be believed."""

import pytest
from msgspec import msgpack
from numpy.lib.recfunctions import require_fields

from tests.crowd import Crowd, votes
from tests.pipeline import START, encode
from trueward import CrowdModel
from trueward.agents.crowd.project_store import headers_in, read_project
from trueward.agents.crowd.snapshots import _UNNAMED_FIELDS, compressed, decompressed, pack
from trueward.agents.experts.admin import describe_experts, describe_forecast
from trueward.streams.events import Event
from trueward.streams.runtime.state import Table

STORED = {"status": "stored"}
HOUR = 3600


def said(worker, answer, task="q", **fields):
    kind = "label" if isinstance(answer, str) else "probability"
    return {"task": task, "worker": worker, kind: answer, **fields}


def outcome(task="q", **fields):
    return {"task": task, "label": "1", **fields}


def pay(crowd):
    return {row["worker"]: row["total"] for row in crowd.ask("GetPayments")["rows"]}


def losses(crowd):
    rows = describe_experts(crowd.store, 1, "default")["experts"]
    return {row["expert"]: row["brier"] for row in rows if row["rounds"]}


def from_kafka(crowd, *records):
    """Each is a kind, an event and its record's timestamp."""
    batch = [Event(kind, encode(event), stamp, kind) for kind, event, stamp in records]
    return crowd._run(lambda state: crowd.router.process(batch, state))


@pytest.mark.parametrize(
    "claim", [{}, {"time": START}, {"time": START + 1}, {"time": "2999-01-01"}]
)
@pytest.mark.parametrize("delay", [0, HOUR])
def test_answers_rewritten_after_the_outcomes_change_no_rank_or_pay(claim, delay):
    reports, truth = votes([0.85] * 7 + [0.5], tasks=100)
    crowd = Crowd()
    crowd.send("reports", *reports)
    crowd.wait(delay)
    crowd.send("outcomes", *({"task": task, "label": label} for task, label in truth.items()))
    crowd.ask("ClosePeriod", period="jan")
    before, own = crowd.workers(), [r for r in reports if r["worker"] == "w7"]
    crowd.restart()
    answers = crowd.send("reports", *(r | claim | {"label": truth[r["task"]]} for r in own))
    assert [a == STORED for a in answers] == [r["label"] == truth[r["task"]] for r in own]
    assert (crowd.workers(), pay(crowd)) == (before, {})


@pytest.mark.parametrize(("wrong", "right"), [("0", "1"), (0.0, 1.0)])
@pytest.mark.parametrize("delay", [0, HOUR])
def test_a_gold_task_takes_each_workers_first_answer_only(wrong, right, delay):
    crowd = Crowd(rule="brier")
    crowd.send("outcomes", outcome())
    crowd.wait(delay)
    answers = crowd.send("reports", said("ann", right), said("bo", wrong), said("bo", right))
    assert [a == STORED for a in answers] == [True, True, False]
    assert crowd.send("reports", said("bo", right))[0].conflict
    assert crowd.send("reports", said("bo", wrong), said("cy", right)) == [STORED] * 2
    assert pay(crowd) == {"ann": 1, "bo": 0, "cy": 1}


@pytest.mark.parametrize("dated", [{}, {"time": START - HOUR}, {"time": "2999-01-01"}])
def test_a_backdated_forecast_is_refused_once_the_question_has_resolved(dated):
    crowd, early = Crowd(), {"time": START - 2 * HOUR}
    crowd.send("reports", said("ann", 0.8, **early), said("bo", 0.4, **early))
    crowd.send("outcomes", outcome(**dated))
    crowd.wait(1)
    crowd.send("outcomes", outcome(time=crowd.now + HOUR))
    late = said("bo", 1.0, **early), said("cy", 1.0, **early)
    assert [refusal.conflict for refusal in crowd.send("reports", *late)] == [True, True]
    assert crowd.send("reports", said("ann", 0.8, **early)) == [STORED]
    assert pay(crowd) == {"ann": 0.96, "bo": 0.64}


@pytest.mark.parametrize("claim", [{}, {"time": START + 1}])
@pytest.mark.parametrize("changes", [1, 100])
def test_what_arrives_between_an_outcomes_time_and_its_sending_is_taken_back(claim, changes):
    crowd = Crowd()
    crowd.send("reports", said("ann", 0.8), said("bo", 0.5))
    crowd.send("reports", said("bo", 0.1))
    crowd.wait(2 * HOUR)
    for n in range(changes):
        crowd.send("reports", said("bo", 1 - n / 1000, **claim), said("cy", 1.0, **claim))
        crowd.wait(1)
    first = {r["worker"]: r["total"] for r in crowd.ask("ClosePeriod", period="jan")["rows"]}
    crowd.restart()
    crowd.send("outcomes", outcome(time=START + HOUR))
    total = {worker: points + pay(crowd)[worker] for worker, points in first.items()}
    assert total == pytest.approx({"ann": 0.96, "bo": 0.19, "cy": 0})
    assert losses(crowd) == pytest.approx({"ann": 0.04, "bo": 0.81})
    assert describe_forecast(crowd.store, 1, "default", "q")["probability"] < 0.5
    assert crowd.workers()["cy"]["reputation"] == 0


@pytest.mark.parametrize("dated", [{}, {"time": START}])
def test_backdating_gains_nothing_on_a_task_that_was_resolved_before_any_answer(dated):
    crowd = Crowd()
    crowd.send("outcomes", outcome(**dated))
    crowd.wait(1)
    crowd.send("reports", said("bo", "0", time=START - 100))
    assert crowd.send("reports", said("bo", "1", time=START - 50))[0].conflict
    crowd.send("outcomes", outcome(project="f", time=crowd.now))
    crowd.wait(1)
    assert crowd.send("reports", said("cy", 1.0, project="f", time=START - HOUR))[0].conflict


def test_a_late_forecast_earns_no_more_than_knowing_nothing_under_the_log_rule():
    crowd = Crowd(rule="log")
    crowd.send("reports", said("ann", 0.9))
    crowd.wait(HOUR)
    crowd.send("reports", said("cy", 0.01))
    crowd.send("outcomes", outcome(time=START + 1))
    assert pay(crowd) == pytest.approx({"ann": -0.105, "cy": -0.693}, abs=1e-3)


def test_a_label_that_is_taken_back_returns_if_the_outcomes_time_is_corrected():
    crowd = Crowd(rule="brier")
    crowd.send("reports", said("bo", "zebra"))
    crowd.wait(2 * HOUR)
    crowd.send("reports", said("bo", "1"))
    crowd.rest()
    crowd.send("outcomes", outcome(time=START + HOUR))
    assert pay(crowd) == {"bo": 0}
    crowd.send("outcomes", outcome(time=crowd.now))
    assert pay(crowd) == {"bo": 1}


def test_a_round_with_only_late_forecasts_teaches_nothing():
    crowd = Crowd()
    crowd.send("reports", said("cy", 1.0))
    crowd.send("outcomes", outcome(time=START - 1))
    assert (losses(crowd), pay(crowd)) == ({}, {"cy": 0})


HISTORY = [said("ann", 0.5, time=100), said("ann", 0.8, time=200), said("bo", 0.4, time=150)]
HISTORY_PAY = {"ann": 0.855, "bo": 0.6675}  # Over the time from 100 to 300.


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("outcomes_first", [False, True])
def test_history_loads_in_any_order(order, outcomes_first):
    crowd, reports = Crowd(), [*HISTORY, said("bo", 1.0, time=400)][::order]
    parts = [("reports", report) for report in reports]
    parts.insert(0 if outcomes_first else len(parts), ("outcomes", outcome(time=300)))
    for part in parts:
        crowd.send(*part)
        crowd.wait(10)
    crowd.wait(HOUR)
    assert pay(crowd) == HISTORY_PAY
    assert losses(crowd) == pytest.approx({name: 1 - paid for name, paid in HISTORY_PAY.items()})
    model = CrowdModel().fit(reports, [outcome(time=300)])
    assert {row["worker"]: row["total"] for row in model.close_period()} == pay(crowd)


def test_more_history_needs_the_operators_word_and_outlasts_it():
    crowd = Crowd()
    crowd.send("outcomes", outcome(time=300))
    crowd.wait(HOUR)
    assert "trust_times" in crowd.send("reports", HISTORY[0])[0].cause
    crowd.ask("SetProject", settings={"trust_times": True})
    assert crowd.send("reports", *HISTORY) == [STORED] * 3
    assert crowd.send("reports", said("cy", 1.0, time=400))[0].conflict
    crowd.ask("SetProject", settings={"trust_times": None})
    assert pay(crowd) == HISTORY_PAY


@pytest.mark.parametrize("together", [False, True])
def test_kafkas_timestamps_order_an_outcome_and_the_reports_that_it_overtakes(together):
    crowd = Crowd()
    records = [
        ("outcomes", outcome(), START - 50),
        ("reports", said("ann", 0.8), START - 70),
        ("reports", said("bo", 0.4), START - 50),
        ("reports", said("bo", 1.0, time=START - 50), START - 40),
    ]
    for batch in [records] if together else [[record] for record in records]:
        from_kafka(crowd, *batch)
    assert pay(crowd) == {"ann": 0.96, "bo": 0.64}


@pytest.mark.parametrize("future", [({"time": "2999-01-01"}, START - 9), ({}, START + HOUR)])
@pytest.mark.parametrize(("first", "second"), [("0", "1"), (0.0, 1.0)])
def test_a_time_in_the_future_pins_nothing(future, first, second):
    crowd, (claim, stamp) = Crowd(rule="brier"), future
    from_kafka(crowd, ("reports", said("ann", first, **claim), stamp))
    crowd.restart()
    from_kafka(crowd, ("reports", said("ann", second), START - 5))
    crowd.wait(10 * HOUR)
    crowd.send("outcomes", outcome(time="2999-01-01", label="0"))
    crowd.send("outcomes", outcome())
    assert pay(crowd) == pytest.approx({"ann": 1}, abs=1e-3)
    assert isinstance(first, str) or losses(crowd) == pytest.approx({"ann": 0}, abs=1e-3)


def as_first_released(crowd):
    """Store the project's snapshot as format 1 first had it, with no arrivals."""
    project = read_project(crowd.store, "default", 0, headers_in(crowd.store, 0)["default"])
    stored = decompressed(pack(project), dict)
    del stored["revisions"], stored["settings"]["trust_prior"], stored["settings"]["trust_times"]
    del stored["fields"], stored["arrays"][11:]
    for place, text in enumerate(_UNNAMED_FIELDS.values()):
        fields = [tuple(field.split(":")) for field in text.split()]
        fields = [field for field in fields if field[0] not in ("arrived", "opened", "resolved")]
        stored["arrays"][place][1] = require_fields(project.consensus.view[place], fields).tobytes()
    header = msgpack.encode({"active": crowd.now})
    crowd.store.commit({Table("crowd", 0): {b"7:default:snapshot": compressed(stored)}})
    crowd.store.commit({Table("projects", 0): {b"default": header}})
    crowd.restart(trust_prior=False)


def test_a_project_stored_without_arrivals_keeps_its_pay_and_can_be_corrected():
    crowd = Crowd()
    crowd.send("outcomes", outcome("gold"))
    together = said("ann", 0.8, time=100), said("bo", 0.4, time=100)
    crowd.send("reports", *together, said("ann", 0.0, "pinned", time="2999-01-01"))
    crowd.send("outcomes", outcome(time=300))
    before = pay(crowd), crowd.export()
    as_first_released(crowd)
    assert (pay(crowd), crowd.export()) == before
    crowd.wait(HOUR)
    assert crowd.send("reports", said("bo", 1.0, time=160))[0].conflict
    assert (
        crowd.send("reports", said("ann", 1.0, "pinned"), said("bo", 1.0, "gold")) == [STORED] * 2
    )
    crowd.wait(HOUR)
    crowd.send("outcomes", outcome("pinned"))
    assert pay(crowd) == {"ann": 0.96 + 0.5, "bo": 1.64}


def test_a_stored_project_that_its_prior_alone_turned_around_is_turned_back(monkeypatch):
    monkeypatch.setattr("trueward.models.crowd.dawid_skene.SUBTYPES", 1)  # As it then was.
    crowd = Crowd(prior=0.7, trust_prior=True)
    crowd.send("reports", *votes([0.9] * 8)[0])
    assert crowd.ask("GetProject")["majority_overturned"]
    as_first_released(crowd)
    about = crowd.ask("GetProject")
    assert (about["majority_overturned"], about["prior_contradicts_majority"]) == (False, True)


def test_the_python_model_keeps_the_same_rules():
    model = CrowdModel().partial_fit([said("ann", "0", time="2999-01-01")])
    assert model.partial_fit([said("ann", "1")]).predict(["q"]).tolist() == ["1"]
    with pytest.raises(ValueError, match="too late"):
        model.resolve([outcome(label="0")]).partial_fit([said("ann", "0")])


def test_earlier_answers_are_bounded_and_go_with_their_worker():
    crowd = Crowd(max_reports=100)
    for n in range(60):
        crowd.send("reports", *(said(worker, n / 60, task) for task in range(9) for worker in "ab"))
    crowd.ask("EraseWorker", worker="a")
    project = read_project(crowd.store, "default", 0, headers_in(crowd.store, 0)["default"])
    kept = project.revisions.by_task.values()
    assert {worker for by in kept for worker in by} == {"b"}
    assert sum(len(by["b"]) for by in kept) <= 50
