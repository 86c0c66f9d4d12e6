"""News from a long call."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """What is being done, and the share of it that is finished if that is known."""

    stage: str
    fraction: float | None = None
