"""The demo's worker, run as a script: take one file, pass the time it names, and put it away."""

from __future__ import annotations

import json
import os
import sys
import time
from pathlib import Path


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


if __name__ == "__main__":
    _record("started")
    if taken := _take():
        _record("took", taken.name)
        time.sleep(float(taken.read_text()))
        taken.rename(Path("done", taken.name))
    _record("ended", taken.name if taken else "")
