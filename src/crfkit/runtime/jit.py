"""The one JIT decorator. Numba is imported only when a kernel is first run compiled.

Kernels allocate nothing and check no bounds: their callers own the memory and validate the indexes.
The disk cache is keyed on every source file that imports this module, so a constant or a tuple class
that a kernel uses must live in such a file.
"""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
Array = np.ndarray[Any, np.dtype[Any]]

_compiled = ContextVar("compiled", default=os.environ.get("CRFKIT_JIT") != "0")

# Told the name of each kernel that is about to be compiled, so that a front end can say why it waits.
compile_listeners: list[Callable[[str], None]] = []

# Kernels that Numba has yet to hear of: what callers call, and the body for given argument types.
unregistered: list[tuple[Callable[..., Any], Callable[..., Any]]] = []
_kernels: dict[Callable[..., Any], tuple[Callable[..., Any], bool]] = {}
always_inlined: set[Callable[..., Any]] = set()
large_owners: set[type] = set()
steps: set[Callable[..., Any]] = set()
_step_bodies: dict[tuple[Callable[..., Any], type], Callable[..., Any]] = {}


def is_compiled() -> bool:
    return _compiled.get()


def never_compile() -> None:
    """Like CRFKIT_JIT=0, for the rest of the process."""
    global _compiled
    _compiled = ContextVar("compiled", default=False)


@contextmanager
def interpreted() -> Iterator[None]:
    """Run kernels as plain Python and NumPy: slow, but with bounds checks and without Numba."""
    token = _compiled.set(False)
    try:
        yield
    finally:
        _compiled.reset(token)


def kernel(body: Callable[P, R], *, nogil: bool = True) -> Callable[P, R]:
    """Compile `body` on first use. It can be called, by position, from Python and from other kernels."""

    @functools.wraps(body)
    def call(*arguments: Any) -> Any:
        if _compiled.get():
            return _dispatcher(call)(*arguments)
        with np.errstate(all="ignore"):
            return body(*arguments)  # type: ignore[call-arg]

    unregistered.append((call, lambda *types: body))
    _kernels[call] = body, nogil
    return call  # type: ignore[return-value]


def inlined(body: Callable[P, R]) -> Callable[P, R]:
    """A kernel for inner loops. A real call would copy every array of the tuples that it is given."""
    always_inlined.add(body)
    return kernel(body)


@functools.cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    from crfkit.runtime.compiler import make_dispatcher

    return make_dispatcher(*_kernels[function])


def pinned(function: Callable[..., R], *arguments: Any) -> Callable[..., R]:
    """A kernel compiled for the types of these arguments, and never to be given others.

    It skips working out the types on every call, which takes microseconds when there are many arrays.
    """
    dispatcher = _dispatcher(function)
    return dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments)))


def step(declaration: Callable[P, R]) -> Callable[P, R]:
    """Declare a kernel with one body per NamedTuple class of its first argument; see `implements`.

    The body is chosen at compile time. Passing it as an argument would defeat Numba's disk cache.
    """

    @functools.wraps(declaration)
    def call(owner: Any, *arguments: Any) -> Any:
        return _step_bodies[call, type(owner)](owner, *arguments)

    unregistered.append((call, lambda owner, *types: _step_bodies[call, owner.instance_class]))
    steps.add(call)
    return call  # type: ignore[return-value]


def compiled_apart(owner: type[R]) -> type[R]:
    """This class's steps are compiled and cached on their own, and not again for each kernel that calls them.

    A call then costs some 50 ns more.
    """
    large_owners.add(owner)
    return owner


def is_implemented(declared: Callable[..., Any], owner: type) -> bool:
    return (declared, owner) in _step_bodies


def implements(declared: Callable[..., Any], owner: type) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make the decorated function the body of the step `declared` for tuples of class `owner`."""

    def register(body: Callable[P, R]) -> Callable[P, R]:
        _step_bodies[declared, owner] = body
        return body

    return register
