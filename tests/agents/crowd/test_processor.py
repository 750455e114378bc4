"""Reports and outcomes through the processor."""

import random

import numpy as np
import pytest
from cramjam import zstd
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.crowd import MIXED, Crowd, accuracy, report, served, votes
from trueward.streams.durations import DAY
from trueward.streams.errors import Refusal


def test_outcomes_may_come_first_in_another_spelling_or_with_no_reports_at_all():
    crowd = Crowd()
    crowd.send("outcomes", *({"task": n, "label": n, "project": "empty"} for n in range(3)))
    assert crowd.workers(project="empty") == {}
    crowd.send("outcomes", {"task": 1, "label": 1})
    crowd.send("reports", report(1, "x", "yes"), report(2, "x", "no"))
    assert crowd.labels() == {"1": "yes", "2": "no"}


def test_frozen_pay_stands_when_the_reference_or_the_rule_goes():
    crowd = served(votes(MIXED)[0], trust_majority=True)
    crowd.ask("ClosePeriod", period="jan")
    for change in ({"trust_majority": False}, {"trust_majority": True, "rule": "log"}):
        crowd.ask("SetProject", settings=change)
        assert crowd.ask("GetPayments")["rows"] == []


def test_retirement_keeps_the_outcomes_that_turned_a_crowd_around():
    reports, truth = votes([0.25] * 12, tasks=600, per_task=9)
    crowd = Crowd(max_reports=2000)
    crowd.send("outcomes", *({"task": t, "label": y} for t, y in list(truth.items())[:10]))
    for start in range(0, len(reports), 450):
        crowd.send("reports", *reports[start : start + 450])
        crowd.wait(1)
    assert accuracy(crowd, truth) > 0.9


def test_an_early_task_changes_as_its_workers_become_known_and_the_topic_says_so():
    crowd = served(
        [report("early", "w0", "1"), report("early", "w5", "0"), report("early", "w6", "0")]
    )
    assert crowd.topics["consensus"][-1]["label"] == "0"
    crowd.send("reports", *votes([0.98] + [0.8] * 4 + [0.5] * 2, shares=(0.5, 0.5))[0])
    crowd.rest()
    latest = {row["task"]: (row["label"], row["state"]) for row in crowd.topics["consensus"]}
    assert latest["early"][0] == "1"
    assert latest == {row["task"]: (row["label"], row["state"]) for row in crowd.export()[0]}
    published = len(crowd.topics["consensus"])
    crowd.send("reports", report("early", "w0", "1"))
    crowd.rest()
    assert len(crowd.topics["consensus"]) == published


def test_the_later_report_counts_and_7_is_the_same_as_text():
    crowd = served([report(7, 7, "a"), report("7", "7", "b")], batch=1)
    assert crowd.labels() == {"7": "b"}
    crowd.send("reports", report(7, 7, "c", time=crowd.now - 60))
    found = crowd.ask("GetTask", task=7)
    assert (found["label"], found["reports"]) == ("b", 1)


def test_results_owe_nothing_to_the_order_of_arrival():
    reports = [
        *votes(MIXED, tasks=40, per_task=2)[0],
        report("tie", "x", "1"),
        report("tie", "y", "0"),
    ]
    shuffled = random.Random(0).sample(reports, len(reports))
    assert served(reports, batch=1).export() == served(shuffled, batch=7).export()


def test_a_tie_is_called_a_tie_and_goes_to_the_first_label():
    task = served([report(1, "x", "pear"), report(1, "y", "apple")]).ask("GetTask", task=1)
    assert (task["label"], task["state"], task["confidence"]) == ("apple", "tied", 0.5)


def test_lone_workers_and_unanimous_crowds_have_defined_results():
    alone = served([report(n, "hermit", n % 2) for n in range(50)], prior=0.3)
    row = alone.workers()["hermit"]
    assert (row["reputation"], row["score"], row["score_status"]) == (0, None, "too-few-reports")
    same = served([report(t, w, "ok") for t in range(50) for w in range(5)], trust_majority=True)
    assert set(same.labels().values()) == {"ok"}
    assert {(r["flag"], r["score_status"]) for r in same.workers().values()} == {
        (None, "uninformative")
    }


def test_30000_votes_on_one_task():
    crowd = served([report("big", n, int(n % 5 < 3)) for n in range(30_000)], batch=1000)
    crowd.rest()
    task = crowd.ask("GetTask", task="big")
    assert (task["label"], task["reports"], 0.5 < task["confidence"] <= 1) == ("1", 30_000, True)
    crowd.restart()
    assert crowd.ask("GetTask", task="big") == task


