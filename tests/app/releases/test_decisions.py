import hashlib
import json

import pytest
from pytest import approx

from tests.services import trueward
from trueward.releases import Curator, Refusal, decide

OWN = [
    {"shop": shop, "label": label, "yes": 1, "no": 0}
    for shop, labels in (("A", (1, 1, 1, 0, 0)), ("B", (0, 0, 0, 0)))
    for label in labels
]
BETWEEN = {"party": "shop", "first": "yes", "second": "no"}
CANDIDATES = [
    {"task": task, "p": p, "q": q, "r": r}
    for task, p, q, r in zip("xyz", "101", "110", "111", strict=True)
]
SHARED = [
    {"worker": worker, "task": task, "label": label}
    for worker, labels in (("a", "100"), ("b", "110"), ("c", "110"))
    for task, label in zip("xyz", labels, strict=True)
]
AMONG = {"candidates": ["p", "q", "r"], "predictions": CANDIDATES}


def chances(decision):
    return [entry["chance"] for entry in decision["lottery"]]


def test_between_two_shows_who_could_have_gamed_plain_minimisation():
    found = decide("between", [*OWN, {"shop": "C", "yes": 1, "no": 0}], **BETWEEN)
    assert (found["result"], found["errors"], found["ratio"], found["left_out"]) == ("yes", 6, 3, 1)
    assert found["error_minimisation"]["result"] == "no"
    assert found["error_minimisation"]["lies"] == [{"party": "A", "gets": "yes", "errors_saved": 1}]


def test_points_on_which_both_agree_carry_no_weight():
    agreed = [{"shop": "B", "label": 0, "yes": 0, "no": 0}] * 50
    found = decide("between", OWN + agreed, **BETWEEN, randomised=True)
    assert chances(found) == approx([25 / 41, 16 / 41])


def test_anyone_can_check_a_draw():
    for seed in map(str, range(12)):
        found = decide("between", OWN, **BETWEEN, randomised=True, seed=seed)
        number = int(hashlib.sha256(seed.encode()).hexdigest(), 16) / 2**256
        assert found["draw"] == {"seed": seed, "number": number}
        assert found["result"] == ("no" if number < 16 / 41 else "yes")


def test_a_deployment_never_draws_again_for_the_same_question(tmp_path):
    curator = Curator(tmp_path / "data")
    first, second = (
        curator.decide("between", d, **BETWEEN, randomised=True) for d in (OWN, OWN[2:])
    )
    assert first["draw"] == second["draw"]
    assert [decision["labels"] for decision in curator.decisions()] == [7, 9]


def test_neither_the_order_of_options_nor_a_seed_draws_again(tmp_path):
    curator, lottery = Curator(tmp_path / "data"), BETWEEN | {"randomised": True}
    first = curator.decide("between", OWN, **lottery, seed="agreed")
    swapped = curator.decide("between", OWN, **lottery | {"first": "no", "second": "yes"})
    assert (swapped["draw"], swapped["result"]) == (first["draw"], first["result"])
    with pytest.raises(Refusal, match="already has another"):
        curator.decide("between", OWN, **lottery, seed="other")
    assert curator.decide("between", OWN, **lottery, seed="other", name="May")["name"] == "May"
    one, other = (
        curator.decide(
            "shared", SHARED, **AMONG | {"candidates": list(c)}, weights=dict.fromkeys(w, 1)
        )
        for c, w in (("pqr", "abc"), ("rqp", "cba"))
    )
    assert one["draw"] == other["draw"]


def test_swapping_two_classifiers_keeps_the_result_of_every_seed():
    for seed in map(str, range(12)):
        one, other = (
            decide("between", OWN, party="shop", first=a, second=b, randomised=True, seed=seed)
            for a, b in (("yes", "no"), ("no", "yes"))
        )
        assert one["result"] == other["result"]


def test_shared_labels_of_yes_and_no_match_predictions_of_1_and_0():
    spelled = [row | {"label": ("No", "yes")[int(row["label"])]} for row in SHARED]
    assert decide("shared", spelled, **AMONG, seed="s") == decide(
        "shared", SHARED, **AMONG, seed="s"
    )
    letters = [{"worker": "a", "task": t, "label": "f", "p": t} for t in "fn"]
    assert decide("shared", letters, candidates=["p"])["errors"] == 1


def test_shared_points_lose_their_ratio_with_a_missing_label():
    found = decide("shared", SHARED[:1] + SHARED, **AMONG)
    assert (found["expected_errors"], found["ratio"]) == approx((7 / 3, 7 / 3))
    assert found["result"] == ("p" if found["draw"]["dictator"] == "a" else "q")
    weighted = decide("shared", SHARED, **AMONG, weights={"a": 0.6, "b": 0.3, "c": 0.1})
    assert (chances(weighted)[0], weighted["ratio"]) == approx((0.735409, 1.98054), abs=1e-5)
    gapped = decide("shared", SHARED[1:], **AMONG)
    assert gapped["ratio"] is None
    assert "no bound" in gapped["guarantee"]


def test_a_threshold_from_the_command_line(tmp_path):
    rows = "A,1,0 A,2,1 B,0,1 B,1,1 B,2,0 C,0,0 C,3,1".replace(" ", "\n")
    (tmp_path / "d.csv").write_text(f"shop,score,label\n{rows}\n")
    run = trueward("decide", "threshold", "d.csv", "--party", "shop", cwd=tmp_path)
    found = json.loads(run.stdout)
    assert chances(found) == approx([1 / 3, 1 / 6, 1 / 2, 0, 0])
    assert found["result"] in (0, 0.5, 1.5)
    assert found["ratio"] is None
    assert not (tmp_path / "trueward-data").exists()


@pytest.mark.parametrize(
    ("kind", "data", "options", "message"),
    [
        ("between", [], BETWEEN, "no row has"),
        ("between", [OWN[0] | {"yes": 0.7}], BETWEEN, "row 1 has '0.7'"),
        ("between", [OWN[0] | {"label": "maybe"}, *OWN], BETWEEN, "row 1 has 'maybe'"),
        ("between", OWN, BETWEEN | {"apply": True}, "deployment"),
        ("shared", SHARED, AMONG | {"weights": {"a": 1}}, "every party"),
        (
            "shared",
            [r | {"p": r["worker"]} for r in SHARED],
            {"candidates": ["p"]},
            "two predictions",
        ),
    ],
)
def test_bad_questions_are_refused(kind, data, options, message):
    with pytest.raises(Refusal, match=message):
        decide(kind, data, **options)
