"""Where a ClusterTriggerAuthentication's values may go, with real triggers and credentials."""

import json

import pytest

from jobtide.api.cluster import Endpoint
from tests.support import bad_servers
from tests.support.servers import RedisServer
from tests.support.web import serving
from tests.triggers.kit import count

PASSWORD = "the-shared-password"
LIST = {"listName": "work"}
EACH_POD = {"valueLocation": "n", "targetValue": 1, "aggregateFromKubeServiceEndpoints": True}
REFUSED = "ClusterTriggerAuthentication auth may not be sent to '127.0.0.1'"
EVERYTHING = {"identities": ["aws", "azure", "gcp", "vault"], "roles": ["*"], "files": ["*"]}


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), "--requirepass", PASSWORD) as server:
        with server.client(password=PASSWORD) as client:
            client.rpush("work", "item")
        yield server


def holding(world, **values):
    world.cluster.put_secret("shared", values, "jobtide")
    return {"secretTargetRef": [{"parameter": key, "name": "shared", "key": key} for key in values]}


@pytest.mark.parametrize(
    ("group", "line"),
    [
        ("jobtide.sh", "`allowedHosts: ['127.0.0.1']` in its spec"),
        ("keda.sh", """the annotation `jobtide.sh/options: "allowedHosts: ['127.0.0.1']"`"""),
    ],
)
async def test_a_host_of_the_tenants_choosing_gets_no_connection(world, group, line):
    with bad_servers.silent() as server:
        spec, metadata = holding(world, password=PASSWORD), LIST | {"address": server.address}
        told = await count(world.source("redis", metadata, spec, shared=True, group=group))
    assert server.connections == 0
    assert told.startswith(REFUSED)
    assert line in told
    assert "{clusterAuthentications: [auth], hosts: ['127.0.0.1']}" in told


@pytest.mark.parametrize(
    ("limit", "grant", "allowed"),
    [
        pytest.param(["127.0.0.1"], None, True, id="allowedHosts"),
        pytest.param(None, {"clusterAuthentications": ["auth"]}, True, id="a grant"),
        pytest.param(None, EVERYTHING, True, id="a grant of everything"),
        pytest.param(None, {"clusterAuthentications": ["other"]}, False, id="another object's"),
        pytest.param(
            None, {"clusterAuthentications": ["*"], "hosts": ["a.test"]}, False, id="another host's"
        ),
        pytest.param(None, {"roles": ["*"]}, False, id="a grant of roles to the namespace"),
        pytest.param(["a.test"], EVERYTHING, False, id="its own limit outranks a grant"),
    ],
)
async def test_a_limit_or_a_grant_opens_the_host(world, redis, limit, grant, allowed):
    if grant:
        world.grant(**grant)
    spec = holding(world, password=PASSWORD) | {"allowedHosts": limit}
    told = await count(world.source("redis", LIST | {"address": redis.address}, spec, shared=True))
    assert told == 1 if allowed else told.startswith(REFUSED)


@pytest.mark.parametrize(
    ("own", "tenants", "allowed"),
    [
        pytest.param({"address": "{address}"}, {}, True, id="its address"),
        pytest.param({"host": "127.0.0.1"}, {"port": "{port}"}, True, id="its host"),
        pytest.param({"address": "{address}"}, {"host": "a.test"}, True, id="beside an idle key"),
        pytest.param({"address": "a.test:1"}, {"address": "{address}"}, False, id="overridden"),
        pytest.param({"host": "a.test"}, {"address": "{address}"}, False, id="by another key"),
        pytest.param({"host": "a.test"}, {"addressFromEnv": "AT"}, False, id="by a variable"),
        pytest.param({"username": "127.0.0.1"}, {"address": "{address}"}, False, id="no host"),
    ],
)
async def test_a_host_that_the_object_itself_names_is_open(world, redis, own, tenants, allowed):
    def filled(values):
        return {key: text.format(**vars(redis)) for key, text in values.items()}

    containers = [{"name": "worker", "env": [{"name": "AT", "value": redis.address}]}]
    spec = holding(world, password=PASSWORD, **filled(own))
    source = world.source("redis", LIST | filled(tenants), spec, shared=True, containers=containers)
    told = await count(source)
    assert told == 1 if allowed else told.startswith(REFUSED)


