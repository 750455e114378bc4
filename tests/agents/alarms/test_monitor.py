import json

import numpy as np
import pytest

from trueward.agents.alarms.monitor import ALARMS, Alarms, recent_alarms
from trueward.streams.durations import DAY
from trueward.streams.runtime.state import MemoryStore, State, Table


class Watcher:
    def __init__(self, **options):
        self.store, self.options, self.now = MemoryStore(), options, 0.0
        self.restart()

    def restart(self):
        self.alarms = Alarms("test", 0, self.store, **self.options)

    def do(self, method, *arguments, **options):
        state = State(self.store, self.store.shards, self.now)
        getattr(self.alarms, method)(state, *arguments, **options)
        self.store.commit(state.writes)
        return [json.loads(body) for body in state.outbox.topics.get(ALARMS, ([], []))[1]]

    def streams(self):
        return len(self.store.get_all(Table("test-streams", 0))) - 1


def coins(random, *stretches):
    return np.concatenate([random.random(count) < mean for count, mean in stretches])


@pytest.mark.parametrize("mean", [0.5, 0.02])
def test_false_alarms_over_many_streams_are_rarer_than_alpha(mean):
    random, names = np.random.default_rng(0), list("abcdefghij")
    runs = [
        Watcher(alpha=0.2).do("feed", "feature-drift", names, random.random((4000, 10)) < mean)
        for _ in range(150)
    ]
    assert np.mean([bool(alarms) for alarms in runs]) <= 0.2


@pytest.mark.parametrize(("before", "since", "delay"), [(0.3, 0.5, 600), (0.002, 0.02, 3000)])
def test_a_change_after_a_long_calm_raises_one_alarm(before, since, delay):
    watcher, random = Watcher(), np.random.default_rng(1)
    assert not watcher.do("feed", "model-loss", ["m"], coins(random, (50_000, before)))
    [alarm] = watcher.do("feed", "model-loss", ["m"], coins(random, (delay, since)))
    assert (alarm["stream"], alarm["direction"]) == ("m", "rose")
    assert alarm["mean_before"] == pytest.approx(before, rel=0.2)
    assert alarm["deviations"] > alarm["expected_leader"]
    assert not watcher.do("feed", "model-loss", ["m"], coins(random, (20_000, since)))
    assert recent_alarms(watcher.store, 1) == [alarm]


def test_a_change_for_the_better_is_silent():
    values = coins(np.random.default_rng(2), (2000, 0.6), (2000, 0.2))
    assert not Watcher().do("feed", "model-loss", ["m"], values)
    assert Watcher().do("feed", "worker-quality", ["w"], values)


def test_batches_and_restarts_make_no_difference():
    values = coins(np.random.default_rng(3), *[(1500, 0.2), (1500, 0.6)] * 3)
    which = np.arange(len(values)) % 2
    whole = Watcher().do("feed", "feature-drift", ["a", "b"], values, which=which)
    watcher, pieces = Watcher(), []
    for part in np.array_split(np.arange(len(values)), 41):
        pieces += watcher.do("feed", "feature-drift", ["a", "b"], values[part], which=which[part])
        watcher.restart()
    assert len(whole) == 10
    assert pieces == whole


def test_streams_and_recent_alarms_are_bounded_and_end():
    watcher = Watcher(capacity=2)
    flips = np.tile(np.repeat([0.0, 1.0], 160), 80)
    alarms = watcher.do("feed", "feature-drift", list("abc"), np.column_stack([flips] * 3))
    assert {alarm["stream"] for alarm in alarms} == {"a", "b"}
    assert len(alarms) > len(recent_alarms(watcher.store, 1)) == 100
    watcher.do("forget", "feature-drift", "", "a")
    assert {alarm["stream"] for alarm in recent_alarms(watcher.store, 1)} == {"b"}
    assert watcher.streams() == 1
    watcher.now += 91 * DAY
    watcher.do("on_timer")
    assert (watcher.streams(), recent_alarms(watcher.store, 1)) == (0, [])
