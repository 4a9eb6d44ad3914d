"""A folder in which local workers run until a test lets them go."""

import contextlib
import os
from pathlib import Path

import psutil
import yaml

from tests.support.manifests import merged, scaled_job

# A shell that is sent SIGTERM notes it and carries on, so the test decides when its slot is free.
_WORKER = """
trap 'touch "signalled/$NAME"' TERM
for file in inbox/*; do mv "$file" taken 2>/dev/null && break; done
echo "$$ $1" > ".$NAME" && mv ".$NAME" "started/$NAME"
echo "working as $1"
ticks=0
until [ -s "released/$NAME" ] || [ $((ticks += 1)) -gt 1500 ]; do sleep 0.1; done
echo "leaving"
exit "$(cat "released/$NAME")"
"""


class Workshop:
    """Workers are known by the names that pods would have: the Job's, and a number."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.file = self.folder / "work.yaml"
        self.state = self.folder / "state"
        for name in ("inbox", "taken", "started", "signalled", "released"):
            (self.folder / name).mkdir()
        (self.folder / "worker.sh").write_text(_WORKER)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for supervisor in self.supervisors():
            with contextlib.suppress(psutil.NoSuchProcess):
                for process in (supervisor, *supervisor.children(recursive=True)):
                    _kill(process)
        for name in self.running():
            _kill(self.process(name))

    def scaled_job(self, version="v1", *, container=None, job=None, pod=None, **changes):
        """`container`, `job` and `pod` are merged into those parts of `jobTargetRef`."""
        worker = {
            "image": None,
            "command": ["sh", "worker.sh"],
            "args": [version],
            "workingDir": str(self.folder),
            "env": [{"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        }
        trigger = {"type": "directory", "metadata": {"path": str(self.folder / "inbox")}}
        return scaled_job(
            trigger,
            container=worker | (container or {}),
            jobTargetRef=merged({"template": {"spec": pod or {}}}, job or {}),
            **{"pollingInterval": 1} | changes,
        )

    def save(self, *manifests):
        self.file.write_text(yaml.safe_dump_all(manifests, sort_keys=False))

    def add(self, count):
        for _ in range(count):
            (self.folder / "inbox" / os.urandom(6).hex()).touch()

    def started(self):
        return self._names("started")

    def signalled(self):
        return self._names("signalled")

    def running(self):
        return [name for name in self.started() if self.process(name)]

    def versions(self):
        return sorted(self._note(name)[1] for name in self.running())

    def release(self, *names, code=0):
        for name in names:
            # A worker must not find the file while it is empty.
            (draft := self.folder / f"releasing-{name}").write_text(str(code))
            draft.replace(self.folder / "released" / name)

    def process(self, name):
        """None once it has ended."""
        try:
            process = psutil.Process(int(self._note(name)[0]))
            return process if Path(process.cwd()) == self.folder.resolve() else None
        except psutil.Error:
            return None

    def supervisors(self):
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if (process.info["cmdline"] or [""])[-1].startswith(f"{self.state}/")
        ]

    def _names(self, part):
        return sorted(path.name for path in (self.folder / part).iterdir())

    def _note(self, name):
        return (self.folder / "started" / name).read_text().split()


def _kill(process):
    if process:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
