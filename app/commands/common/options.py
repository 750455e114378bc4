"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

Config = Annotated[
    Path | None,
    Option(envvar="TRUEWARD_CONFIG", metavar="FILE", help="Settings, by default ./trueward.toml."),
]
DataDir = Annotated[
    Path | None,
    Option(metavar="DIR", help="The embedded service's data, by default ./trueward-data."),
]
Redis = Annotated[str | None, Option(metavar="URL", help="A Redis of your own, for the state.")]
Kafka = Annotated[str | None, Option(metavar="HOSTS", help="Brokers, as host:port,host:port.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Port = Annotated[int | None, Option(metavar="N", help="The HTTP port, by default 8000.")]

Entities = Annotated[
    list[str] | None,
    Option("--entity", metavar="COL", help="Keep history by this field, or by A+B. Repeatable."),
]
NoEntities = Annotated[bool, Option("--no-entities", help="Keep no history, and infer no entity.")]
Keep = Annotated[
    list[str] | None, Option(metavar="COL", help="A field to infer no role for. Repeatable.")
]
Categorical = Annotated[
    list[str] | None, Option(metavar="COL", help="A field whose numbers are codes. Repeatable.")
]
Ignore = Annotated[list[str] | None, Option(metavar="COL", help="A field to drop. Repeatable.")]
Amount = Annotated[
    str | None, Option(metavar="COL", help="The field of the sum of money, by default `amount`.")
]

EventFile = Annotated[
    Path, Argument(metavar="FILE", help="CSV or JSON (gzip too), Excel, Parquet or Avro.")
]
ResultsFolder = Annotated[
    Path, Option(metavar="DIR", help="Where to write consensus.csv and workers.csv.")
]
ExactLabels = Annotated[
    bool, Option("--exact-labels", help="Take labels such as A and a for different classes.")
]
IdColumn = Annotated[str | None, Option("--id", metavar="COL", help="The column that holds `id`.")]
TimeColumns = Annotated[
    list[str] | None,
    Option("--time", metavar="COL", help="The column of `time`. Repeat to join date, time, zone."),
]
TimeZone = Annotated[
    str | None,
    Option(metavar="ZONE", help="For times that state no zone, such as Europe/Paris. Else UTC."),
]
LabelWords = Annotated[
    list[str] | None,
    Option(
        "--label-word",
        metavar="WORD=MEANING",
        help="What a label means: fraud, honest or unknown. Repeatable.",
    ),
]
LabelColumn = Annotated[
    str | None, Option("--label", metavar="COL", help="The column that holds `label`.")
]
LabelTimeColumn = Annotated[
    str | None, Option(metavar="COL", help="The column that says when each label came.")
]
DateFormat = Annotated[
    str | None, Option(metavar="FORMAT", help="For ambiguous dates, such as '%d/%m/%Y %H:%M'.")
]
TaskColumn = Annotated[
    str | None, Option("--task", metavar="COL", help="The column that holds `task`.")
]
WorkerColumn = Annotated[
    str | None, Option("--worker", metavar="COL", help="The column that holds `worker`.")
]
ProbabilityColumn = Annotated[
    str | None, Option("--probability", metavar="COL", help="The column that holds `probability`.")
]
ValueColumn = Annotated[
    str | None, Option("--value", metavar="COL", help="The column that holds `value`.")
]
TaskKind = Annotated[
    str | None,
    Option(
        "--kind",
        metavar="KIND",
        help="label, probability, number, rating, multi-label, pair or choice.",
    ),
]
Transaction = Annotated[str, Argument(metavar="ID", help="The transaction's id.")]


def group(summary: str) -> Typer:
    """A command that only has subcommands."""
    return Typer(help=summary, no_args_is_help=True, rich_markup_mode=None)