@pytest.mark.parametrize(
    ("kind", "event", "field"),
    [
        ("reports", {"task": 1, "worker": 1, "probability": 1.2, "project": "new"}, "probability"),
        ("reports", {"task": 1, "worker": 1, "probability": "likely"}, "probability"),
        ("reports", {"task": 1, "worker": 1, "probability": 0.5}, "probability"),
        ("reports", {"task": 1, "worker": 1}, "label"),
        ("reports", {"task": 1, "label": 1}, "worker"),
        ("reports", report([1], 1, 1), "task"),
        ("reports", report(1, 1, {"a": 1}), "label"),
        ("reports", report(1, 1, 1, features={"a": [1]}), "features"),
        ("reports", report(1, 1, 1, time="soon"), "time"),
        ("outcomes", {"task": 1}, "label"),
        ("tasks", {"topic": "x"}, "task"),
    ],
)
def test_a_bad_event_is_named_and_changes_nothing(kind, event, field):
    crowd = served([report(0, 0, "a")])
    before = crowd.stored()
    assert [refusal.field for refusal in crowd.send(kind, *[event] * 20)] == [field] * 20
    assert crowd.stored() == before
    assert crowd.topics["dead-letters"][0]["field"] == field


def test_floods_of_classes_groups_and_projects_are_refused_the_same_after_a_restart():
    crowd = Crowd(max_projects=3)
    floods = {
        "label": [report(n, 0, f"class {n}") for n in range(300)],
        "group": [report(n, 0, "class 0", group=n) for n in range(40)],
        "project": [report(0, 0, "a", project=n) for n in range(10)],
    }
    for _ in range(2):
        answers = {field: crowd.send("reports", *flood) for field, flood in floods.items()}
        taken = {
            f: [a.field for a in found if isinstance(a, Refusal)] for f, found in answers.items()
        }
        assert taken == {
            "label": ["label"] * 44,
            "group": ["group"] * 8,
            "project": ["project"] * 8,
        }
        crowd.restart()


def test_projects_are_isolated():
    reports, _ = votes(MIXED, tasks=50)
    other = [r | {"project": "other", "label": "x"} for r in reports]
    assert served([*other, *reports]).export() == served(reports).export()


def test_outcomes_replace_surrogate_scores_and_may_come_first_or_be_voided():
    crowd = Crowd(rule="brier")
    crowd.send("outcomes", {"task": 1, "label": "a"}, {"task": 2, "label": "a"})
    crowd.send("reports", report(1, "x", "a"), report(2, "x", "b"), report(3, "x", "b"))
    row = crowd.workers()["x"]
    assert (row["score"], row["scored_reports"], row["outcome_reports"]) == (0.5, 2, 2)
    assert crowd.ask("GetTask", task=2)["probabilities"] == {"a": 1, "b": 0}
    crowd.send("outcomes", {"task": 2, "void": True})
    assert (crowd.workers()["x"]["score"], crowd.ask("GetTask", task=2)["state"]) == (1, "void")


def test_forecasts_are_weighted_by_score_and_may_not_follow_the_outcome():
    random_, crowd = np.random.default_rng(0), Crowd()
    truth = random_.random(400) < 0.5
    skill = np.array([2.0] * 3 + [0.0] * 6)
    chances = 1 / (1 + np.exp(-random_.normal(np.outer(truth - 0.5, 2 * skill), 1.5)))
    crowd.send("outcomes", {"task": 0, "label": bool(truth[0]), "time": crowd.now + 1})
    crowd.send(
        "reports",
        *({"task": t, "worker": w, "probability": p} for (t, w), p in np.ndenumerate(chances)),
    )
    found = {int(row["task"]): row["probability"] for row in crowd.export()[0]}
    ours = np.array([found[task] for task in range(400)])
    assert ((ours - truth) ** 2).mean() < ((chances.mean(axis=1) - truth) ** 2).mean() / 2
    assert (ours[0], set(list(crowd.workers())[:3])) == (truth[0], {"0", "1", "2"})
    assert len(crowd.topics["forecasts"]) == 400
    crowd.wait(60)
    assert crowd.send("reports", {"task": 0, "worker": "late", "probability": 1})[0].conflict
    crowd.send("outcomes", {"task": 2, "label": 1})
    crowd.wait(1)
    assert crowd.send("reports", {"task": 2, "worker": 0, "probability": 1})[0].conflict
    assert crowd.send("outcomes", {"task": 1, "label": "maybe"})[0].field == "label"


def test_a_closed_period_is_frozen_and_later_changes_are_adjustments():
    reports, truth = votes(MIXED)
    crowd = served(reports[:1000], prior=0.3)
    first = crowd.ask("ClosePeriod", period="jan")
    crowd.send("reports", *reports[1000:])
    crowd.send("outcomes", *({"task": task, "label": label} for task, label in truth.items()))
    crowd.restart()
    assert crowd.ask("ClosePeriod", period="jan") == crowd.ask("GetPayments", period="jan") == first
    second = crowd.ask("GetPayments")
    assert crowd.ask("ClosePeriod", period="feb") == second
    for jan, feb in zip(first["rows"], second["rows"], strict=True):
        worker = crowd.workers()[jan["worker"]]
        assert (jan["adjustment"], feb["adjustment"] != 0) == (0, True)
        assert jan["total"] + feb["total"] == pytest.approx(
            worker["score"] * worker["reports"], 1e-5
        )
    assert crowd.ask("GetPayments")["rows"] == []


