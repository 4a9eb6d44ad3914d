"""What the demo's workers say they did, which checks the result without relying on the operator."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec


class Event(msgspec.Struct, frozen=True):
    kind: Literal["started", "took", "ended"]
    at: float
    """On the monotonic clock, which all processes share."""
    job: str
    version: str
    file: str = ""


def read_events(path: Path) -> list[Event]:
    whole_lines = path.read_bytes().rpartition(b"\n")[0]
    return msgspec.json.Decoder(Event).decode_lines(whole_lines)


class Summary:
    """Of a run that is over."""

    def __init__(self, events: Sequence[Event], *, files: int, maximum: int) -> None:
        started = [event for event in events if event.kind == "started"]
        ended = [event for event in events if event.kind == "ended"]
        done = [event for event in ended if event.file]
        times_taken = Counter(event.file for event in events if event.kind == "took")
        steps = sorted([(event.at, 1) for event in started] + [(event.at, -1) for event in ended])
        self.done_once = sum(times_taken[event.file] == 1 for event in done)
        self.by_version = Counter(event.version for event in done)
        """The files that each version finished."""
        self.killed = len(started) - len(ended)
        """Workers that started and never reached their end."""
        self.peak = max(itertools.accumulate((step for _, step in steps), initial=0))
        self.outlasted = sum(
            any(s.version > e.version and s.at < e.at for s in started) for e in ended
        )
        """Workers that finished after one of a later version had started."""
        self.is_correct = self.done_once == files and not self.killed and self.peak <= maximum
