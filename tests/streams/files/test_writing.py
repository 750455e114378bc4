import csv
import os
from pathlib import Path

import pytest

from trueward.streams.files import CsvWriter, FileError


def test_results_appear_only_when_complete(tmp_path):
    path = tmp_path / "scores.csv"
    with CsvWriter(path, ["id", "score"]) as out:
        out.write([("a,b", 0.25), ("c", None)])
        assert not path.exists()
    assert path.read_text() == 'id,score\n"a,b",0.25\nc,\n'
    assert list(tmp_path.iterdir()) == [path]


def test_a_failure_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), CsvWriter(path, ["id"]):
        raise KeyboardInterrupt
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        *[(text, text) for text in ("-5", "+4412", "007", "a-b", "a@b.example")],
        *[(text, f"'{text}") for text in ("=1+1", "-1+1", "@SUM(A1)", "+A1", "\t=1")],
        ("a\r=1", "a\n=1"),
    ],
)
def test_text_never_becomes_a_formula(tmp_path, text, written):
    path = tmp_path / "scores.csv"
    with CsvWriter(path, ["id"]) as out:
        out.write([[text]])
    with path.open(newline="") as file:
        assert list(csv.reader(file)) == [["id"], [written]]


def test_standard_output_is_written_directly(capfd):
    with CsvWriter(Path("/dev/stdout"), ["id"]) as out:
        out.write([["a"]])
    os.write(1, b"done\n")
    assert capfd.readouterr().out == "id\na\ndone\n"


def test_a_missing_folder_is_refused_before_any_work(tmp_path):
    with pytest.raises(FileError, match="cannot be written"):
        CsvWriter(tmp_path / "absent" / "scores.csv", ["id"]).__enter__()
