"""What the demo's workers say they did: a witness that is independent of the engine."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec


class Entry(msgspec.Struct, frozen=True):
    event: Literal["started", "took", "ended"]
    at: float
    job: str
    version: str
    file: str = ""


class Tally(msgspec.Struct, frozen=True, kw_only=True):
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
    def is_right(self) -> bool:
        return self.done_once == self.files and not self.killed and self.peak <= self.maximum


def read_journal(path: Path) -> list[Entry]:
    whole_lines = path.read_bytes().rpartition(b"\n")[0]
    return msgspec.json.Decoder(Entry).decode_lines(whole_lines)


def tally(entries: Sequence[Entry], *, files: int, maximum: int) -> Tally:
    """For a run that is over."""
    started = [entry for entry in entries if entry.event == "started"]
    ended = [entry for entry in entries if entry.event == "ended"]
    done = [entry for entry in ended if entry.file]
    takes = Counter(entry.file for entry in entries if entry.event == "took")
    steps = sorted([(entry.at, 1) for entry in started] + [(entry.at, -1) for entry in ended])
    return Tally(
        files=files,
        done_once=sum(takes[entry.file] == 1 for entry in done),
        by_version=Counter(entry.version for entry in done),
        killed=len(started) - len(ended),
        peak=max(itertools.accumulate((step for _, step in steps), initial=0)),
        maximum=maximum,
        outlasted=sum(any(s.version > e.version and s.at < e.at for s in started) for e in ended),
    )
