import json
import math

import numpy as np
import pytest

from trueward.agents.alarms.monitor import recent_alarms
from trueward.agents.domain_events import (
    ForecastsAccepted,
    ForecastsResolved,
    ProjectDeleted,
    WorkerErased,
)
from trueward.agents.experts import admin, settings
from trueward.agents.experts.processor import FORECASTS, ExpertsProcessor
from trueward.agents.reports.events import Outcome, Report
from trueward.estimators.experts import ExpertsModel
from trueward.models.experts import ALGORITHMS
from trueward.streams.durations import DAY
from trueward.streams.runtime.state import MemoryStore, State


class Service:
    def __init__(self, **options):
        self.store, self.now, self.settings = (
            MemoryStore(),
            0.0,
            settings.ExpertsSettings(**options),
        )
        self.restart()

    def restart(self):
        self.experts = ExpertsProcessor(self.settings, self.store, self.store.shards)

    def do(self, method, *arguments):
        self.state = State(self.store, self.store.shards, self.now)
        answer = getattr(self.experts, method)(*arguments, self.state)
        self.store.commit(self.state.writes)
        return answer

    def report(self, task, time=0.0, **forecasts):
        reports = [Report(task, name, time, probability=p) for name, p in forecasts.items()]
        return self.do("forecast", ForecastsAccepted("p", reports))

    def resolve(self, task, label, time=math.nan):
        self.do(
            "resolve",
            ForecastsResolved("p", [Outcome(task, None if label is None else str(label), time)]),
        )

    def wait(self, seconds):
        self.now += seconds
        while self.do("on_timer"):
            pass

    def leaderboard(self):
        return admin.describe_experts(self.store, 1, "p", 10**6)

    def column(self, name):
        return {row["expert"]: row[name] for row in self.leaderboard()["experts"]}

    def task(self, task):
        return admin.describe_forecast(self.store, 1, "p", task)

    def stored(self):
        return {name: dict(table) for name, table in self.store._tables.items() if table}


def test_a_later_report_replaces_an_earlier_one_and_repeats_change_nothing():
    service = Service(blend=False)
    assert service.report("t", 1.0, ann=0.8, bob=0.4) == pytest.approx([0.8, 0.6])
    assert service.report("t", 2.0, ann=0.2) == pytest.approx([0.3])
    assert service.report("t", 1.0, ann=0.8, bob=0.4) == pytest.approx([0.3, 0.3])
    [body] = service.state.outbox.topics[FORECASTS][1]
    assert json.loads(body) == {"project": "p", "task": "t", "probability": pytest.approx(0.3)}
    for _ in range(2):
        service.resolve("t", 1)
        assert service.column("regret") == pytest.approx({"ann": 0.49 - 0.64, "bob": 0.49 - 0.36})
    assert service.report("t", 3.0, cy=1.0) == pytest.approx([0.3])
    assert service.leaderboard()["bound"] > 0


def test_a_stored_time_in_the_future_holds_off_no_correction():
    service = Service(blend=False)
    service.report("t", 3e10, ann=0.8)
    state, correction = State(service.store, service.store.shards, 9.0), Report("t", "ann", 5.0)
    correction.probability = 0.2
    assert service.experts.forecast(
        ForecastsAccepted("p", [correction], [9.0]), state
    ) == pytest.approx([0.2])


@pytest.mark.parametrize("labels", [(0, 1), (None, 1), (1, None, 0, 1), (1, None)])
def test_a_corrected_outcome_leaves_what_the_last_alone_would(labels):
    corrected, direct = Service(), Service()
    for service, given in ((corrected, labels), (direct, labels[-1:])):
        service.report("t", ann=0.9, bob=0.3)
        for label in given:
            service.resolve("t", label)
    for column in ("weight", "regret", "rounds"):
        assert corrected.column(column) == pytest.approx(direct.column(column))
    assert corrected.task("t")["label"] == labels[-1]


@pytest.mark.parametrize(("reported", "delay", "rounds"), [(5, 1, 1), (15, 1, 0), (5, 700, 0)])
def test_an_early_outcome_waits_briefly_for_reports_dated_before_it(reported, delay, rounds):
    service = Service()
    service.resolve("t", 1, time=10.0)
    service.wait(delay)
    assert service.report("t", float(reported), ann=0.9) == pytest.approx([0.9])
    service.wait(600)
    assert (service.leaderboard()["rounds"], service.task("t")["status"]) == (rounds, "closed")


