"""`trueward replay fraud`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from trueward.commands.common import options
from trueward.commands.common.arguments import read_document
from trueward.commands.common.rule_table import print_rule_results
from trueward.streams.errors import OperatorError, Refusal

_KEY_OF_A_BACKTEST = b"backtest"  # No hash is kept, and a random key would vary the sample.


def fraud(
    file: options.EventFile,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write id,score,decision.")],
    label_delay: Annotated[
        str, Option(metavar="ROWS|DURATION", help="How late labels come, such as 5000 or 7d.")
    ] = "0",
    label_time: options.LabelTimeColumn = None,
    maturity: Annotated[
        str | None, Option(metavar="DURATION", help="At this age, no label means honest.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write a backtest report, as HTML.")
    ] = None,
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="Rules and thresholds to try, as JSON or TOML.")
    ] = None,
    stress: Annotated[
        bool, Option("--stress", help="Also find how much fraud would pass if it were retried.")
    ] = False,
    cheap: Annotated[
        list[str] | None, Option(metavar="COL", help="A field that retries change. Repeatable.")
    ] = None,
    fixed: Annotated[
        list[str] | None, Option(metavar="COL", help="A field that retries keep. Repeatable.")
    ] = None,
    retries: Annotated[
        int | None, Option(min=1, max=20, metavar="N", help="For each change, by default 5.")
    ] = None,
    entities: options.Entities = None,
    no_entities: options.NoEntities = False,
    categorical: options.Categorical = None,
    ignore: options.Ignore = None,
    amount: options.Amount = None,
    keep: options.Keep = None,
    no_infer: Annotated[
        bool, Option("--no-infer", help="Give no field a role but those that you name.")
    ] = False,
    id_column: options.IdColumn = None,
    time_columns: options.TimeColumns = None,
    time_zone: options.TimeZone = None,
    label_column: options.LabelColumn = None,
    label_words: options.LabelWords = None,
    date_format: options.DateFormat = None,
    seed_service: Annotated[
        bool, Option("--seed-service", help="Give the service this model and entity history.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Seed even if the service's model has learned labels.")
    ] = False,
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """Score each row before its label is known, and report how well that went."""
    from rich.console import Console

    from trueward import settings
    from trueward.agents.fraud.maturity.window import in_words
    from trueward.commands.common.reading import chunks_with_progress, fraud_layout, with_options
    from trueward.commands.common.roles import chosen_entities, print_roles, without_hashing
    from trueward.models.features import cells
    from trueward.models.features.rows import number_key
    from trueward.replay.fraud.backtest import Backtest, Backtests
    from trueward.replay.fraud.event_files import as_history
    from trueward.replay.fraud.replay import LabelDelay, Replay
    from trueward.replay.fraud.rows import LABEL_TIME, with_ids
    from trueward.replay.fraud.scores import score_file
    from trueward.replay.fraud.seed import seed
    from trueward.roles.of_file import readable_twice, roles_of
    from trueward.roles.recipes import with_recipe
    from trueward.roles.seeded import record_roles, with_roles, with_seeded_roles
    from trueward.service import deployment
    from trueward.streams.files import Chunk, Layout
    from trueward.streams.files.ordering import in_time_order
    from trueward.streams.files.writer import is_stream

    try:
        delay = LabelDelay.parse(label_delay)
    except ValueError as error:
        raise BadParameter(f"{error}, or a number of rows", param_hint="--label-delay") from None
    if not seed_service and (data_dir or redis or replace):
        raise BadParameter("--data-dir, --redis and --replace go with --seed-service")
    if not stress and (cheap or fixed or retries):
        raise BadParameter("--cheap, --fixed and --retries go with --stress")
    if out.resolve() == file.resolve():
        raise BadParameter("that would overwrite the input", param_hint="--out")
    if report and report.resolve() in (file.resolve(), out.resolve()):
        raise BadParameter("that would overwrite the input or the scores", param_hint="--report")
    if report and (report.is_dir() or not report.parent.is_dir()):
        raise BadParameter("must be a file in a folder that exists", param_hint="--report")
    roles = {"categorical": categorical, "ignore": ignore, "amount": amount, "keep": keep}
    given = {"entities": chosen_entities(entities, no_entities), "maturity": maturity}
    places = {"data_dir": data_dir, "redis": redis}
    inference = dict.fromkeys(("infer_roles", "check_leaks"), False if no_infer else None)
    chosen = settings.load(config, **inference, **places, **given, **roles)
    named = [*chosen.fraud.entities, *(categorical or ()), *(keep or ())]
    named += [amount] if amount else []
    rules = read_document(policy) if policy else {}

    def layout_of(path: Path) -> Layout:
        renames = {"id": id_column, "label": label_column}
        layout = fraud_layout(chosen.fraud, ("label",), named, date_format, **renames)
        layout = with_options(layout, time_columns, time_zone, label_words)
        return as_history(path, layout, chosen.fraud, label_time)

    with ExitStack() as stack:
        store = (
            stack.enter_context(deployment.attach(chosen, create=True)) if seed_service else None
        )
        path, inferred = file, []
        has_run = store and deployment.as_last_run(chosen, store).fraud is not chosen.fraud
        if store and has_run:
            chosen = with_seeded_roles(chosen, store)
        elif chosen.fraud.infer_roles or chosen.fraud.check_leaks:
            path = stack.enter_context(readable_twice(file))
            shown = sys.stderr if is_stream(out) else None
            columns = {"id": id_column, "time": (time_columns or [""])[0], "label": label_column}
            told = chosen.fraud.model_copy(update={k: v for k, v in columns.items() if v})
            if recognised := with_recipe(path, told):
                note, with_it = recognised
                if store:
                    raise OperatorError(
                        f"{note} The service needs it too: run `trueward init` on the file first."
                    )
                print(note, file=shown)
                chosen = chosen.model_copy(update={"fraud": with_it})
                id_column = time_columns = label_column = None
            inferred = roles_of(path, layout_of(path), chosen.fraud, rules)
            if store and chosen.redis and not chosen.entity_key:
                inferred = without_hashing(inferred)
            chosen = with_roles(chosen, inferred)
            print_roles(inferred, shown)
            if chosen.fraud.check_leaks and any(choice.role == "leak" for choice in inferred):
                print("Move each leak to `ignore` in your settings.", file=shown)
        layout = layout_of(path)
        delay = delay._replace(dated=LABEL_TIME in layout.dates)
        if delay.dated and delay.rows:
            raise BadParameter(
                "must be a time, since labels have times", param_hint="--label-delay"
            )
        key = deployment.entity_key(chosen, store) if store else _KEY_OF_A_BACKTEST

        def start() -> Replay:
            if stress:
                from trueward.replay.fraud.stress.cheap import CheapFields
                from trueward.replay.fraud.stress.replay import StressedReplay

                fields = CheapFields(chosen.fraud, cheap or (), fixed or ())
                replay: Replay = StressedReplay(chosen.fraud, key, delay, fields, retries or 5)
            else:
                replay = Replay(chosen.fraud, key, delay)
            try:
                replay.set_policy(rules)
            except Refusal as refusal:
                raise OperatorError(f"{policy}: {refusal}") from None
            return replay

        def run(chunks: Iterator[Chunk], was_sorted: bool) -> tuple[Replay, Backtest]:
            replay = start()
            backtests = Backtests()
            with score_file(out, was_sorted) as write:
                for scored in replay.run(with_ids(chunks), file):
                    for backtest in backtests.taking(scored):
                        backtest.add(scored)
                        if report:
                            amounts = cells.column(scored.rows, number_key(chosen.fraud.amount))
                            backtest.add_detail(scored, amounts, replay.model)
                    write(scored)
            return replay, backtests.chosen(has_maturity=bool(replay.maturity["seconds"]))

        if store and has_run:  # With nothing learned, this only finds out if it would be refused.
            seed(chosen, store, start().store, replace)
        replay, backtest = in_time_order(
            lambda: chunks_with_progress(path, layout),
            run,
            can_restart=not is_stream(path) and not is_stream(out),
        )
        Console().print(backtest.table())
        if replay.maturity["estimated"]:
            print(in_words(replay.maturity))
        if store or replay.policy.rules:
            replay.finish()
        if replay.policy.rules:
            print()
            print_rule_results(replay.rule_results())
        if replay.stress:
            replay.stress.print(replay.policy.rules)
        if report:
            from trueward.replay.fraud.report import write_report

            write_report(
                report,
                backtest,
                replay,
                chosen.fraud,
                file.name,
                "their own times" if delay.dated else label_delay,
            )
        if store:
            if inferred:
                record_roles(inferred, store)
            seed(chosen, store, replay.store, replace)
            print("Seeded. Run the service with the same roles that you named here.")
