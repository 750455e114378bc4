import numpy as np
import pandas as pd
import pytest

from benchmarks.crowd_kinds import ranked_after
from tests.kinds import coverage, pairs, table
from trueward import CrowdModel


def ranking(reports, outcomes=None):
    return table(CrowdModel().fit(reports, outcomes).ranking(), "item")


def compared(left, right, label, workers=1):
    return [{"worker": w, "left": left, "right": right, "label": label} for w in range(workers)]


def test_scores_are_found_and_their_intervals_cover_them():
    reports, truth = pairs(items=300, reports=6000)
    found = ranking(reports)
    assert found["score"].corr(truth, method="spearman") > 0.94
    assert 0.92 < coverage(found, truth) < 0.98
    assert found["rank"].tolist() == list(range(1, 301))


def test_reports_that_come_one_by_one_reach_nearly_the_same_ranking():
    (reports, _), model = pairs(reports=600), CrowdModel()
    for row in reports.to_dict("records"):
        model.partial_fit([row])
    assert table(model.ranking(), "item")["score"].corr(ranking(reports)["score"]) > 0.99


def test_ties_draw_two_items_together():
    wins = compared("a", "b", "a", 3)
    ties = [row | {"worker": f"t{row['worker']}"} for row in compared("a", "b", "tie", 9)]
    assert ranking(wins)["score"]["a"] > ranking(wins + ties)["score"]["a"] > 0
    assert CrowdModel().fit(ties).consensus()[0]["label"] == "tie"


def test_groups_that_never_meet_are_ranked_apart_and_one_link_leaves_doubt():
    both = pd.concat([pairs(12, 900)[0], pairs(8, 600, seed=1, prefix="j")[0]])
    apart = ranking(both)
    assert apart.groupby("group")["rank"].max().to_dict() == {1: 12, 2: 8}
    assert apart.groupby("group")["score"].mean().abs().max() < 1e-5
    linked = ranking(pd.concat([both, pd.DataFrame(compared("i0", "j0", "tie"))]))
    assert set(linked["group"]) == {1}
    assert (linked["high"] - linked["low"]).mean() > 1.3 * (apart["high"] - apart["low"]).mean()


def test_guessers_and_a_liking_for_a_side_are_found_and_earn_less():
    slopes, sides = [1] * 7 + [0, 0, -1], [0] * 6 + [2, 0, 9, 0]
    reports, truth = pairs(60, 5000, slopes, sides)
    reports = pd.concat([reports, reports[:300].assign(worker="level", label="tie")])
    model = CrowdModel().fit(reports)
    workers = table(model.workers(), "worker")
    flags = {"w7": "spammer", "w8": "spammer", "w9": "contrary", "level": "spammer"}
    assert workers["flag"].dropna().to_dict() == flags
    honest = workers.loc[[f"w{w}" for w in range(6)]]
    assert workers["bias"]["w6"] > 0.25 and honest["bias"].abs().max() < 0.08
    assert (
        honest["score"].min() > workers["score"]["w6"] > 0.02 > workers["score"][list(flags)].max()
    )
    assert table(model.ranking(), "item")["score"].corr(truth) > 0.96


def test_a_worker_is_not_paid_for_agreeing_with_themselves():
    reports, _ = pairs()
    alone = pairs(prefix="j", seed=1)[0].assign(worker="alone")
    workers = table(CrowdModel().fit(pd.concat([reports, alone])).workers(), "worker")
    assert workers["scored_reports"]["alone"] == 0


def test_a_ring_is_flagged():
    reports, _ = pairs(15, 1200)
    asked = reports.drop_duplicates(["left", "right"])
    coin = np.where(np.random.default_rng(0).random(len(asked)) < 0.5, "left", "right")
    ring = [asked.assign(worker=name, label=coin) for name in "abc"]
    workers = table(CrowdModel().fit(pd.concat([reports, *ring])).workers(), "worker")
    assert set(workers.index[workers["flag"] == "ring"]) == set("abc")


def test_an_outcome_overrules_a_few_reports():
    found = ranking(compared("a", "b", "a", 2), [{"left": "b", "right": "a", "label": "b"}])
    assert found.index.tolist() == ["b", "a"]


@pytest.mark.parametrize("items", [("a|b", "c\\"), ("tie", "left"), (7, 8), ("x" * 256, "y" * 256)])
def test_any_name_is_an_item(items):
    reports = pd.DataFrame(compared(*items, items[1], 20))
    scores = CrowdModel().fit(reports, reports[:1].drop(columns="worker")).ranking()
    assert [row["item"] for row in scores] == [items[1], items[0]]
    assert CrowdModel().fit_predict(reports).idxmax() == items[1]


def test_chosen_pairs_rank_better_than_random_ones():
    found = {
        chosen: np.mean([ranked_after([600], 60, seed, chosen=chosen) for seed in range(3)])
        for chosen in (True, False)
    }
    assert found[True] > found[False] + 0.01