@pytest.mark.parametrize("algorithm", ["backward-heat", "multiplicative"])
def test_only_the_default_algorithm_keeps_a_bound_once_rounds_overlap(algorithm):
    service = Service(algorithm=algorithm)
    for task in "ab":
        service.report(task, ann=0.9, bob=0.3)
    service.resolve("a", 1)
    assert service.leaderboard()["bound"]
    service.resolve("b", 1)
    assert (service.leaderboard()["bound"] is None) == (algorithm == "multiplicative")
    assert ("overlapped" in str(service.leaderboard()["why_no_bound"])) != (algorithm[0] == "b")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_service_and_the_python_model_agree(algorithm):
    options = {"algorithm": algorithm, "horizon": 40 if "fixed" in algorithm else None}
    random, names = np.random.default_rng(0), "ab" if "pair" in algorithm else "abcd"
    rows = [dict(zip(names, random.random(len(names)), strict=True)) for _ in range(40)]
    labels, service, forecasts = [int(row["a"] > 0.5) for row in rows], Service(**options), []
    for task, (row, label) in enumerate(zip(rows, labels, strict=True)):
        forecasts.append(service.report(str(task), **row)[-1])
        service.resolve(str(task), label)
    model = ExpertsModel(**options)
    assert model.predict_then_fit(rows, labels) == pytest.approx(forecasts)
    assert model.weights_ == pytest.approx(service.column("weight"))
    assert model.standings()["bound"] == pytest.approx(service.leaderboard()["bound"])


@pytest.mark.parametrize("seed", range(3))
def test_restarts_make_no_difference_and_limits_hold(seed):
    limits = {"max_experts": 20, "max_tasks": 12, "max_reports": 40, "outcome_wait": "2h"}
    steady, restarted = Service(**limits), Service(**limits)
    for service in (steady, restarted):
        random = np.random.default_rng(seed)
        for step in range(250):
            task = str(step // 6 + random.integers(15))
            if random.random() < 0.7:
                service.report(
                    task, **{str(n): random.random() for n in random.integers(30, size=4)}
                )
            else:
                service.resolve(task, [0, 1, None][random.integers(3)])
            service.wait(100)
            if service is restarted:
                service.restart()
    assert steady.stored() == restarted.stored()
    assert steady.leaderboard()["rounds"] > 5
    assert len(steady.column("weight")) <= 20
    assert len(steady.stored()["experts-rounds:p"]) <= 3 * 12


def test_a_crowded_task_costs_a_report_little_and_loses_nobody():
    service, random = Service(blend=False), np.random.default_rng(0)
    forecasts = {}
    for size in (200, 100, 9000, 1, 20_000, 700):
        batch = {str(n): random.random() for n in random.integers(40_000, size=size)}
        forecasts |= batch
        service.report("t", **batch)
    forecasts["0"] = 0.5
    assert service.report("t", **{"0": 0.5}) == pytest.approx([np.mean([*forecasts.values()])])
    assert sum(len(v) for table in service.state.writes.values() for v in table.values()) < 30_000
    service.resolve("t", 0)
    assert service.column("brier") == pytest.approx({name: p * p for name, p in forecasts.items()})
    service.wait(121 * DAY)
    assert not {"experts-rounds:p", "experts-pages:p"} & set(service.stored())


def test_a_task_with_no_outcome_is_given_up():
    service = Service(outcome_wait="1d")
    service.report("t", ann=0.9)
    service.restart()
    service.wait(DAY - 1)
    assert service.task("t")["status"] == "open"
    service.wait(1)
    assert (service.task("t"), service.leaderboard()["abandoned_tasks"]) == (None, 1)


def test_history_is_bounded_and_an_expert_who_goes_wrong_raises_an_alarm_until_erased():
    service = Service()
    for task in range(500):
        service.report(str(task), annabel=0.9 if task < 400 else 0.1, bob=0.6)
        service.resolve(str(task), 1)
    history = admin.describe_history(service.store, 1, "p")
    assert [point["rounds"] for point in history] == list(range(4, 501, 4))
    assert all(point["regret"] <= point["bound"] for point in history)
    assert history[90]["weights"]["annabel"] > 0.9 > history[-1]["weights"]["annabel"]
    assert [alarm["stream"] for alarm in recent_alarms(service.store, 1)] == ["annabel"]

    service.report("open", annabel=0.9, bob=0.6)
    service.do("erase", WorkerErased("p", "annabel"))
    assert "annabel" not in repr(service.stored())
    service.report("other", cy=0.5)
    service.resolve("open", 1)
    assert service.column("rounds") == {"bob": 501, "cy": 0}

    service.do("drop", ProjectDeleted("p"))
    assert set(service.stored()) == {"experts-streams"}
    assert service.report("open", bob=0.2) == pytest.approx([0.2])