def test_old_tasks_retire_with_their_results_and_their_pay():
    reports, truth = votes(MIXED, tasks=600)
    crowd = served(reports, max_reports=1000, trust_majority=True)
    assert crowd.ask("GetProject")["reports"] <= 1000
    assert crowd.ask("GetTask", task="t0")["state"] == "retired"
    assert accuracy(crowd, truth) > 0.85
    crowd.restart()
    assert crowd.send("reports", *reports[:1], *reports[-1:])[0].cause == "has retired"
    assert sum(r["reports"] + r["unscored"] for r in crowd.ask("GetPayments")["rows"]) == 3000
    crowd.wait(366 * DAY)
    assert (crowd.ask("GetProject")["reports"], crowd.ask("GetTask", task="t0")) == (0, None)
    assert crowd.ask("GetTask", task="t599")["state"] == "retired"
    crowd.ask("ClosePeriod", period="last")
    crowd.wait(366 * DAY)
    assert crowd.ask("GetProject") is None
    assert not {"crowd", "projects"} & crowd.stored().keys()


def test_an_erased_worker_leaves_no_trace():
    reports, _ = votes(MIXED, tasks=50)
    crowd = served([*reports, *(report(f"t{n}", "erase-me", "1") for n in range(50))])
    crowd.ask("ClosePeriod", period="jan")
    crowd.wait(60)
    crowd.send("reports", report("t0", "erase-me", "0"))
    assert crowd.ask("EraseWorker", worker="erase-me") == {"erased_reports": 50}
    assert crowd.export() == served(reports).export()
    for name, table in crowd.stored().items():
        for key, value in table.items():
            assert b"erase-me" not in key + (
                bytes(zstd.decompress(value)) if name == "crowd" else value
            )


def test_settings_change_by_request_or_at_a_restart():
    reports, truth = votes([0.25] * 12, per_task=9)
    crowd = served(reports, trust_prior=True)
    assert crowd.ask("SetProject", settings={"prior": 2}).field == "prior"
    assert crowd.ask("SetProject", project="typo", settings={"priors": 0.3}).field == "priors"
    assert crowd.ask("GetProject", project="typo") is None
    assert crowd.ask("SetProject", settings={"prior": {"1": 0.3}})["prior_fits"]
    crowd.restart(projects={"default": {"prior": 0.7}})
    assert accuracy(crowd, truth) > 0.9
    crowd.ask("SetProject", settings={"prior": None})
    assert accuracy(crowd, truth) < 0.1


def test_a_worker_who_turns_bad_raises_an_alarm():
    crowd = Crowd()
    for round_, last in enumerate([0.9, 0.9, 0.3, 0.3]):
        reports, _ = votes([0.9] * 6 + [last], per_task=7, seed=round_)
        crowd.send("reports", *(r | {"task": f"{round_}-{r['task']}"} for r in reports))
        crowd.wait(60)
    assert [(a["family"], a["stream"]) for a in crowd.topics["alarms"]] == [
        ("worker-quality", "w6")
    ]


_NAMES = st.integers(0, 5)
_ACTIONS = st.one_of(
    st.tuples(
        st.just("reports"),
        st.lists(st.builds(report, _NAMES, _NAMES, st.integers(0, 3)), min_size=1),
    ),
    st.tuples(
        st.just("outcomes"),
        st.lists(st.fixed_dictionaries({"task": _NAMES, "label": _NAMES}), min_size=1, max_size=2),
    ),
    st.tuples(
        st.just("tasks"),
        st.lists(
            st.fixed_dictionaries(
                {"task": _NAMES, "topic": _NAMES, "features": st.lists(_NAMES, max_size=3)}
            ),
            min_size=1,
            max_size=2,
        ),
    ),
    st.tuples(
        st.sampled_from(["Assign", "EraseWorker"]), st.fixed_dictionaries({"worker": _NAMES})
    ),
    st.tuples(st.just("ClosePeriod"), st.fixed_dictionaries({"period": _NAMES})),
)


@settings(max_examples=40, phases=[Phase.generate])
@given(st.lists(_ACTIONS, min_size=3, max_size=12))
def test_restarts_at_every_step_change_nothing(actions):
    steady, restarted = Crowd(max_reports=20), Crowd(max_reports=20)
    for action, body in actions:
        restarted.restart()
        first, second = (
            crowd.send(action, *body) if action.islower() else crowd.ask(action, **body)
            for crowd in (steady, restarted)
        )
        assert repr(first) == repr(second)
    assert steady.topics == restarted.topics
    assert steady.ask("ListWorkers") == restarted.ask("ListWorkers")
    assert steady.ask("ListTasks") == restarted.ask("ListTasks")


def test_an_accent_is_the_same_however_unicode_writes_it():
    crowd = served([report(1, "x", "caf\u00e9"), report(1, "y", "cafe\u0301")])
    assert crowd.ask("GetProject")["classes"] == ["caf\u00e9"]
    crowd.send("reports", *(report(n, ("Zo\u00eb", "Zoe\u0308")[n % 2], "a") for n in range(40)))
    assert crowd.workers()["Zo\u00eb"]["reports"] == 40
