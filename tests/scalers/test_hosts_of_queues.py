"""Where the settings lead, for the brokers that may name more than one host."""

import pytest

from tests.scalers.test_hosts_of_services import bound

LOGIN = {"username": "u", "password": "p"}
PULSAR = {"adminURL": "http://pulsar", "topic": "a/b/c", "subscription": "s"}
OAUTH = {"oauthTokenURI": "https://login.test/token", "clientID": "me"}
SOLACE = {"solaceSempBaseURL": "http://a:8080, https://B", "messageVpn": "v", "queueName": "q"}
TEMPLATE = {"restAPITemplate": "https://b/read/a:b=c/QueueSize", "managementEndpoint": "a:8161"}


@pytest.mark.parametrize(
    ("type", "values", "want"),
    [
        ("pulsar", PULSAR | OAUTH, {"pulsar"}),
        ("pulsar", PULSAR | OAUTH | {"authModes": "oauth"}, {"pulsar", "login.test"}),
        (
            "nsq",
            {"nsqLookupdHTTPAddresses": "a:1,[::1]:2", "topic": "t", "channel": "c"},
            {"a", "::1"},
        ),
        ("solace-event-queue", SOLACE | LOGIN | {"messageCountTarget": "1"}, {"a", "b"}),
        ("activemq", TEMPLATE | LOGIN, {"b"}),
    ],
)
async def test_the_settings_name_every_host(type, values, want):
    found = await bound(type, values)
    assert (found.errors, found.hosts) == ((), want)
