"""Compiled loops with fixed signatures, so that all compiling can be done before any request."""

import re
import sys
import zlib
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")

# Enough freedom to vectorise sums, without fast-math's assumption that nothing is infinite.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}

_loops: list[tuple["_Loop", bool]] = []


def reads(dtype: Any, dimensions: int = 1) -> Any:
    """A C-ordered array argument that may be read-only."""
    return numba.types.Array(dtype, dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    """A C-ordered array argument that the loop changes."""
    return numba.types.Array(dtype, dimensions, "C")


def compiled(
    *signatures: Sequence[Any], serving: bool = False, exact: bool = False, allocates: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile a loop on first use, for these argument types and no others. It releases the GIL.

    Args:
        serving: Predictions need it.
        exact: Keep the arithmetic in the order written.
        allocates: It makes arrays, and so must spend time on counting references to them.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        loop = _Loop(function, signatures, fastmath=False if exact else _FAST_MATH, _nrt=allocates)
        _loops.append((loop, serving))
        return cast(Callable[P, R], loop)

    return decorate


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A small piece of a compiled loop."""
    return cast(Callable[P, R], numba.njit(inline="always", error_model="numpy")(function))


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """A larger piece, compiled once for all its callers."""
    jit = numba.njit(error_model="numpy", no_cpython_wrapper=True, _nrt=False)
    return cast(Callable[P, R], jit(function))


def compile_all(*, serving_only: bool) -> None:
    """Compile, or load from the cache, every loop that has been imported."""
    for loop, serving in _loops:
        if serving or not serving_only:
            _ = loop.dispatcher


class _Loop:
    """Compiled when Python first calls it, or when a loop that calls it is compiled."""

    def __init__(self, function: Any, signatures: Sequence[Sequence[Any]], **options: Any) -> None:
        self._function, self._options = function, options
        self._signatures = [tuple(signature) for signature in signatures]

    @cached_property
    def dispatcher(self) -> Any:
        # Numba's cache goes by the name, and by itself misses a change to a piece in another file.
        function = self._function
        function.__qualname__ = f"{function.__name__}_{_fingerprint(function.__module__):x}"
        options = {"nogil": True, "error_model": "numpy", **self._options}
        try:
            jit = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # No cache folder is writable.
            jit = numba.njit(**options)(function)
        for signature in self._signatures:
            jit.compile(signature)
        jit.disable_compile()
        return jit

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self.dispatcher)

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


@cache
def _fingerprint(module: str) -> int:
    """Of a module's source, and of the modules with compiled pieces that it imports from."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    if not re.search(rb"numba|llvmlite|learn\.compiled", source):
        return 0
    imported = re.findall(rb"^from (margrave_server\S+) import", source, re.MULTILINE)
    return zlib.crc32(source + repr([_fingerprint(name.decode()) for name in imported]).encode())
