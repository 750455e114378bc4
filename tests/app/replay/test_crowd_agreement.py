"""A replay, the embedded service and the Python model give the same results for the same events."""

import numpy as np
import pandas as pd
import pytest

from tests.crowd import votes
from tests.services import Service, trueward
from trueward import CrowdModel

pytestmark = pytest.mark.usefixtures("compiled")


def events():
    """A project of each kind, with changed answers and a few outcomes."""
    reports, truth = votes([0.9] * 4 + [0.6] * 6, tasks=200)
    labels = pd.DataFrame(reports).assign(time=1_700_000_000)
    changed = labels[:20].assign(label="1", time=1_700_000_060)
    labels = pd.concat([changed, labels])
    noise = np.random.default_rng(0).uniform(0, 0.45, len(labels))
    chances = (labels["label"].astype(int) - noise).abs().round(3)
    forecasts = labels.drop(columns="label").assign(probability=chances)
    outcomes = pd.DataFrame(list(truth.items())[:15], columns=["task", "label"])
    return {"labels": labels, "forecasts": forecasts}, outcomes.assign(time=1_700_000_120)


def results(folder, project):
    for name, key in (("consensus", "task"), ("workers", "worker")):
        table = pd.read_csv(folder / f"{name}.csv")
        yield comparable(table[table["project"] == project].drop(columns="project"), key)


def comparable(table, key):
    table = table.set_index(key).sort_index().dropna(axis=1, how="all").sort_index(axis=1)
    return table.astype({"label": int}) if "label" in table else table


def test_all_three_agree(tmp_path):
    projects, outcomes = events()
    for name, tables in (("reports", projects), ("outcomes", dict.fromkeys(projects, outcomes))):
        both = pd.concat(table.assign(project=project) for project, table in tables.items())
        both.to_csv(tmp_path / f"{name}.csv", index=False)

    def command(*arguments):
        result = trueward(*arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr

    command("replay", "crowd", "reports.csv", "--outcomes", "outcomes.csv", "--out", "replayed")
    # Recent accuracy and scores over time go by arrival, unless times are believed as in a replay.
    with Service(tmp_path, crowd__trust_times="true") as service:
        service.ready()
        command("send", "reports", "reports.csv")
        command("send", "outcomes", "outcomes.csv")
        for project in projects:
            command("crowd", "export", "--project", project, "--out", project)
    for project, reports in projects.items():
        model = CrowdModel().fit(reports, outcomes)
        modelled = (
            comparable(pd.DataFrame(model.consensus()), "task"),
            comparable(pd.DataFrame(model.workers()), "worker"),
        )
        served, replayed = (results(tmp_path / name, project) for name in (project, "replayed"))
        assert (len(modelled[0]), modelled[1]["score"].count()) == (200, 10)
        for ours, *others in zip(modelled, served, replayed, strict=True):
            for other in others:
                pd.testing.assert_frame_equal(ours, other, check_exact=True, check_dtype=False)
