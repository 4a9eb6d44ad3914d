"""How a request to a backend fails, and how that is logged without a line for every try."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import structlog

log = structlog.get_logger()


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
        self._failing: tuple[str, ...] = ()

    @contextlib.contextmanager
    def catching(self, subject: str) -> Iterator[None]:
        """Notes how the block went. A BackendError goes no further."""
        try:
            yield
            self.worked(subject)
        except BackendError as error:
            self.failed(subject, error)

    def failed(self, subject: str, error: object) -> None:
        if subject not in self._failing:
            self._failing += (subject,)
            log.warning(self._event, error=str(error), **{self._field: subject})

    def worked(self, subject: str) -> None:
        if subject in self._failing:
            self._failing = tuple(other for other in self._failing if other != subject)
