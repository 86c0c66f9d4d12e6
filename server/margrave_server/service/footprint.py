"""The memory that an object holds, measured by walking all that it refers to."""

import gc
import sys
from enum import Enum
from functools import cache, cached_property
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType

import numpy as np

# What the whole process shares, and through which the walk would reach everything else.
_SHARED = (type, ModuleType, FunctionType, BuiltinFunctionType, Enum)


class Footprint:
    """The `bytes` under `root` when this was made."""

    def __init__(self, root: object) -> None:
        self.bytes = self._keys = 0
        self._dicts: list[dict[object, object]] = []
        seen, pending = set(), [root]
        while pending:
            if id(item := pending.pop()) in seen or isinstance(item, _SHARED):
                continue
            seen.add(id(item))
            # An array's size includes its cells only if it owns them.
            self.bytes += sys.getsizeof(item)
            if isinstance(item, np.ndarray):
                pending.append(owner := item.base)
                if not isinstance(owner, NoneType | np.ndarray | memoryview):
                    # The owner of an array that a compiled loop made does not report its cells.
                    self.bytes += max(item.nbytes - sys.getsizeof(owner), 0)
            elif isinstance(item, dict):
                self._dicts.append(item)
                # Another thread may be adding to it.
                snapshot = item.copy()
                self._keys += len(snapshot)
                pending += [*snapshot, *snapshot.values()]
            elif _caches_properties(type(item)):  # type: ignore[arg-type]
                pending.append(vars(item))
            else:
                pending += gc.get_referents(item)

    def is_outdated(self) -> bool:
        """Whether a cached property, or anything else kept in a dict, has been added since."""
        return sum(map(len, self._dicts)) != self._keys


@cache
def _caches_properties(kind: type) -> bool:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return any(isinstance(member, cached_property) for member in members)
