import gzip
import io
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from trueward.streams.files import FileError, Layout, read_chunks

CLEAN = (
    "id,time,amount,shop,label\n"
    "007,2024-01-02T10:00:00,1234.5,Café,0\n"
    "4111111111111111111,2024-01-25T23:30:00,-0.25,Books,1\n"
)
EVENTS = [
    {"id": "007", "time": "2024-01-02T10:00:00", "amount": 1234.5, "shop": "Café", "label": 0},
    {
        "id": "4111111111111111111",
        "time": "2024-01-25T23:30:00",
        "amount": -0.25,
        "shop": "Books",
        "label": 1,
    },
]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


SAVED_AS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "header case": CLEAN.replace("id,time", " ID , Time"),
    "title": "Payments, January\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "rows of spaces": CLEAN.replace("\n", "\n  \n"),
    "padding": CLEAN.replace(",", " , ").replace("Books ", '"Books"'),
    "pandas index": "," + CLEAN.replace("\n", "\n0,", 2),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "JSON Lines": "\n\n".join(map(json.dumps, EVENTS)),
    "Parquet": pa.Table.from_pylist(EVENTS),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_gives_the_same_events_however_it_was_saved(events, content):
    assert events(content) == EVENTS


REFUSED = {
    "the file is empty": "",
    "no column 'id'; the columns are 'key', 'x'": "Title\nkey;x\n1;2\n",
    "2 columns would be read as 'id'": "id,ID\n1,2\n",
    "line 4 has 3 cell": "id,x\n1,2\n\n3,4,5\n",
    "line 2: .*quotes": 'id,x\n1,"open\n2,b\n',
    "line 3: .*quotes": 'id,x\n1,a\n2,"open\n',
    "line 2: .*expected.*quotes": 'id,x\n1,"open\n2,"b"\n',
    "line 3: byte 0xe9 is not UTF-8": "id,x\n1,a\n2,é\n".encode("latin-1"),
    "line 1.* not UTF-8": CLEAN.encode("utf-16"),
    "cut short": gzip.compress(CLEAN.encode())[:-12],
    "damaged": b"PAR1 and no more",
    "damaged workbook": b"PK\x03\x04",
    "JSON array": json.dumps(EVENTS, indent=2)[:-1],
    "line 2 is longer than": "id\n" + "x" * 4_000_000,
    "line 3 repeats the header": "id,x\n1,2\nid,x\n3,4\n",
    "line 3 is a row of totals": "id,x\n1,2\nTotal,2\n",
    "column 2 has values and no name": "id,\n1,2\n",
    "line 2: '1,234' in column 'x' may have": 'id,x\n1,"1,234"\n',
    "line 3: '1.234' in column 'x' may have": "id;x\n1;5\n2;1.234\n",
    "'12.50 lbs' in column 'x' has a unit": "id,x\n1,12.50 lbs\n",
    "line 3: '1.71032E.12' in column 'time' was rounded": "id,time\n1,5\n2,1.71032E+12\n",
    "'1,7E.09' in column 'time' was rounded": "id;time\n1;1,7E+09\n",
    "line 2 has 1 cell.*lacks 'label'": "id,label,note\n1\n",
    "'07:22:17' .*no date.*--time Date --time Time": "id,date,time\n1,6/21/2024,07:22:17\n",
    "'March 2024' cannot be read": "id,time\n1,March 2024\n",
    "year may come first or last": "id,time\n1,24/03/13\n2,24/03/14\n",
    "IST may be UTC.01:00 or UTC.02:00 or UTC.05:30; pass --time-zone": (
        "id,time\n1,2024-07-01 10:00 IST\n"
    ),
    "rounded by a spreadsheet": "id\n4.11111E+18\n",
    "line 2: time '01/02/2024'.*--date-format": "id,time\n1,01/02/2024\n",
    "line 3: time '31/02/2024'": "id,time\n1,31/01/2024\n2,31/02/2024\n",
    "'45293.5' may be a date": "id,time\n1,45293.5\n",
    "'20240131' may be a date": "id,time\n1,20240131\n",
    "column 'tags' is nested": pa.table({"id": [1], "tags": [["a"]]}),
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=REFUSED)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(chunks, message, content):
    with pytest.raises(FileError, match=f"events: .*{message}"):
        chunks(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileError, match=r"absent\.csv: cannot be read: No such file"):
        next(read_chunks(tmp_path / "absent.csv", Layout(("id",))))


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(cell, None) for cell in ("", "NA", "NULL", "NAN", "#DIV/0!")],
        *[(cell, -12.5) for cell in ("(12.5)", "12.5-", "\u221212.5", "-$12.50", "-12,5 €")],
        *[(cell, cell) for cell in ("007", "4111111111111111111", "192.168.100.200", "7 years")],
        ("1,234", 1234),
        ("1.234", 1.234),
        ("1e3", 1000),
        ("inf", np.finfo(float).max),
    ],
)
def test_a_cell_has_the_same_value_among_numbers_and_among_text(column, cell, value, delimiter):
    assert column(["0.5", cell], delimiter=delimiter) == [0.5, value]
    assert column(["0.5", cell, "word"], delimiter=delimiter) == [0.5, value, "word"]


