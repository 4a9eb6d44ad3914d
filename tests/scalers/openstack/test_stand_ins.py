"""Keystone's, Swift's and Gnocchi's documented replies. test_real_cloud.py has the real ones."""

import uuid
from datetime import UTC, datetime, timedelta
from typing import ClassVar

import pytest
from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn
from tests.triggers.kit import failure

USER = {"methods": ["password"], "password": {"user": {"id": "u1", "password": "the-password"}}}
APP = {"methods": ["application_credential"], "application_credential": {"id": "a", "secret": "s"}}


class OpenStack(StandIn):
    wrong_password: ClassVar = {"password": "not-the-password"}
    lifetime = timedelta(hours=1)
    size = 0

    async def listen(self):
        self.tokens = set()
        return await super().listen()

    def parameters(self, port):
        login = {"userID": "u1", "password": "the-password", "projectID": "p1"}
        return login | {"authURL": f"http://127.0.0.1:{port}/v3/"}

    async def add(self, n):
        self.size += n

    async def answer(self, request):
        if (request.method, request.path) == ("POST", "/v3/auth/tokens"):
            return self._issue((await request.json())["auth"], request.host)
        if request.headers.get("X-Auth-Token") not in self.tokens:
            raise web.HTTPUnauthorized
        return web.Response() if request.path == "/v3/auth/tokens" else self.serve(request)

    def _issue(self, auth, host):
        if auth["identity"] not in (USER, APP):
            raise web.HTTPUnauthorized
        self.tokens.add(token := uuid.uuid4().hex)
        endpoints = [
            {"interface": interface, "region": "north", "url": f"http://{host}/{path}"}
            for interface, path in (("admin", "admin"), ("public", "v1/AUTH_p1"))
        ]
        now = datetime.now(UTC)
        body = {"issued_at": now.isoformat(), "expires_at": (now + self.lifetime).isoformat()}
        body["catalog"] = [{"type": "object-store", "name": "swift", "endpoints": endpoints}]
        return web.json_response({"token": body}, status=201, headers={"X-Subject-Token": token})


class Swift(OpenStack):
    type = "openstack-swift"
    folders = 0
    parity_differences: ClassVar = {
        "prefix: ": "KEDA documents objectPrefix, onlyFiles and the like, but ignores them."
    }

    def metadata(self, port):
        return {"containerName": "work"}

    async def parity_cases(self):
        app = {"appCredentialID": "a", "appCredentialSecret": "s", "userID": None, "password": None}
        yield Case("application", {"activationObjectCount": 3, "objectCount": 7}, app)
        yield Case("URL", {"swiftURL": f"http://127.0.0.1:{self.port}/v1/AUTH_p1/"})
        yield Case("prefix", {"objectPrefix": "file-000001"})

    def serve(self, request):
        if request.path != "/v1/AUTH_p1/work":
            raise web.HTTPNotFound
        names = [f"dir-{n:06}/" for n in range(self.folders)]
        names += [f"file-{n:06}" for n in range(self.size)]
        if request.method == "HEAD":
            return web.Response(status=204, headers={"X-Container-Object-Count": str(len(names))})
        prefix, marker = (request.query.get(key, "") for key in ("prefix", "marker"))
        found = [{"name": name} for name in names if name.startswith(prefix) and name > marker]
        return found[: int(request.query.get("limit", 10_000))]


class Gnocchi(OpenStack):
    type = "openstack-metric"
    includes_held = None
    parity_differences: ClassVar = {
        "asks HEAD /v3/auth/tokens": "jobtide goes by the token's expiry, and does not check it.",
        "project.id=": "KEDA leaves projectID out of its login.",
    }

    def parameters(self, port):
        return super().parameters(port) | {"authURL": f"http://127.0.0.1:{port}"}

    def metadata(self, port):
        metric = {"metricID": "m1", "aggregationMethod": "mean", "granularity": 300}
        return metric | {"metricsURL": f"http://127.0.0.1:{port}/v1/metric", "threshold": 1.5}

    def serve(self, request):
        if (request.path, request.query["granularity"]) != ("/v1/metric/m1/measures", "300"):
            raise web.HTTPNotFound
        older = ["2026-01-01T00:00:00+00:00", 300.0, 99.0]
        return [older, ["2026-01-01T00:05:00+00:00", 300.0, self.size]] if self.size else []


@pytest.fixture
async def swift(stand_in):
    return await stand_in(Swift)


@pytest.mark.parametrize(("lifetime_s", "logins"), [(3600, 1), (0, 4)])
async def test_a_token_serves_until_it_is_about_to_expire(swift, lifetime_s, logins):
    swift.lifetime, source = timedelta(seconds=lifetime_s), swift.source()
    for _ in range(2):
        await source.read()
    assert len(swift.tokens) == logins


async def test_a_revoked_token_fails_one_read(swift):
    source = swift.source()
    await source.read()
    swift.tokens.clear()
    assert "401" in str(await failure(source))
    assert (await source.read()).count == 0


async def test_a_listing_that_is_cut_short_gives_what_it_found_but_never_zero(swift):
    await swift.add(10_500)
    assert (await swift.count(), await swift.count(onlyFiles=True)) == (10_500, 10_000)
    assert "stopped after 10,000" in (await swift.read(onlyFiles=True)).blind_spot
    assert not (await swift.read(onlyFiles=True, objectLimit=5)).blind_spot
    for swift.folders, activation in ((10_000, 0), (9_998, 2)):
        error = await swift.error(onlyFiles=True, activationObjectCount=activation)
        assert "too few files" in str(error)


@pytest.mark.parametrize(("kind", "key"), [(Swift, "containerName"), (Gnocchi, "metricID")])
@pytest.mark.parametrize("name", [".", ".."])
async def test_a_name_cannot_lead_out_of_its_path(queue, key, name):
    assert f"{key}: use a name" in str(await queue.error(**{key: name}))
    assert not queue.seen


async def test_a_metric_with_no_measure_is_zero_and_says_so(stand_in):
    reading = await (await stand_in(Gnocchi)).read()
    assert (reading.count, "no measure" in reading.blind_spot) == (0, True)


async def test_the_token_goes_only_where_the_password_may(swift):
    error = await swift.error(credentials={"hosts": ["127.0.0.1"]}, swiftURL="http://127.0.0.2:1/")
    assert "may not be sent to 127.0.0.2" in str(error)
