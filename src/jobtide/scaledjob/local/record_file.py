"""A ScaledJob's record, in a file that only its owner may read, as a template can hold secrets."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

import msgspec

from jobtide.runtime.failures import BackendError

_RECORD = "record.json"
_SPARE = ".record.json"
# A record that cannot be saved holds up the deletions that would make room on a full disk.
_GROWTH_BYTES = 4096


def load_record(folder: Path) -> bytes | None:
    """Raises OSError, or BackendError if the file is damaged."""
    path = folder / _RECORD
    try:
        data = path.read_bytes().rstrip()
        msgspec.json.decode(data)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        raise BackendError(f"{path} is damaged; remove it to start afresh") from None
    return data


def save_record(folder: Path, data: bytes) -> None:
    """A crash leaves the old record or the new, and room is kept for the next. Raises OSError."""
    _overwrite(folder / _SPARE, data)
    (folder / _SPARE).replace(folder / _RECORD)
    entries = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(entries)
    finally:
        os.close(entries)
    with contextlib.suppress(OSError):
        _overwrite(folder / _SPARE, b" " * (len(data) + _GROWTH_BYTES))


def _overwrite(path: Path, data: bytes) -> None:
    """In place and padded, so that the file keeps its room."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(data.ljust(os.fstat(file.fileno()).st_size))
        file.flush()
        os.fsync(file.fileno())