def test_decimal_commas_settle_what_a_point_means(column):
    assert column(["0,5", "1.234", "1,234"], delimiter=";") == [0.5, 1234, 1.234]
    assert column(["0,5", "86.400"], "time", delimiter=";") == [0.5, 86400]


def test_numbers_then_text_are_read_in_bounded_chunks(chunks):
    read = chunks("id,x\n" + "a,1.5\n" * 100_000 + "\nb,word\n")
    assert read[0].columns["x"].dtype == np.float64
    assert max(chunk.size for chunk in read) <= 10_000
    assert sum(chunk.size for chunk in read) == 100_001
    last = read[-1]
    assert last.columns["x"][-2:] == [1.5, "word"]
    assert (last.where(last.size - 1), last.progress) == ("line 100003", 1.0)


def test_quoted_lines_stay_one_cell_across_chunks(chunks):
    note = "a line\n" * 1000 + "end"
    read = chunks("id,note\n" + f'a,"{note}"\n' * 700)
    assert len(read) > 1
    assert [cell for chunk in read for cell in chunk.columns["note"]] == [note] * 700
    assert read[-1].where(read[-1].size - 1) == f"line {2 + 699 * 1001}"


def test_whole_numbers_are_sent_without_a_point(chunks):
    assert chunks("id,customer\na,596\n")[0].events() == [b'{"id":"a","customer":596}']


@pytest.mark.parametrize("content", ["Key,x,y\n7,1,2\n", '{"Key": "7", "x": 1, "y": [2]}'])
def test_fields_are_renamed_and_skipped(events, content):
    assert events(content, renames={"id": "Key"}, skip=frozenset("y")) == [{"id": "7", "x": 1}]


def test_a_named_column_takes_the_users_spelling_and_must_exist(events):
    assert events("id,CARD\na,1\n", named=frozenset({"card"})) == [{"id": "a", "card": 1}]
    with pytest.raises(FileError, match="no column 'card'"):
        events("id,x\na,1\n", named=frozenset({"card"}))


def test_bad_json_lines_are_passed_on_with_their_place(chunks):
    (chunk,) = chunks('{"key": 1}\n\nnot json\n', renames={"id": "key"})
    assert chunk.events() == [b'{"id":1}', b"not json"]
    assert (chunk.columns, chunk.where(1)) == (None, "line 3")


def test_parquet_values_come_through_exactly(events):
    noon = datetime(2024, 1, 2, 12, 0, 0, 5, tzinfo=UTC)
    columns = {
        "id": ([2**63 - 1], "9223372036854775807"),
        "time": (pa.array([noon], pa.timestamp("us", "Asia/Tokyo")), "2024-01-02T12:00:00.000005Z"),
        "day": ([date(2024, 1, 2)], "2024-01-02"),
        "amount": ([Decimal("19.99")], 19.99),
        "shop": (pa.array(["007"]).dictionary_encode(), "007"),
        "card": ([2**53 + 1], "9007199254740993"),
        "customer": ([12.0], "12"),
        "online": ([True], True),
        "age": (pa.array([1500], pa.duration("ms")), 1.5),
        "unknown": ([None], None),
    }
    table = pa.table({"tags": [["a"]], **{name: cells for name, (cells, _) in columns.items()}})
    read = events(table, text=frozenset({"id", "customer"}), skip=frozenset({"tags"}))
    assert read == [{name: value for name, (_, value) in columns.items()}]


def test_a_database_null_is_no_entity_but_namibia_is(events):
    rows = events("id,country\n1,NULL\n2,\\N\n3,NA\n", text=frozenset({"country"}))
    assert [row["country"] for row in rows] == [None, None, "NA"]


def test_full_width_digits_are_a_number(events):
    assert events("id,x\n1,\uff11\uff12.5\n2,3\n")[0]["x"] == 12.5


def test_json_lines_must_have_a_field_that_the_user_named(chunks):
    lines = '{"id": 1}\n{"id": 2, "card": "a"}\n'
    assert chunks(lines, named=frozenset({"card"}))
    with pytest.raises(FileError, match="has 'crad'; their fields are 'card', 'id'"):
        chunks(lines, named=frozenset({"crad"}))


