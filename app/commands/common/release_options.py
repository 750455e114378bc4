"""What the commands for releases and decisions share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from trueward.commands.common.terminal import refusing
from trueward.streams.errors import OperatorError

if TYPE_CHECKING:
    from trueward.releases import Curator

Input = Annotated[
    Path | None, Argument(metavar="[FILE]", help="CSV or JSON Lines (gzip too), or Parquet.")
]
Stored = Annotated[
    Literal["transactions", "reports"] | None, Option(help="Use the service's data, not a file.")
]
Project = Annotated[str, Option(metavar="NAME", help="The project of the reports.")]
DecimalMark = Annotated[
    Literal[".", ","] | None, Option(help="The file's. It is never guessed from the rows.")
]
Epsilon = Annotated[float, Option(metavar="E", help="The privacy to spend; less is safer.")]
Delta = Annotated[float, Option(metavar="D", help="Above zero, it makes the noise Gaussian.")]
Label = Annotated[str, Option(metavar="COL", help="The column of labels.")]

_PLACES = ("data_dir", "redis", "config")
_INPUTS = ("file", "stored", "project", "decimal_mark")


@contextmanager
def curator_for(given: Mapping[str, Any]) -> Iterator["Curator"]:
    """The `Curator` of the deployment that a command's parameters point to."""
    from trueward.releases import Curator

    with refusing():
        yield Curator(*(given[name] for name in _PLACES))


def data_in(given: Mapping[str, Any]) -> Any:
    from trueward import releases

    if (given["file"] is None) == (given["stored"] is None):
        raise OperatorError("Give either a file or --stored.")
    if given["stored"]:
        return releases.Stored(given["stored"], given.get("project", "default"))
    return releases.File(given["file"], given.get("decimal_mark"))


def options_in(given: Mapping[str, Any]) -> dict[str, Any]:
    return {n: v for n, v in given.items() if v is not None and n not in _PLACES + _INPUTS}
