"""`trueward backup`, `restore`, `reshard` and `accept-gap`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from trueward.commands.common import options
from trueward.streams.errors import OperatorError

commands = Typer()

# A private series would publish its steps again with fresh noise, which nobody has paid for.
_NEVER_RESTORED = ("series",)
BackupFile = Annotated[Path, Argument(metavar="FILE", help="The backup.")]


@commands.command()
def backup(
    file: BackupFile,
    replace: Annotated[bool, Option("--replace", help="Overwrite the file.")] = False,
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """Copy the deployment's data to a file. The service may be running."""
    from trueward import settings
    from trueward.service import deployment
    from trueward.streams.redis.backup import back_up

    if file.exists() and not replace:
        raise OperatorError(f"{file} exists. Pass --replace to overwrite it.")
    chosen = settings.load(config, data_dir=data_dir, redis=redis)
    with _explained(file), deployment.attach(chosen) as store:
        back_up(store, file)
        print(f"Wrote {file}, {file.stat().st_size:,} bytes.")
        if deployment.ENTITY_KEY_CHECK in store.metadata():
            print("The entity key is not in it. Keep a copy of that somewhere else.")


@commands.command()
def restore(
    file: BackupFile,
    replace: Annotated[bool, Option("--replace", help="Discard the data that is there.")] = False,
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    config: options.Config = None,
) -> None:
    """Load a backup into a deployment that is stopped."""
    from trueward import settings
    from trueward.agents.access import directory
    from trueward.agents.audit.calls import recording_command
    from trueward.service import deployment
    from trueward.streams.redis import backup
    from trueward.streams.runtime import progress

    chosen = settings.load(config, data_dir=data_dir, redis=redis)
    with _explained(file):
        summary = backup.verify(file)
        with deployment.attach(chosen, create=True) as store:
            store.require_stopped()
            if store.tables() and not replace:
                raise OperatorError(f"{chosen.name!r} has data. Pass --replace to discard it.")
            with recording_command(store, "restore", file=file.name, taken=summary.taken):
                backup.restore(store, file, summary, _NEVER_RESTORED)
                # Some of the backup's sessions may have been ended since.
                directory.change(store, lambda stored: stored.sessions.clear())
    print(f"Restored {chosen.name!r} to {summary.taken}.")
    if deployment.ENTITY_KEY_CHECK in summary.metadata:
        print("It needs the entity key that it had then.")
    if progress.KAFKA_KEY in summary.metadata:
        print("Workers will refuse to start until you run `trueward accept-gap`.")


@commands.command()
def reshard(
    shards: Annotated[int | None, Option(min=1, max=256, help="The new number of shards.")] = None,
    hash_tags: Annotated[int | None, Option(min=1, max=256, help="That of hash tags.")] = None,
    data_dir: options.DataDir = None,
    redis: options.Redis = None,
    kafka: options.Kafka = None,
    config: options.Config = None,
) -> None:
    """Change the shards or hash tags of a deployment that is stopped. If cut off, run it again."""
    from trueward import settings
    from trueward.agents.audit.calls import recording_command
    from trueward.service import deployment, resharding
    from trueward.streams.redis.store import StoreError

    chosen = settings.load(config, data_dir=data_dir, redis=redis, kafka=kafka)
    # The settings may already say what is wanted, or still say what there was.
    chosen.model_fields_set.difference_update(["shards", "hash_tags"])
    try:
        with deployment.attach(chosen) as store, recording_command(store, "reshard") as call:
            call.before = {"shards": store.shard_count, "hash_tags": len(store.tags)}
            resharding.reshard(chosen, store, shards, hash_tags)
            call.after = {"shards": store.shard_count, "hash_tags": len(store.tags)}
    except StoreError as error:
        raise OperatorError(f"Redis failed: {error}. Nothing is lost; run this again.") from None
    print(
        f"{chosen.name!r} now has shards = {store.shard_count} and hash_tags = {len(store.tags)}."
    )


@commands.command()
def accept_gap(redis: options.Redis = None, config: options.Config = None) -> None:
    """Let stopped workers carry on after Redis or Kafka has lost data."""
    from trueward import settings
    from trueward.agents.audit.calls import recording_command
    from trueward.agents.privacy.admin import stop_every_series
    from trueward.service import deployment
    from trueward.streams.runtime import progress
    from trueward.streams.runtime.migration import migrate

    chosen = settings.load(config, redis=redis)
    if not chosen.redis:
        raise OperatorError("Name the workers' Redis with --redis.")
    with deployment.attach(chosen, create=True) as store, recording_command(store, "accept-gap"):
        migrate(store)
        progress.accept_gap(store, stop_every_series)
    print("Workers will resume from the offsets in Redis, or from the oldest that Kafka holds.")
    print("Any private series has been stopped.")


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    from trueward.streams.redis.store import StoreError

    try:
        yield
    except StoreError as error:
        raise OperatorError(f"Redis failed part of the way through: {error}") from None
    except OSError as error:
        raise OperatorError(f"{file}: {error.strerror}.") from None
