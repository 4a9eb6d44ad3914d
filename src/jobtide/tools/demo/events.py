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


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    files: int
    done_once: int
    by_version: dict[str, int]
    """The files that each version finished."""
    killed: int
    """Workers that started and never reached their end."""
    peak: int
    maximum: int
    outlasted: int
    """Workers that finished after one of a later version had started."""

    @property
    def is_correct(self) -> bool:
        return self.done_once == self.files and not self.killed and self.peak <= self.maximum


def read_events(path: Path) -> list[Event]:
    whole_lines = path.read_bytes().rpartition(b"\n")[0]
    return msgspec.json.Decoder(Event).decode_lines(whole_lines)


def summarize(events: Sequence[Event], *, files: int, maximum: int) -> Summary:
    """For a run that is over."""
    started = [event for event in events if event.kind == "started"]
    ended = [event for event in events if event.kind == "ended"]
    done = [event for event in ended if event.file]
    takes = Counter(event.file for event in events if event.kind == "took")
    steps = sorted([(event.at, 1) for event in started] + [(event.at, -1) for event in ended])
    return Summary(
        files=files,
        done_once=sum(takes[event.file] == 1 for event in done),
        by_version=Counter(event.version for event in done),
        killed=len(started) - len(ended),
        peak=max(itertools.accumulate((step for _, step in steps), initial=0)),
        maximum=maximum,
        outlasted=sum(any(s.version > e.version and s.at < e.at for s in started) for e in ended),
    )
