"""The kinds of task that a project can have. Each module here registers one; see `base.Kind`."""

from importlib import import_module
from pkgutil import iter_modules

from trueward.agents.crowd.kinds.base import KINDS, Kind, answer_fields, kind_named, register

__all__ = ["KINDS", "Kind", "answer_fields", "kind_named", "register"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
