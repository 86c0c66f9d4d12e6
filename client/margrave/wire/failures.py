"""Errors as gRPC statuses, and back."""

from collections.abc import Iterable

from grpc import StatusCode

from margrave import errors
from margrave.v1 import error_pb2 as pb

_DETAIL_KEY = "margrave-error-bin"
_REASON_KEY = "margrave-reason"
# gRPC replaces a status whose metadata passes 8 KB, and sends each byte of non-ASCII text as three.
_MOST_MESSAGE_BYTES = 1200
_MOST_ROWS = 300
_MOST_COLUMN_CHARACTERS = 200

# The first error with a status code stands for that code when no reason comes with it.
_STATUSES: dict[type[errors.MargraveError], tuple[StatusCode, pb.Reason.ValueType]] = {
    errors.MargraveError: (StatusCode.INTERNAL, pb.REASON_UNSPECIFIED),
    errors.InvalidInput: (StatusCode.INVALID_ARGUMENT, pb.REASON_INVALID_INPUT),
    errors.Malformed: (StatusCode.INVALID_ARGUMENT, pb.REASON_MALFORMED),
    errors.WrongColumns: (StatusCode.INVALID_ARGUMENT, pb.REASON_WRONG_COLUMNS),
    errors.NotFinite: (StatusCode.INVALID_ARGUMENT, pb.REASON_NOT_FINITE),
    errors.OneClass: (StatusCode.INVALID_ARGUMENT, pb.REASON_ONE_CLASS),
    errors.NotSeparable: (StatusCode.FAILED_PRECONDITION, pb.REASON_NOT_SEPARABLE),
    errors.NotConverged: (StatusCode.FAILED_PRECONDITION, pb.REASON_NOT_CONVERGED),
    errors.InUse: (StatusCode.FAILED_PRECONDITION, pb.REASON_IN_USE),
    errors.NotFound: (StatusCode.NOT_FOUND, pb.REASON_NOT_FOUND),
    errors.LimitExceeded: (StatusCode.RESOURCE_EXHAUSTED, pb.REASON_LIMIT_EXCEEDED),
    errors.StoreFull: (StatusCode.RESOURCE_EXHAUSTED, pb.REASON_STORE_FULL),
    errors.Unauthenticated: (StatusCode.UNAUTHENTICATED, pb.REASON_UNAUTHENTICATED),
    errors.PermissionDenied: (StatusCode.PERMISSION_DENIED, pb.REASON_PERMISSION_DENIED),
    errors.Unavailable: (StatusCode.UNAVAILABLE, pb.REASON_UNAVAILABLE),
    errors.DeadlineExceeded: (StatusCode.DEADLINE_EXCEEDED, pb.REASON_DEADLINE_EXCEEDED),
    errors.DamagedModel: (StatusCode.DATA_LOSS, pb.REASON_DAMAGED_MODEL),
    errors.Cancelled: (StatusCode.CANCELLED, pb.REASON_CANCELLED),
}
_BY_REASON = {reason: kind for kind, (_, reason) in _STATUSES.items()}
_BY_CODE = {code: kind for kind, (code, _) in reversed(_STATUSES.items())}

Trailers = tuple[tuple[str, str | bytes], ...]


def to_status(error: errors.MargraveError) -> tuple[StatusCode, str, Trailers]:
    code, reason = _STATUSES[type(error)]
    column = error.column and error.column[:_MOST_COLUMN_CHARACTERS]
    detail = pb.ErrorDetail(reason=reason, rows=error.rows[:_MOST_ROWS], column=column)
    message = str(error).encode(errors="replace")[:_MOST_MESSAGE_BYTES].decode(errors="ignore")
    trailers = (_REASON_KEY, pb.Reason.Name(reason)), (_DETAIL_KEY, detail.SerializeToString())
    return code, message, trailers


def is_from_server(trailers: Iterable[tuple[str, str | bytes]]) -> bool:
    """Whether Margrave gave this status, and not gRPC or a proxy on the way."""
    return _DETAIL_KEY in dict(trailers)


def from_status(
    code: StatusCode, message: str, trailers: Iterable[tuple[str, str | bytes]]
) -> errors.MargraveError:
    packed = dict(trailers).get(_DETAIL_KEY)
    if not isinstance(packed, bytes):
        return _BY_CODE.get(code, errors.MargraveError)(message)
    detail = pb.ErrorDetail.FromString(packed)
    kind = _BY_REASON.get(detail.reason) or _BY_CODE.get(code, errors.MargraveError)
    return kind(
        message, rows=detail.rows, column=detail.column if detail.HasField("column") else None
    )
