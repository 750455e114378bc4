"""`trueward replay experts`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from trueward.commands.common import options
from trueward.commands.experts import print_leaderboard
from trueward.models.expert_algorithms import Algorithm
from trueward.streams.errors import OperatorError

if TYPE_CHECKING:
    pass


def experts(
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
    from trueward.commands.common.reading import chunks_with_progress, with_options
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
