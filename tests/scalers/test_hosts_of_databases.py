"""Which hosts the settings of databases and brokers name, and which of their keys are idle."""

import pytest

from jobtide.auth.credentials import AuthError
from jobtide.triggers.binding import bind
from jobtide.triggers.catalog import load
from tests.triggers.kit import FakeCredentials, trigger_spec

LIST = {"listName": "q", "address": "a:1"}
STREAM = {"stream": "q", "address": "a:1"}
REQUIRED = {
    "redis": LIST,
    "redis-cluster": LIST,
    "redis-sentinel": LIST | {"sentinelMaster": "m"},
    "redis-streams": STREAM,
    "redis-cluster-streams": STREAM,
    "postgresql": {"query": "q", "targetQueryValue": 1, "host": "a", "userName": "u"},
    "mysql": {"query": "q", "queryValue": 1, "host": "a", "username": "u"},
    "mongodb": {"query": "{}", "queryValue": 1, "dbName": "d", "collection": "c", "host": "a"},
    "rabbitmq": {"queueName": "q", "host": "amqp://a"},
    "beanstalkd": {"tube": "q", "value": 1, "server": "a"},
    "temporal": {"taskQueue": "q", "endpoint": "a:1"},
    "external": {"scalerAddress": "a:1"},
}
MISSING = AuthError("the Secret does not exist")


async def bound(type, metadata, parameters=None):
    spec = trigger_spec(type, REQUIRED[type] | metadata, auth=bool(parameters))
    env = {"ADDRESS": "b:1", "MISSING": MISSING}
    return await bind(load(type).settings_type, spec, FakeCredentials(parameters, env))


@pytest.mark.parametrize(
    ("type", "metadata", "parameters", "hosts", "shared"),
    [
        ("redis", {"address": "A:1,b:1"}, {}, "a", ""),
        ("redis", {"address": ""}, {"address": "[::1]:1"}, "::1", "::1"),
        ("redis", {"address": "", "port": 1}, {"host": "b"}, "b", "b"),
        ("redis", {}, {"host": "b", "port": "1"}, "a", ""),
        ("redis", {"address": ",", "host": "c", "port": 1}, {"address": "b:1"}, "c", ""),
        ("redis", {"address": "", "host": "c", "port": 1}, {"host": "b"}, "c", ""),
        ("redis-cluster", {"addresses": "b:1,c:1", "address": ""}, {}, "b c", ""),
        ("redis-sentinel", {"address": "", "ports": "1,2"}, {"hosts": "b,c"}, "b c", "b c"),
        ("redis-streams", {}, {}, "a", ""),
        ("postgresql", {"port": "1,2"}, {"host": "b,c"}, "b c", "b c"),
        ("postgresql", {}, {"connection": "postgres://u@b,c/d"}, "b c", "b c"),
        ("postgresql", {}, {"connection": "postgres://u@b/d?host=c"}, "c", "c"),
        ("postgresql", {}, {"password": "p"}, "a", ""),
        ("mysql", {"host": ""}, {"host": "b"}, "b", "b"),
        ("mysql", {}, {"host": "b"}, "a", ""),
        ("mysql", {}, {"connectionString": "u@tcp(b:1)/d"}, "b", "b"),
        ("mongodb", {}, {"host": "b"}, "b", "b"),
        ("mongodb", {"connectionString": "mongodb://c,d"}, {"host": "b"}, "c d", ""),
        ("mongodb", {}, {"connectionString": "mongodb+srv://b.example"}, "b.example", "b.example"),
        ("rabbitmq", {"host": ""}, {"host": "amqp://u:p@b/v"}, "b", "b"),
        ("rabbitmq", {"host": "http://a"}, {"oauthTokenURI": "https://b/token"}, "a b", "b"),
        ("beanstalkd", {}, {}, "a", ""),
        ("temporal", {"endpoint": "dns:///b:1"}, {"apiKey": "k"}, "b", ""),
        ("external", {}, {}, "a", ""),
    ],
)
async def test_the_hosts_are_those_that_are_dialled(type, metadata, parameters, hosts, shared):
    found = await bound(type, metadata, parameters)
    assert not found.errors
    assert (found.hosts, found.shared_hosts) == (set(hosts.split()), set(shared.split()))


TLS_ON = {"tls": "enable"}
GROUP = {"consumerGroup": "g"}


