"""`trueward decide`. A command's parameters are its question's options."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from trueward.commands.common import options
from trueward.commands.common import release_options as common
from trueward.commands.common.options import group
from trueward.commands.common.release_options import curator_for, data_in, options_in
from trueward.commands.common.terminal import print_json

commands = group("Choose a model from labels whose owners gain nothing by lying.")

Party = Annotated[str, Option(metavar="COL", help="The column that says whose label it is.")]
Occasion = Annotated[
    str | None, Option(metavar="TEXT", help="A deployment draws once for each name and question.")
]
Seed = Annotated[
    str | None, Option(metavar="TEXT", help="For the draw. Nobody may pick it to suit the labels.")
]


def _decide(kind: str, given: dict[str, Any]) -> None:
    from trueward.releases import decide

    uses_service = any(given[name] for name in ("stored", "apply", "data_dir", "redis", "config"))
    with curator_for(given) as curator:
        print_json(
            (curator.decide if uses_service else decide)(kind, data_in(given), **options_in(given))
        )


@commands.command()
def between(
    file: common.Input = None,
    *,
    party: Party,
    first: Annotated[
        str | None, Option(metavar="COL", help="One classifier's 0 or 1, which wins ties.")
    ] = None,
    second: Annotated[str | None, Option(metavar="COL", help="The other's.")] = None,
    label: common.Label = "label",
    randomised: Annotated[
        bool, Option("--randomised", help="Hold a lottery, whose guarantee is better.")
    ] = False,
    name: Occasion = None,
    seed: Seed = None,
    apply: Annotated[
        bool, Option("--apply", help="If the second wins, promote the shadow.")
    ] = False,
    stored: common.Stored = None,
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """Between two classifiers. On stored transactions they are the live model and its shadow."""
    _decide("between", locals())


@commands.command()
def shared(
    file: common.Input = None,
    *,
    candidates: Annotated[
        list[str], Option("--candidate", metavar="COL", help="A column of predictions. Repeatable.")
    ],
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Those columns, if they have a file of their own.")
    ] = None,
    party: Party = "worker",
    point: Annotated[str, Option(metavar="COL", help="The column that names the point.")] = "task",
    label: common.Label = "label",
    weights: Annotated[
        list[str] | None,
        Option("--weight", metavar="PARTY=W", help="For every party, or for none."),
    ] = None,
    name: Occasion = None,
    seed: Seed = None,
    apply: Annotated[
        bool, Option("--apply", help="Pin the model version that the winner is named for.")
    ] = False,
    stored: common.Stored = None,
    project: common.Project = "default",
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """Among candidates, when every party labels the same points."""
    given = dict(locals())
    _decide("shared", given | {"weights": dict(w.rpartition("=")[::2] for w in weights or ())})


@commands.command()
def threshold(
    file: common.Input = None,
    *,
    party: Party,
    score: Annotated[
        str | None, Option(metavar="COL", help="The column of scores, by default `score`.")
    ] = None,
    label: common.Label = "label",
    name: Occasion = None,
    seed: Seed = None,
    apply: Annotated[bool, Option("--apply", help="Decline above the result.")] = False,
    stored: common.Stored = None,
    project: common.Project = "default",
    decimal_mark: common.DecimalMark = None,
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """The score at which to start saying yes."""
    _decide("threshold", locals())


@commands.command()
def history(
    data_dir: options.DataDir = None, redis: options.Redis = None, config: options.Config = None
) -> None:
    """The deployment's latest decisions, with their draws."""
    with curator_for(locals()) as curator:
        print_json(curator.decisions())
