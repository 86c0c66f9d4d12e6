"""Compiled loops with fixed signatures, so that all compiling can be done before any request."""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")

# Enough freedom to vectorise sums, without fast-math's assumption that nothing is infinite.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}

_loaders: list[tuple[Callable[[], object], bool]] = []


def reads(dtype: Any, dimensions: int = 1) -> Any:
    """A C-ordered array argument that may be read-only."""
    return numba.types.Array(dtype, dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    """A C-ordered array argument that the loop changes."""
    return numba.types.Array(dtype, dimensions, "C")


def compiled(
    *signatures: Sequence[Any], serving: bool = False, exact: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile a loop that Python calls, on first use, for these argument types and no others.

    The loop releases the GIL. It counts no references to arrays, so it cannot allocate one.
    `serving` marks one that predictions need, and `exact` keeps the arithmetic in the order written.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @cache
        def load() -> Callable[P, R]:
            jit = numba.njit(
                [tuple(signature) for signature in signatures],
                cache=True,
                nogil=True,
                _nrt=False,
                error_model="numpy",
                fastmath=False if exact else _FAST_MATH,
            )
            return cast(Callable[P, R], jit(function))

        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            return load()(*args, **kwargs)

        _loaders.append((load, serving))
        return call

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
    for load, serving in _loaders:
        if serving or not serving_only:
            load()
