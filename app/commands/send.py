"""`trueward send`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from trueward.commands.common import options
from trueward.commands.common.terminal import plain


class Kind(StrEnum):
    transactions = "transactions"
    labels = "labels"
    reports = "reports"
    outcomes = "outcomes"
    tasks = "tasks"


def send(
    kind: Annotated[Kind, Argument(metavar="KIND", help=f"{', '.join(Kind)}.")],
    file: options.EventFile,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="By default, the data folder's service.")
    ] = None,
    kafka: options.Kafka = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the decisions as CSV. Not with Kafka.")
    ] = None,
    entities: options.Entities = None,
    categorical: options.Categorical = None,
    ignore: options.Ignore = None,
    task_kind: options.TaskKind = None,
    exact_labels: options.ExactLabels = False,
    id_column: options.IdColumn = None,
    task_column: options.TaskColumn = None,
    worker_column: options.WorkerColumn = None,
    label_column: options.LabelColumn = None,
    label_words: options.LabelWords = None,
    probability_column: options.ProbabilityColumn = None,
    value_column: options.ValueColumn = None,
    time_columns: options.TimeColumns = None,
    time_zone: options.TimeZone = None,
    date_format: options.DateFormat = None,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Send a file of events to the service. Sending it again is safe."""
    import asyncio

    from trueward import settings
    from trueward.commands.common.reading import (
        chunks_with_progress,
        crowd_layout,
        fraud_layout,
        with_options,
    )
    from trueward.replay.crowd.label_spellings import Spellings
    from trueward.replay.crowd.left_out import LeftOut
    from trueward.replay.crowd.stated_kind import stating
    from trueward.replay.crowd.tables import gathered
    from trueward.replay.fraud.event_files import AS_THEY_ARE, holds_events
    from trueward.service import sending

    if url and kafka:
        raise BadParameter("give --url or --kafka, not both")
    roles = {"entities": entities, "categorical": categorical, "ignore": ignore}
    chosen = settings.load(config, kafka=kafka, data_dir=data_dir, **roles)
    url = url or sending.service_url(chosen)
    if out and (kind is not Kind.transactions or not url or out.resolve() == file.resolve()):
        raise BadParameter(
            "is for transactions sent over HTTP, and not the input", param_hint="--out"
        )
    renames = {"id": id_column, "task": task_column, "worker": worker_column}
    renames |= {"label": label_column, "probability": probability_column, "value": value_column}
    names = None
    if kind is Kind.labels:
        layout = fraud_layout(chosen.fraud, ("id", "label"), [], date_format, **renames)
    elif kind is Kind.transactions:
        names = asyncio.run(sending.with_roles_of(url, chosen)) if url else chosen.fraud
        named = [*(entities or ()), *(categorical or ())]
        layout = fraud_layout(names, ("id",), named, date_format, **renames)
    else:
        layout = crowd_layout(kind.value, date_format, **renames)
    if label_words and kind is not Kind.labels:
        raise BadParameter("is for labels of fraud", param_hint="--label-word")
    if task_kind and kind is not Kind.reports:
        raise BadParameter("is for reports", param_hint="--kind")
    layout = with_options(layout, time_columns, time_zone, label_words)
    is_plain = not any([*renames.values(), time_columns, time_zone, label_words, date_format])
    of_fraud = kind in (Kind.transactions, Kind.labels)
    if of_fraud and is_plain and asyncio.run(sending.selects(url, chosen)) and holds_events(file):
        layout, names = AS_THEY_ARE, chosen.fraud
    left_out = LeftOut(file)
    chunks = chunks_with_progress(file, layout)
    if kind in (Kind.reports, Kind.outcomes):
        chunks = gathered(kind.value, file, chunks, task_kind)
    chunks = left_out.noted(kind.value, chunks)
    if kind in (Kind.reports, Kind.outcomes) and not exact_labels:
        chunks = Spellings().checked(kind.value, file, chunks)
    if task_kind:
        chunks = stating(task_kind, chunks)
    route = sending.route(chosen, url)
    tally = asyncio.run(
        sending.send_chunks(route, kind.value, chunks, out, names, whole=layout is AS_THEY_ARE)
    )
    for line in (*left_out.lines(), tally.summary()):
        print(plain(line))
    if tally.refused:
        raise Exit(1)
