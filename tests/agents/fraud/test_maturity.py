import numpy as np
import pytest

from tests.pipeline import START, Pipeline, traffic
from trueward.agents.fraud.maturity.queue import EventTimeQueue
from trueward.agents.fraud.maturity.window import GRACE_SECONDS
from trueward.streams.durations import DAY
from trueward.streams.runtime.state import MemoryStore, State


def learned(pipeline):
    return tuple(pipeline.model()["labels"].values())


def wait_in_days(pipeline):
    seconds = pipeline.model()["maturity"]["seconds"]
    return seconds and seconds / DAY


def past(count, days_ago=120, span=10, **options):
    transactions, labels = traffic(count, **options)
    times = START - days_ago * DAY + np.linspace(0, span * DAY, count)
    return [t | {"time": time} for t, time in zip(transactions, times, strict=True)], labels


def frauds(labels):
    return [label for label in labels if label["label"]]


def live(pipeline, days, delay_of, per_day=200, rate=0.05, prefix=""):
    """Featureless traffic. `delay_of` gives each label's delay in days, or None, and its extras."""
    random, due, scores = np.random.default_rng(0), {}, []
    for day in range(days):
        ids = [f"{prefix}{day}-{i}" for i in range(per_day)]
        scores.append(pipeline.send("transactions", *({"id": id_} for id_ in ids))[0]["score"])
        for id_ in ids:
            label = int(random.random() < rate)
            delay, extras = delay_of(label, random)
            if delay is not None:
                due.setdefault(day + int(delay), []).append({"id": id_, "label": label} | extras)
        pipeline.wait(DAY)
        if day in due:
            pipeline.send("labels", *due.pop(day))
    return scores


def chargebacks(label, random):
    return (random.lognormal(np.log(8), 0.6) if label else None), {}


def linear(**settings):
    return Pipeline(learner="plain", **settings)


def test_labelled_history_trains_the_model_at_once():
    pipeline, (transactions, labels) = linear(maturity="30d"), past(1200)
    pipeline.send("transactions", *transactions)
    pipeline.send("labels", *labels)
    assert sum(learned(pipeline)) == 1200
    pipeline.wait(100 * DAY)
    assert pipeline.explain("t0")["label"] == labels[0]["label"]


@pytest.mark.parametrize("maturity", ["30d", None])
def test_old_transactions_wait_a_moment_for_their_chargebacks(maturity):
    pipeline, (transactions, labels) = linear(maturity=maturity), past(1200)
    pipeline.send("transactions", *transactions)
    reported = frauds(labels)
    for start in range(0, len(reported), 50):
        pipeline.wait(GRACE_SECONDS - 1)
        pipeline.send("labels", *reported[start : start + 50])
        assert learned(pipeline) == (0, 0)
    pipeline.restart()
    pipeline.wait(GRACE_SECONDS)
    assert learned(pipeline) == (1200 - len(reported), len(reported))


def test_each_matures_by_its_own_time_whatever_the_others_say():
    pipeline = linear(maturity="30d")
    times = {"new": START, "future": START + 1e9, "zero": 0, "ancient": 5, "aged": START - 29 * DAY}
    pipeline.send("transactions", *({"id": id_, "time": t} for id_, t in times.items()))
    for seconds, honest in [(60, 1), (DAY - 61, 1), (1, 2), (29 * DAY - 1, 2), (1, 5)]:
        pipeline.wait(seconds)
        assert learned(pipeline) == (honest, 0)


def test_with_no_setting_chargebacks_alone_give_the_true_rate_and_the_wait():
    pipeline = linear()
    scores = live(pipeline, 70, chargebacks)
    assert wait_in_days(pipeline) == pytest.approx(17.8, rel=0.25)  # The delays' ninth decile.
    assert np.mean(scores[-10:]) == pytest.approx(0.05, abs=0.015)
    assert max(scores[15:]) < 0.1


def test_one_wrong_time_does_not_move_the_estimate():
    sound, spoiled = linear(), linear()
    spoiled.send("transactions", {"id": "a", "time": 5}, {"id": "b", "time": START - 900 * DAY})
    spoiled.send("labels", {"id": "a", "label": 1}, {"id": "b", "label": 1, "time": START})
    for pipeline in (sound, spoiled):
        live(pipeline, 12, lambda label, _: (2 if label else None, {}))
    assert wait_in_days(spoiled) == wait_in_days(sound) == pytest.approx(3, rel=0.2)


