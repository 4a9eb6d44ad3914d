"""The demo's worker, run as a script: take one file, pass the time it names, and put it away."""

from __future__ import annotations

import json
import os
import sys
import time
from pathlib import Path


def _note(event: str, file: str = "") -> None:
    entry = {"event": event, "at": time.time(), "file": file, "version": sys.argv[1]}
    with Path("journal").open("a") as journal:
        journal.write(json.dumps(entry | {"job": os.environ["JOB"]}) + "\n")


def _take() -> Path | None:
    for file in sorted(Path("inbox").iterdir()):
        try:
            return file.rename(Path("working", file.name))
        except FileNotFoundError:
            continue
    return None


if __name__ == "__main__":
    _note("started")
    if taken := _take():
        _note("took", taken.name)
        time.sleep(float(taken.read_text()))
        taken.rename(Path("done", taken.name))
    _note("ended", taken.name if taken else "")
