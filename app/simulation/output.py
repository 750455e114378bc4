"""The `--out` option of every `simulate` command, and the table and chart that end one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from trueward.streams.errors import OperatorError

if TYPE_CHECKING:
    from plotly.graph_objects import Figure
    from rich.console import Console
    from rich.table import Table


def _checked(out: Path) -> Path:
    from trueward.plotting import check_format

    try:
        check_format(out)
    except OperatorError as error:
        raise BadParameter(str(error)) from None
    return out


_HELP = "Where to draw the results: .html, or with Chrome or Chromium, .png, .svg or .pdf."
Out = Annotated[Path, Option(help=_HELP, dir_okay=False, callback=_checked)]


def show(console: "Console", table: "Table", figure: "Figure", out: Path) -> None:
    from trueward.plotting import save

    console.print(table)
    try:
        save(figure, out)
    except OSError as error:
        raise BadParameter(str(error), param_hint="--out") from error
    console.print(f"Drawn in {out}", markup=False, highlight=False, soft_wrap=True)
