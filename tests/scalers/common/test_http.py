"""The manual's type of one HTTP query. The contract suite finds its harness here, and runs it."""

from typing import ClassVar

import pytest
from aiohttp import web

from jobtide.tools.simulate.gauges import gauge_of
from jobtide.triggers.check import check_trigger, named_hosts
from jobtide.triggers.schema import metadata_schema
from tests.scalers.harness import Harness
from tests.triggers.examples import example, installed
from tests.triggers.kit import count, trigger_spec
from tests.triggers.web import serving

SOURCE = example("class Renders")
METADATA = {"url": "https://farm.example/pools", "pool": "gpu"}


class Renders(Harness):
    type = "renders"
    includes_held = False
    wrong_password: ClassVar = {"bearerToken": "not-the-token"}
    count = 0

    async def start(self):
        self.stack.enter_context(installed("renders", SOURCE, "Renders", self.folder))
        self.port = await self.stack.enter_async_context(serving(self.answer))

    async def answer(self, request):
        if request.headers.get("Authorization") != "Bearer the-token":
            raise web.HTTPUnauthorized
        return web.json_response({"queued": self.count})

    def metadata(self, port):
        return METADATA | {"url": f"http://127.0.0.1:{port}/"}

    def parameters(self, port):
        return {"authModes": "bearer", "bearerToken": "the-token"}

    async def add(self, n):
        self.count += n


@pytest.fixture(autouse=True)
def renders(tmp_path):
    with installed("renders", SOURCE, "Renders", tmp_path):
        yield


def test_it_takes_thirty_lines_at_most():
    assert len(SOURCE.splitlines()) <= 30


@pytest.mark.parametrize(("queued", "active"), [(2, False), (3, True)])
async def test_a_reading_follows_the_declared_fields(triggers, serve, queued, active):
    async def answer(request):
        assert dict(request.query) == {"pool": "gpu", "api_key": "the-key"}
        return web.json_response({"queued": queued})

    metadata = METADATA | {"url": await serve(answer), "framesPerJob": 4, "activationFrames": 2}
    login = {"authModes": "apiKey", "method": "query", "apiKey": "the-key"}
    reading = await triggers.read("renders", metadata, login)
    assert (reading.count, reading.target, reading.active) == (queued, 4, active)


async def test_it_trusts_only_the_given_authority(triggers, serve, authority):
    async def answer(request):
        return web.json_response({"queued": 3})

    metadata = METADATA | {"url": await serve(answer, authority.server_context())}
    assert "not trusted" in await count(triggers.open("renders", metadata))
    assert await count(triggers.open("renders", metadata, {"ca": authority.ca})) == 3


def test_the_tools_know_it_from_its_settings():
    spec = trigger_spec("renders", METADATA | {"framesPerJob": 4, "activationFrames": 2})
    assert check_trigger(spec) == ((), ())
    assert named_hosts(spec, ()) == {"farm.example"}
    gauge = gauge_of(spec)
    assert (gauge.target, gauge.activation, gauge.evidence) == (4, 2, "length")
    assert {"pool", "authModes", "unsafeSsl"} <= metadata_schema("renders")["properties"].keys()


def test_a_bad_url_is_refused_by_its_key_and_not_shown():
    [error], _ = check_trigger(trigger_spec("renders", METADATA | {"url": "me:hunter2@farm"}))
    assert error.field == "spec.triggers[0].metadata.url"
    assert error.message == "use a URL such as http://host:port/path or https://host/path"
