"""Nested files, with names of their own, through `replay fraud` and `send`."""

import json
from datetime import UTC, datetime

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pipeline import traffic
from tests.services import Service, trueward
from trueward.agents.fraud.settings import FraudSettings
from trueward.commands.common.reading import fraud_layout
from trueward.streams.files import FileError, read_chunks

NAMES = FraudSettings(id="pay.ref", time="pay.at", amount="pay.sum", dates={"user.since"})


def events(count):
    for i, (t, label) in enumerate(zip(*traffic(count), strict=True)):
        pay = {"ref": t["id"], "at": 1_700_000_000 + 60 * i, "sum": f"1,{i:03}.50"}
        user = {"card": t["card"], "email": f"U{i % 9}@x.com", "since": "31/01/2023"}
        items = [{"risk": t["risk"]}] * (1 + i % 2)
        yield {"id": i, "pay": pay, "user": user, "items": items, "end": {"bad": label["label"]}}


def avro_type(value, name):
    if isinstance(value, dict):
        fields = [{"name": k, "type": avro_type(v, k)} for k, v in value.items()]
        return {"type": "record", "name": name, "fields": fields}
    if isinstance(value, list):
        return {"type": "array", "items": avro_type(value[0], name)}
    return {int: "long", float: "double", str: "string"}[type(value)]


def write(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".avro":
        with path.open("wb") as file:
            fastavro.writer(file, avro_type(rows[0], "Event"), rows)
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    return path


def read(path, settings=NAMES):
    layout = fraud_layout(settings, ("label",), [], None, label="end.bad")
    return [json.loads(line) for chunk in read_chunks(path, layout) for line in chunk.events()]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "avro"])
def test_each_format_gives_the_same_flat_events(tmp_path, suffix):
    rows = list(events(2))
    risk = rows[1]["items"][0]["risk"]
    assert read(write(tmp_path / f"events.{suffix}", rows))[1] == {
        **{"id": "t1", "time": 1_700_000_060, "pay.sum": 1001.5, "label": rows[1]["end"]["bad"]},
        **{"user.card": rows[1]["user"]["card"], "user.email": "U1@x.com"},
        **{"user.since": "2023-01-31", "items.length": 2, "items.0.risk": risk},
        **{"items.risk.distinct": 1, "items.risk.sum": 2 * risk, "items.risk.max": risk},
    }


def test_parquets_nested_times_and_maps_are_read(tmp_path):
    at = pa.array([datetime(2026, 3, 1, tzinfo=UTC)], pa.timestamp("ns", "Europe/Paris"))
    pay = pa.StructArray.from_arrays([pa.array(["t"]), at], ["ref", "at"])
    end = pa.array([[("bad", 1)]], pa.map_(pa.string(), pa.int8()))
    pq.write_table(pa.table({"pay": pay, "end": end}), tmp_path / "a.parquet")
    [event] = read(tmp_path / "a.parquet")
    assert (datetime.fromisoformat(event["time"]), event["label"]) == (at[0].as_py(), 1)


def test_a_misspelled_path_is_named_and_no_personal_value_is(tmp_path):
    path = write(tmp_path / "a.jsonl", list(events(2)))
    with pytest.raises(FileError, match=r"has 'payment.ref'; their fields are 'pay.ref'"):
        read(path, FraudSettings(id="payment.ref"))
    (tmp_path / "a.csv").write_text("amount,end.bad\n4111 1111 1111 1111,1\n")
    with pytest.raises(FileError, match=r"411111\*{6}1111"):
        read(tmp_path / "a.csv", FraudSettings())


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_an_unreadable_date_is_left_for_the_reader_of_events(tmp_path, suffix):
    dates, path = ["3 Jan 2023", "0000-00-00", "10/06/1999", "soon"], tmp_path / f"a.{suffix}"
    if suffix == "csv":
        path.write_text("user.since,end.bad\n" + "".join(f"{date},0\n" for date in dates))
    else:
        write(path, [{"user.since": date, "end.bad": 0} for date in dates])
    events = read(path, FraudSettings(dates={"user.since"}))
    assert [event["user.since"] for event in events] == ["2023-01-03", *dates[1:]]


def test_na_in_a_table_is_a_gap_except_as_a_country(tmp_path):
    (tmp_path / "a.csv").write_text("shop,ip_country,end.bad\nNA,NA,0\nN/A,N/A,0\n")
    events = read(tmp_path / "a.csv", FraudSettings())
    assert [(e.get("shop"), e.get("ip_country")) for e in events] == [(None, "NA"), (None, None)]


def test_a_replay_takes_dotted_paths(tmp_path):
    path, out = write(tmp_path / "a.jsonl", list(events(300))), tmp_path / "scores.csv"
    names = "--id", "pay.ref", "--time", "pay.at", "--amount", "pay.sum", "--label", "end.bad"
    done = trueward(
        "replay", "fraud", path, "--out", out, *names, "--entity", "user.card+user.email"
    )
    assert done.returncode == 0, done.stderr
    assert out.read_text().splitlines()[-1].startswith("t299,")


def test_a_file_is_sent_under_the_names_that_the_service_has(tmp_path, compiled):
    rows = [row | {"user": row["user"] | {"since": "2023-01-31"}} for row in events(3)]
    names = "--id", "pay.ref", "--time", "pay.at", "--amount", "pay.sum"
    with Service(tmp_path, *names, fraud__dates='["user.since"]') as service:
        service.ready()
        assert service.post("transactions", rows)[0] == 200
        again = write(tmp_path / "a.parquet", list(events(5)))
        done = trueward("send", "transactions", again, "--url", service.url)
        assert (done.stdout, done.stderr) == ("Sent 5 transactions.\n", "")
        inputs = service.request("/v1/transactions/t4")[1]["inputs"]
        assert (inputs["pay.sum"], inputs["user.email"]) == (1004.5, "u***@x.com")
