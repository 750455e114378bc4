"""The bound on regret, when outcomes come late and forecasts change."""

from collections import deque

import numpy as np
import pytest

from tests.agents.experts.test_processor import Service
from trueward.agents.domain_events import ForecastsResolved, Timeline, WorkerErased
from trueward.agents.reports.events import Outcome


def resolve_over_time(service, task, label, forecasts):
    """Each forecast is its start, its expert and its probability."""
    starts, experts, chances = zip(*sorted(forecasts), strict=True)
    timeline = Timeline([task.encode()] * len(starts), experts, chances, starts)
    service.do("resolve", ForecastsResolved("p", [Outcome(task, str(label), 1.0)], (), timeline))


@pytest.mark.parametrize("blend", [False, True])
@pytest.mark.parametrize("delay", [0, 3, 40])
def test_an_enemy_who_exploits_the_delay_leaves_a_bound_like_the_root_of_rounds_times_delay(
    blend, delay
):
    service, waiting, rounds = Service(blend=blend), deque(), 900
    for task in map(str, range(rounds)):
        waiting.append((task, int(service.report(task, no=0.0, yes=1.0)[-1] < 0.5)))
        if len(waiting) > delay:
            service.resolve(*waiting.popleft())
    for expert in service.leaderboard()["experts"]:
        assert (
            expert["regret"]
            <= expert["bound"]
            <= (1 + blend) * 2 * (rounds * (1 + delay / 2)) ** 0.5
        )


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_holds_through_overlaps_changes_corrections_and_erasures(seed):
    random, service = np.random.default_rng(seed), Service(blend=bool(seed % 2))
    waiting, closed = {}, []
    for task in map(str, range(250)):
        names = random.choice(list("abcdef"), random.integers(1, 8))
        waiting[task] = [
            (random.random() * (i > 0), n, 1.0 * (n < "d")) for i, n in enumerate(names)
        ]
        service.report(task, **{name: chance for _, name, chance in sorted(waiting[task])})
        while len(waiting) > random.integers(5, 60):
            closed.append(done := random.choice(list(waiting)))
            label = int((service.task(done)["probability"] or 0) < 0.5)
            resolve_over_time(service, done, label, waiting.pop(done))
        if closed and random.random() < 0.1:
            service.resolve(random.choice(closed), [0, 1, None][random.integers(3)])
        if random.random() < 0.01:
            service.do("erase", WorkerErased("p", "a"))
        assert all(
            e["regret"] <= e["bound"] for e in service.leaderboard()["experts"] if e["rounds"]
        )


def test_regret_is_the_integral_over_the_time_that_an_expert_had_a_forecast():
    service = Service(blend=False)
    service.report("t", ann=1.0, bob=0.6)
    resolve_over_time(service, "t", 1, [(0, "ann", 0.2), (0.5, "bob", 0.6), (0.75, "ann", 1.0)])
    ours = np.array([0.8**2 / 2, 0.6**2 / 4, 0.2**2 / 4])
    ann, bob = 0.8**2 * 0.75, 0.4**2 / 2
    assert service.leaderboard()["brier"] == pytest.approx(ours.sum())
    assert service.column("regret") == pytest.approx(
        {"ann": ours.sum() - ann, "bob": ours[1:].sum() - bob}
    )
    assert service.column("brier") == pytest.approx({"ann": ann, "bob": bob + 0.25 / 2})
    assert service.column("coverage") == {"ann": 1, "bob": 0.5}

    service.restart()
    service.resolve("t", 0)
    assert service.column("brier")["ann"] == pytest.approx(0.2**2 * 0.75 + 0.25)
    service.wait(10**8)
    assert "experts-timelines:p" not in service.stored()
