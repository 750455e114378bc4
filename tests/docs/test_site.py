"""The manual as a site."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_site_builds_and_loads_nothing_from_other_hosts(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    build = [Path(sys.executable).with_name("zensical"), "build", "--strict"]
    subprocess.run(build, cwd=tmp_path, check=True)
    for page in (ROOT / "docs").rglob("*.md"):
        built = tmp_path / "build/site" / page.relative_to(ROOT / "docs").with_suffix(".html")
        loaded = re.findall(r'<(?:script|link|img)\b[^>]*?(?:src|href)="(.*?)"', built.read_text())
        assert loaded and not [address for address in loaded if "//" in address]


def test_every_page_is_in_the_menu():
    listed = re.findall(r"\S+\.md", (ROOT / "mkdocs.yml").read_text())
    pages = (str(page.relative_to(ROOT / "docs")) for page in (ROOT / "docs").rglob("*.md"))
    assert sorted(listed) == sorted(pages)
