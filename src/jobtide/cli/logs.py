"""Logs on standard error: one line each, as text or JSON."""

from __future__ import annotations

import json as json_module
import logging
import sys
import traceback
from typing import Any

import structlog
from structlog.typing import EventDict

from jobtide.cli.output import safe
from jobtide.cli.streams import Streams

_FIRST = ("timestamp", "level", "event")


def configure(level: str = "info", *, json: bool = False) -> Streams:
    """From here on, no write to standard output or error waits."""
    streams = Streams()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            _describe_exception,
            structlog.processors.JSONRenderer(default=str) if json else _as_text,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    # A client library's log can quote a connection string. Its errors reach status instead.
    logging.basicConfig(handlers=[logging.NullHandler()], force=True)
    logging.getLogger("asyncio").handlers = [_FromAsyncio(logging.ERROR)]
    return streams


class _FromAsyncio(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        structlog.get_logger().error(record.getMessage().partition("\n")[0], exc_info=error)


def _describe_exception(_logger: Any, _method: str, entry: EventDict) -> EventDict:
    """Its type and where it was raised. Its text is left out, since that may hold a secret."""
    given = entry.pop("exc_info", None)
    if error := sys.exception() if given is True else given:
        frames = traceback.extract_tb(error.__traceback__, limit=-20)
        entry["exception"] = type(error).__name__
        entry["stack"] = " > ".join(f"{frame.filename}:{frame.lineno}" for frame in frames)
    return entry


def _as_text(_logger: Any, _method: str, entry: EventDict) -> str:
    fields = (f"{key}={_quoted(value)}" for key, value in entry.items() if key not in _FIRST)
    head = f"{entry['timestamp'][:23]}Z {entry['level'].upper():<7} {entry['event']}"
    return safe(" ".join((head, *fields)))


def _quoted(value: object) -> str:
    text = str(value)
    plain = text and not any(c in text for c in ' "=')
    return text if plain else json_module.dumps(text, ensure_ascii=False)
