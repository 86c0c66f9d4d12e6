"""Where a call takes a model, it takes a handle or a reference."""

from typing import Protocol, TypeAlias


class _Handle(Protocol):
    @property
    def reference(self) -> str: ...


ModelLike: TypeAlias = _Handle | str


def reference_of(model: object) -> object:
    return getattr(model, "reference", model)
