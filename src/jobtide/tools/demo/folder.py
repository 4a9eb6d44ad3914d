"""The demo's folder: the files to work on, the results, and the manifest."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from pathlib import Path

from jobtide.tools.demo import worker
from jobtide.tools.demo.events import Event, read_events

MAXIMUM = 4
# Uneven, so that Jobs end one at a time and the versions mix.
_WORK_S = (0.9, 1.5, 1.1, 1.7, 1.3, 1.0, 1.4)


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._given: dict[str, bytes] = {}
        self.manifest, self.state = path / "demo.json", path / "state"
        for name in ("inbox", "working", "done", "state"):
            (path / name).mkdir()
        (path / "events").touch()

    def add_files(self, count: int) -> None:
        for number in range(len(self._given), len(self._given) + count):
            draft = self._path / f"file-{number + 1:02}"
            size = round(_WORK_S[number % len(_WORK_S)] * worker.BYTES_PER_S)
            self._given[draft.name] = data = os.urandom(size)
            draft.write_bytes(data)
            draft.rename(self._path / "inbox" / draft.name)

    def has_waiting_files(self) -> bool:
        return any((self._path / "inbox").iterdir())

    def events(self) -> list[Event]:
        return read_events(self._path / "events")

    def right_results(self) -> set[str]:
        """The files whose checksums come out the same when they are worked out again."""
        results = {file.name: file.read_text().split() for file in (self._path / "done").iterdir()}
        return {
            name
            for name, words in results.items()
            if words and words[1:] == [hashlib.new(words[0], self._given[name]).hexdigest()]
        }

    def deploy(self, version: str, algorithm: str) -> None:
        job_name = {"fieldRef": {"fieldPath": "metadata.labels['job-name']"}}
        container = {
            "name": "worker",
            "command": [sys.executable, "-I", "-S", worker.__file__],
            "args": [version, algorithm],
            "workingDir": str(self._path),
            "env": [{"name": "JOB", "valueFrom": job_name}],
        }
        spec = {
            "maxReplicaCount": MAXIMUM,
            "pollingInterval": 1,
            "rollout": {"strategy": "canary"},
            "jobTargetRef": {"backoffLimit": 0, "template": {"spec": {"containers": [container]}}},
            "triggers": [{"type": "directory", "metadata": {"path": str(self._path / "inbox")}}],
        }
        header = {"apiVersion": "jobtide.sh/v1alpha1", "kind": "ScaledJob"}
        self.manifest.write_text(json.dumps(header | {"metadata": {"name": "demo"}, "spec": spec}))
