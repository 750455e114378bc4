"""The one way the models compile their inner loops."""

import ast
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from numba import njit

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
    # Without Numba's runtime nothing can allocate, and no references are counted each time the
    # state is handed to a helper.
    "_nrt": False,
}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile a function that Python calls, and keep the result on disk."""
    return _cached(function, _OPTIONS)


def allocating_kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A kernel that may make arrays."""
    return _cached(function, {})


def helper(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile a function into its callers. Python must not call it: it has no entry point."""
    return cast(Callable[_Arguments, _Result], njit(**_HELPER_OPTIONS)(function))


def _cached(
    function: Callable[_Arguments, _Result], options: dict[str, Any]
) -> Callable[_Arguments, _Result]:
    # Numba checks only a kernel's own file before it trusts its cache, and so would go on running
    # an old copy of a helper from another. The cache is filed by name, so the checksum joins that.
    checksum = _checksum(function.__module__)
    function.__qualname__ += f"_{checksum}"
    compiled: Any = njit(**options)(function)
    if compiled is not function:  # It is under NUMBA_DISABLE_JIT.
        # Where no folder is writable Numba refuses to cache, and each process compiles for itself.
        with suppress(RuntimeError):
            compiled.enable_caching()
            module = Path(function.__code__.co_filename).stem
            _delete_outdated(Path(compiled.stats.cache_path), module, checksum)
    return cast(Callable[_Arguments, _Result], compiled)


@cache
def _delete_outdated(folder: Path, module: str, checksum: str) -> None:
    for file in folder.glob(f"{module}.*.nb[ic]"):
        if checksum not in file.name:
            with suppress(OSError):  # Another process may have been first, or may own it.
                file.unlink()


@cache
def _checksum(module: str) -> str:
    """Of a module's source, and of all that it imports from its package, directly or not."""
    sources, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in sources and (file := _file_of(name)):
            sources[name], imported = _read(name, file)
            waiting += [each for each in imported if each.split(".")[0] == module.split(".")[0]]
    return sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]


@cache
def _read(module: str, file: Path) -> tuple[bytes, list[str]]:
    """A module's digest, and the modules that its global names come from."""
    source, imported = file.read_bytes(), []
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    for statement in ast.parse(source).body:
        for node in () if isinstance(statement, ast.FunctionDef) else ast.walk(statement):
            if isinstance(node, ast.Import):
                imported += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                inner = (f"{origin}.{alias.name}" for alias in node.names)
                imported += [name if _file_of(name) else origin for name in inner]
    return sha256(source).digest(), imported


def _file_of(module: str) -> Path | None:
    """Found without importing it, since a kernel is made while its package is half imported."""
    if loaded := getattr(sys.modules.get(module), "__file__", None):
        return Path(loaded)
    package, _, name = module.rpartition(".")
    if package and (parent := _file_of(package)) and parent.stem == "__init__":
        files = parent.with_name(name) / "__init__.py", parent.with_name(f"{name}.py")
        return next(filter(Path.is_file, files), None)
    return None
