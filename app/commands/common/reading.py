"""Reading a file of events on the command line."""

import sys
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import Progress
from typer import BadParameter

from trueward.agents.fraud.settings import FraudSettings, parts_of
from trueward.streams.files import Chunk, Layout, read_chunks

_MEANINGS = {"fraud": 1, "honest": 0, "unknown": None}
_CHUNKS_AHEAD = 8
_SWITCH_SECONDS = 1e-3  # The reader needs the GIL often, and only for a moment.


def fraud_layout(
    settings: FraudSettings,
    required: tuple[str, ...],
    named: list[str],
    date_format: str | None,
    **renames: str | None,
) -> Layout:
    """For transactions, or for labels alone, which are what needs both an id and a label."""
    has_features = set(required) != {"id", "label"}
    if has_features:
        given = {field: column for field, column in renames.items() if column}
        own = {"id": settings.id} | ({"label": settings.label} if "label" in required else {})
        renames = {**{field: name for field, name in own.items() if name != field}, **given}
    parts = {part for entity in settings.entities for part in parts_of(entity)}
    named = [part for n in named for part in (parts_of(n) if n in settings.entities else [n])]
    dates = settings.dates if has_features else frozenset()
    return Layout(
        required=required,
        optional=("id", "time", "label", settings.amount) if has_features else ("time",),
        text=frozenset({"id", *parts, *settings.categorical, *settings.personal} - dates),
        named=frozenset(named),
        renames={field: column for field, column in renames.items() if column},
        date_format=date_format,
        skip=settings.ignore - parts,
        time_columns=(settings.time,) if has_features and settings.time != "time" else (),
        dates=dates,
        loose_dates=dates,
        nested=True,
        amount=settings.amount if has_features else None,
        uses_others=has_features,
    )


def crowd_layout(kind: str, date_format: str | None, **renames: str | None) -> Layout:
    """For reports, outcomes or tasks."""
    from trueward.agents.crowd.kinds import answer_fields
    from trueward.agents.crowd.reading import KIND_FIELD

    texts = answer_fields(text_only=True)
    required = {"reports": ("task", "worker"), "outcomes": ("task", "label")}.get(kind, ("task",))
    return Layout(
        required=required,
        optional=(*(field for field in answer_fields() if field not in texts), "time"),
        text=frozenset(
            {*required, *texts, "project", "topic", "group", "void", "option", KIND_FIELD}
        ),
        alternatives={
            "task": [("left", "right")],
            "label": [("value",), ("labels",)],
        },
        renames={field: column for field, column in renames.items() if column},
        date_format=date_format,
    )


def with_options(
    layout: Layout,
    time_columns: list[str] | None,
    time_zone: str | None,
    label_words: list[str] | None = None,
) -> Layout:
    """The layout with what --time, --time-zone and --label-word say."""
    meanings = {}
    for word, equals, meaning in (given.rpartition("=") for given in label_words or ()):
        if not equals or meaning not in _MEANINGS:
            raise BadParameter(
                "write WORD=fraud, WORD=honest or WORD=unknown", param_hint="--label-word"
            )
        meanings[word] = _MEANINGS[meaning]
    times = tuple(dict.fromkeys(time_columns or layout.time_columns))
    return replace(layout, time_columns=times, time_zone=time_zone, label_words=meanings)


def chunks_with_progress(path: Path, layout: Layout) -> Generator[Chunk, None, None]:
    """Arrow parses without the GIL, so from now on, chunks are read ahead of their use."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    reader, chunks = ThreadPoolExecutor(1), read_chunks(path, layout)
    count = 1 if layout.coded else _CHUNKS_AHEAD
    ahead = deque(reader.submit(next, chunks, None) for _ in range(count))

    def in_turn() -> Generator[Chunk, None, None]:
        console, is_hidden = Console(stderr=True), not sys.stderr.isatty()
        with Progress(console=console, transient=True, disable=is_hidden) as bar, reader:
            task = bar.add_task("Reading", total=1)
            while chunk := ahead.popleft().result():
                ahead.append(reader.submit(next, chunks, None))
                yield chunk
                bar.update(task, completed=chunk.progress)

    return in_turn()
