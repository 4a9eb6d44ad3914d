"""The objects in a set of files, kept up to date as the files are saved."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from jobtide.api.groups import GROUPS
from jobtide.manifests.files import Document, Finding, ReadError, SourceFile, read_sources, walk

Check = Callable[[Sequence[SourceFile]], Sequence[Finding]]
"""Finds the faults in files, and shows them to the user."""

_POLL_S = 0.25
# The first part of a file can be a valid manifest with another template. A shorter wait would
# take more slow saves for finished ones; a longer one delays each rollout.
_SETTLE_S = 1


class Manifests:
    def __init__(self, paths: Sequence[str], check: Check) -> None:
        self._check = check
        # A pipe can be read only once.
        self._watched = [p for p in paths if p != "-" and (Path(p).is_file() or Path(p).is_dir())]
        self._piped = read_sources(p for p in paths if p not in self._watched)
        self._objects: dict[tuple[str, str, str, str], Document] = {}
        self._seen: object = None
        self.has_errors = False

    @property
    def documents(self) -> list[Document]:
        return list(self._objects.values())

    @property
    def scaled_jobs(self) -> list[Document]:
        return [d for d in self.documents if d.kind == "ScaledJob" and d.group in GROUPS]

    def read(self) -> None:
        """An object with an error keeps its last good version. Raises ReadError."""
        self._seen = self._fingerprint()
        sources = [*self._piped, *read_sources(self._watched)]
        if self._objects and self._fingerprint() != self._seen:
            raise ReadError("a file changed while it was being read")
        errors = {(f.file, f.object) for f in self._check(sources) if f.severity == "error"}
        self.has_errors = bool(errors)
        # Whatever is missing from a file that does not parse may only seem to be.
        if broken := sorted(file for file, name in errors if not name):
            raise ReadError(f"{broken[0]} is not a valid manifest")
        objects = {}
        for document in (document for source in sources for document in source.documents):
            # A ScaledJob that changes its API group is still the same one.
            group = "" if document.kind == "ScaledJob" else document.group
            key = (group, document.kind, document.namespace or "default", document.name)
            if (document.file, str(document)) not in errors:
                objects[key] = document
            elif key in self._objects:
                objects[key] = self._objects[key]
        self._objects = objects

    async def saved(self) -> None:
        """Wait until the files differ from those last read, and have been left alone a while."""
        last, since = self._seen, time.monotonic()
        while last == self._seen or time.monotonic() < since + _SETTLE_S:
            await asyncio.sleep(_POLL_S)
            if last != (last := await asyncio.to_thread(self._fingerprint)):
                since = time.monotonic()

    def _fingerprint(self) -> object:
        try:
            paths = map(Path, self._watched)
            files = [file for path in paths for file in (walk(path) if path.is_dir() else [path])]
            stats = [(file, file.stat()) for file in files]
        except OSError as error:
            return str(error)
        return [(file, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in stats]
