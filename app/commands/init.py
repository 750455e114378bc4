"""`trueward init`."""

import shlex
import tomllib
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from trueward.commands.common import options
from trueward.streams.errors import OperatorError


def init(
    file: options.EventFile,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the settings.")] = Path(
        "trueward.toml"
    ),
    force: Annotated[bool, Option("--force", help="Overwrite that file if it exists.")] = False,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Settings to start from. They are copied.")
    ] = None,
    id_column: options.IdColumn = None,
    time: Annotated[str | None, Option(metavar="COL", help="The column of `time`.")] = None,
    label_column: options.LabelColumn = None,
    amount: options.Amount = None,
    entities: options.Entities = None,
    no_entities: options.NoEntities = False,
    categorical: options.Categorical = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    time_zone: options.TimeZone = None,
    label_words: options.LabelWords = None,
    date_format: options.DateFormat = None,
) -> None:
    """Work out each field's role from a sample of events, and write a settings file."""
    from dataclasses import replace

    from trueward import settings
    from trueward.commands.common.reading import fraud_layout, with_options
    from trueward.commands.common.roles import chosen_entities, print_roles, told_by
    from trueward.replay.fraud.event_files import as_history
    from trueward.roles.choices import applied, as_toml
    from trueward.roles.inference import infer_roles, why_unchecked
    from trueward.roles.of_file import readable_twice, sample_of
    from trueward.roles.recipes import with_recipe
    from trueward.roles.spellings import file_spellings

    if out.resolve() == file.resolve():
        raise BadParameter("that would overwrite the input", param_hint="--out")
    if out.is_file() and not force:
        raise OperatorError(f"{out} exists. Pass --force to overwrite it, or --out another file.")
    given = {"id": id_column, "time": time, "label": label_column, "amount": amount, "keep": keep}
    given |= {"categorical": categorical, "ignore": ignore}
    written = {}
    if config:
        settings.load(config)  # It names whatever is wrong in the file.
        written = tomllib.loads(config.read_text("utf-8-sig"))
    told = told_by(
        written.pop("fraud", {}), entities=chosen_entities(entities, no_entities), **given
    )
    named = [*told.entities, *told.categorical, *told.keep, *([amount] if amount else ())]
    notes = []
    with readable_twice(file) as path:
        if recognised := with_recipe(path, told):
            note, told = recognised
            notes.append(note)
        layout = fraud_layout(told, ("label",), named, date_format)
        # A live event's `ID` is not its `id`, so the settings must have the file's own spelling.
        own = set() if "id" in told.model_fields_set else {"id"}
        layout = replace(layout, optional=(), text=layout.text - own)
        layout = as_history(path, with_options(layout, None, time_zone, label_words), told, None)
        sample = sample_of(path, layout)
        if not sample.size:
            raise OperatorError(f"{file}: there are no events in it")
        choices = infer_roles(sample, told)
        chosen = applied(choices, told)
        for field, how in file_spellings(path, layout, sample, chosen):
            notes.append(f"{field!r} is spelled as only a file can be. Live, send it {how}.")
    if why := why_unchecked(sample, choices):
        chosen = chosen.model_copy(update={"check_leaks": True})
        notes.append(f"Leaks were not checked, as {why}.")
        notes.append("Pass --label, with history that has frauds, to `init` or to a replay.")
    heading = [
        f"Written by `trueward init` from {sample.size:,} events of {file.name!r}.",
        "Check each role, and edit what is wrong, before the service first runs.",
    ]
    try:
        out.touch(config.stat().st_mode & 0o666 | 0o600 if config else 0o666)  # It may hold tokens.
        out.write_text(as_toml(choices, chosen, heading + notes, written), "utf-8")
    except OSError as error:
        raise OperatorError(f"{out}: cannot be written: {error.strerror}") from None
    print_roles(choices)
    if notes:
        print("", *notes, sep="\n")
    spelling = [f"--label-word={word}" for word in label_words or ()]
    spelling += [f"--date-format={date_format}"] * bool(date_format)
    spelling += [f"--time-zone={time_zone}"] * bool(time_zone)
    spelling += [f"--config={out}"] * (out != settings.DEFAULT_FILE)
    replay = shlex.join(["trueward", "replay", "fraud", str(file), "--out=scores.csv", *spelling])
    print(f"\nWrote {out}. To try it on history with labels:\n  {replay}")
