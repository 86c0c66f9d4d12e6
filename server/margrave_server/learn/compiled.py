"""Compiled loops with fixed signatures, so that all compiling can be done before any request."""

import re
import sys
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.registry import cpu_target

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

    Another compiled loop may call it with the last of the signatures.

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
            loop.load(loop.signatures)


class _Loop:
    """Each signature is compiled when it is first needed, which shortens a first run."""

    def __init__(self, function: Any, signatures: Sequence[Sequence[Any]], **options: Any) -> None:
        self.signatures = [tuple(signature) for signature in signatures]
        self._function, self._options = function, {"error_model": "numpy", **options}
        self._dispatcher: Any = None
        self._loading = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._dispatcher(*arguments)
        except TypeError:
            given = [numba.typeof(argument) for argument in arguments]
        converts = cpu_target.typing_context.can_convert
        fitting = [wanted for wanted in self.signatures if all(map(converts, given, wanted))]
        self.load(fitting or self.signatures)
        return self._dispatcher(*arguments)

    def load(self, signatures: Sequence[tuple[Any, ...]]) -> None:
        """The dispatcher is replaced whole, since other threads may be calling the old one."""
        with self._loading:
            loaded = self._dispatcher.signatures if self._dispatcher else []
            if not (missing := [one for one in signatures if one not in loaded]):
                return
            dispatcher = numba.njit(nogil=True, **self._options)(self._function)
            for signature in loaded + missing:
                self._compile(dispatcher, signature)
            dispatcher.disable_compile()
            self._dispatcher = dispatcher

    def _compile(self, dispatcher: Any, signature: tuple[Any, ...]) -> None:
        """Numba's cache goes by name, so the name has what numba would get wrong.

        It misses a change to a piece in another file. And it numbers one name's files without a
        lock, so two processes could store different signatures in the same file.
        """
        function, variant = self._function, self.signatures.index(signature)
        source = _fingerprint(function.__module__)
        function.__qualname__ = f"{function.__name__}_{source:x}_{variant}"
        with suppress(RuntimeError):  # No cache folder is writable.
            dispatcher.enable_caching()
        try:
            dispatcher.compile(signature)
        except OSError:
            # A full disk fails only the saving.
            if signature not in dispatcher.signatures:
                raise

    @property
    def _numba_type_(self) -> Any:
        """What numba sees when another compiled loop calls this one."""
        self.load(self.signatures[-1:])
        return numba.typeof(self._dispatcher)


@cache
def _fingerprint(module: str) -> int:
    """Of a module's source, and of the modules with compiled pieces that it imports from."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    if not re.search(rb"numba|llvmlite|learn\.compiled", source):
        return 0
    imported = re.findall(rb"^from (margrave_server\S+) import", source, re.MULTILINE)
    return zlib.crc32(source + repr([_fingerprint(name.decode()) for name in imported]).encode())
