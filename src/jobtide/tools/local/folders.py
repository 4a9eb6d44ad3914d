"""Read the ScaledJobs and the Jobs in a state folder, and change nothing there."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from jobtide.scaledjob.local.job_folder import JobFolder
from jobtide.scaledjob.local.state import Identity, folder_stem, scaled_job_folders


class Stored(NamedTuple):
    path: Path
    identity: Identity
    name: str
    """Its folder's name, if another project has a ScaledJob of the same name."""


def stored_in(
    root: Path, namespace: str, name: str = "", groups: Collection[str] = ()
) -> list[Stored]:
    """What is left empty, here or in a folder's identity, matches anything. Raises StateError."""
    folders = scaled_job_folders(root)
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
