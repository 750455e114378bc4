import numpy as np
import pytest

from trueward.simulation.probing import Prober, Tactic

CHEAP = ["amount", "items", "browser"]


def table(n=2000):
    rng = np.random.default_rng(0)
    is_fraud = rng.random(n) < 0.3
    rows = {
        "amount": np.where(is_fraud, 500, 50) + rng.normal(0, 10, n),
        "items": np.where(is_fraud, 30, rng.integers(1, 5, n)),
        "browser": np.where(is_fraud, "tor", rng.choice(["chrome", "firefox"], n)).astype(object),
        "age": rng.normal(size=n),
    }
    return rows, is_fraud


def small_amounts(rows, _):
    return rows["amount"] < 300


def nobody(_, positions):
    return np.zeros(len(positions), bool)


@pytest.mark.parametrize("tactic", Tactic)
def test_only_frauds_move_and_only_in_cheap_fields_until_they_pass(tactic):
    (rows, is_fraud), calls = table(), []

    def approve(tries, positions):
        calls.append(positions)
        assert np.array_equal(tries["age"], rows["age"][positions])
        return small_amounts(tries, positions)

    probed = Prober(CHEAP, tactic=tactic, never_retry=0.25).play(rows, is_fraud, approve)

    assert all(np.array_equal(rows[field], column) for field, column in table()[0].items())
    assert not any(changed[~is_fraud].any() for changed in probed.changed.values())
    assert np.array_equal(probed.approved, small_amounts(probed.rows, None))
    assert np.array_equal(probed.approved_at_first, ~is_fraud)
    assert probed.approved[is_fraud].mean() == pytest.approx(0.75, abs=0.05)
    assert len(calls) <= 6
    assert np.array_equal(np.bincount(np.concatenate(calls)), probed.retries + 1)
    assert probed.rows["items"].dtype.kind == "i"


def test_tactics_differ_in_what_a_retry_changes():
    rows, is_fraud = table()

    def retry(tactic):
        return Prober(CHEAP, tactic=tactic, retries=1, never_retry=0).play(rows, is_fraud, nobody)

    assert set(sum(retry(Tactic.REDRAW).changed.values())[is_fraud]) == {3}
    assert set(sum(retry(Tactic.ONE_FIELD).changed.values())[is_fraud]) == {1}
    assert retry(Tactic.SMALL_STEPS).rows["amount"][is_fraud].mean() == pytest.approx(365, abs=5)


def test_what_passed_for_others_is_reused():
    rows, is_fraud = table()
    prober = Prober(CHEAP, tactic=Tactic.REUSE, retries=1, never_retry=0)
    shares = [
        prober.play(rows, is_fraud, lambda tries, _: tries["items"] == 1).approved[is_fraud].mean()
        for _ in range(2)
    ]
    assert shares == [pytest.approx(0.25, abs=0.05), 1]


def test_a_fresh_identity_is_never_used_twice_and_a_gap_that_stays_is_no_change():
    rows, is_fraud = table()
    rows |= {"device": np.full(len(is_fraud), "d"), "gap": np.full(len(is_fraud), np.nan)}
    prober = Prober(["gap"], fresh=["device"], never_retry=0)
    plays = [prober.play(rows, is_fraud, nobody) for _ in range(2)]
    assert len({d for each in plays for d in each.rows["device"][is_fraud]}) == 2 * is_fraud.sum()
    assert not plays[0].changed["gap"].any()


def test_the_seed_decides_the_tries():
    rows, is_fraud = table()
    first, again, other = (
        Prober(CHEAP, tactic=Tactic.MIXED, seed=seed).play(rows, is_fraud, small_amounts).rows
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first["amount"], again["amount"])
    assert not np.array_equal(first["amount"], other["amount"])


def test_with_no_honest_row_to_copy_nobody_retries():
    rows, is_fraud = table(5)
    assert not Prober(CHEAP).play(rows, is_fraud | True, nobody).retries.any()
