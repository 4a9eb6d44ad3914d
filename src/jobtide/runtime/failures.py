"""How a request to a backend fails, and how that is logged without a line for every try."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import structlog

from jobtide.runtime.clock import monotonic

log = structlog.get_logger()

# Longer than any wait between two tries. A subject that has been deleted never works again.
_FORGOTTEN_S = 600


class BackendError(Exception):
    """The request failed, and may or may not have taken effect. The message is fit to show."""


class Refused(BackendError):
    """The backend said no, so nothing changed."""


class FailureLog:
    """Warns of a subject's first failure, and again only after it has worked in between."""

    __slots__ = ("_event", "_failing", "_field")

    def __init__(self, event: str, field: str) -> None:
        """`field` is the key under which the log names a subject."""
        self._event, self._field = event, field
        self._failing: dict[str, float] | None = None
        """When each last failed, oldest first. Most logs never have any."""

    @contextlib.contextmanager
    def catching(self, subject: str) -> Iterator[None]:
        """Notes how the block went. A BackendError goes no further."""
        try:
            yield
            self.worked(subject)
        except BackendError as error:
            self.failed(subject, error)

    def failed(self, subject: str, error: object) -> None:
        self._failing = failing = self._failing or {}
        if failing.pop(subject, None) is None:
            log.warning(self._event, error=str(error), **{self._field: subject})
        failing[subject] = now = monotonic()
        while failing[oldest := next(iter(failing))] < now - _FORGOTTEN_S:
            del failing[oldest]

    def worked(self, subject: str) -> None:
        if self._failing:
            self._failing.pop(subject, None)
