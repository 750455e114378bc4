"""The commands in the manual's code blocks exist, with the options shown."""

import re
from pathlib import Path

import typer

from trueward.cli import program

DOCS = Path(__file__).parents[2] / "docs"


def unknown_parts(words):
    command = typer.main.get_command(program)
    while subcommands := getattr(command, "commands", None):
        name, *words = words
        if not (command := subcommands.get(name)):
            return [name]
    known = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
    return [word for word in words if word.startswith("--") and word not in known]


def test_commands_and_their_options_exist():
    pages = [page for page in DOCS.rglob("*.md") if page.name != "commands.md"]
    blocks = [b for page in pages for b in re.findall(r"```.*?```", page.read_text(), re.S)]
    lines = re.findall(r"^trueward ([^#\n]*)", "\n".join(blocks), re.M)
    assert lines
    assert {line: unknown for line in lines if (unknown := unknown_parts(line.split()))} == {}
