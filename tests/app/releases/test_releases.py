import gzip
import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import redis
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from redis.client import Pipeline
from typer.testing import CliRunner

from tests.services import RedisServer, trueward
from trueward.agents.privacy.budget import refresh_metrics
from trueward.cli import program
from trueward.models.privacy.simulation import SimulatedNoise
from trueward.releases import Curator, File, OverBudget, Refusal, audit, plan
from trueward.releases.sources import InMemory
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.metrics import REGISTRY

EXACT = 1e6
"""An epsilon at which the noise hardly shows."""
MEAN = {"column": "x", "bounds": (0, 10)}
TABLE = {"x": [1, 2, 3, 50], "id": ["a", "a", "b", None], "kind": ["u", "v", "u", "w"]}


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.client.flushall()
    return shared_server


@pytest.fixture
def curator(server):
    curator = Curator(redis=server.url)
    curator.set_budget(1e9, 1e-3)
    return curator


def test_a_budget_is_spent_exactly_and_cannot_be_reset(curator):
    curator.set_budget(0.3)
    remaining = [curator.release("mean", TABLE, **MEAN, epsilon=0.1)["budget"] for _ in range(3)]
    assert [budget["remaining"] for budget in remaining] == [0.2, 0.1, 0]
    with pytest.raises(OverBudget, match="past the budget"):
        curator.release("mean", TABLE, **MEAN, epsilon=1e-6)
    with pytest.raises(OverBudget, match="already made"):
        curator.set_budget(0.2)
    assert curator.set_budget(1)["remaining"] == 0.7
    with pytest.raises(OverBudget, match="delta"):
        curator.release("mean", TABLE, **MEAN, epsilon=0.1, delta=1e-6)
    shown = curator.budget()
    assert [entry["epsilon"] for entry in shown["entries"]] == [0.1] * 3
    assert "at most 6.8% of the time, or 13.6%" in shown["meaning"]


def test_metrics_follow_the_ledger(curator, server):
    curator.release("mean", TABLE, **MEAN, epsilon=0.25)
    refresh_metrics(RedisStore(server.url, "trueward", None))
    assert REGISTRY.get_sample_value("trueward_privacy_epsilon", {"part": "spent"}) == approx(
        0.25, abs=0.01
    )
    assert REGISTRY.get_sample_value("trueward_privacy_releases") == 1


def test_with_a_delta_more_releases_fit_and_what_remains_can_be_spent(curator):
    curator.set_budget(1, 1e-5)
    for _ in range(30):
        budget = curator.release("mean", TABLE, **MEAN, epsilon=0.04)["budget"]
    assert 0.7 < budget["spent"] < 0.8
    curator.release("mean", TABLE, **MEAN, epsilon=budget["remaining"])
    assert curator.budget()["spent"] <= 1


def test_spending_whose_reply_is_lost_is_recorded_once(curator, monkeypatch):
    curator.set_budget(1)
    parse, replies = Pipeline.parse_response, [redis.ConnectionError("reset")]

    def losing_a_reply(pipeline, connection, command, **options):
        reply = parse(pipeline, connection, command, **options)
        if pipeline.watching and isinstance(reply, list) and replies:
            raise replies.pop()
        return reply

    monkeypatch.setattr(Pipeline, "parse_response", losing_a_reply)
    assert curator.release("mean", TABLE, **MEAN, epsilon=0.5)["budget"]["spent"] == 0.5
    assert not replies


def test_threads_that_race_for_a_budget_never_overspend(curator):
    def tries(_):
        try:
            return bool(curator.release("mean", TABLE, **MEAN, epsilon=0.1))
        except OverBudget:
            return False

    curator.set_budget(1)
    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(tries, range(48))) == 10


RACER = """
import sys
from trueward.releases import Curator, OverBudget
curator = Curator(redis=sys.argv[1])
for _ in sys.stdin:
    try:
        curator.release("mean", {"x": [1, 2]}, column="x", bounds=(0, 9), epsilon=1)
        print("won", flush=True)
    except OverBudget:
        print("lost", flush=True)
"""


def test_of_two_processes_only_one_gets_the_last_of_a_budget(curator, server):
    def racer():
        command = [sys.executable, "-P", "-c", RACER, server.url]
        return subprocess.Popen(command, stdin=-1, stdout=-1, text=True, bufsize=1)

    with racer() as first, racer() as second:
        for limit in range(1, 41):
            curator.set_budget(limit)
            for process in first, second:
                process.stdin.write("go\n")
            assert {process.stdout.readline() for process in (first, second)} == {"won\n", "lost\n"}
    assert len(curator.budget()["entries"]) == 40


