"""Compiled loops with fixed signatures, so that all compiling can be done before any request."""

from collections.abc import Callable, Sequence
from functools import cached_property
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


class _Loop:
    """Compiled when Python first calls it, or when a compiled loop that calls it is compiled."""

    def __init__(self, function: Callable[..., Any], signatures: Any, exact: bool) -> None:
        self._function, self._signatures, self._exact = function, signatures, exact

    @cached_property
    def dispatcher(self) -> Any:
        jit = numba.njit(
            [tuple(signature) for signature in self._signatures],
            cache=True,
            nogil=True,
            error_model="numpy",
            fastmath=False if self._exact else _FAST_MATH,
            _nrt=False,
        )
        return jit(self._function)

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self.dispatcher)

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


def compiled(
    *signatures: Sequence[Any], serving: bool = False, exact: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile a loop on first use, for these argument types and no others.

    The loop releases the GIL. It counts no references to arrays, so it cannot allocate one.
    `serving` marks one that predictions need, and `exact` keeps the arithmetic in the order written.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        loop = _Loop(function, signatures, exact)
        _loops.append((loop, serving))
        return cast(Callable[P, R], loop)

    return decorate


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A piece of a compiled loop. The loop's cache does not notice an edit in another file."""
    return cast(Callable[P, R], numba.njit(inline="always", error_model="numpy")(function))


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """A larger piece, compiled once for all its callers."""
    return cast(
        Callable[P, R],
        numba.njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True)(function),
    )


def compile_all(*, serving_only: bool) -> None:
    """Compile, or load from the cache, every loop that has been imported."""
    for loop, serving in _loops:
        if serving or not serving_only:
            _ = loop.dispatcher
