"""Replace files so that a failure at any point leaves each one whole."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from jobtide.manifests.problems import InputError
from jobtide.tools.migrate.migration import Rewritten


def save(files: Iterable[Rewritten]) -> None:
    """Every new text is on disk before the first file is replaced. Raises InputError."""
    name = ""
    try:
        with contextlib.ExitStack() as cleanup:
            staged = {}
            for file in files:
                if file.text is not None and file.text != file.source.text:
                    name = file.source.name
                    staged[name] = _stage(
                        Path(name).resolve(), file.source.text, file.text, cleanup
                    )
            for name, copy in staged.items():
                copy.replace(Path(name).resolve())
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None


def _stage(path: Path, old: str, new: str, cleanup: contextlib.ExitStack) -> Path:
    if not path.is_file() or not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, "not a file that can be written; nothing was changed")
    if path.read_bytes() != old.encode():
        raise OSError(errno.EBUSY, "edited in the meantime, so nothing was changed; run this again")
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".jobtide-", delete=False) as stream:
        copy = Path(stream.name)
        cleanup.callback(copy.unlink, missing_ok=True)
        stream.write(new.encode())
        stream.flush()
        os.fsync(stream.fileno())
    shutil.copymode(path, copy)
    # Only root may give a file away.
    with contextlib.suppress(PermissionError):
        os.chown(copy, path.stat().st_uid, path.stat().st_gid)
    return copy