@pytest.mark.parametrize(
    ("type", "bad", "idle_with", "used_with"),
    [
        ("redis", {"port": "REDIS_PORT"}, {"address": "", "addressFromEnv": "ADDRESS"},
         {"address": "", "host": "a"}),
        ("redis", {"port": "x"}, {}, {"address": ",", "host": "a"}),
        ("redis", {"hostFromEnv": "MISSING"}, {}, {"address": "", "port": 1}),
        ("redis", {"usernameFromEnv": "MISSING"}, {}, {"password": "p"}),
        ("redis", {"unsafeSsl": "x"}, {}, {"enableTLS": "true"}),
        ("redis", {"enableTLS": "x"}, {"auth": TLS_ON}, {}),
        ("redis", {"auth": {"tls": "x"}}, {"enableTLS": "true"}, {}),
        ("redis", {"auth": {"ca": MISSING}}, {}, {"enableTLS": "true"}),
        ("redis", {"sentinelPasswordFromEnv": "MISSING"}, {}, {"type": "redis-sentinel"}),
        ("redis-sentinel", {"sentinelUsernameFromEnv": "MISSING"}, {}, {"sentinelPassword": "p"}),
        ("redis-cluster", {"databaseIndex": "x"}, {}, {"type": "redis"}),
        ("redis-cluster-streams", {"databaseIndex": "x"}, {}, {"type": "redis-streams"}),
        ("redis-streams", {"port": "x"}, {}, {"address": "", "host": "a"}),
        ("redis-streams", {"streamLength": "x"}, GROUP, {}),
        ("redis-streams", {"lagCount": "x"}, {}, GROUP),
        ("redis-streams", {"pendingEntriesCount": "x"}, {}, GROUP),
        ("redis-streams", {"pendingEntriesCount": "0"}, GROUP | {"lagCount": 1}, GROUP),
        ("postgresql", {"passwordFromEnv": "MISSING"}, {"auth": {"connection": "host=b user=u"}},
         {}),
        ("postgresql", {"unsafeSsl": "x"}, {"sslmode": "require"}, {"sslmode": "verify-ca"}),
        ("postgresql", {"auth": {"cert": MISSING}}, {"sslmode": "disable"}, {}),
        ("mysql", {"passwordFromEnv": "MISSING"}, {"auth": {"connectionString": "u@tcp(b)/d"}}, {}),
        ("mysql", {"unsafeSsl": "x"}, {}, {"auth": {"connectionString": "u@tcp(b)/d?tls=true"}}),
        ("mongodb", {"scheme": "x"}, {"connectionString": "mongodb://b"}, {}),
        ("mongodb", {"auth": {"port": MISSING}}, {"scheme": "mongodb+srv"}, {}),
        ("mongodb", {"unsafeSsl": "x"}, {}, {"auth": TLS_ON}),
        ("mongodb", {"auth": {"tls": "x"}}, {"connectionString": "mongodb://b/?tls=true"}, {}),
        ("rabbitmq", {"operation": "x"}, {}, {"host": "http://a", "useRegex": "true"}),
        ("rabbitmq", {"pageSize": "0"}, {}, {"host": "http://a", "useRegex": "true"}),
        ("rabbitmq", {"timeout": "-1"}, {}, {"host": "http://a"}),
        ("rabbitmq", {"unsafeSsl": "x"}, {}, {"host": "amqps://a"}),
        ("rabbitmq", {"excludeUnacknowledged": "x", "host": "http://a"},
         {"mode": "DeliverGetRate", "value": 1}, {}),
        ("temporal", {"unsafeSsl": "x"}, {}, {"auth": {"apiKey": "k"}}),
        ("external", {"unsafeSsl": "x"}, {}, {"enableTLS": "true"}),
        ("external", {"enableTLS": "x"}, {"auth": {"caCert": "c"}}, {}),
    ],
)  # fmt: skip
async def test_a_bad_value_is_an_error_only_where_it_is_used(type, bad, idle_with, used_with):
    async def bound_with(others):
        metadata = bad | others
        parameters = metadata.pop("auth", None)
        return await bound(metadata.pop("type", type), metadata, parameters)

    idle, used = await bound_with(idle_with), await bound_with(used_with)
    assert not idle.errors
    [warning] = idle.warnings
    assert warning.field in [error.field for error in used.errors]
