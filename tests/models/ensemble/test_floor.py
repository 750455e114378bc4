import numpy as np
import pandas as pd
import pytest

from trueward import FraudModel
from trueward.models.ensemble import Floor
from trueward.models.ensemble.design import Design
from trueward.models.ensemble.floor import GAMED
from trueward.models.ensemble.floor_fitting import fit_floor
from trueward.simulation.probing import Prober

CHEAP = ["basket", "browser"]
BATCH, CALM, LAST = 1000, 4, 12


def payments(random, size=BATCH, basket_gap=1.6):
    fraud = random.random(size) < 0.1
    gaps = {"basket": basket_gap, "age": -1.0, "distance": 0.8, "noise": 0}
    rows = {field: random.normal(gap * fraud) for field, gap in gaps.items()}
    is_odd = random.random(size) < np.where(fraud, 0.6, 0.1)
    rows["browser"] = np.where(is_odd, "lynx", random.choice(["a", "b", "c"], size))
    return rows, fraud


def scores(model, rows):
    return model.predict_proba(pd.DataFrame(rows))[:, 1]


def caught(model, only_approved=False):
    """The share of the later frauds that are stopped at a cost of 5% of the honest customers."""
    random, prober, stopped = np.random.default_rng(0), Prober(CHEAP), []
    for batch in range(LAST):
        rows, fraud = payments(random)
        bar = np.quantile(scores(model, rows)[~fraud], 0.95)
        probed = prober.play(
            rows, fraud & (batch >= CALM), lambda r, _, b=bar: scores(model, r) <= b
        )
        labelled = probed.approved | (not only_approved or batch < CALM)
        model.partial_fit(pd.DataFrame(probed.rows)[labelled], fraud[labelled])
        stopped.append(~probed.approved[fraud])
    return np.concatenate(stopped[-5:]).mean()


@pytest.mark.parametrize("only_approved", [False, True])
def test_it_finds_what_probers_change_and_does_about_as_well_as_if_told(only_approved):
    model = FraudModel()
    ours, plain, told = (
        caught(each, only_approved)
        for each in (model, FraudModel(learner="plain"), FraudModel(learner="plain", ignore=CHEAP))
    )
    assert sorted(model.gamed_) == CHEAP
    assert ours - plain > 0.6 * (told - plain) > 0.02


def test_a_fixed_field_is_never_taken_for_gamed():
    caught(model := FraudModel(fixed=["browser"], categorical=["browser"]))
    assert "browser" not in model.gamed_


def test_fraud_that_merely_changes_sets_no_floor():
    random, model = np.random.default_rng(1), FraudModel()
    for batch in range(LAST):
        rows, fraud = payments(random, basket_gap=1.6 if batch < CALM else 0.9)
        model.partial_fit(pd.DataFrame(rows), fraud)
        assert model.gamed_ == []


@pytest.mark.parametrize("seed", [0, 6])
def test_a_later_change_in_fraud_does_not_ride_on_a_field_that_was_taken_for_gamed(seed):
    random, model, counts = np.random.default_rng(seed), FraudModel(), []
    for batch in range(14):
        fraud = random.random(BATCH) < 0.06
        gaps = np.linspace(1, 0.5, 8) * (1 + np.sin(0.45 * batch + 2 * np.arange(8)))
        model.partial_fit(pd.DataFrame(random.normal(np.outer(fraud, gaps))).add_prefix("n"), fraud)
        counts.append(len(model.gamed_))
    # Three of the eight fields swing down together, which is mistaken for probing for a while.
    assert max(counts) <= 3 and counts[-1] == 0


@pytest.fixture(scope="module")
def told():
    rows, fraud = payments(np.random.default_rng(2), 4000)
    rows["age"][::3] = np.nan
    return FraudModel(cheap=CHEAP).fit(pd.DataFrame(rows | {"constant": 1}), fraud)


def test_cheap_fields_count_against_a_payment_and_never_for_it(told):
    rows, fraud = payments(np.random.default_rng(3))
    rows["age"][::2] = np.nan
    meek, meeker, wild = (
        scores(told, rows | {"basket": basket, "browser": browser})
        for basket, browser in ((-1, "a"), (-2, "b"), (3, "lynx"))
    )
    assert np.mean(meek == meeker) > 0.95
    assert (wild > meek).all()
    assert 0.8 < meek.mean() / fraud.mean() < 1.25
    assert meek[fraud].mean() > 1.7 * meek[~fraud].mean()


def test_with_every_field_cheap_there_is_no_floor_to_set():
    X, y = [{"basket": 1}, {"basket": 9}] * 100, [0, 1] * 100
    ours, usual = (FraudModel(cheap=c).fit(X, y).predict_proba(X[:2]) for c in (["basket"], []))
    assert ours.tolist() == usual.tolist()


@pytest.mark.parametrize("others", [["age", "distance"], []])
def test_a_field_that_is_first_sent_after_the_fade_stops_no_refit(others):
    random = np.random.default_rng(4)
    (before, early), (after, late) = (payments(random, 2500, gap) for gap in (2.5, 0))
    X = pd.concat([pd.DataFrame(before), pd.DataFrame(after)])[["basket", *others]]
    X["basket"] = np.where(X["basket"] > 1.5, "large", "small")
    X["new"] = np.append(np.full(3500, np.nan), random.normal(size=1500))
    assert FraudModel().fit(X, np.append(early, late)).gamed_ == ["basket"] * bool(others)


def sample_of(X, fraud):
    return FraudModel().fit(pd.DataFrame(X), fraud)._model.ensemble.sample.snapshot().weighted()


def test_a_trial_floor_knows_no_label_that_it_is_tested_on():
    sample = sample_of(*payments(np.random.default_rng(5), 400))
    reordered = sample._replace(labels=np.append(sample.labels[:200], sample.labels[:199:-1]))
    ours, theirs = (Design.of(each).first(200).rates for each in (sample, reordered))
    assert len(ours) == 4 and ours == pytest.approx(theirs, rel=1e-3)


def test_a_category_that_is_all_but_surely_fraud_leaves_the_floor_finite():
    fraud = np.arange(400) % 20 > 0
    sample = sample_of({"kind": np.where(fraud, "reported", "cleared")}, fraud)
    forest = fit_floor(Design.of(sample._replace(weights=np.where(fraud, 1e3, 1))))
    assert np.isfinite(forest.score(sample.rows).margins).all()


def test_a_damaged_floor_is_refused(told):
    *forest, _ = told._model.ensemble.floor.as_bytes()
    assert Floor.of_bytes([*forest, np.ones(1, GAMED).tobytes()]).is_set
    for parts in (forest, [*forest, b"x"], [*forest, b"\xff" * GAMED.itemsize]):
        with pytest.raises(ValueError, match=r"damaged|size|shorter"):
            Floor.of_bytes(parts)


def test_a_field_is_not_both_fixed_and_cheap():
    with pytest.raises(ValueError, match="'age' cannot be both fixed and cheap"):
        FraudModel(fixed=["age"], cheap=["age"]).partial_fit([{"age": 1}], [0])
