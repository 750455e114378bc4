import pytest

from trueward.commands.common.rule_table import HEADINGS
from trueward.commands.common.terminal import print_table


@pytest.mark.parametrize("columns", ["40", "80", "200"])
def test_a_table_keeps_its_figures_whole_on_any_terminal(columns, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", columns)
    figures = ["1,234,567", "234,567", "123,456", "0.123", "123,456,789.00", "12,456,789.00"]
    print_table(HEADINGS, [["a rather long name", "challenge", *figures]])
    assert capsys.readouterr().out.splitlines()[1].split()[-7:] == ["challenge", *figures]
