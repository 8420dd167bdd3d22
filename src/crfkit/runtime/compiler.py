"""Hands kernels to Numba, with a disk cache that survives upgrades and simultaneous cold starts."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core import cgutils, compiler, types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target

from crfkit.runtime import jit, lowering, simd_lowering  # noqa: F401

# Without reference counts, threads that share arrays do not fight over them, and compiling is quicker.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True, "no_rewrites": True}


# What was compiled apart, by the symbol under which other kernels call it: a body, and its argument types.
_symbols: dict[str, tuple[Callable[..., Any], tuple[Any, ...]]] = {}


def make_dispatcher(body: Callable[..., Any], nogil: bool, **options: bool) -> Any:
    dispatcher = numba.njit(nogil=nogil, **options, **_OPTIONS)(body)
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


@functools.cache
def _compile_apart(body: Callable[..., Any], argument_types: tuple[Any, ...]) -> tuple[Any, str]:
    """Also returns its symbol, which unlike Numba's own is the same in every process."""
    dispatcher = make_dispatcher(body, False, no_cpython_wrapper=True)
    dispatcher.compile(argument_types)
    result = dispatcher.overloads[argument_types]
    symbol = f"{body.__module__}.{body.__name__}.{_short_hash(argument_types)}"
    llvmlite.binding.add_symbol(symbol, result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
    _symbols[symbol] = body, argument_types
    return result, symbol


def _register(function: Callable[..., Any], choose_body: Callable[..., Any]) -> None:
    """Let kernels call `function`. Unlike `overload`, this compiles it once however many kernels do."""

    def compiled(argument_types: tuple[Any, ...]) -> tuple[Any, str | None]:
        body = choose_body(*argument_types)
        if function in jit.steps and argument_types[0].instance_class in jit.large_owners:
            return _compile_apart(body, argument_types)
        return _compile_inner(body, argument_types), None

    def result_type(*argument_types: Any) -> Any:
        return compiled(tuple(map(types.unliteral, argument_types)))[0].signature.return_type

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee, symbol = compiled(signature.args)
        if not symbol:
            context.add_linking_libs([callee.library])
            return context.call_internal(builder, callee.fndesc, callee.signature, arguments)
        kinds = signature.return_type, signature.args
        declared = cgutils.get_or_insert_function(builder.module, context.call_conv.get_function_type(*kinds), symbol)
        return context.call_conv.call_function(builder, declared, *kinds, arguments)[1]

    lowering.register(function, result_type, emit)


def _short_hash(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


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

    def _file(self, signature: Any, codegen: Any) -> Any:
        key = _short_hash((signature, codegen.magic_tuple()))
        base = f"{self._name}-{_source_digest()}-{numba.config.PYVERSION[1]}-{key}"
        return IndexDataCacheFile(self.cache_path, base, _source_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self._disk and (found := self._file(signature, context.codegen()).load(0)):
            callees, code = found
            for callee in callees:
                _compile_apart(*callee)
            # This skips importing all of Numba's compiler, which running code does not need.
            return self._disk._impl.rebuild(context, code)
        for listener in jit.compile_listeners:
            listener(self._name)
        lowering.register_primitives()
        while jit.unregistered:
            _register(*jit.unregistered.pop())
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._disk:
            callees = [_symbols[each.name] for each in result.library._final_module.functions if each.name in _symbols]
            with contextlib.suppress(OSError):
                self._file(signature, result.codegen).save(0, (callees, self._disk._impl.reduce(result)))
                for path in Path(self._disk.cache_path).glob(f"{self._name}-*.nb[ci]"):
                    if _source_digest() not in path.name:
                        path.unlink()