def test_a_json_array_is_read_like_lines(events):
    assert events(json.dumps(EVENTS, indent=2)) == EVENTS


@pytest.mark.parametrize(("odd", "value"), [("", None), ("007", "007"), ("x", "x"), ("-2", -2)])
def test_an_odd_cell_after_chunks_of_plain_numbers_changes_no_other(chunks, odd, value):
    rows = [f"{i},{i}.5,{odd if i == 20_000 else i}" for i in range(40_000)]
    read = [json.loads(e) for chunk in chunks("\n".join(["id,a,b", *rows])) for e in chunk.events()]
    assert read == [
        {"id": str(i), "a": i + 0.5, "b": value if i == 20_000 else i} for i in range(40_000)
    ]


def workbook(**sheets):
    transaction_store = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = transaction_store.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    transaction_store.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("kind", ["csv", "parquet", "workbook"])
def test_date_time_and_zone_are_joined(events, kind):
    header = ["Zone", "id", "Time", "Date"]
    rows = [["EDT", "a", time(7, 22, 17), datetime(2024, 6, 21)], [None, "b", None, None]]
    content = {
        "csv": "Zone,id,Time,Date\nEDT,a,07:22:17,6/21/2024\n,b,,\n",
        "parquet": pa.Table.from_pylist([dict(zip(header, row, strict=True)) for row in rows]),
        "workbook": workbook(sheet=[header, *rows]),
    }[kind]
    assert events(content, time_columns=("date", "Time", "Zone")) == [
        {"id": "a", "time": "2024-06-21T07:22:17-04:00"},
        {"id": "b", "time": None},
    ]


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(events):
    rows = [["Payments"], [], ["id", "time", "amount", "ok"]]
    rows += [[800, datetime(2024, 1, 2, 3, 4, 5), 1.234, True], ["007", None, "=1/0", "a\nb"]]
    assert events(workbook(notes=[["Read me"]], hidden=rows, payments=rows)) == [
        {"id": "800", "time": "2024-01-02 03:04:05", "amount": 1.234, "ok": "true"},
        {"id": "007", "time": None, "amount": None, "ok": "a b"},
    ]
    with pytest.raises(FileError, match="sheets 'jan' and 'feb' have the needed columns"):
        events(workbook(jan=rows, feb=rows))
    with pytest.raises(FileError, match=r"line 4: .* was rounded by a spreadsheet"):
        events(workbook(cards=[[], ["id"], [1], [4111111111111111111]]))


def test_a_stray_cell_that_would_fill_the_memory_is_refused(events):
    transaction_store = openpyxl.Workbook()
    transaction_store.active["A1"], transaction_store.active["XFD1048576"] = "id", "stray"
    transaction_store.save(content := io.BytesIO())
    with pytest.raises(FileError, match="stray cell"):
        events(content.getvalue())


def test_rows_may_stop_short_of_columns_that_are_not_used(events):
    content = "id,label,Approve,Reject\n1,cat\n2,dog,x\n"
    assert [row["label"] for row in events(content)] == ["cat", "dog"]
    assert len(events(content, uses_others=True, skip=frozenset({"approve", "reject"}))) == 2
    with pytest.raises(FileError, match=r"line 2 has 2 cell.*lacks 'Reject'"):
        events(content, uses_others=True)


@pytest.mark.parametrize("as_json", [False, True])
def test_label_words_take_their_given_meanings(events, as_json):
    labels = ["Chargeback", -1, "pending", 0, "other"]
    lines = [json.dumps({"id": "a", "label": x}) if as_json else f"a,{x}" for x in labels]
    words = {"chargeback": 1, "-1": 1, "pending": None}
    read = events("\n".join(lines if as_json else ["id,label", *lines]), label_words=words)
    assert [row["label"] for row in read] == [1, 1, None, 0, "other"]


def test_times_and_amounts_that_json_has_as_text_are_read(events):
    def read(rows, **options):
        return events("\n".join(map(json.dumps, rows)), amount="x", **options)

    rows = [{"time": "13.01.2024", "x": "USD 1.50"}, {"time": "14.01.2024", "x": "n/a"}, {"x": 2}]
    assert read(rows) == [
        {"time": "2024-01-13", "x": 1.5},
        {"time": "2024-01-14", "x": None},
        {"time": None, "x": 2},
    ]
    joined = read([{"d": "1/13/2024", "t": "10:00"}], time_columns=("d", "t"), time_zone="+01:00")
    assert joined == [{"time": "2024-01-13T10:00:00+01:00"}]
    one_bad = [{"time": 5, "x": 1.0}, {"time": "2024-01-13"}, {"time": "soon"}]
    assert read(one_bad) == one_bad
