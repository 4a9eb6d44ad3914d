"""Ctrl-C and SIGTERM, counted until the process ends. An event loop's handlers end with it."""

from __future__ import annotations

import math
import os
import signal
import time
from collections.abc import Callable

INTERRUPTED = 130
LAST_SIGNAL = 3
_NUMBERS = (signal.SIGINT, signal.SIGTERM)
# Wrappers such as `timeout` deliver one signal twice, which must not end work.
_DUPLICATE_S = 0.05
# From the last signal to the exit, whatever is stuck. It leaves time to warn of unread output.
_DEADLINE_S = 4


class Signals:
    def __init__(self) -> None:
        self.received = 0
        self.handled = 0
        """How many the command answered with an orderly stop. One more cuts the exit short."""
        self._last_at = -math.inf

    @property
    def unhandled(self) -> bool:
        return self.received > self.handled

    def listen(self, notify: Callable[[], object] = lambda: None) -> None:
        """`notify` runs in a signal handler, so it must take no lock."""

        def receive(*_: object) -> None:
            if (now := time.monotonic()) < self._last_at + _DUPLICATE_S:
                return
            self.received, self._last_at = self.received + 1, now
            if self.received == LAST_SIGNAL:
                signal.signal(signal.SIGALRM, lambda *_: os._exit(INTERRUPTED))
                signal.alarm(_DEADLINE_S)
            notify()

        for number in _NUMBERS:
            signal.signal(number, receive)


def ignore_signals() -> None:
    """Python drops its handlers as it shuts down, and a signal would then set the exit status."""
    for number in _NUMBERS:
        signal.signal(number, signal.SIG_IGN)
