"""The options that say what a table's columns and cells mean. The server applies them."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, TypeAlias, TypedDict

from margrave.errors import InvalidInput
from margrave.inputs.grid import Grid
from margrave.v1 import table_pb2 as pb
from margrave.wire.records import build

ColumnKey: TypeAlias = str | int
ColumnKeys: TypeAlias = Iterable[ColumnKey] | ColumnKey | None
MissingValues: TypeAlias = Iterable[str | float] | str | float | None


@dataclass(frozen=True)
class RawTable:
    """Stands for X in any call, if its cells are not written as the model's training table was.

    Attributes:
        missing_values: Values that mean a missing one here, beside those that the model knows.
        decimal: The decimal mark of numbers that come as text: "point" or "comma".
    """

    X: Any
    _: KW_ONLY
    missing_values: MissingValues = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing_values", _as_texts(self.missing_values))


class LabelOptions(TypedDict, total=False):
    """How the labels of one upload are read.

    Attributes:
        drop_unlabelled: Skip the rows whose label is missing, which are otherwise refused.
        untyped_labels: The labels are text from a file that has no types. If all are whole
            numbers, so are the classes.
    """

    drop_unlabelled: bool
    untyped_labels: bool


class ColumnOptions(LabelOptions, total=False):
    """How a training table is read. A column is given by its name or its position.

    Attributes:
        ignore: Columns to leave out.
        categorical: Columns to read as categories.
        numeric: Columns to read as numbers.
        text: Columns to read as free text.
        missing_values: Further values that mean a missing one, such as -999.
        decimal: The decimal mark of numbers that come as text: "point" or "comma".
        date_order: The order in dates such as 01/02/03: "dmy", "mdy" or "ymd".
        label_case: Whether "Yes" and "yes" are two classes ("keep") or one ("ignore").
        categorical_labels: The labels are classes, even if they look like a measurement.
        groups: The column whose equal values mark rows that are held out together.
        order_by: The column of numbers or dates by which folds go forward in time.
    """

    ignore: ColumnKeys
    categorical: ColumnKeys
    numeric: ColumnKeys
    text: ColumnKeys
    missing_values: MissingValues
    decimal: str | None
    date_order: str | None
    label_case: str | None
    categorical_labels: bool
    groups: ColumnKey | None
    order_by: ColumnKey | None


def check_options(options: Mapping[str, Any], allowed: type[LabelOptions]) -> None:
    if unknown := options.keys() - allowed.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")


def roles_of(options: Mapping[str, Any], grid: Grid) -> pb.ColumnRoles:
    check_options(options, ColumnOptions)
    values: dict[str, Any] = {}
    for option, value in options.items():
        if value is None or option in LabelOptions.__optional_keys__:
            continue
        if option in ("ignore", "categorical", "numeric", "text"):
            value = [grid.server_name(key, option) for key in _as_list(value)]
        elif option in ("groups", "order_by"):
            if not isinstance(value, str | Integral):
                raise InvalidInput(f"{option} names one column of X; add these values to X as one")
            value = grid.server_name(value, option)
        elif option == "missing_values":
            value = _as_texts(value)
        values[option] = value
    return build(pb.ColumnRoles, **values)


def notation_of(table: RawTable) -> bytes:
    """The fields of a Table message that say how its cells are written."""
    message = build(pb.Table, missing_values=table.missing_values, decimal=table.decimal)
    return message.SerializeToString()


def _as_texts(values: MissingValues) -> tuple[str, ...]:
    return () if values is None else tuple(map(str, _as_list(values)))


def _as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
