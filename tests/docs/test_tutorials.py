"""Each tutorial, typed into a shell, prints what it shows."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docs.transcripts import agrees, commands, scripts
from tests.services import Service, environment

TUTORIALS = Path(__file__).parents[2] / "docs/tutorials"
KEY = "the tutorials' entity key"  # A random one would vary the rows that the trees sample.


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("path", sorted(TUTORIALS.glob("*.md")), ids=lambda path: path.stem)
def test_a_tutorial_prints_what_it_shows(path, tmp_path, compiled):
    page, service = path.read_text(), None
    for name, script in scripts(page).items():
        (tmp_path / name).write_text(script)
    programs = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = environment(entity_key=KEY) | {"PATH": programs, "no_proxy": "*", "COLUMNS": "120"}
    differences = []
    with ExitStack() as stack:
        for command, shown in commands(page):
            if command.startswith("trueward run"):
                service = Service(tmp_path, *command.split()[2:], entity_key=KEY)
                stack.enter_context(service).ready()
                continue
            typed = command.replace("localhost:8000", service.url) if service else command
            result = subprocess.run(
                typed, shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True
            )
            assert result.returncode == 0, result
            if not agrees(shown, result.stdout):
                differences.append(f"$ {command}\n{result.stdout}")
    assert service, "the tutorial's commands were not found"
    assert not differences, "These now print:\n" + "\n".join(differences)


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("rows   20,229\nscore 0.72", "rows 20,229\nscore  0.7179\n", True),
        ("score 0.72", "score 0.09", False),
        ("regret -4.6", "regret 4.6", False),
        ('"decline"', '"approve"', False),
        ("card-70", "card-71", False),
        ("first\n...\nlast", "first\nsecond\nthird\nlast", True),
        ("first", "first\nsecond", False),
        ("", "a surprise", False),
    ],
)
def test_only_spacing_and_small_drifts_are_forgiven(shown, printed, expected):
    assert agrees(shown, printed) is expected
