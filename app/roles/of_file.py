"""Infers the roles of a file's fields, for the commands that read one."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from trueward.agents.fraud.features import names
from trueward.agents.fraud.settings import FraudSettings
from trueward.roles.choices import SINGLE, Choice, Role
from trueward.roles.inference import infer_roles
from trueward.roles.sample import Sample, read_sample
from trueward.streams.files import FileError, Layout
from trueward.streams.files.writer import is_stream


def sample_of(file: Path, layout: Layout) -> Sample:
    """Read a sample of a file. Its label column is optional, but helps to find the header."""
    if "label" not in layout.renames:
        with suppress(FileError):
            return read_sample(file, layout)
        layout = replace(layout, required=())
    return read_sample(file, layout)


def roles_of(file: Path, layout: Layout, settings: FraudSettings, policy: object) -> list[Choice]:
    """Infer a file's roles. No field that the policy or a history feature reads is left out."""
    words = {*_texts(policy), *settings.features}
    definitions = (names.find(word, settings) for word in words)
    needed = words.union(*(definition.fields for definition in definitions if definition))
    choices = infer_roles(sample_of(file, layout), settings, needed)
    choices = [c for c in choices if settings.infer_roles or c.role is Role.LEAK]
    # A field that is called what it is may be one that an option named, and needs no setting.
    return [c for c in choices if c.role not in SINGLE or c.field != c.role]


def _texts(document: object) -> Iterator[str]:
    if isinstance(document, str):
        yield document
    elif isinstance(document, dict | list):
        for part in document.values() if isinstance(document, dict) else document:
            yield from _texts(part)


@contextmanager
def readable_twice(file: Path) -> Iterator[Path]:
    """The file itself, or a copy of a pipe that lasts as long as the block."""
    if not is_stream(file):
        yield file
        return
    with tempfile.TemporaryDirectory(prefix="trueward-") as folder:
        with file.open("rb") as source, (copy := Path(folder, file.name)).open("wb") as target:
            shutil.copyfileobj(source, target)
        yield copy
