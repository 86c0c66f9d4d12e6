"""What a model remembers of its training file, in `ModelInfo.notes`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from margrave.specs import Label


@dataclass(frozen=True)
class FileNotes:
    """The defaults describe a model that was not fitted from a file.

    Attributes:
        target: The target column's name.
        target_position: Its place among the columns, counted from zero.
        has_header: False if the columns went by position.
        index_base: The index of a LIBSVM file's first column.
        gaps: Further spellings of a gap.
        spellings: How the file spelt the classes that would print otherwise, such as +1.
    """

    target: str | None = None
    target_position: int | None = None
    has_header: bool = True
    index_base: int = 1
    gaps: tuple[str, ...] = ()
    spellings: dict[str, str] = field(default_factory=dict)

    def spelling(self, label: Label) -> str:
        return self.spellings.get(str(label), str(label))

    def to_notes(self) -> dict[str, str]:
        notes = {
            "target": self.target or "",
            "target_position": "" if self.target_position is None else str(self.target_position),
            "header": "" if self.has_header else "no",
            "index_base": "" if self.index_base else "0",
            "gaps": json.dumps(self.gaps) if self.gaps else "",
            "label_spellings": json.dumps(self.spellings) if self.spellings else "",
        }
        return {key: value for key, value in notes.items() if value}

    @classmethod
    def from_notes(cls, notes: Mapping[str, str]) -> "FileNotes":
        """Any caller can write notes, so one in another form counts as absent."""
        position = notes.get("target_position", "")
        gaps, spellings = _json(notes, "gaps"), _json(notes, "label_spellings")
        return cls(
            target=notes.get("target"),
            target_position=int(position) if position.isdecimal() else None,
            has_header=notes.get("header") != "no",
            index_base=0 if notes.get("index_base") == "0" else 1,
            gaps=tuple(map(str, gaps)) if isinstance(gaps, list) else (),
            spellings={k: str(v) for k, v in spellings.items()}
            if isinstance(spellings, dict)
            else {},
        )


def _json(notes: Mapping[str, str], key: str) -> object:
    try:
        return json.loads(notes[key])
    except (KeyError, ValueError):
        return None
