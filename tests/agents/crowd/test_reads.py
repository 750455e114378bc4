"""Reading a project changes nothing, now or later."""

import copy
import json
from typing import get_args

import msgspec
import pytest

from tests.crowd import Crowd, votes
from trueward.agents.crowd import admin
from trueward.agents.crowd.requests import REQUEST
from trueward.streams.events import Event
from trueward.streams.runtime.state import State

FIELDS = {"task": "t1", "worker": "w1", "part": 3}
READS = [request for request in get_args(admin.AnyRequest) if not request.writes]
UNEVEN = [0.9] * 4 + [0.6] * 8


def read_everything(crowd):
    for read in READS:
        needed = (f.name for f in msgspec.structs.fields(read) if f.required)
        body = msgspec.json.encode(read(**{name: FIELDS[name] for name in needed}))
        state = State(crowd.store, crowd.store.shards, crowd.now)
        [answer] = crowd.router.process([Event(REQUEST, body, crowd.now)], state)
        assert answer.conflict if read is admin.GetRanking else json.loads(answer) is not None
        assert not any(state.writes.values()), read
        assert not (state.outbox.topics or state.messages), read


def unrefined(tasks, **settings):
    crowd, reports = Crowd(trust_majority=True, **settings), votes(UNEVEN, tasks)[0]
    for start in range(0, len(reports), 100):
        crowd.send("reports", *reports[start : start + 100])
    return crowd


@pytest.mark.parametrize("tasks", [100, 1100])
@pytest.mark.parametrize("restart", [None, {}, {"settle_at": 0.7}])
def test_reads_write_nothing_and_alter_nothing_that_follows(tasks, restart):
    def run(read):
        crowd, more = unrefined(tasks), votes(UNEVEN, 30, seed=1)[0]
        for pause in (0, 0, 20, 1000):
            if restart is not None:
                crowd.restart(**restart)
            read(crowd)
            crowd.wait(pause)
            read(crowd)
            yield copy.deepcopy((crowd.stored(), crowd.topics))
            crowd.send("reports", *(r | {"task": f"{crowd.now}{r['task']}"} for r in more))

    assert list(run(read_everything)) == list(run(lambda crowd: None))


def test_a_small_project_reads_at_once_as_it_will_when_refined():
    crowd = unrefined(100)
    at_once = crowd.export(), crowd.ask("GetPayments")
    crowd.wait(5)
    assert at_once == (crowd.export(), crowd.ask("GetPayments"))


@pytest.mark.parametrize("tasks", [100, 1100])
def test_a_period_is_closed_on_a_finished_fit(tasks):
    hasty, patient = unrefined(tasks), unrefined(tasks)
    patient.wait(5)
    assert hasty.ask("ClosePeriod", period="jan") == patient.ask("ClosePeriod", period="jan")
    assert hasty.topics["consensus"] == patient.topics["consensus"]


def test_an_unfinished_fit_and_new_settings_are_taken_up_after_a_restart_with_no_read():
    crowd = unrefined(1100)
    crowd.wait(0)
    for settings in ({}, {"settle_at": 0.7}):
        published = len(crowd.topics["consensus"])
        crowd.restart(**settings)
        crowd.wait(5)
        assert len(crowd.topics["consensus"]) > published
        assert not crowd.ask("GetProject")["refining"]
