"""The quick start's commands, and the manual's links."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from tests.crowd import votes
from tests.pipeline import traffic
from tests.services import Service, trueward

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_quick_start_runs(tmp_path, compiled, fresh_processes):
    transactions, labels = map(pd.DataFrame, traffic(500))
    days = pd.date_range("2026-01-01", periods=500, freq="2h")
    transactions.merge(labels).assign(time=days).to_csv(tmp_path / "history.csv", index=False)
    pd.DataFrame(votes([0.8] * 6)[0]).to_csv(tmp_path / "reports.csv", index=False)
    blocks = re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(), re.S)
    start, *commands = map(shlex.split, "".join(blocks).splitlines())
    assert start[:2] == ["trueward", "run"]
    with Service(tmp_path, *start[2:]) as service:
        service.ready()
        for program, *arguments in commands:
            if program == "trueward":
                result = trueward(*arguments, cwd=tmp_path)
            else:
                arguments = [a.replace("localhost:8000", service.url) for a in arguments]
                command = [program, "--fail-with-body", "--noproxy", "*", *arguments]
                result = subprocess.run(command, capture_output=True, text=True)
            assert (result.returncode, bool(result.stdout)) == (0, True), result


def test_the_demo_runs_and_reports(fresh_processes):
    result = trueward("demo", "--port", 0, "--seconds", 1)
    assert (result.returncode, "The dashboard is at http://127.0.0.1:" in result.stdout) == (
        0,
        True,
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{file}#{anchor}"
