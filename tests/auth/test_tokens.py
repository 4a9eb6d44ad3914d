"""The audience of bound tokens, with real triggers and credentials."""

import pytest
from aiohttp import web

from jobtide.auth.credentials import AuthError
from tests.support.web import serving
from tests.triggers.kit import count

TOKEN = {"boundServiceAccountToken": [{"parameter": "token", "serviceAccountName": "reader"}]}
API = "the-api-server"
GRANT = {"identities": ["kubernetes"], "hosts": ["127.0.0.1"]}


async def read(world, server):
    metadata = {"url": server.url, "valueLocation": "n", "targetValue": 1, "authMode": "bearer"}
    return await count(world.source("metrics-api", metadata, TOKEN))


@pytest.mark.parametrize(
    ("audiences", "grant", "want"),
    [
        pytest.param(None, None, ["jobtide.sh"], id="by default"),
        pytest.param(["vault", API], None, ["vault"], id="the policy alone cannot add the API's"),
        pytest.param(None, GRANT, ["jobtide.sh", API], id="granted"),
        pytest.param([], GRANT, [API], id="granted, and no other"),
        pytest.param(None, {"files": ["*"]}, ["jobtide.sh", API], id="all files are granted"),
        pytest.param(None, GRANT | {"hosts": ["a.test"]}, ["jobtide.sh"], id="another host's"),
        pytest.param(None, GRANT | {"namespaces": ["b"]}, ["jobtide.sh"], id="another tenant's"),
        pytest.param(None, {"identities": ["aws"]}, ["jobtide.sh"], id="another identity"),
        pytest.param([], None, None, id="no audience"),
        pytest.param([API], None, None, id="the API's alone"),
        pytest.param([API], GRANT | {"hosts": ["a.test"]}, None, id="the API's, elsewhere"),
    ],
)
async def test_only_a_granted_host_gets_the_api_servers_audience(world, audiences, grant, want):
    if audiences is not None:
        world.policy["tokenAudiences"] = audiences
    if grant:
        world.grant(**grant)
    async with serving(lambda _: {"n": 1}) as server:
        told = await read(world, server)
    tokens = [seen.headers["Authorization"].removeprefix("Bearer ") for seen in server.seen]
    assert [world.cluster.audiences[token] for token in tokens] == ([want] if want else [])
    assert told == 1 if want else "a grant of `identities: [kubernetes]`" in told


async def test_a_trigger_that_names_no_host_beforehand_is_checked_as_it_connects(world):
    world.grant(**GRANT)
    credentials = world.credentials(TOKEN)
    assert API in world.cluster.audiences[await credentials.parameter("token")]
    await credentials.allow_host("127.0.0.1")
    with pytest.raises(AuthError, match=r"API server accepts may not be sent to 'a\.test'"):
        await credentials.allow_host("a.test")


async def test_a_server_that_refuses_the_token_earns_the_grant_to_add(world):
    async with serving(lambda _: web.Response(status=401)) as server:
        told = await read(world, server)
    assert "HTTP 401 Unauthorized; the ServiceAccount token is for the audience jobtide.sh" in told
    assert "{namespaces: [default], identities: ['kubernetes'], hosts: ['127.0.0.1']}" in told