def test_commands_share_a_data_folder_with_no_service(tmp_path):
    (tmp_path / "d.csv").write_text("x\n" + "4\n" * 1000)
    mean = ("release", "mean", "d.csv", "--column", "x", "--bounds", -10, 10, "--epsilon", 1)
    assert "trueward budget set" in trueward(*mean, cwd=tmp_path).stderr
    assert "above zero" in trueward("budget", "set", -1, cwd=tmp_path).stderr
    trueward("budget", "set", 1.5, cwd=tmp_path)
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda key: trueward(*mean, "--key", key, cwd=tmp_path), range(2))
    won, lost = sorted(runs, key=lambda run: run.returncode)
    assert json.loads(won.stdout)["value"] == approx(4, abs=0.5)
    assert (lost.stdout, "past the budget" in lost.stderr) == ("", True)
    assert "Remaining: 0.5" in trueward("budget", "show", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("kind", "data", "options", "message"),
    [
        *(("mean", TABLE, MEAN | {"epsilon": e}, "epsilon") for e in (0, -1, math.nan, math.inf)),
        ("mean", TABLE, {"column": "x"}, "bounds"),
        ("mean", TABLE, MEAN | {"bounds": (3, 3)}, "bounds"),
        ("mean", TABLE, MEAN | {"column": "y"}, "no column 'y'"),
        ("mean", b"", MEAN, "empty"),
        *(("mean", data, MEAN, "data frame") for data in (np.ones((50, 2)), None)),
        ("mean", b"x\n", MEAN, "no rows"),
        ("mean", b"x\n777", MEAN, "too few rows"),
        ("mean", b"secret,777\n1,2\nx,3\n", MEAN, "header"),
        ("mean", b"\x1f\x8bsecret", MEAN, "damaged"),
        ("mean", TABLE, MEAN | {"bounds": (1, 9), "delta": 1e-6, "non_negative": True}, "110 rows"),
        ("counts", TABLE, {"column": "kind"}, "categories"),
        ("covariance", TABLE, {"columns": ["x"]}, "bounds"),
        ("covariance", TABLE, {"columns": ["x"], "norm": 1, "person": "id"}, "people"),
        ("logistic", TABLE, {"columns": ["x"], "norm": 1, "label": "id", "target": 0.1}, "too few"),
    ],
)
def test_a_refusal_costs_nothing_and_quotes_no_row(curator, tmp_path, kind, data, options, message):
    if isinstance(data, bytes):
        (tmp_path / "d.csv").write_bytes(data)
        data = tmp_path / "d.csv"
    with pytest.raises(Refusal, match=message) as refused:
        curator.release(kind, data, **{"epsilon": 1} | options)
    said = str(refused.value).replace(str(tmp_path), "")
    assert "secret" not in said
    assert "777" not in said
    assert curator.budget()["entries"] == []


@pytest.mark.parametrize("delimiter", [b",", b";"])
@pytest.mark.parametrize(
    "row",
    [
        *(b"a|", b"|", b"a|secret", b"\xe9|\xff", b"a|1|2", b"a", b'"a\n""b"|"1,5"', b"a|1e999"),
        *(b"Total|9", b"id|x", b"a|1.2E+15", b"a|\0", b"a|2.5 kg", b"a|-inf", b"a|$-"),
        *(b"\xe9|\xff|2", b"a|Infinity", b"a|1e-999", b"a|" + b"9" * 5000),
        "\uff11|\u0663.\uff15".encode(),
    ],
)
def test_no_row_can_cause_an_error_or_change_how_another_is_read(tmp_path, delimiter, row):
    def read(odd):
        rows = b'id|x\nb|1.234\nc|"1,234"\n' + odd + b"\nd|7\n"
        (tmp_path / "d.csv").write_bytes(rows.replace(b"|", delimiter))
        data = File(tmp_path / "d.csv").read(["x"], ["id"])
        others = data.texts["id"].places_in(["b", "c", "d"]) >= 0
        return data.size, data.numbers["x"][others].tolist(), data.warnings

    assert read(row) == read(b"a|1")


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # Of other tests' garbage.
@given(st.lists(st.text("0123456789.,-+e()$% \u2212\uff11inf", max_size=8) | st.text(), min_size=1))
def test_a_cell_means_the_same_in_any_company(cells):
    def read(values):
        return InMemory({"x": values}).read(["x"], []).numbers["x"]

    np.testing.assert_array_equal(read(cells), [read([cell])[0] for cell in cells])


def test_a_blank_line_is_a_row_where_there_is_one_column(tmp_path):
    (tmp_path / "d.csv").write_text("x\n\n\n")
    assert File(tmp_path / "d.csv").read(["x"], []).size == 2


