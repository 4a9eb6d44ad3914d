"""Read the ScaledJobs and the Jobs in a state folder, and change nothing there."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from jobtide.scaledjob.local.job_folder import JobFolder
from jobtide.scaledjob.local.state import Identity, folder_stem, scaled_job_folders


class Place(NamedTuple):
    root: Path
    """The state folder."""
    flag: str
    """How a command names it."""
    project: Path | None = None
    """Only the ScaledJobs whose file is in this folder, or whose runner was started in it."""
    note: str = ""
    """What to tell a user who may have meant another place."""


class Stored(NamedTuple):
    path: Path
    identity: Identity
    name: str
    """Its folder's name, if another project has a ScaledJob of the same name."""


def stored_in(
    place: Place, namespace: str, name: str = "", groups: Collection[str] = ()
) -> list[Stored]:
    """What is left empty, here or in a folder's identity, matches anything. Raises StateError."""
    folders = {
        path: known
        for path, known in scaled_job_folders(place.root).items()
        if place.project in (None, Path(known.file).parent, Path(known.started_in))
    }
    uses = Counter((identity.namespace, identity.name) for identity in folders.values())
    return [
        Stored(path, known, known.name if uses[known.namespace, known.name] == 1 else path.name)
        for path, known in folders.items()
        if (not namespace or known.namespace in ("", namespace))
        and (not groups or known.group in ("", *groups))
        and (
            name in ("", known.name, path.name)
            or (not known.file and folder_stem(name) == known.name)
        )
    ]


def job_paths(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if path.is_dir() and path.name[0] != "."]
    except FileNotFoundError:
        return []


def job_folders(paths: Iterable[Path]) -> list[JobFolder]:
    """The oldest first."""
    found = []
    for path in paths:
        # A runner may remove it at any moment.
        with contextlib.suppress(FileNotFoundError):
            found.append(JobFolder(path, passive=True))
    return sorted(found, key=lambda folder: (folder.job.created_at, folder.job.name))
