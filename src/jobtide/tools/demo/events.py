"""What the demo's workers say they did, which checks the result without relying on the operator."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from jobtide.scaledjob.planner.canary import MOST_FAILURES


class Event(msgspec.Struct, frozen=True):
    kind: Literal["started", "took", "failed", "ended"]
    at: float
    """On the monotonic clock, which all processes share."""
    job: str
    version: str
    file: str = ""

    @property
    def is_done(self) -> bool:
        return self.kind == "ended" and bool(self.file)


def read_events(path: Path) -> list[Event]:
    whole_lines = path.read_bytes().rpartition(b"\n")[0]
    return msgspec.json.Decoder(Event).decode_lines(whole_lines)


class Summary:
    """Of a run that is over. `right` are the files whose results have been checked."""

    def __init__(
        self, events: Sequence[Event], right: Collection[str], *, files: int, maximum: int
    ) -> None:
        started = [event for event in events if event.kind == "started"]
        ended = [event for event in events if event.kind in ("ended", "failed")]
        done = [event for event in events if event.is_done]
        kept = Counter(event.file for event in events if event.kind == "took")
        kept.subtract(event.file for event in events if event.kind == "failed")
        steps = sorted([(event.at, 1) for event in started] + [(event.at, -1) for event in ended])
        self.done_once = sum(kept[event.file] == 1 and event.file in right for event in done)
        self.failed = sum(event.kind == "failed" for event in events)
        self.by_version = Counter(event.version for event in done)
        """The files that each version finished."""
        self.killed = len(started) - len(ended)
        """Workers that started and never reached their end."""
        self.peak = max(itertools.accumulate((step for _, step in steps), initial=0))
        self.is_correct = (
            self.done_once == files
            and self.failed <= MOST_FAILURES
            and not self.killed
            and self.peak <= maximum
        )
