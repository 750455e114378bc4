"""Ratings and pairs through Kafka, HTTP and the commands, on workers that restart."""

import json

import pandas as pd
import pytest

from tests.kinds import numbers, pairs, table
from tests.services import trueward, wait_for
from trueward import CrowdModel


def test_files_sent_to_kafka_are_served_assigned_and_exported(deployment, tmp_path):
    def run(*arguments):
        result = trueward(*arguments, cwd=tmp_path, **deployment.variables)
        assert result.returncode == 0, result.stderr
        return result.stdout

    worker, ratings, compared = (
        deployment.worker().ready(),
        numbers(30)[0].round(),
        pairs(20, 200)[0],
    )
    ratings.rename(columns={"value": "label"}).assign(project="stars").to_csv(tmp_path / "a.csv")
    compared.to_csv(tmp_path / "b.csv")
    run("send", "reports", "a.csv", "--kind", "rating")
    run("send", "reports", "b.csv")
    wait_for(
        lambda: worker.metric("reports_total", outcome="stored") == len(ratings) + len(compared)
    )
    worker.stop()
    worker = deployment.worker().ready()
    wait_for(lambda: worker.metric("owned_shards") == 8)

    assert worker.request("/v1/projects/stars")[1]["kind"] == "rating"
    value = worker.request("/v1/tasks/t0?project=stars")[1]["value"]
    assert value == pytest.approx(CrowdModel(kind="rating").fit(ratings).predict(["t0"])[0])
    assert worker.request("/v1/ranking?project=stars")[0] == 409
    ranking = worker.request("/v1/ranking")[1]["rows"]
    assert json.loads(run("crowd", "ranking"))["rows"] == ranking
    run("crowd", "export", "--out", "out")
    assert pd.read_csv(tmp_path / "out" / "ranking.csv").to_dict("records") == ranking
    assert table(ranking, "item")["score"].to_dict() == CrowdModel().fit_predict(compared).to_dict()
    [lease] = worker.post("assignments", {"worker": "new"})[1]
    answer = {"worker": "new", "left": lease["left"], "right": lease["right"], "label": "tie"}
    assert worker.post("reports", answer) == (200, {"status": "stored"})
