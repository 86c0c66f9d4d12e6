"""How a model's training file was laid out. It is kept in `ModelInfo.notes`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from margrave.specs import Label


@dataclass(frozen=True)
class Origin:
    """The defaults describe a model that was not fitted from a file.

    Attributes:
        target: The target column's name.
        target_position: Its place among the columns, counted from zero.
        has_header: False if the columns went by position.
        index_base: The index of a LIBSVM file's first column.
        spellings: How the file spelt the classes that would print otherwise, such as +1.
    """

    target: str | None = None
    target_position: int | None = None
    has_header: bool = True
    index_base: int = 1
    spellings: dict[str, str] = field(default_factory=dict)

    def spelling(self, label: Label) -> str:
        return label if isinstance(label, str) else self.spellings.get(str(label), str(label))

    def column(self, name: str) -> str:
        """What the file calls a model's column. Only LIBSVM has neither a header nor a target."""
        is_index = not (self.has_header or self.target) and name.isdecimal()
        return str(int(name) + self.index_base) if is_index else name

    def to_notes(self) -> dict[str, str]:
        notes = {
            "target": self.target or "",
            "target_position": "" if self.target_position is None else str(self.target_position),
            "header": "" if self.has_header else "no",
            "index_base": "" if self.index_base else "0",
            "label_spellings": json.dumps(self.spellings) if self.spellings else "",
        }
        return {key: value for key, value in notes.items() if value}

    @classmethod
    def from_notes(cls, notes: Mapping[str, str]) -> "Origin":
        """Any caller can write notes, so one in another form counts as absent."""
        position = notes.get("target_position", "")
        spellings = {}
        with suppress(KeyError, ValueError, AttributeError):
            spellings = {k: str(v) for k, v in json.loads(notes["label_spellings"]).items()}
        return cls(
            target=notes.get("target"),
            target_position=int(position) if position.isdecimal() else None,
            has_header=notes.get("header") != "no",
            index_base=0 if notes.get("index_base") == "0" else 1,
            spellings=spellings,
        )
