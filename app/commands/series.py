"""`trueward release series`."""

from typing import Annotated, Literal

from typer import Argument, Option

from trueward.commands.common import options
from trueward.commands.common import release_options as shared
from trueward.commands.common.options import group
from trueward.commands.common.release_options import curator_for, options_in
from trueward.commands.common.terminal import print_json
from trueward.streams.errors import OperatorError

commands = group("Continual releases, which the service puts on the topic private-releases.")

Name = Annotated[str, Argument(metavar="NAME", help="The series' name, and its key on the topic.")]


@commands.command()
def start(
    name: Name,
    of: Annotated[
        Literal["transactions", "frauds", "reports", "experts", "reputations"],
        Option(help="A running count, or listed workers' weights or reputations."),
    ],
    every: Annotated[str, Option(metavar="DURATION", help="The time between steps, such as 1h.")],
    steps: Annotated[int, Option(metavar="N", help="How many there will be.")],
    person: Annotated[
        str, Option(metavar="FIELD", help="Whom to protect: an entity, worker or task.")
    ],
    epsilon: shared.Epsilon,
    delta: shared.Delta = 0.0,
    max_rows: Annotated[
        int | None, Option(metavar="N", help="The most of one person's events that ever count.")
    ] = None,
    project: shared.Project = "default",
    workers: Annotated[
        list[str] | None, Option("--worker", metavar="NAME", help="One to rate. Repeatable.")
    ] = None,
    leader: Annotated[
        Literal["regularised", "perturbed"], Option(help="How to weigh experts.")
    ] = "regularised",
    tasks: Annotated[int, Option(metavar="N", help="For experts: the tasks expected.")] = 1000,
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """Pay for a whole series, and start it."""
    given = dict(locals())
    with curator_for(given) as curator:
        print_json(curator.start_series(**options_in(given), project=project))


@commands.command()
def stop(
    name: Name,
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """Stop a series. Nothing is refunded."""
    with curator_for(locals()) as curator:
        if (stopped := curator.stop_series(name)) is None:
            raise OperatorError(f"There is no series {name!r}.")
    print_json(stopped)


@commands.command("show")
def show_all(
    data_dir: options.DataDir = None, redis: options.Redis = None, config: options.Config = None
) -> None:
    """Show every series, with its latest value."""
    with curator_for(locals()) as curator:
        print_json(curator.series())
