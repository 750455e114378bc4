"""Commands of the experts pipeline, and of alarms."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option, Typer

from trueward.commands import options
from trueward.commands.attached import with_admin
from trueward.commands.leaderboard import print_alarms, print_leaderboard
from trueward.models.expert_algorithms import Algorithm
from trueward.simulation.output import Out, show
from trueward.streams.errors import OperatorError

if TYPE_CHECKING:
    from trueward.agents.admin import Admin

commands, replays, simulations = Typer(), Typer(), Typer()


@commands.command()
@with_admin
def experts(
    admin: "Admin",
    project: Annotated[str, Option(metavar="NAME", help="The project.")] = "default",
    task: Annotated[
        str | None, Option(metavar="ID", help="Show this task's combined forecast.")
    ] = None,
    history: Annotated[
        bool, Option("--history", help="Print weights and regret over time, as JSON.")
    ] = False,
    limit: Annotated[int, Option(metavar="N", min=0, help="How many experts to show.")] = 20,
    as_json: options.AsJson = False,
) -> object:
    """Show the weights of a project's forecasters, and regret beside its bound."""
    from trueward.agents.experts.admin import GetForecast, GetHistory, GetLeaderboard

    found: Any
    if task:
        found = admin.call(GetForecast(project=project, task=task))
    elif history:
        found = admin.call(GetHistory(project=project))
    else:
        found = admin.call(GetLeaderboard(project=project, limit=limit))
    if found is None:
        wanted = f"task {task!r}" if task else "forecasts"
        raise OperatorError(f"The project {project!r} has no {wanted}.")
    if as_json or task or history:
        return found
    print_leaderboard(found)
    return None


@commands.command()
@with_admin
def alarms(admin: "Admin", as_json: options.AsJson = False) -> object:
    """List recent alarms: monitored streams whose mean has moved."""
    from trueward.agents.alarms.admin import ListAlarms

    recent = admin.call(ListAlarms())
    if as_json:
        return recent
    print_alarms(recent)
    return None


@replays.command("experts")
def replay(
    file: options.EventFile,
    outcomes: Annotated[Path, Option(metavar="FILE", help="task,label and perhaps time.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to write task,probability.")],
    algorithm: Annotated[Algorithm | None, Option(help="By default backward-heat.")] = None,
    horizon: Annotated[
        int | None, Option(metavar="N", help="The number of rounds, for the fixed algorithms.")
    ] = None,
    blend: Annotated[
        bool | None, Option("--blend/--no-blend", help="Without it, the textbook weighted mean.")
    ] = None,
    project: Annotated[
        str | None, Option(metavar="NAME", help="The project, if the files hold several.")
    ] = None,
    task: options.TaskColumn = None,
    worker: options.WorkerColumn = None,
    probability: options.ProbabilityColumn = None,
    label: options.LabelColumn = None,
    time: options.TimeColumns = None,
    time_zone: options.TimeZone = None,
    outcome_time: Annotated[
        list[str] | None, Option(metavar="COL", help="As --time, for the outcomes.")
    ] = None,
    date_format: options.DateFormat = None,
    config: options.Config = None,
) -> None:
    """Combine each task's forecasts before its outcome is known, and report how well that went."""
    from trueward import settings
    from trueward.agents.experts.admin import describe_experts
    from trueward.commands.reading import chunks_with_progress, with_options
    from trueward.replay.experts.files import ProjectReader, layout
    from trueward.replay.experts.replay import PROJECT, ForecastReplay
    from trueward.streams.files import Chunk, CsvWriter, read_chunks
    from trueward.streams.files.ordering import in_time_order
    from trueward.streams.files.writer import is_stream

    if out.resolve() in (file.resolve(), outcomes.resolve()):
        raise BadParameter("that would overwrite an input", param_hint="--out")
    flags = {"algorithm": algorithm, "horizon": horizon, "blend": blend}
    chosen = settings.load(config, experts={k: v for k, v in flags.items() if v is not None})
    reader = ProjectReader(project)
    answers = layout(("task", "label"), date_format, task=task, label=label)
    answers = with_options(answers, outcome_time, time_zone)
    known = reader.outcomes(outcomes, read_chunks(outcomes, answers))
    renames = {"task": task, "worker": worker, "probability": probability}
    reports = layout(("task", "worker", "probability"), date_format, **renames)
    reports = with_options(reports, time, time_zone)
    with CsvWriter(out, ["task", "probability"]) as writer:

        def play(chunks: Iterator[Chunk], _: bool) -> ForecastReplay:
            # It reads every report before it writes a row, so a new start loses nothing.
            run = ForecastReplay(chosen.experts, known)
            writer.write(run.run(reader.forecasts(file, chunks)))
            return run

        run = in_time_order(
            lambda: chunks_with_progress(file, reports), play, can_restart=not is_stream(file)
        )
        if not (leaderboard := describe_experts(run.store, 1, PROJECT, 10)):
            raise OperatorError(f"{file}: there are no reports{' in that project' * bool(project)}")
    print(f"{run.tasks:,} tasks forecast")
    print_leaderboard(leaderboard)
    for warning in run.warnings(leaderboard):
        print(f"trueward: {warning}", file=sys.stderr)


@simulations.command("experts")
def simulate(
    count: Annotated[
        int, Option("--experts", metavar="N", min=2, max=10_000, help="How many experts.")
    ] = 30,
    rounds: Annotated[int, Option(metavar="N", min=10, max=10**6, help="How many to play.")] = 2000,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same run.")] = 0,
    out: Out = Path("experts-simulation.html"),
) -> None:
    """Play each algorithm against hostile sequences, and draw regret beside its bound."""
    from rich.console import Console

    from trueward.simulation.experts.contest import run_contest
    from trueward.simulation.experts.report import draw, tabulate

    console = Console()
    with console.status(f"Playing {rounds:,} rounds of each sequence against each algorithm"):
        results = run_contest(count, rounds, seed)
    show(console, tabulate(results), draw(results), out)
