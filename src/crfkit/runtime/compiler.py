"""Hands kernels to Numba, with a disk cache that survives upgrades and simultaneous cold starts."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target

from crfkit.runtime import jit, lowering, simd_lowering  # noqa: F401

# Without reference counts, threads that share arrays do not fight over them, and compiling is quicker.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True, "no_rewrites": True}


def make_dispatcher(body: Callable[..., Any], nogil: bool) -> Any:
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(body)
    dispatcher._cache = _KernelCache(body)
    return dispatcher


class _InnerLibrary(JITCodeLibrary):
    """IR that is only ever linked into a caller. Optimising it at every level would double compile times."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _compile_inner(body: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    flags = cpu_target.options.parse_as_flags(
        compiler.Flags(), {**_OPTIONS, "nopython": True, "no_cpython_wrapper": True}
    )
    flags.no_compile, flags.forceinline = True, body in jit.always_inlined
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _InnerLibrary(target.codegen(), body.__name__)
    return compiler.compile_extra(typing, target, body, argument_types, None, flags, {}, library)


def _register(function: Callable[..., Any], choose_body: Callable[..., Any]) -> None:
    """Let kernels call `function`. Unlike `overload`, this compiles it once however many kernels do."""

    def compiled(argument_types: tuple[Any, ...]) -> Any:
        return _compile_inner(choose_body(*argument_types), argument_types)

    def result_type(*argument_types: Any) -> Any:
        return compiled(tuple(map(types.unliteral, argument_types))).signature.return_type

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = compiled(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, callee.signature, arguments)

    lowering.register(function, result_type, emit)


@functools.cache
def _source_digest() -> str:
    """Numba watches only a kernel's own file, and would miss a change to a kernel that it calls."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if path.parent.name == "runtime" or b"runtime.jit" in source:
            digest.update(source)
    return digest.hexdigest()[:12]


class _KernelCache:
    """Numba's cache with a file per signature: its shared index is rewritten without a lock."""

    def __init__(self, body: Callable[..., Any]) -> None:
        self._name = f"{body.__module__}.{body.__name__}"
        self._disk = None
        if os.environ.get("CRFKIT_CACHE") != "0":
            # Numba raises when it finds no writable folder. Compiling afresh is then the safe choice.
            with contextlib.suppress(RuntimeError):
                self._disk = FunctionCache(body)

    @property
    def cache_path(self) -> str | None:
        return self._disk and self._disk.cache_path

    def _select(self, disk: Any, signature: Any, codegen: Any) -> Any:
        key = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()[:16]
        base = f"{self._name}-{_source_digest()}-{numba.config.PYVERSION[1]}-{key}"
        disk._cache_file = IndexDataCacheFile(disk.cache_path, base, _source_digest())
        return disk

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self._disk:
            # The inner method skips importing all of Numba's compiler, which running code does not need.
            found = self._select(self._disk, signature, context.codegen())._load_overload(signature, context)
            if found is not None:
                return found
        for listener in jit.compile_listeners:
            listener(self._name)
        lowering.register_primitives()
        while jit.unregistered:
            _register(*jit.unregistered.pop())
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._disk:
            with contextlib.suppress(OSError):
                self._select(self._disk, signature, result.codegen).save_overload(signature, result)
                for path in Path(self._disk.cache_path).glob(f"{self._name}-*.nb[ci]"):
                    if _source_digest() not in path.name:
                        path.unlink()