def test_every_format_gives_the_same_mean(curator, tmp_path):
    frame = pd.DataFrame({"x": [1.5, None, 4.5, 99], "y": list("abcd")})
    frame.to_csv(tmp_path / "a.csv.gz", index=False)
    frame.to_csv(tmp_path / "b.csv", sep=";", decimal=",", encoding="utf-8-sig")
    frame.to_parquet(tmp_path / "c.parquet")
    frame.to_excel(tmp_path / "c.xlsx")
    frame.to_json(tmp_path / "d.json", orient="records")
    lines = frame.to_json(orient="records", lines=True)
    (tmp_path / "e.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    (tmp_path / "f.csv").write_text("Export\n\nX,y\n$1.50,a\nN/A,b\n 4.5 ,c\n99,d\n\n")
    (tmp_path / "g.csv").write_text("y,x\na,1.5\nb,4.5\nc,99\nTotal,105\n")
    for data in (frame, frame.convert_dtypes(), frame.to_dict("records"), *tmp_path.iterdir()):
        found = curator.release("mean", data, **MEAN, epsilon=EXACT)
        assert found["value"] == approx(16 / 3, abs=1e-3), data
        assert "25.00% of rows have no number" in found["warnings"][-1]


def test_a_sheet_s_empty_rows_and_totals_are_not_counted(curator, tmp_path):
    rows = "a,u,1\n,,1\nb,u\nc,u,1,2\n  \n,,\n,\nTotal,,3\n"
    (tmp_path / "d.csv").write_text(f"id,kind,note\n{rows}")
    asked = {"column": "kind", "categories": ["u"], "epsilon": EXACT}
    found = curator.release("counts", tmp_path / "d.csv", **asked)
    assert (found["value"], found["other"]) == ({"u": 2}, 2)
    assert curator.release("counts", tmp_path / "d.csv", epsilon=EXACT)["value"] == 4


@pytest.mark.parametrize("rows", ["3\n5\n", "USD 3.00,a,b\n5 USD,a,b\n", "R$3.00,a\n$5,a,b\n"])
def test_a_mean_reads_short_lines_and_amounts_of_money(curator, tmp_path, rows):
    (tmp_path / "d.csv").write_text(f"x,note,more\n{rows}")
    found = curator.release("mean", tmp_path / "d.csv", **MEAN, epsilon=EXACT)
    assert (found["value"], found["warnings"]) == (approx(4, abs=1e-3), [])


def test_a_no_break_space_makes_no_second_category(curator):
    asked = {"column": "shop", "categories": ["Tea room"], "epsilon": EXACT}
    found = curator.release("counts", {"shop": ["Tea room", "Tea\xa0room"]}, **asked)
    assert found["value"] == {"Tea room": 2}


def test_booleans_are_counted_alike_from_any_table(curator):
    frame = pd.DataFrame({"paid": [True, False, True]})
    for data in (frame, frame.to_dict("records")):
        asked = {"column": "paid", "categories": ["true", "false"], "epsilon": EXACT}
        assert curator.release("counts", data, **asked)["value"] == approx(
            {"true": 2, "false": 1}, abs=0.01
        )


def test_python_reads_the_settings_file_that_the_commands_read(tmp_path, monkeypatch):
    (tmp_path / "other.toml").write_text(f"data_dir = '{tmp_path / 'elsewhere'}'")
    monkeypatch.chdir(tmp_path)
    Curator(config="other.toml").set_budget(3)
    monkeypatch.setenv("TRUEWARD_CONFIG", "other.toml")
    assert Curator().budget()["remaining"] == 3


def test_a_person_counts_once_however_many_rows_they_have(curator):
    found = curator.release("mean", TABLE, **MEAN, person="id", epsilon=EXACT)
    assert found["value"] == approx((1.5 + 3) / 2, abs=1e-3)
    assert found["unit"] == "one id, with all their rows"
    assert curator.release("counts", TABLE, person="id", epsilon=EXACT)["value"] == 2
    by_kind = {"column": "kind", "categories": ["u", "z"], "person": "id", "max_rows": 2}
    found = curator.release("counts", TABLE, **by_kind, epsilon=EXACT)
    assert (found["value"], found["other"]) == ({"u": 2, "z": 0}, 1)
    assert found["standard_error"] == approx(4 * math.sqrt(2) / EXACT, rel=1e-3)


def test_by_person_even_an_empty_table_is_answered(curator):
    nobody = {"x": [], "id": [], "label": []}
    assert 0 <= curator.release("mean", nobody, **MEAN, person="id", epsilon=1)["value"] <= 10
    options = {"columns": ["x"], "bounds": (0, 1), "person": "id", "people": 50, "epsilon": 1}
    assert math.isfinite(curator.release("logistic", nobody, **options)["value"]["intercept"])


def test_covariances_and_models_are_in_the_columns_own_units(curator):
    random = np.random.default_rng(0)
    a, b = random.uniform(100, 300, 40_000), random.uniform(-1, 2, 40_000)
    line = 0.01 * a - 1.5 * b - 1
    data = {"a": a, "b": b, "y": line, "label": random.random(len(a)) < 1 / (1 + np.exp(-line))}
    box = {"columns": ["a", "b"], "bounds": [(100, 300), (-1, 2)]}
    found = curator.release("covariance", data, **box, epsilon=EXACT)
    assert np.array(found["value"]) == approx(np.cov(a, b), rel=0.01)
    found = curator.release("covariance", data, **box, epsilon=5, delta=1e-6, unbiased=True)
    shifted = np.diag(found["value"]) - found["added_to_diagonal"]
    assert shifted == approx([a.var(), b.var()], rel=0.1)
    ridge = box | {"label": "y", "label_bounds": (-3, 4)}
    for kind, options in ("logistic", box), ("ridge", ridge):
        value = curator.release(kind, data, **options, epsilon=100)["value"]
        assert [*value["weights"].values(), value["intercept"]] == approx([0.01, -1.5, -1], rel=0.1)
    found = curator.release("logistic", data, **box, target=0.05, epsilon=3)
    assert found["met_target"]
    assert found["ex_post_epsilon"] < found["worst_case_epsilon"] == found["cost"]["epsilon"] == 3


@pytest.mark.parametrize("unit", [{}, {"person": "id", "people": 9000}])
def test_no_release_takes_a_missing_cell_for_a_value(curator, unit):
    a, b = np.random.default_rng(0).uniform(1, 3, (2, 6000))
    data = {"a": np.where(np.arange(6000) % 4, a, np.nan), "b": b, "y": a - b, "id": range(6000)}
    is_whole, terms = ~np.isnan(data["a"]), unit | {"epsilon": 1e8}
    box = {"columns": ["a", "b"], "bounds": (1, 9)} | terms
    found = curator.release("covariance", data, **box)
    assert np.array(found["value"]) == approx(np.cov(a[is_whole], b[is_whole]), abs=1e-3)
    assert ("50.00%" if unit else "25.00%") in found["warnings"][0]
    found = curator.release("ridge", data, **box, label="y", label_bounds=(-2, 2))
    assert found["value"]["weights"] == approx({"a": 1, "b": -1}, abs=0.01)
    bounded = {"column": "a", "bounds": (1, 9), "non_negative": True, "delta": 1e-6}
    assert curator.release("mean", data, **bounded, **terms)["value"] == approx(a[is_whole].mean())


@pytest.mark.parametrize(
    ("command", "field"),
    [
        ("release mean D --column a --bounds 1 9 --non-negative --delta 1e-6 E", "error"),
        ("release counts D --column label --category 1 --person id --max-rows 2 E", "other"),
        ("release covariance D --column a=0:9 --column label --bounds -1 1 E", "columns"),
        ("release logistic D --column a --norm 9 --target 9 --method doubling E", "met_target"),
        ("release ridge D --column a=0:9 --label-bounds 0 1 --no-intercept E", "penalty"),
        (
            "release series start s --of experts --worker w --person task --every 1h --steps 2 E",
            "unit",
        ),
        ("decide between D --party id --first label --second label --name june", "lottery"),
        (
            "decide shared D --party label --point id --candidate a --weight 0=1 --weight 1=2",
            "draw",
        ),
    ],
)
def test_each_command_passes_its_options_on(curator, server, tmp_path, command, field):
    rows = "".join(f"{n},{n % 7},{n % 2}\n" for n in range(400))
    (tmp_path / "d.csv").write_text(f"id,a,label\n{rows}")
    words = {"D": str(tmp_path / "d.csv"), "E": "--epsilon=1"}
    arguments = [*(words.get(word, word) for word in command.split()), "--redis", server.url]
    assert field in json.loads(
        CliRunner().invoke(program, arguments, catch_exceptions=False).stdout
    )


def test_without_opendp_a_release_says_how_to_install_it(curator, monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp", None)
    with pytest.raises(Refusal, match=r"pip install .*\[privacy\]"):
        curator.release("mean", TABLE, **MEAN, epsilon=1)
    assert curator.budget()["spent"] == 0


def test_the_planner_agrees_with_the_release(curator):
    rows = plan("mean", error=0.1, bounds=(0, 10), epsilon=1)["rows"]
    found = curator.release("mean", {"x": np.zeros(rows)}, **MEAN, epsilon=1)
    assert found["error"] == approx(0.1, rel=0.1)
    assert (
        plan("covariance", error=3, dimensions=20, epsilon=1, delta=1e-6)["dominant"] == "privacy"
    )


def test_the_audit_catches_each_broken_mechanism_and_no_shipped_one():
    noise = SimulatedNoise(np.random.default_rng(0))
    assert not any(found["violated"] for found in audit(trials=500, noise=noise))
    assert all(found["violated"] for found in audit(trials=700, noise=noise, broken=True))
    [real] = audit(["mean"])
    assert 0.3 < real["epsilon_at_least"] < 1.2
