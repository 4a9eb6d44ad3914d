"""Where runners keep what must outlast them, and one runner's hold on a ScaledJob there."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from jobtide.api.scaledjob.revision import revision_of
from jobtide.manifests.files import Document
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.local.supervisor import write_json

_VERSION = "generation.json"
_IDENTITY = "about.json"
_LOCK = "runner.lock"


class StateError(Exception):
    """The state folder cannot be used. The message is fit to show."""


@contextlib.contextmanager
def as_state_error(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StateError(f"{error.filename or folder}: {error.strerror}") from None


class Identity(msgspec.Struct, frozen=True):
    """Whose a folder is. Only the name is known of one that a runner did not label."""

    name: str
    namespace: str = ""
    group: str = ""
    file: str = ""
    started_in: str = ""
    """The runner's working directory."""


def state_folder(given: Path | None) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    # `Path.expanduser` raises for a user with no home folder, as in a container.
    return Path(os.path.expanduser(given or Path(home, "jobtide"))).absolute()  # noqa: PTH111


def scaled_job_folders(root: Path) -> dict[Path, Identity]:
    """One for each ScaledJob that has ever been run with this state folder. Raises StateError."""
    try:
        folders = [path for path in sorted(root.iterdir()) if (path / _LOCK).exists()]
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise StateError(f"{root}: {error.strerror}; name another with --state-dir") from None
    return {folder: _identity_of(folder) for folder in folders}


def _identity_of(folder: Path) -> Identity:
    try:
        return msgspec.json.decode((folder / _IDENTITY).read_bytes(), type=Identity)
    except (OSError, msgspec.DecodeError):
        return Identity(folder.name.rpartition("-")[0])


def folder_stem(name: str) -> str:
    return re.sub(r"[^a-z0-9-]", "-", name[:63])


def private_folder(given: Path | None) -> Path:
    """Another user who could write there could have workers ended, or hide them."""
    folder = state_folder(given)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.stat()
    except OSError as error:
        raise StateError(f"{folder}: {error.strerror}; name another with --state-dir") from None
    if found.st_uid != os.geteuid() or found.st_mode & 0o022:
        raise StateError(
            f"others can write to {folder}; make it yours with mode 700,"
            " or name another with --state-dir"
        )
    return folder


class RunLock:
    """The sole right to run a ScaledJob, held until `release` or the end of the process.

    The folder of its file is part of its identity, so that projects can use the same names.
    """

    def __init__(self, root: Path, document: Document) -> None:
        identity = (Path(document.file).parent.resolve(), document.namespace or "default")
        digest = hashlib.sha256(os.fsencode("\0".join(map(str, (*identity, document.name)))))
        self.uid = f"{folder_stem(document.name)}-{digest.hexdigest()[:12]}"
        self._folder = root / self.uid
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._lock = (self._folder / _LOCK).open("a+")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.seek(0)
            with self._lock:
                holder = f"process {pid}" if (pid := self._lock.read()) else "another process"
            raise StateError(f"{document} is being run by {holder}; stop that one first") from None
        # On a full disk it is the runner that makes room, by removing old Jobs.
        with contextlib.suppress(OSError):
            self._lock.truncate(0)
            os.write(self._lock.fileno(), b"%d" % os.getpid())

    def stamp(self, document: Document) -> Manifest:
        """Its manifest with a uid and a generation, as an API server would give it."""
        file, manifest = str(Path(document.file).absolute()), document.manifest
        with contextlib.suppress(OSError):
            namespace = document.namespace or "default"
            identity = Identity(document.name, namespace, document.group, file, str(Path.cwd()))
            write_json(self._folder / _IDENTITY, msgspec.to_builtins(identity))
        generation, known = 0, ""
        # A generation that starts again is too low, which rolls nothing out.
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            saved = (self._folder / _VERSION).read_bytes()
            generation, known = msgspec.json.decode(saved, type=tuple[int, str])
        if (current := revision_of({"spec": manifest.get("spec")})) != known:
            generation += 1
            write_json(self._folder / _VERSION, (generation, current))
        metadata = manifest["metadata"] | {"uid": self.uid, "generation": generation}
        return manifest | {"metadata": metadata, "status": {}}

    def release(self) -> None:
        self._lock.close()
