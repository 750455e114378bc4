"""An export shows what look-ups do, can be replayed, and is whole or absent."""

import csv
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.payments import payments
from tests.pipeline import START, Pipeline
from tests.services import Service, trueward
from trueward.agents.fraud.admin.erasure import EraseEntity
from trueward.agents.fraud.admin.export import ExportTransactions
from trueward.agents.fraud.admin.traffic_table import DETAILS, FIRST, rank
from trueward.agents.fraud.store import transaction_store
from trueward.streams.files.layout import FileError
from trueward.streams.files.tables import write_tables


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.setattr(transaction_store, "_SCANNED_PER_STEP", 7)

    def run(pipeline, name="out.parquet", **bounds):
        write_tables(path := tmp_path / name, pipeline.call(ExportTransactions(**bounds)), rank)
        if path.suffix == ".parquet":
            return pq.read_table(path).to_pylist()
        with path.open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return run


def test_each_row_has_what_its_look_up_shows(export):
    pipeline, sent = Pipeline(entities=["card"]), list(payments(60, customers=9))
    pipeline.set(
        rules=[
            {"name": "big", "when": [{"field": "items", "op": ">", "value": 5}], "then": "review"}
        ]
    )
    for n, (payment, fraud) in enumerate(sent):
        pipeline.now += 61.5
        pipeline.score(payment)
        if n % 3:
            pipeline.send("labels", {"id": payment["id"], "label": fraud, "source": "bank"})
    rows = export(pipeline)
    assert [row["id"] for row in rows] == [payment["id"] for payment, _ in sent]
    for row in rows:
        shown = pipeline.explain(row["id"])
        features = {k: v for k, v in row.items() if k not in (*FIRST, *DETAILS) and v is not None}
        assert features == pytest.approx(shown["inputs"] | shown["history"])
        assert row["time"].timestamp() == shown["time"]
        assert row["rule"] == (shown["reasons"] or [{}])[0].get("rule")
        for name in ("score", "decision", "label", "label_source", "model_version"):
            assert row[name] == shown[name]
    assert {row["rule"] for row in rows} == {None, "big"}


@pytest.mark.parametrize("name", ["out.parquet", "out.CSV"])
def test_columns_may_come_late_change_type_or_share_a_name_with_ours(export, name):
    pipeline = Pipeline()
    pipeline.send("transactions", *({"id": f"a{n}", "size": 3} for n in range(20)))
    pipeline.wait(1)
    pipeline.score({"id": "b", "size": "XL", "late": 1.5, "Score": 7, "decision": "mine"})
    first, *_, last = export(pipeline, name)
    assert (first["size"], first["late"] or None) == ("3", None)
    assert (last["size"], float(last["late"]), float(last["inputs.Score"])) == ("XL", 1.5, 7)
    assert (last["decision"], last["inputs.decision"]) == ("approve", "mine")


def test_text_stays_text_in_a_spreadsheet(export):
    pipeline = Pipeline()
    pipeline.score({"id": "=1+1", "@note": '=HYPERLINK("x")', "tag": 'a,"b"\r-c', "minus": -2})
    [row] = export(pipeline, "out.csv")
    assert (row["id"], row["'@note"], row["minus"]) == ("'=1+1", '\'=HYPERLINK("x")', "-2")
    assert row["tag"] == 'a,"b"\n-c'
    assert export(pipeline)[0]["id"] == "=1+1"


def test_a_value_stays_hidden_if_its_field_became_personal_or_an_entity_later(export):
    pipeline = Pipeline()
    pipeline.score({"id": "a", "motto": "Zebedee", "weight": 81.5, "shop": "Corner", "kept": "x"})
    pipeline.restart(personal=["motto", "weight"], entities=["shop"])
    [row] = export(pipeline)
    assert not {"Zebedee", 81.5, "81.5", "Corner"} & set(row.values())
    assert row["kept"] == "x"


def test_bounds_go_by_the_transactions_own_times(export):
    pipeline = Pipeline()
    for id_, offset in {"old": -9000, "first": -10, "ahead": 100, "last": 110}.items():
        pipeline.score({"id": id_, "time": START + offset})
    between = export(pipeline, since=str(START - 10), until=str(START + 110))
    assert [row["id"] for row in between] == ["first", "ahead"]
    assert [row["id"] for row in export(pipeline, since=str(START + 105))] == ["last"]
    assert export(pipeline, "none.csv", until="2001-01-01") == []
    assert pipeline.call(ExportTransactions(since="March")).field == "since"


@pytest.mark.parametrize("pause", [0, 5])
def test_an_id_that_was_erased_and_sent_again_comes_once(export, pause):
    pipeline = Pipeline(entities=["card"])
    pipeline.send("transactions", *({"id": f"t{n}", "card": n % 2} for n in range(20)))
    pipeline.call(EraseEntity.read({"entity": {"field": "card", "value": "0"}}))
    pipeline.wait(pause)
    pipeline.score({"id": "t0", "card": 0})
    assert sorted(int(row["id"][1:]) for row in export(pipeline)) == [0, *range(1, 20, 2)]


def test_a_failed_export_leaves_the_folder_as_it_was(tmp_path):
    def failing():
        yield pa.table({"id": ["a"]})
        raise ConnectionAbortedError

    (path := tmp_path / "out.csv").write_text("earlier")
    for target, tables in ((path, failing()), (tmp_path / "out.xlsx", []), (path / "x.csv", [])):
        with pytest.raises(FileError):
            write_tables(target, tables, str)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("out.csv", "earlier")
    ]


def test_a_replay_of_an_export_gives_the_scores_of_the_payments_themselves(tmp_path, compiled):
    sent = [p | {"time": 1.7e9 + 50 * n} for n, (p, _) in enumerate(payments(300, customers=40))]
    for payment in sent:  # A replay sees masked values, and texts that were cut short.
        del payment["card"]
        payment.pop("email", None), payment.pop("user_agent", None)
    labels = [{"id": payment["id"], "label": int(payment["amount"] > 80)} for payment in sent]
    with Service(tmp_path, fraud__entities='["device"]') as service:
        assert service.ready().post("transactions", sent)[0] == 200
        assert service.post("labels", labels)[0] == 200
        running = trueward("export", "transactions", "--out", "out.csv", cwd=tmp_path)
    assert running.stdout == "Wrote 300 transactions to out.csv.\n", running.stderr
    assert not trueward("export", "transactions", "--out", "out.parquet", cwd=tmp_path).returncode
    with (tmp_path / "sent.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, [*dict.fromkeys(k for p in sent for k in p), "label"])
        writer.writeheader()
        writer.writerows(payment | label for payment, label in zip(sent, labels, strict=True))

    def replayed(name):
        options = "--out", "scores.csv", "--entity", "device", "--no-infer"
        done = trueward("replay", "fraud", name, *options, cwd=tmp_path)
        assert not done.returncode, done.stderr
        with (tmp_path / "scores.csv").open() as file:
            return {row["id"]: math.log(float(row["score"])) for row in csv.DictReader(file)}

    expected = pytest.approx(replayed("sent.csv"), abs=0.01)
    assert replayed("out.csv") == expected
    assert replayed("out.parquet") == expected
