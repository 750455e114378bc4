import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core import event

from trueward.models import compiled

SOURCES = {
    "__init__.py": "",
    "unrelated.py": "",
    "far/__init__.py": "from .deep.constants import STEP",
    "far/deep/__init__.py": "",
    "far/deep/constants.py": "STEP = 1",
    "near/__init__.py": "",
    "near/helpers.py": """
from trueward.models.compiled import helper
from shop.far import STEP
@helper
def step(x):
    return x + STEP
""",
    "near/kernels.py": """
from trueward.models.compiled import kernel
from shop.near import helpers
@kernel
def run(x):
    return helpers.step(x)
""",
}
PROGRAM = "from shop.near.kernels import run; print(run(10), len(run.stats.cache_hits))"
LATER = """
from trueward.models.compiled import kernel
@kernel
def double(x):
    return 2 * x
def warm_up():
    double(1)
"""
TWO = """
import os, time
from shop import later
from shop.near.kernels import run
from trueward.agents.second_compiler import SecondCompiler
os.cpu_count = lambda: 2
second = SecondCompiler("shop.later")
run(1)
print(second.has_started)
while second.is_running:
    time.sleep(0.05)
later.warm_up()
print(len(later.double.stats.cache_hits))
"""


@pytest.fixture
def shop(tmp_path):
    for name, source in SOURCES.items():
        (file := tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    return tmp_path / "shop"


def result_and_cache_hits(shop, **variables):
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", PROGRAM], cwd=shop.parent, env=os.environ | variables
    )
    return tuple(map(int, printed.split()))


def test_a_kernel_is_compiled_again_when_what_it_inlines_changes_and_only_then(shop, tmp_path):
    cache = tmp_path / "cache"
    assert result_and_cache_hits(shop, NUMBA_CACHE_DIR=str(cache)) == (11, 0)
    (shop / "unrelated.py").write_text("CHANGED = True")
    assert result_and_cache_hits(shop, NUMBA_CACHE_DIR=str(cache)) == (11, 1)
    (shop / "far/deep/constants.py").write_text("STEP = 2")
    assert result_and_cache_hits(shop, NUMBA_CACHE_DIR=str(cache)) == (12, 0)
    assert sorted(file.suffix for file in cache.rglob("*.nb?")) == [".nbc", ".nbi"]


def test_a_kernel_runs_where_no_folder_is_writable(shop):
    # Not even root can make a folder where a file is.
    (blocked := shop / "near/__pycache__").touch()
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert result_and_cache_hits(shop, **places) == (11, 0)
    assert not list(shop.parent.rglob("*.nb?"))


def test_a_helper_is_compiled_once_whatever_constants_it_is_given():
    @compiled.helper
    def shifted(value, bits):
        return value << bits

    @compiled.kernel
    def run(value):
        return shifted(value, 1) + shifted(value, 2)

    run._cache.disable()
    with event.install_recorder("numba:run_pass") as passes:
        assert run(1) == 6
    started = [e.data["name"] for _, e in passes.buffer if e.is_start]
    assert sum(bool(re.match(r"native_lowering.*shifted", name)) for name in started) == 1


def test_a_second_process_compiles_only_while_the_cache_is_cold(shop, tmp_path):
    (shop / "later.py").write_text(LATER)

    def printed():
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", TWO], env=variables, text=True)

    assert printed().split() == ["True", "1"]
    assert printed().split() == ["False", "1"]


def test_nothing_compiles_in_another_way():
    package = Path(sys.modules["trueward"].__file__).parent
    users = [f for f in package.rglob("*.py") if re.search(r"(from|import) numba", f.read_text())]
    assert {f.name for f in users} == {Path(compiled.__file__).name, "cpu_cache.py"}
