import contextlib

import pytest
import structlog

from tests.triggers.kit import Triggers
from tests.triggers.web import serving


@pytest.fixture
async def triggers():
    async with contextlib.aclosing(Triggers()) as opened:
        yield opened


@pytest.fixture
def logs():
    with structlog.testing.capture_logs() as captured:
        yield captured


@pytest.fixture
async def serve():
    """Serves every request with an aiohttp handler, and returns the server's URL."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(handler, tls=None):
            port = await stack.enter_async_context(serving(handler, tls))
            return f"{'https' if tls else 'http'}://127.0.0.1:{port}"

        yield start