def test_undated_history_shows_its_wait_by_the_fraud_that_is_not_yet_reported():
    pipeline, (transactions, labels) = linear(), past(6000, days_ago=60, span=60)
    pipeline.send("transactions", *transactions)
    pipeline.send("labels", *frauds(labels[:4000]))
    pipeline.wait(GRACE_SECONDS)
    assert wait_in_days(pipeline) == pytest.approx(21, abs=3)


@pytest.mark.parametrize(("share", "extras"), [(0.02, {}), (0.3, {"source": "analyst"})])
def test_an_analyst_s_cases_beside_chargebacks_do_not_overstate_fraud(share, extras):
    def delay_of(label, random):
        return chargebacks(1, random) if label else (0 if random.random() < share else None, extras)

    assert np.mean(live(linear(), 60, delay_of)[-10:]) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(("share", "rate"), [(1, 0.05), (1, 0.5), (0.5, 0.3), (0.1, 0.05)])
def test_a_deployment_that_labels_both_classes_learns_just_its_labels(share, rate):
    def delay_of(_, random):
        return (3 if random.random() < share else None), {}

    estimating, not_estimating = linear(), linear(estimate_maturity=False)
    scores = [live(p, 30, delay_of, rate=rate)[-1] for p in (estimating, not_estimating)]
    assert wait_in_days(estimating) is None
    assert learned(estimating) == learned(not_estimating)
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


def test_labelled_history_may_be_followed_by_chargebacks_alone():
    pipeline, (transactions, labels) = linear(), past(4000, 30, 20, fraud_share=0.05)
    pipeline.send("transactions", *({"id": t["id"], "time": t["time"]} for t in transactions))
    pipeline.send("labels", *labels)
    assert np.mean(live(pipeline, 60, chargebacks)[-10:]) == pytest.approx(0.05, abs=0.015)
    assert learned(pipeline)[0] > 10_000


def test_transactions_from_before_an_upgrade_mature_too():
    pipeline = linear(estimate_maturity=False)
    live(pipeline, 40, chargebacks)
    assert learned(pipeline)[0] == 0
    pipeline.store._tables.pop("maturity-notes")
    pipeline.restart(learner="plain")
    pipeline.wait(GRACE_SECONDS)
    pipeline.wait(GRACE_SECONDS)
    assert learned(pipeline)[0] > 3000
    assert pipeline.score({"id": "new"})["score"] < 0.1


def test_the_queue_drops_just_the_ids_up_to_a_time_from_buckets_of_any_width():
    store, times = MemoryStore(), np.linspace(0, 5 * DAY, 3000)
    state, queue = State(store, store.shards, 0.0), EventTimeQueue(store, store.shards)
    for n, part in enumerate(np.array_split(np.arange(len(times)), 100)):
        queue.add(state, [b"%d" % i for i in part], times[part], (60, 86400, 3600)[n // 20 % 3])
    while queue.drop(state, 3.5 * DAY):
        pass
    left = queue.take(state, np.inf, 0.0)
    assert sorted(map(int, left)) == np.flatnonzero(times > 3.5 * DAY).tolist()
    store.commit(state.writes)
    assert not any(store._tables.values())


def test_the_queue_gives_each_id_once_and_never_early():
    store, random = MemoryStore(), np.random.default_rng(0)
    times, taken = random.uniform(0, 1000, 9000), []

    def run(action):
        state = State(store, store.shards, 0.0)
        result = action(EventTimeQueue(store, store.shards), state)
        store.commit(state.writes)
        return result

    for part in np.array_split(np.arange(len(times)), 50):
        run(lambda queue, state, p=part: queue.add(state, [b"%d" % i for i in p], times[p], 100))
    for until in (0, 250, 900, 1000):
        while due := run(lambda queue, state, t=until: queue.take(state, t, 0.0)):
            taken += map(int, due)
        assert (times <= until - 100).sum() <= len(taken)
        assert (times[taken] <= until).all()
    assert sorted(taken) == list(range(len(times)))
    assert not any(store._tables.values())