async def test_a_host_that_it_takes_from_the_workers_variable_is_the_tenants(world, redis):
    env = [{"name": "AT", "value": redis.address}, {"name": "PW", "value": PASSWORD}]
    options = {"shared": True, "containers": [{"name": "worker", "env": env}]}
    from_env = [{"parameter": "address", "name": "AT"}, {"parameter": "password", "name": "PW"}]
    spec = holding(world, password=PASSWORD) | {"env": from_env[:1]}
    assert (await count(world.source("redis", LIST, spec, **options))).startswith(REFUSED)
    assert await count(world.source("redis", LIST, {"env": from_env}, auth="b", **options)) == 1


async def test_a_file_may_name_the_host(world, redis, tmp_path):
    world.policy["filePathRoot"] = str(tmp_path)
    (tmp_path / "redis").write_text(json.dumps({"address": redis.address, "password": PASSWORD}))
    assert await count(world.source("redis", LIST, {"filePath": "redis"}, shared=True)) == 1


async def test_a_node_that_its_own_server_names_is_open(world, redis, tmp_path):
    config = f"sentinel monitor m 127.0.0.1 {redis.port} 1\nsentinel auth-pass m {PASSWORD}"
    with RedisServer(tmp_path, "--sentinel", config=config) as sentinel:
        spec = holding(world, password=PASSWORD, addresses=f"localhost:{sentinel.port}")
        source = world.source("redis-sentinel", LIST | {"sentinelMaster": "m"}, spec, shared=True)
        assert await count(source) == 1


@pytest.mark.parametrize("granted", [False, True])
async def test_its_token_endpoint_does_not_open_the_tenants_host(world, granted):
    if granted:
        world.grant(clusterAuthentications=["auth"], hosts=["127.0.0.1"])
    async with serving(lambda _: {"access_token": "t", "n": 1}) as server:
        spec = {"oauth2": {"clientId": "id", "tokenUrl": f"http://localhost:{server.port}"}}
        metadata = {"url": server.url, "valueLocation": "n", "targetValue": 1, "authMode": "oauth"}
        told = await count(world.source("metrics-api", metadata, spec, shared=True))
    assert (told, len(server.seen)) == (1, 2) if granted else (REFUSED in told and not server.seen)


async def test_a_service_named_like_its_token_endpoint_does_not_open_the_pods(world):
    async with serving(lambda _: {"access_token": "t", "n": 1}) as pod:
        world.cluster.service_endpoints["acme", "sso"] = [Endpoint(("127.0.0.1",), (pod.port,))]
        spec = {"oauth2": {"clientId": "id", "tokenUrl": "http://sso.acme.test/token"}}
        metadata = EACH_POD | {"url": "http://sso.acme.test/", "authMode": "oauth"}
        told = await count(world.source("metrics-api", metadata, spec, shared=True))
    assert (REFUSED in told, pod.seen) == (True, [])
    assert told.startswith("to allow the pods by name, write the url's host as")


async def test_the_line_to_add_names_the_service_and_not_a_pod(world):
    world.cluster.service_endpoints["acme", "web"] = [Endpoint(("127.0.0.1",), (1,))]
    metadata = EACH_POD | {"url": "http://web.acme.svc/", "authMode": "bearer"}
    source = world.source("metrics-api", metadata, holding(world, token=PASSWORD), shared=True)
    assert "`allowedHosts: ['web.acme.svc']`" in await count(source)


@pytest.mark.parametrize(
    ("type", "routing"),
    [
        ("prometheus", {"authModes": "bearer", "customHeaders": "hOst=tenant.test:80"}),
        (
            "metrics-api",
            {"authModes": "bearer,apiKey", "keyParamName": "Host", "apiKey": "tenant.test"},
        ),
        ("temporal", {"tlsServerName": "tenant.test"}),
    ],
)
async def test_a_name_that_an_ingress_routes_by_is_a_host_too(world, type, routing):
    with bad_servers.silent() as ingress:
        metadata = {
            "prometheus": {"serverAddress": ingress.url, "query": "q", "threshold": 1},
            "metrics-api": {"url": ingress.url, "valueLocation": "n", "targetValue": 1},
            "temporal": {"endpoint": ingress.address, "taskQueue": "q"},
        }[type]
        secret = {"apiKey" if type == "temporal" else "token": PASSWORD}
        spec = holding(world, **secret) | {"allowedHosts": ["127.0.0.1"]}
        told = await count(world.source(type, metadata | routing, spec, shared=True))
    shown = "***" if "apiKey" in routing else "tenant.test"
    assert (f"may not be sent to '{shown}'" in told, ingress.connections) == (True, 0)
