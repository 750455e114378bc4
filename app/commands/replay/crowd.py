"""`trueward replay crowd`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from trueward.commands.common import options
from trueward.commands.common.arguments import finite, parse_prior
from trueward.commands.common.terminal import plain

_WRITTEN = "consensus", "workers", "confusion", "ranking", "payments", "bonuses"


def crowd(
    file: options.EventFile,
    out: options.ResultsFolder,
    task_kind: options.TaskKind = None,
    outcomes: Annotated[
        Path | None, Option(metavar="FILE", help="Gold answers or resolved questions.")
    ] = None,
    prior: Annotated[
        str | None, Option(metavar="P", help="The share of yes, or of each: cat=0.3,dog=0.7.")
    ] = None,
    trust_majority: Annotated[
        bool | None,
        Option(help="Assume that most are right whatever the prior says, or never assume it."),
    ] = None,
    trust_prior: Annotated[
        bool, Option("--trust-prior", help="Let the prior overturn the majority.")
    ] = False,
    rule: Annotated[
        str | None, Option(metavar="NAME", help="brier, log, spherical, one-over-prior, …")
    ] = None,
    rate: Annotated[
        float | None,
        Option(min=0, callback=finite, help="Also write pay, with a point worth this much."),
    ] = None,
    exact_labels: options.ExactLabels = False,
    task_column: options.TaskColumn = None,
    worker_column: options.WorkerColumn = None,
    label_column: options.LabelColumn = None,
    probability_column: options.ProbabilityColumn = None,
    value_column: options.ValueColumn = None,
    time_columns: options.TimeColumns = None,
    time_zone: options.TimeZone = None,
    date_format: options.DateFormat = None,
    config: options.Config = None,
) -> None:
    """Find each task's consensus, and each worker's reputation and score."""
    from dataclasses import replace

    from trueward.commands.common.reading import chunks_with_progress, crowd_layout, with_options

    written = {(out / f"{name}.csv").resolve() for name in _WRITTEN}
    if written & {file.resolve(), (outcomes or file).resolve()}:
        raise BadParameter("that would overwrite the input", param_hint="--out")
    renames = {"task": task_column, "worker": worker_column, "label": label_column}
    renames |= {"probability": probability_column, "value": value_column}
    layout = with_options(crowd_layout("reports", date_format, **renames), time_columns, time_zone)
    sources = {"reports": (file, chunks_with_progress(file, replace(layout, coded=True)))}
    if outcomes:
        layout = with_options(crowd_layout("outcomes", date_format), None, time_zone)
        sources["outcomes"] = outcomes, chunks_with_progress(outcomes, layout)

    # These load while the files are being read.
    from trueward import settings
    from trueward.replay.crowd.label_spellings import Spellings
    from trueward.replay.crowd.left_out import LeftOut
    from trueward.replay.crowd.notices import notices
    from trueward.replay.crowd.pay_files import write_replayed_pay
    from trueward.replay.crowd.replay import CrowdReplay
    from trueward.replay.crowd.results import result_files
    from trueward.replay.crowd.tables import gathered

    given = {
        "kind": task_kind,
        "prior": prior and parse_prior(prior),
        "trust_majority": trust_majority,
        "trust_prior": trust_prior or None,
        "rule": rule,
    }
    flags = {name: value for name, value in given.items() if value is not None}
    chosen = settings.load(config, crowd=flags)
    replaying, spellings = CrowdReplay(chosen.crowd), Spellings()
    for kind, (source, rows) in sources.items():
        left_out = LeftOut(source)
        with closing(rows):
            chunks = left_out.noted(kind, gathered(kind, source, rows, chosen.crowd.kind))
            sound = chunks if exact_labels else spellings.checked(kind, source, chunks)
            replaying.read(kind, source, sound)
        for line in left_out.lines():
            print(plain(line))
    projects = [project for _, project in sorted(replaying.projects.items())]
    with result_files(out, ((p.kind, p.kind.class_names(p)) for p in projects)) as files:
        states, statuses = replaying.write(files)
    for noun, counts in (("tasks", states), ("workers", statuses)):
        print(
            f"{counts.total():,} {noun}: {', '.join(f'{n:,} {k}' for k, n in counts.most_common())}"
        )
    notes = list(notices(replaying.projects, statuses))
    if rate is not None:
        notes += write_replayed_pay(out, file, projects, rate)
    for note in notes:
        print(plain(note))
    print(f"Wrote {', '.join(str(out / name) for name in files.names)}")
