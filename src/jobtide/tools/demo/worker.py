"""The demo's worker, run as a script: take one file and write its checksum."""

from __future__ import annotations

import hashlib
import json
import os
import sys
import time
from pathlib import Path

# Slow enough to be watched.
BYTES_PER_S = 10_000


def _record(kind: str, file: str = "") -> None:
    event = {"kind": kind, "at": time.monotonic(), "file": file, "version": sys.argv[1]}
    with Path("events").open("a") as log:
        log.write(json.dumps(event | {"job": os.environ["JOB"]}) + "\n")


def _take() -> Path | None:
    for file in sorted(Path("inbox").iterdir()):
        try:
            return file.rename(Path("working", file.name))
        except FileNotFoundError:
            continue
    return None


def _work(file: Path, algorithm: str) -> None:
    data = file.read_bytes()
    time.sleep(len(data) / BYTES_PER_S)
    Path("done", file.name).write_text(f"{algorithm} {hashlib.new(algorithm, data).hexdigest()}")
    file.unlink()


if __name__ == "__main__":
    _record("started")
    if taken := _take():
        _record("took", taken.name)
        try:
            _work(taken, sys.argv[2])
        except Exception:
            # As a queue redelivers a message that was not acknowledged.
            taken.rename(Path("inbox", taken.name))
            _record("failed", taken.name)
            raise
    _record("ended", taken.name if taken else "")
