import pytest

from benchmarks.assignment import share_of_reports_needed, simulated
from tests.crowd import Crowd, votes


def assigned(crowd, side, **fields):
    return [lease[side] for lease in crowd.ask("Assign", **fields)]


def test_leases_are_capped_repeatable_and_end():
    crowd = Crowd(assignment_cap=2, lease="5m")
    crowd.send("tasks", {"task": "a"}, {"task": "b"})
    taken = [assigned(crowd, "task", worker=worker) for worker in "vwxyz"]
    assert taken == [["a"], ["b"], ["a"], ["b"], []]
    crowd.restart()
    assert assigned(crowd, "task", worker="v") == ["a"]
    crowd.send("reports", {"task": "a", "worker": "v", "label": 1})
    assert assigned(crowd, "task", worker="v") == []
    crowd.wait(301)
    assert assigned(crowd, "task", worker="v", count=5) == ["b"]
    assert assigned(crowd, "worker", task="a", count=5, among=["v", "z", "y"]) == ["z"]


def test_settled_tasks_get_nobody_and_new_ones_get_the_best():
    crowd = Crowd()
    crowd.send("reports", *votes([0.6] * 6 + [0.95] * 2, tasks=600)[0])
    crowd.send("tasks", {"task": "new"})
    settled = crowd.ask("ListTasks", state="settled")["rows"][0]["task"]
    assert assigned(crowd, "worker", task=settled) == []
    assert assigned(crowd, "task", worker="w0") == ["new"]
    assert set(assigned(crowd, "worker", task="new", count=3)) == {"w0", "w6", "w7"}
    assert assigned(crowd, "worker", task="new", count=4, among=["w1", "newcomer"])[3] == "newcomer"


@pytest.mark.parametrize(
    ("birds", "dogs"),
    [({"topic": "birds"}, {"topic": "dogs"}), ({"features": [1, 0]}, {"features": [0, 1]})],
)
def test_a_record_on_similar_tasks_counts(birds, dogs):
    crowd = Crowd()
    for name, fields, experts in (("b", birds, [0.98, 0.55]), ("d", dogs, [0.55, 0.98])):
        reports, _ = votes([*experts, 0.8, 0.8, 0.8], seed=ord(name), **fields)
        crowd.send("reports", *(r | {"task": name + r["task"]} for r in reports))
        crowd.send("tasks", *({"task": f"{name}{n}", **fields} for n in range(2)))
    assert [assigned(crowd, "worker", task=task) for task in ("b0", "d0")] == [["w0"], ["w1"]]
    crowd.wait(601)
    assert set(assigned(crowd, "task", worker="w1", count=2)) == {"d0", "d1"}


def test_assignment_halves_the_reports_on_a_mixed_crowd():
    assert share_of_reports_needed(*simulated(seed=0, tasks=600, workers=30))[1] <= 0.5


def test_a_ring_gets_no_task_that_it_has_answered():
    reports, truth = votes([0.7] * 12)
    shared = votes([0.5], seed=1, shares=(0.5, 0.5))[0]
    crowd = Crowd()
    crowd.send("reports", *reports, *(r | {"worker": w} for r in shared for w in "abc"))
    crowd.send("reports", {"task": "new", "worker": "a", "label": truth["t0"]})
    assert assigned(crowd, "worker", task="new", count=3, among=["b", "w0"]) == ["w0"]
    assert assigned(crowd, "task", worker="c") == []
