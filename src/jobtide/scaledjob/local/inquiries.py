"""Ask a runner about a ScaledJob, through a Unix socket in that ScaledJob's folder.

Only the folder's owner can reach the socket, nothing is stored, and no answer can be stale.
"""

from __future__ import annotations

import asyncio
import contextlib
import errno
import socket
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import structlog

log = structlog.get_logger()

_SOCKET = "runner.sock"
_TIMEOUT_S = 3


async def answer(folder: Path, reply: Callable[[], bytes]) -> None:
    """Until cancelled. The caller holds the folder's lock, so a socket that is there is dead."""

    def send(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            writer.write(reply())

    try:
        with _short_path(folder) as path:
            server = await asyncio.start_unix_server(send, path)
            path.chmod(0o600)
    except OSError as error:
        log.warning("top and explain will not find this runner", error=str(error))
        return
    try:
        await asyncio.Future()
    finally:
        server.close()
        with contextlib.suppress(OSError):
            (folder / _SOCKET).unlink()


def is_answered(folder: Path) -> bool:
    """Whether a runner is going, though it may be suspended. Raises OSError."""
    if not (folder / _SOCKET).exists():
        return False
    with _short_path(folder) as path, socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(str(path)) in (0, errno.EAGAIN)


async def ask(folder: Path) -> bytes | None:
    """None if no runner is going, and empty if one has nothing to say yet. Raises OSError."""
    if not (folder / _SOCKET).exists():
        return None
    async with asyncio.timeout(_TIMEOUT_S):
        try:
            with _short_path(folder) as path:
                reader, writer = await asyncio.open_unix_connection(path)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        with contextlib.closing(writer):
            return await reader.read()


@contextlib.contextmanager
def _short_path(folder: Path) -> Iterator[Path]:
    """A socket's path may have only about 100 bytes, so it is reached through a passing link."""
    with tempfile.TemporaryDirectory() as temporary:
        link = Path(temporary, "to")
        link.symlink_to(folder)
        yield link / _SOCKET
