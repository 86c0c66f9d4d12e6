"""A column of categories, as indicators."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from margrave_server.features.rules import Rules, category_key
from margrave_server.features.table import TextColumn
from margrave_server.learn.arrays import Floats, Indices, require_array

MOST_CATEGORIES = 100
GAP, UNSEEN = -1, -2


@dataclass(frozen=True, eq=False)
class Categories:
    """One indicator for each of `keys`, and one more that the rare categories share, if any.

    Attributes:
        rare: Checksums of the rare categories, which tell them from ones never seen.
    """

    column: int
    keys: tuple[str, ...]
    rare: Indices

    def __post_init__(self) -> None:
        require_array("the rare categories", self.rare, np.int64, None)

    @classmethod
    def of(cls, position: int, totals: Mapping[str, float]) -> "Categories":
        """From each category's weight. Of equal ones, the first in the alphabet goes first."""
        ranked = sorted(sorted(totals), key=totals.__getitem__, reverse=True)
        rare = np.array(sorted(map(_checksum, ranked[MOST_CATEGORIES:])), np.int64)
        return cls(position, tuple(sorted(ranked[:MOST_CATEGORIES])), rare)

    @property
    def width(self) -> int:
        return len(self.keys) + bool(len(self.rare))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def _rare(self) -> frozenset[int]:
        return frozenset(self.rare.tolist())

    def places(self, column: TextColumn, rules: Rules) -> Indices:
        """(n,) each cell's indicator, or GAP or UNSEEN."""
        by_value: dict[float | None, int] = {}

        def place(key: str) -> int:
            if key in self._places:
                return self._places[key]
            if key in rules.gaps:
                return GAP
            if _checksum(key) in self._rare:
                return len(self.keys)
            # A reader may have made 1234 of "01234", or True of "yes".
            if not by_value:
                by_value.update({rules.value(own): at for own, at in self._places.items()})
                by_value[None] = UNSEEN
            return by_value.get(rules.value(key), UNSEEN)

        return np.array([*(place(category_key(text)) for text in column.texts), GAP])[column.codes]


def weigh_categories(
    column: TextColumn, weights: Floats, gaps: Collection[str]
) -> tuple[dict[str, float], int]:
    """Each category's weight, if it has any, and the number of gaps in rows with weight."""
    totals: dict[str, float] = defaultdict(float)
    keys = ["", *map(category_key, column.texts)]
    for key, weight in zip(keys, np.bincount(column.codes + 1, weights).tolist(), strict=False):
        if weight and key not in gaps:
            totals[key] += weight
    is_gap = np.array([key in gaps for key in keys])
    return totals, int(np.count_nonzero(weights[is_gap[column.codes + 1]]))


def _checksum(key: str) -> int:
    return zlib.crc32(key.encode())
