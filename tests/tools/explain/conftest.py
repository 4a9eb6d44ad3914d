import asyncio
import contextlib

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from jobtide.operator.routes import routes
from tests.support.cli import jobtide
from tests.tools.explain.reports import operator_with


@pytest.fixture
async def serve():
    """The operator's real routes over made-up reports. `run` points a command at them."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(*reports, dry_run=False):
            operator, app = operator_with(*reports), web.Application()
            app.add_routes(routes(operator, dry_run=dry_run))
            operator.server = await stack.enter_async_context(TestServer(app))
            operator.url = str(operator.server.make_url(""))
            operator.run = lambda command, *words: asyncio.to_thread(
                jobtide, command, "-n", "default", "--operator-url", operator.url, *words
            )
            return operator

        yield start
