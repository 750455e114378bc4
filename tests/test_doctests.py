"""Runs every example in the source's docstrings."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import trueward

PACKAGE = Path(trueward.__file__).parent
MODULES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if b">>> " in file.read_bytes()
]


def test_each_folder_is_searched():
    assert {"trueward.estimators.fraud", "trueward.models.mechanisms.rules"} <= set(MODULES)


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_print_what_they_show(name):
    failed, tried = doctest.testmod(import_module(name))
    assert tried and not failed
