import numpy as np
import pytest

from trueward.models.retries import MOST_BUCKETS, Change, Observation, RetryCounts

HELPED = Change(changed=1, helped=1, drop=2.0)


def first_alarm(chances, seed=0, change=lambda time: HELPED, again=0.0):
    """A stop a second, each of which gets through by the field with its own chance."""
    random, counts = np.random.default_rng(seed), RetryCounts()
    for time, chance in enumerate(chances):
        counts.add(Observation(time, stops=1), 0)
        if random.random() < chance:
            counts.add(Observation(time, 0, 1, 1, 1, {"f": change(time)}), 0)
            if random.random() < again:
                counts.add(Observation(time, lag=1, changes={"f": Change(changed_again=1)}), 0)
            if time % 4 == 0 and (start := counts.start_of_probing("f")) is not None:
                return time, start
        counts.compact(())
    assert len(counts.buckets) <= MOST_BUCKETS
    assert sum(bucket.stops for bucket in counts.buckets) == len(chances)
    return None


@pytest.mark.parametrize("chance", [0.01, 0.1, 0.35])
def test_a_steady_background_raises_nothing(chance):
    assert not any(first_alarm([chance] * 1500, seed) for seed in range(3))


@pytest.mark.parametrize(("before", "since", "soon"), [(0, 0.3, 80), (0.05, 0.4, 150)])
def test_a_rise_is_found_soon_and_dated(before, since, soon):
    for seed in range(3):
        time, start = first_alarm([before] * 1000 + [since] * 300, seed)
        assert 1000 < time < 1000 + soon
        assert abs(start - 1000) < 30


def test_a_change_that_was_always_made_is_no_evidence_when_it_begins_to_help():
    assert not first_alarm([0.3] * 1500, change=lambda t: HELPED if t > 1000 else Change(changed=1))


def test_with_no_calm_spell_only_a_field_that_stays_put_after_approval_is_probed():
    assert first_alarm([0.9] * 300)[1] < 20
    assert not first_alarm([0.9] * 300, again=0.9)


def test_late_retries_are_counted_with_their_stops():
    counts = RetryCounts()
    for time in range(1000):
        counts.add(Observation(time, stops=1), 0)
    for time in range(0, 1000, 5):
        counts.add(Observation(time, 0, 1, 1, 1000, {"f": HELPED}), 0)
        assert counts.start_of_probing("f") is None
    assert counts.figures("f", 600) == (400, 80, 80, 80, 0, 160, 600, 120)
