"""Compiled loops with fixed signatures, so that all compiling can be done before any request."""

import pickle
import re
import sys
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.extending import register_jitable, typeof_impl

P = ParamSpec("P")
R = TypeVar("R")

# Enough freedom to vectorise sums, without fast-math's assumption that nothing is infinite.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}

_loops: list[tuple["_Loop", bool]] = []
# One lock for all loops. Compiling a loop loads those that it calls, inside numba's own lock, so
# with a lock for each loop two threads could wait for each other.
_loading = threading.RLock()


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
        allocates: It makes arrays. Other loops switch off numba's atomic reference counts with
            `_nrt`, an option that has no public equivalent.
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
    return cast(Callable[P, R], register_jitable(error_model="numpy", _nrt=False)(function))


def specialised(function: Callable[P, R]) -> Callable[P, R]:
    """A piece that LLVM copies into each call, where constant arguments remove its branches."""
    jit = register_jitable(error_model="numpy", _nrt=False, forceinline=True)
    return cast(Callable[P, R], jit(function))


def compile_all(*, serving_only: bool) -> None:
    """Compile, or load from the cache, every loop that has been imported."""
    for loop, serving in _loops:
        if serving or not serving_only:
            loop.load(loop.signatures)
            # Locks are not fair, and a job may be waiting for a loop of its own.
            time.sleep(0.001)


class _Loop:
    """Each signature is compiled when it is first needed, which shortens a first run."""

    def __init__(self, function: Any, signatures: Sequence[Sequence[Any]], **options: Any) -> None:
        self.signatures = [tuple(signature) for signature in signatures]
        self._function, self._options = function, {"error_model": "numpy", **options}
        self._dispatcher: Any = None
        # Taken now: by the first call, an upgrade may have replaced the files.
        self._source = _fingerprint(function.__module__)

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._dispatcher(*arguments)
        except TypeError:
            given = _precisions([numba.typeof(argument) for argument in arguments])
        fitting = [wanted for wanted in self.signatures if _precisions(wanted) == given]
        self.load(fitting or self.signatures)
        return self._dispatcher(*arguments)

    def load(self, signatures: Sequence[tuple[Any, ...]]) -> None:
        """The dispatcher is replaced whole, since other threads may be calling the old one."""
        with _loading:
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

        It misses a change to a piece or a constant in another file. And it numbers one name's
        files without a lock, so two processes could store different signatures in the same file.
        """
        function, variant = self._function, zlib.crc32(repr(signature).encode(), self._source)
        function.__qualname__ = f"{function.__name__}_{variant:x}"
        with suppress(RuntimeError):  # No cache folder is writable.
            dispatcher.enable_caching()
        try:
            dispatcher.compile(signature)
        except (EOFError, pickle.UnpicklingError):
            # A power cut can leave a cache file empty or cut short.
            for path in Path(dispatcher.stats.cache_path).glob(f"*.{function.__qualname__}-*"):
                path.unlink(missing_ok=True)
            self._compile(dispatcher, signature)
        except OSError:
            # A full disk fails only the saving.
            if signature not in dispatcher.signatures:
                raise

    def numba_type(self, _: object) -> Any:
        """What numba sees when another compiled loop calls this one."""
        self.load(self.signatures[-1:])
        return numba.typeof(self._dispatcher)


typeof_impl.register(_Loop, _Loop.numba_type)


def _precisions(types: Sequence[Any]) -> list[bool]:
    """Which arguments hold float32, which is what tells one loop's signatures apart."""
    return ["float32" in str(kind) for kind in types]


@cache
def _fingerprint(module: str) -> int:
    """Of a module's source and constants, and of the compiled modules that it imports from."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    if not re.search(rb"numba|llvmlite|learn\.compiled", source):
        return 0
    imported = re.findall(rb"^from (margrave_server\S+) import", source, re.MULTILINE)
    pieces = [_fingerprint(name.decode()) for name in imported]
    constants = [value for value in vars(sys.modules[module]).values() if _is_constant(value)]
    return zlib.crc32(source + repr((pieces, constants)).encode())


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else isinstance(value, Number)
