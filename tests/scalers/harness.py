"""What the contract suite needs to know of a trigger.

A type's harness goes in its test file, or in harnesses/ if several test files use it.
"""

import contextlib
import importlib
import uuid
from pathlib import Path
from typing import ClassVar

from tests.triggers.kit import FakeCredentials


class Harness:
    """One empty queue, made anew for each test. A subclass that has a `type` is run."""

    type = None
    marks = ()
    server = None
    """A fixture's name, or a `staticmethod` from a folder to a context manager, started once.

    On an instance it is the running server.
    """
    port = None
    """Where the server listens on 127.0.0.1, once `start` has run."""
    networked = True
    redirects = False
    """The client learns other addresses from the server, so a relay cannot cut it off."""

    includes_held = None
    """What Readings must say."""
    tells_held = False
    """Whether Readings give `waiting` and `held` apart."""
    counts_held = None
    """Whether the count includes held work, where the trigger itself cannot know."""
    take = None
    """`async def take(self, n)`: a worker takes n items and holds them."""
    wrong_password: ClassVar = None
    """Parameters that replace those of `parameters` and that the server refuses."""
    signs_with_token = False
    """Whether the server checks the cloud token or keys that the credentials give."""
    endless: ClassVar = {}
    """Arguments of `bad_servers.endless` that start a huge reply in this protocol."""

    def __init__(self, server, triggers, folder):
        self.server, self.triggers, self.folder = server, triggers, folder
        self.name = f"q{uuid.uuid4().hex[:12]}"
        self.stack = contextlib.AsyncExitStack()
        """Closed after the test."""

    async def start(self):
        """Create the queue and set `port`."""

    def metadata(self, port):
        """With the server at 127.0.0.1:port."""
        raise NotImplementedError

    def parameters(self, port):
        return {}

    def credentials(self):
        """More arguments of FakeCredentials."""
        return {}

    def open(self, metadata=None, parameters=None, *, port=None, signal=None, **credentials):
        """A trigger on this queue. What is given is laid over the harness's own values."""
        port = port or self.port
        parameters = self.parameters(port) | (parameters or {})
        self.signed_in = FakeCredentials(parameters, **self.credentials() | credentials)
        return self.triggers.open(
            self.type,
            self.metadata(port) | (metadata or {}),
            credentials=self.signed_in,
            signal=signal,
        )

    async def add(self, n):
        raise NotImplementedError


def harnesses():
    root = Path(__file__).parent
    for file in sorted(root.rglob("*.py")):
        if '    type = "' not in file.read_text():
            continue
        name = ".".join(file.relative_to(root).with_suffix("").parts)
        module = importlib.import_module(f"tests.scalers.{name}")
        for found in vars(module).values():
            is_harness = isinstance(found, type) and issubclass(found, Harness)
            if is_harness and found.type and found.__module__ == module.__name__:
                yield found
