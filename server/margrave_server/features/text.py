"""A column of free text, as a bag of words weighted by their rarity and their relevance."""

import re
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave.errors import LimitExceeded
from margrave.results.model import Feature
from margrave.spelling import fold
from margrave_server.features.categories import commonest
from margrave_server.features.encoder import Cells, ColumnEncoder, Training
from margrave_server.features.faults import column_name
from margrave_server.features.output import Output
from margrave_server.features.reshape import as_text
from margrave_server.features.rules import Rules
from margrave_server.features.table import TextColumn
from margrave_server.learn.arrays import Floats, Indices, require_array
from margrave_server.learn.work import checkpoint

# Symbols, emoji, and the characters of scripts that have no spaces are each a word.
_STANDS_ALONE = re.compile("[\xa1-\xbf\u2010-\u2bff\u3001-\u9fff\U0001f000-\U0001faff]")
_LIST_SEPARATOR = re.compile(r"[|;,](?=[^\W\d])")
# No UTF-8 has this byte, so it can end each text in a block that is split all at once.
_END = b"\xff"
_LOWER_CASE_WORDS = bytes.maketrans(
    (string.ascii_uppercase + string.punctuation).encode(),
    (string.ascii_lowercase + " " * len(string.punctuation)).encode(),
)
# A longer number is a phone or order number, of which only the length recurs.
_LONGEST_NUMBER = 4
# This bounds the temporary lists and arrays, and the wait for a cancel.
_BLOCK_TEXTS = 1 << 14
# The chance that any word of a text that is noise counts as related to the classes.
_WORD_LEVEL = 0.05
# Fewer related words may be the prefixes of a key.
_LEAST_TELLING = 3
# Text that is noise blurs every distance. One that is dropped wrongly costs more, so it takes this
# many rows and a lenient test.
_LEAST_JUDGED_ROWS, _TEXT_LEVEL = 200, 0.1
# A text travels once however many rows have it, so a small request could ask for any memory. Memory
# budgets count this many words for each row; only distinct texts may bring many more.
WORDS_PER_ROW = 64
_FREE_WORDS, _MOST_REPEATS = 1 << 24, 8


@dataclass(frozen=True, eq=False)
class Text(ColumnEncoder):
    """Each of `words` that a cell has gets its weight, and the cell is as long as a one-hot."""

    words: tuple[str, ...] = ()
    weights: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        require_array("the words' weights", self.weights, np.float64, len(self.words))
        if not (self.weights >= 1).all():
            raise ValueError("the words' weights are out of range")

    @property
    def width(self) -> int:
        return len(self.words)

    def describe(self, names: tuple[str, ...] | None) -> Iterator[tuple[int, Feature]]:
        name, reason = (
            column_name(names, self.column),
            "" if self.words else "unrelated to the labels",
        )
        yield self.column, Feature(name, "text", self.words, reason=reason)

    def fit(self, training: Training) -> Self:
        column = as_text(training.cells.column(self.column))
        bags, rows = column.parsed(Bags), training.counts.sum()
        words = _WordStatistics(column, training)
        is_noise = rows >= _LEAST_JUDGED_ROWS and words.are_noise()
        kept = commonest(bags.words, words.frequencies, rows)
        if is_noise and self.column not in training.measured:
            kept = []
        kept.sort(key=bags.words.__getitem__)
        training.occupied += words.frequencies[kept].sum() / rows
        idf = 1 + np.log((1 + rows) / (1 + words.frequencies[kept]))
        return replace(
            self,
            words=tuple(bags.words[at] for at in kept),
            weights=idf * np.sqrt(np.maximum(words.evidence[kept], 1)),
        )

    def transform(self, cells: Cells, out: Output) -> None:
        column = as_text(cells.column(self.column))
        bags, missing = column.parsed(Bags), are_missing(column, cells.rules)[column.codes]
        out.missing += cells.count_missing(self.column, missing)
        places = np.array([self._places.get(word, -1) for word in bags.words], np.int64)
        sizes = np.append(np.diff(bags.starts), 0)
        allowed = _FREE_WORDS + WORDS_PER_ROW * len(missing) + _MOST_REPEATS * len(bags.entries)
        if (words_in_all := int(sizes[column.codes].sum())) > allowed:
            raise LimitExceeded(
                f"a few long texts are repeated into {words_in_all:,} words; send fewer rows at a "
                "time, or give repeated rows once with a weight",
                code="repeated_text",
                column=column_name(cells.table.names, cells.position(self.column)),
            )
        for start in range(0, len(missing), _BLOCK_TEXTS):
            rows = slice(start, min(start + _BLOCK_TEXTS, len(missing)))
            codes = column.codes[rows]
            lengths = np.where(missing[rows], 0, sizes[codes])
            firsts = (bags.starts[codes] - lengths.cumsum() + lengths).repeat(lengths)
            words = places[bags.entries[firsts + np.arange(len(firsts))]]
            owners = np.arange(len(codes)).repeat(lengths)
            owners, words = _distinct_pairs(owners[words >= 0], words[words >= 0])
            values = self.weights[words]
            values *= out.step / np.sqrt(np.bincount(owners, values**2))[owners]
            out.put_entries(rows, np.bincount(owners, minlength=len(codes)), words, values)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}


