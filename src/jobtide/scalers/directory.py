"""The files in a folder, for `jobtide run`."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from jobtide.triggers import Activation, Key, Problem, Reading, Settings, Target, Trigger


class DirectorySettings(Settings, frozen=True, kw_only=True):
    held_in_count = False  # A worker takes a file by moving it away.

    path: Annotated[str, Key("The folder; a relative path starts where jobtide was started.")]
    pattern: Annotated[
        str, Key("The names to count. As in a shell, * leaves out names that start with a dot.")
    ] = "*"
    file_count: Annotated[Target, Key("The files that one Job takes.")] = 1
    activation_file_count: Activation = 0

    def problems(self) -> Iterator[Problem]:
        if "/" in self.pattern:
            yield Problem("pattern", "matches names within one folder; put the folder in path")


class Directory(Trigger[DirectorySettings]):
    settings_type = DirectorySettings
    local_only = True
    min_interval_s = 0.1
    _names: frozenset[str] = frozenset()
    _taken = 0

    @property
    def endpoint(self) -> str:
        return self.settings.path

    async def read(self) -> Reading:
        names, checkpoint = await asyncio.to_thread(self._look)
        # By name, so that a file that arrives does not hide one that was taken.
        self._taken += len(self._names - names)
        self._names, count = names, len(names)
        return self.settings.reading(count, waiting=count, taken=self._taken, checkpoint=checkpoint)

    def _look(self) -> tuple[frozenset[str], str | None]:
        """The folder's own time also shows a file that came and went between two reads."""
        names, folder = self._list(), Path(self.settings.path).stat()
        # Some file systems keep whole seconds, in which a worker can start and take a file.
        is_fine = folder.st_ctime_ns % 10**9
        return names, f"{folder.st_ino} {folder.st_ctime_ns}" if is_fine else None

    def _list(self) -> frozenset[str]:
        pattern = self.settings.pattern
        with os.scandir(self.settings.path) as entries:
            return frozenset(
                entry.name
                for entry in entries
                if entry.name.startswith(".") == pattern.startswith(".")
                and fnmatchcase(entry.name, pattern)
                and entry.is_file()
            )
