"""`trueward release`. A command's parameters are its release's options."""

import re
import sys
from typing import Annotated, Any, Literal

from typer import Argument, Option

from trueward.commands import series
from trueward.commands.common import options
from trueward.commands.common import release_options as shared
from trueward.commands.common.options import group
from trueward.commands.common.release_options import curator_for, data_in, options_in
from trueward.commands.common.terminal import print_json, refusing
from trueward.streams.errors import OperatorError

commands = group("Release a statistic or a model with differential privacy.")
commands.add_typer(series.commands, name="series")

_BOUNDS = Option(
    metavar="LO HI", help="Values are clipped to these. Never take them from the data."
)
Bounds = Annotated[tuple[float, float] | None, _BOUNDS]
Person = Annotated[
    str | None, Option(metavar="COL", help="Protect each value of this column, not just each row.")
]
People = Annotated[
    int | None, Option(metavar="N", help="With --person: a public figure for their number.")
]
Columns = Annotated[
    list[str], Option("--column", metavar="NAME[=LO:HI]", help="With its bounds. Repeatable.")
]
Norm = Annotated[
    float | None, Option(metavar="R", help="In place of bounds: a row's length (for ridge, L1).")
]
Key = Annotated[
    str | None,
    Option(metavar="TEXT", help="The same key gets the same answer free; a new one pays again."),
]

_WITH_BOUNDS = re.compile(r"(.+)=([^=:]+):([^=:]+)")


def _show(result: object) -> None:
    print_json(result)
    sys.stdout.flush()


def _release(kind: str, given: dict[str, Any]) -> None:
    chosen = options_in(given)
    if any(matches := [_WITH_BOUNDS.fullmatch(name) for name in chosen.get("columns", ())]):
        both = zip(chosen["columns"], matches, strict=True)
        chosen["columns"] = [match[1] if match else name for name, match in both]
        chosen["bounds"] = [m.groups()[1:] if m else given["bounds"] for m in matches]
        if None in chosen["bounds"]:
            raise OperatorError("Give each column its bounds, or give --bounds for the rest.")
    with curator_for(given) as curator:
        curator.release(kind, data_in(given), _show, **chosen)


@commands.command()
def mean(
    file: shared.Input = None,
    *,
    column: Annotated[str, Option(metavar="NAME", help="The column of numbers.")],
    bounds: Annotated[tuple[float, float], _BOUNDS],
    epsilon: shared.Epsilon,
    delta: shared.Delta = 0.0,
    non_negative: Annotated[
        bool, Option("--non-negative", help="Unbiased, by bounded noise. It needs --delta.")
    ] = False,
    person: Person = None,
    people: People = None,
    key: Key = None,
    stored: shared.Stored = None,
    project: shared.Project = "default",
    decimal_mark: shared.DecimalMark = None,
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """The mean of a column."""
    _release("mean", locals())


@commands.command()
def counts(
    file: shared.Input = None,
    *,
    epsilon: shared.Epsilon,
    delta: shared.Delta = 0.0,
    column: Annotated[str | None, Option(metavar="NAME", help="Count by this column.")] = None,
    categories: Annotated[
        list[str] | None, Option("--category", metavar="VALUE", help="One to count. Repeatable.")
    ] = None,
    person: Person = None,
    max_rows: Annotated[int, Option(metavar="N", help="The most to count of each person.")] = 1,
    key: Key = None,
    stored: shared.Stored = None,
    project: shared.Project = "default",
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """The number of rows or people, in all or by category."""
    _release("counts", locals())


@commands.command()
def covariance(
    file: shared.Input = None,
    *,
    columns: Columns,
    epsilon: shared.Epsilon,
    delta: shared.Delta = 0.0,
    bounds: Bounds = None,
    norm: Norm = None,
    centred: Annotated[
        bool, Option("--centred", help="Take the mean to be the middle of the bounds, or zero.")
    ] = False,
    unbiased: Annotated[
        bool, Option("--unbiased", help="Bound the noise, and clip no eigenvalue.")
    ] = False,
    min_eigenvalue: Annotated[
        float | None, Option(metavar="X", help="With --unbiased: known in advance to hold.")
    ] = None,
    person: Person = None,
    people: People = None,
    key: Key = None,
    stored: shared.Stored = None,
    project: shared.Project = "default",
    decimal_mark: shared.DecimalMark = None,
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """A covariance matrix that is positive semidefinite."""
    _release("covariance", locals())


def _add_regression(kind: str, summary: str) -> None:
    @commands.command(kind, help=summary)
    def regression(
        file: shared.Input = None,
        *,
        columns: Columns,
        epsilon: Annotated[float, Option(metavar="E", help="To spend; with --target, the most.")],
        target: Annotated[
            float | None,
            Option(metavar="LOSS", help="The most private model within this of the best."),
        ] = None,
        risk: Annotated[float, Option(metavar="P", help="The chance to miss the target.")] = 0.1,
        method: Annotated[
            Literal["noise-reduction", "doubling"], Option(help="How to reach the target.")
        ] = "noise-reduction",
        label: shared.Label = "label",
        label_bounds: Annotated[
            tuple[float, float] | None,
            Option(metavar="LO HI", help="The label's bounds.", hidden=kind != "ridge"),
        ] = None,
        bounds: Bounds = None,
        norm: Norm = None,
        penalty: Annotated[
            float | None, Option(metavar="X", help="On the squared weights.")
        ] = None,
        intercept: Annotated[bool, Option(help="Whether to fit one.")] = True,
        person: Person = None,
        people: People = None,
        key: Key = None,
        stored: shared.Stored = None,
        project: shared.Project = "default",
        decimal_mark: shared.DecimalMark = None,
        data_dir: options.DataDir = None,
        redis: options.Redis = None,
        config: options.Config = None,
    ) -> None:
        _release(kind, {name: value for name, value in locals().items() if name != "kind"})


_add_regression("logistic", "A logistic regression, at an epsilon or at an accuracy.")
_add_regression("ridge", "A ridge regression, at an epsilon or at an accuracy.")


@commands.command()
def plan(
    kind: Annotated[Literal["mean", "covariance"], Argument(help="What is to be released.")],
    error: Annotated[float, Option(metavar="X", help="The error that you can accept.")],
    epsilon: shared.Epsilon,
    delta: shared.Delta = 0.0,
    bounds: Bounds = None,
    dimensions: Annotated[int | None, Option(metavar="N", help="A covariance's columns.")] = None,
    norm: Norm = None,
) -> None:
    """How many rows a release needs. It reads no data, and costs nothing."""
    chosen = options_in(locals())
    from trueward.releases import plan as rows_needed

    with refusing():
        print_json(rows_needed(chosen.pop("kind"), **chosen))
