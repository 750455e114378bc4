"""The one way the models compile their inner loops."""

import ast
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from filelock import FileLock
from numba import njit, types
from numba.core import compiler, event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
    # Without Numba's runtime nothing can allocate, and no references are counted each time the
    # state is handed to a helper.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_HELPER_OPTIONS = _OPTIONS | {"nopython": True, "forceinline": True, "no_cpython_wrapper": True}
_PATIENCE_SECONDS = 60
_FIRST_DEFINITION = re.compile(rb"\n\n\n(?:@|def |class )")

before_compiling: list[Callable[[], object]] = []
"""Each is called once, when a kernel is next found missing from a cache that can be written."""


def kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile a function that Python calls, and keep the result on disk."""
    # Numba checks only a kernel's own file before it trusts its cache, and so would go on running
    # an old copy of a helper from another. The cache is filed by name, so the checksum joins that.
    checksum = _checksum(function.__module__)
    function.__qualname__ += f"_{checksum}"
    compiled: Any = njit(**_OPTIONS)(function)
    if compiled is not function:  # It is under NUMBA_DISABLE_JIT.
        # Where no folder is writable Numba refuses to cache, and each process compiles for itself.
        with suppress(RuntimeError):
            compiled.enable_caching()
            # Numba would first import all that it needs to compile, which takes half a second.
            compiled._cache.load_overload = compiled._cache._load_overload  # noqa: SLF001
            folder = Path(compiled.stats.cache_path)
            module = Path(function.__code__.co_filename).stem
            _delete_outdated(folder, module, checksum)
            lock = folder / f"{module}.{function.__name__}.lock"
            compiled.compile = partial(_compile_in_turn, compiled.compile, lock)
    return cast(Callable[_Arguments, _Result], compiled)


def long_kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A kernel that lets other threads run. A short one would then wait to get the GIL back."""
    compiled = kernel(function)
    getattr(compiled, "targetoptions", {})["nogil"] = True
    return compiled


def helper(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile a function into the kernels that call it. Its arguments go by position.

    `njit` would take twice as long. It compiles a function anew for each constant that is passed,
    and optimises it and makes machine code of it, although only the inlined copies ever run.
    """

    @cache
    def for_types(*arguments: Any) -> Any:
        flags: Any = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, _HELPER_OPTIONS)
        flags.no_compile = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        code = _Inlined(contexts[1].codegen(), function.__name__)  # type: ignore[no-untyped-call]
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, code)

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return None if keywords else for_types(*map(types.unliteral, arguments)).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = for_types(*signature.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, values)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


class _Inlined(JITCodeLibrary):
    """Code that is only linked into a kernel's, and optimised there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Announcer(event.Listener):
    def on_start(self, _: object) -> None:
        while before_compiling:
            before_compiling.pop()()

    def on_end(self, _: object) -> None:
        pass


def _compile_in_turn(compile_or_load: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """While another process compiles the same kernel, wait, and then load what it has made."""
    with global_compiler_lock, ExitStack() as stack:
        with suppress(OSError):  # It may be frozen, or another user's.
            stack.enter_context(FileLock(lock, timeout=_PATIENCE_SECONDS))
        stack.enter_context(event.install_listener("numba:compile", _Announcer()))
        return compile_or_load(signature)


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
    # To parse only the top of each file saves every process a tenth of a second. Ruff's E402
    # keeps the imports there.
    for statement in ast.parse(_FIRST_DEFINITION.split(source, 1)[0]).body:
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
