"""Logs on standard error, one JSON object to a line."""

import json
import logging
from datetime import UTC, datetime

from margrave_server.rpc.call import current_call


class _JsonLines(logging.Formatter):
    """A record's `fields` become keys. JSON escapes keep a caller's text from forging a line."""

    def format(self, record: logging.LogRecord) -> str:
        call = current_call.get()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": call and call.request_id,
            **getattr(record, "fields", {}),
            "traceback": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({key: value for key, value in line.items() if value not in (None, "")})


def start_logging(level: str) -> None:
    """`level` is Margrave's own. Libraries log no more than their warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    handler.setLevel(level.upper())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("margrave_server").setLevel(level.upper())
    logging.captureWarnings(True)