def has_telling_words(column: TextColumn, training: Training) -> bool:
    """Whether several words are related to the classes."""
    return bool((_WordStatistics(column, training).evidence > 1).sum() >= _LEAST_TELLING)


class _WordStatistics:
    """Of each word in the column's `Bags`.

    Attributes:
        frequencies: The rows that have it.
        evidence: Its G statistic against the classes, over the most that chance gives any word.
    """

    def __init__(self, column: TextColumn, training: Training) -> None:
        bags = column.parsed(Bags)
        missing = are_missing(column, training.cells.rules)[column.codes]
        by_text = training.contingency(np.where(missing, -1, column.codes))
        by_text.resize(len(column.texts), by_text.shape[1])
        ones, shape = np.ones(len(bags.entries), np.bool_), (len(column.texts), len(bags.words))
        table = (by_text.T @ csr_array((ones, bags.entries, bags.starts), shape)).tocoo()
        self.frequencies: Floats = table.sum(axis=0)
        by_class = np.bincount(training.labels, training.counts)
        expected = self.frequencies[table.col] * by_class[table.row] / by_class.sum()
        repeated, freedom = self.frequencies > 1, max(len(by_class) - 1, 1)
        chance = scipy.special.chdtri(freedom, _WORD_LEVEL / max(repeated.sum(), 1))
        terms = 2 * table.data * np.log(table.data / expected)
        self.evidence = np.bincount(table.col, terms, len(bags.words)) / chance
        pearson = table.data**2 / expected - table.data
        self._pearson, self._freedom = pearson[repeated[table.col]].sum(), freedom * repeated.sum()

    def are_noise(self) -> bool:
        """Whether they are unrelated to the classes, both singly and all together."""
        together = scipy.special.chdtrc(self._freedom, max(self._pearson, 0)) < _TEXT_LEVEL
        return not (together or (self.evidence > 1).any())


class Bags:
    """The distinct words of each text: `entries[starts[i] : starts[i + 1]]`, places in `words`."""

    def __init__(self, texts: Sequence[str]) -> None:
        places: dict[bytes, int] = defaultdict(count().__next__)
        tokens = _Tokens(places)
        entries, lengths = [np.empty(0, np.int32)], [np.zeros(1, np.int64)]
        for start in range(0, len(texts), _BLOCK_TEXTS):
            checkpoint()
            block = texts[start : start + _BLOCK_TEXTS]
            split = (
                (b" " + _END + b" ").join(map(_spaced, block)).translate(_LOWER_CASE_WORDS).split()
            )
            words = np.fromiter(map(tokens.__getitem__, split), np.int64, len(split))
            owners, words = _distinct_pairs((words < 0).cumsum()[words >= 0], words[words >= 0])
            entries.append(words.astype(np.int32))
            lengths.append(np.bincount(owners, minlength=len(block)))
        self.words = [word.decode() for word in places]
        self.entries, self.starts = np.concatenate(entries), np.concatenate(lengths).cumsum()


class _Tokens(dict[bytes, int]):
    """The place of the word that each token counts as, or -1 for the end of a text."""

    def __init__(self, places: dict[bytes, int]) -> None:
        super().__init__({_END: -1})
        self._places = places

    def __missing__(self, token: bytes) -> int:
        is_long_number = len(token) > _LONGEST_NUMBER and token.isdigit()
        place = self[token] = self._places[b"0" * len(token) if is_long_number else token]
        return place


def word_count(text: str) -> int:
    """Counted by spaces and the separators of lists, so that a code with dashes is one word."""
    return len(_spaced(_LIST_SEPARATOR.sub(" ", text)).split())


def _spaced(text: str) -> bytes:
    return (text if text.isascii() else _STANDS_ALONE.sub(r" \g<0> ", fold(text))).encode()


def _distinct_pairs(owners: Indices, words: Indices) -> tuple[Indices, Indices]:
    pairs = np.sort(owners << 32 | words)
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return pairs >> 32, pairs & 0xFFFFFFFF


def are_missing(column: TextColumn, rules: Rules) -> NDArray[np.bool_]:
    """For each text, and last for a null."""
    missing = np.append(np.zeros(len(column.texts), np.bool_), True)
    # Folding is slow, and a text that is longer than every spelling cannot be one.
    longest = max(map(len, rules.missing_texts), default=0)
    for at in np.flatnonzero(column.parsed(_lengths) <= longest).tolist():
        missing[at] = fold(column.texts[at]) in rules.missing_texts
    return missing


def _lengths(texts: Sequence[str]) -> Indices:
    return np.fromiter(map(len, map(str.strip, texts)), np.int64, len(texts))
