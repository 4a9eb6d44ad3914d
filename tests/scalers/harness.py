"""What the contract suite and the parity run need to know of a trigger.

A type's harness goes in its test file, or in harnesses/ if several test files use it.
"""

import contextlib
import importlib
import uuid
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import ClassVar

from tests.triggers.kit import FakeCredentials


@dataclass
class Case:
    """One comparison of the parity run. Values are laid over the harness's own; None removes one.

    The harness's port, wherever a value holds it, becomes that of the recording relay.
    """

    name: str
    metadata: dict = field(default_factory=dict)
    parameters: dict = field(default_factory=dict)
    _: KW_ONLY
    env: dict = field(default_factory=dict)
    """The worker's variables."""
    identity: str | dict | None = None
    """The TriggerAuthentication's `podIdentity`, or only its provider."""
    fails: bool = False
    """Whether jobtide's read should fail."""
    before: Callable | None = None
    """Called before each operator's turn, to restore what a read uses up."""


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

    parity_skip = ""
    """Why the parity run cannot point another operator at this server."""
    parity_lingers = False
    """The other operator never closes its client for this type, so it is restarted afterwards."""
    parity_differences: ClassVar = {}
    """Each known difference, as a part of the line that reports it, and its reason.

    `*` stands for any text. A tuple of such parts may share one reason.
    """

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

    async def parity_cases(self):
        """Yields more Cases, and may change the server between them. It starts with 3 items."""
        return
        yield

    def parity_base(self):
        """Laid under every Case, where a real operator needs other keys than the contract suite."""
        return Case("")

    def parity_hosts(self):
        """The host names that the run's proxy serves, as patterns, each with a port in plain text.

        A pattern that starts with `grpc:` is for the gRPC calls to that host.
        """
        return {}

    def parity_ports(self):
        """More ports to record: those that the manifest names, or with `redirects` the server."""
        return ()

    def parity_objects(self):
        """Manifests that must be in the namespace during a Case."""
        return []

    def parity_normalise(self, text):
        """A part of a request, without what differs from one read to the next."""
        return text


def harnesses(mentions=("",)):
    """Those in the files that hold any of these texts."""
    root = Path(__file__).parent
    for file in sorted(root.rglob("*.py")):
        text = file.read_text()
        is_wanted = file.parent != root / "parity" and any(each in text for each in mentions)
        if '    type = "' not in text or not is_wanted:
            continue
        name = ".".join(file.relative_to(root).with_suffix("").parts)
        module = importlib.import_module(f"tests.scalers.{name}")
        for found in vars(module).values():
            is_harness = isinstance(found, type) and issubclass(found, Harness)
            if is_harness and found.type and found.__module__ == module.__name__:
                yield found
