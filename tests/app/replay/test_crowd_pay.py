"""Pay by default, pay that waits, and bonuses for Mechanical Turk."""

import pandas as pd
import pytest

from tests.crowd import Crowd, report, votes
from tests.services import Service, trueward
from trueward import CrowdModel


@pytest.mark.parametrize(("workers", "per_task", "classes"), [(9, 5, 2), (9, 2, 2), (3, 3, 4)])
def test_a_spammer_earns_less_by_default(workers, per_task, classes):
    accuracies = [1 / classes] + [0.9] * (workers - 1)
    reports, _ = votes(accuracies, 1500, per_task, [1 / classes] * classes)
    rows = {row["worker"]: row for row in CrowdModel().fit(reports).workers()}
    assert rows["w0"]["score_status"] == "scored-on-assumption"
    assert rows["w0"]["score"] == pytest.approx(1, abs=0.15)
    assert all(row["score"] is None or row["score"] > 1.5 for w, row in rows.items() if w != "w0")


def test_a_period_remembers_that_it_rested_on_the_assumption():
    crowd, (reports, truth) = Crowd(), votes([0.9] * 8)
    crowd.send("reports", *reports)
    crowd.ask("ClosePeriod", period="jan")
    crowd.send("outcomes", *({"task": t, "label": y} for t, y in list(truth.items())[:10]))
    crowd.restart()
    assert "assumption" in crowd.ask("GetPayments", period="jan")["assumption"]
    assert crowd.ask("ClosePeriod", period="feb")["assumption"] is None


def test_a_report_is_paid_once_in_the_first_period_that_can_check_it():
    crowd = Crowd()

    def close(period):
        rows = crowd.ask("ClosePeriod", period=period)["rows"]
        return [(r["reports"], r["unscored"], r["total"] > 1) for r in rows if r["worker"] == "ann"]

    crowd.send("reports", *votes([0.9] * 8)[0], report("new", "ann", "1"))
    assert close("jan") == close("feb") == [(0, 1, False)]
    crowd.restart()
    crowd.send("reports", report("new", "w1", "1"))
    assert (close("mar"), close("apr")) == ([(1, 0, True)], [])


@pytest.mark.usefixtures("compiled")
def test_bonuses_name_an_assignment_of_each_worker(tmp_path):
    reports = pd.DataFrame(votes([0.9] * 6, tasks=60)[0])
    batch = reports.rename(columns={"worker": "WorkerId"}).query("WorkerId != 'w5'")
    batch = batch.assign(AssignmentId=[f"{n:04}" for n in batch.index], AssignmentStatus="Approved")
    last = batch.groupby("WorkerId")["AssignmentId"].last().to_dict()
    batch.loc[9999] = "t0", "w0", "1", "9999", "Rejected"
    batch.to_csv(tmp_path / "batch.csv", index=False)
    with Service(tmp_path) as service:
        service.ready().post("reports", reports.to_dict("records"))

    options = "--out", "bonuses.csv", "--close", "jan", "--rate", 0.03, "--mturk", "batch.csv"
    assert (
        "no assignment in the batch: w5" in trueward("crowd", "pay", *options, cwd=tmp_path).stderr
    )
    due = {
        r["worker"]: f"{0.03 * r['total']:.2f}" for r in CrowdModel().fit(reports).close_period()
    }
    assert pd.read_csv(tmp_path / "bonuses.csv", dtype=str).to_dict("records") == [
        {"WorkerId": w, "AssignmentId": a, "amount": due[w]} for w, a in last.items()
    ]

    options = "batch.csv", "--worker", "WorkerId", "--out", "replayed", "--rate", 0.03
    assert "assumption" in trueward("replay", "crowd", *options, cwd=tmp_path).stdout
    paid, bonuses = (pd.read_csv(tmp_path / f"replayed/{n}.csv") for n in ("payments", "bonuses"))
    assert bonuses["amount"].tolist() == pytest.approx(paid["amount"].tolist(), abs=0.005)
