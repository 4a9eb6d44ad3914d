"""What the stand-ins for hosted services have in common."""

import pytest
from aiohttp import web

from jobtide.triggers.catalog import load
from tests.scalers.harness import Harness
from tests.triggers.kit import FakeCredentials, failure
from tests.triggers.web import serving


class StandIn(Harness):
    """By default an HTTP server whose replies come from `answer`."""

    includes_held = True

    async def start(self):
        self.patch = self.stack.enter_context(pytest.MonkeyPatch.context())
        self.share_reads_for(0)
        self.seen = []
        self.next_replies = []
        """Sent, one for each request, before `answer` is asked again."""
        self.port = await self.listen()

    async def listen(self, tls=None):
        return await self.stack.enter_async_context(serving(self._handle, tls))

    async def _handle(self, request):
        self.seen.append(request)
        reply = self.next_replies.pop(0) if self.next_replies else await self.answer(request)
        return reply if isinstance(reply, web.Response) else web.json_response(reply)

    def share_reads_for(self, seconds):
        self.patch.setattr(load(self.type), "min_interval_s", seconds)

    def source(self, parameters=None, credentials=None, **metadata):
        """A trigger on this stand-in, with these changes to its parameters and metadata."""
        parameters = self.parameters(self.port) | (parameters or {})
        self.given = FakeCredentials(parameters, **self.credentials() | (credentials or {}))
        metadata = self.metadata(self.port) | metadata
        return self.triggers.open(self.type, metadata, credentials=self.given)

    async def read(self, *args, **metadata):
        return await self.source(*args, **metadata).read()

    async def count(self, *args, **metadata):
        return (await self.read(*args, **metadata)).count

    async def error(self, *args, **metadata):
        return await failure(self.source(*args, **metadata))
