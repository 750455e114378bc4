"""Money and times, as people write them."""

import pyarrow as pa
import pytest

from trueward.streams.files import FileError


@pytest.mark.parametrize(
    ("cells", "date_format", "times"),
    [
        (["1700000000.5", "NA"], None, [1700000000.5, None]),
        (["5", "2024-02-01 10:00+01:00"], None, [5, "2024-02-01 10:00+01:00"]),
        (["01/02/2024", "13/02/2024"], None, ["2024-02-01", "2024-02-13"]),
        (["1/2/2024 12:05 AM", "1/13/2024"], None, ["2024-01-02T00:05:00", "2024-01-13"]),
        (["01.02.2024 9:30", "1 Feb 2024"], None, ["2024-02-01T09:30:00", "2024-02-01"]),
        (["2024-02-01 10:00:00 UTC"], None, ["2024-02-01T10:00:00+00:00"]),
        (["01/02/24"], "%d/%m/%y", ["2024-02-01T00:00:00"]),
        (["20240131"], "%Y%m%d", ["2024-01-31T00:00:00"]),
        (["45000"], "%s", [45000]),
        (["1.710320001E+09"], None, [1710320001]),
        (["2/24/15 22:55", "6/7/15 1:38"], None, ["2015-02-24T22:55:00", "2015-06-07T01:38:00"]),
        (["13/02/24", "01/03/24"], None, ["2024-02-13", "2024-03-01"]),
        (["1st March 2024, 9:05 p.m."], None, ["2024-03-01T21:05:00"]),
        (["2024-07-13 10:00:00 CEST"], None, ["2024-07-13T10:00:00+02:00"]),
        (["2024-07-13 10:00 Europe/London"], None, ["2024-07-13T10:00:00+01:00"]),
        (["2024-07-13 10:00:00.5 UTC+2"], None, ["2024-07-13T10:00:00.500000+02:00"]),
        (["2024-07-13 10:00:00 -0330 NST"], None, ["2024-07-13T10:00:00-03:30"]),
        (["Wed Mar 13 10:00:00 PDT 2024"], None, ["2024-03-13T10:00:00-07:00"]),
        (["Wed, 13 Mar 2024 10:00:00 +0100"], None, ["2024-03-13T10:00:00+01:00"]),
        (["13/Mar/2024:10:00:00 +0000"], None, ["2024-03-13T10:00:00+00:00"]),
        (["Wed Mar 13 2024 10:00:00 GMT+0100 (Paris)"], None, ["2024-03-13T10:00:00+01:00"]),
        (["1/2/2024 3:04 PM EST"], "%m/%d/%Y %I:%M %p %Z", ["2024-01-02T15:04:00-05:00"]),
        (["1/2/2024 15:04 CET"], "%d/%m/%Y %H:%M", ["2024-02-01T15:04:00+01:00"]),
    ],
)
def test_times_become_epoch_numbers_or_iso_text(column, cells, date_format, times):
    assert column(cells, "time", date_format=date_format) == times


@pytest.mark.parametrize("name", ["amount", "fee"])
@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(c, 309.8) for c in ("USD 309.80", "USD309.80", "R$309.80", "R$ 309,80", "309.80 DR")],
        *[(c, 309.8) for c in ("$309.80 USD", "309,80\u00a0zł", "kr. 309,80", "309.80 eur")],
        *[(c, 310) for c in ("310 JPY", "JPY\u00a0310", "310JPY", "CN¥310", "Rp 310", "310 kr")],
        *[(c, -5) for c in ("'-5.00", "5.00 CR", "$5.00CR", "-USD 5", "USD -5", "$-5", "$(5)")],
        *[(c, -5) for c in ("(EUR 5.00)", "(5.00 EUR)", "5.00- €", "-R$5", "EUR 5.00 CR")],
        ("CHF 1'234.50", 1234.5),
        ("5.00 IDR", 5),
        ("5.00 SCR", 5),
    ],
)
def test_money_is_a_number_however_it_is_written(column, name, cell, value):
    assert column(["0.5", cell, cell], name, amount="amount") == [0.5, value, value]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["CLP 15.000", "CLP 1.250.000", "CLP 900"], [15_000, 1_250_000, 900]),
        (["KWD 15.250", "KWD 1.500"], [15.25, 1.5]),
        (["$3.459", "$3.50"], [3.459, 3.5]),
        (["€ 5,-", "€ 6,50"], [5, 6.5]),
        (["5.- CHF", "6.50 CHF"], [5, 6.5]),
    ],
)
def test_a_sum_s_marks_are_read_by_its_own_column_and_currency(column, cells, values):
    assert column(cells, amount="x") == values


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        ("x", ["1.5K", "2.5M", "300"], "has a unit"),
        ("x", ["300", "400", "2 K"], "not a sum of money"),
        ("x", ["Rp 15.000", "Rp 900"], "thousands separator"),
        ("x", ["5.00 usd", "6.00 eur"], "is not in USD"),
        ("time", ["1.71032e+12"], "rounded"),
        ("time", ["1.7103E+9"], "rounded"),
        ("time", ["1.71032E12"], "rounded"),
        ("time", ["24-Mar-13", "24-Mar-14"], "first or last"),
    ],
)
def test_a_cell_that_could_be_misread_is_named(column, name, cells, cause):
    with pytest.raises(FileError, match=cause):
        column(cells, name, amount="x")


def test_codes_that_look_a_little_like_money_stay_text(column):
    codes = ["R5", "CAD12", "Zone 5", "INV-12.50", "12B", "4th", "USD", "A 1"]
    assert column(codes) == codes


def test_an_amount_is_a_number_in_one_currency_or_is_named(column, events):
    read = column(["R12.50", "0012", "1e3", "free", ""], "x", amount="x")
    assert read == [12.5, 12, 1000, "free", None]
    assert events(pa.table({"id": ["a"], "x": ["USD 1.50"]}), amount="x")[0]["x"] == 1.5
    with pytest.raises(FileError, match="line 3: '5 or 6' in column 'x' is not a sum of money"):
        column(["1", "5 or 6"], amount="x")
    with pytest.raises(FileError, match="line 4: '500 JPY' in column 'x' is not in EUR"):
        column(["€5", "EUR 6", "500 JPY"], amount="x")


@pytest.mark.parametrize(
    ("cell", "zone", "moment"),
    [
        ("2024-01-13 10:00 CST", "America/Chicago", "2024-01-13T10:00:00-06:00"),
        ("2024-01-13 10:00 CST", "Asia/Shanghai", "2024-01-13T10:00:00+08:00"),
        ("2024-01-13 10:00 SGT", "Asia/Singapore", "2024-01-13T10:00:00+08:00"),
        ("2024-11-03 01:30 PST", "America/Los_Angeles", "2024-11-03T01:30:00-08:00"),
        ("2024-07-13T10:00:00", "Europe/Paris", "2024-07-13T10:00:00+02:00"),
        ("2024-07-13T10:00:00Z", "Europe/Paris", "2024-07-13T10:00:00+00:00"),
        ("2024-07-13", "-05:00", "2024-07-13T00:00:00-05:00"),
    ],
)
def test_a_given_zone_settles_what_a_time_leaves_open(column, cell, zone, moment):
    assert column([cell], "time", time_zone=zone) == [moment]
