"""Where the settings of the CI, Grid, NATS and Kafka triggers lead, and which keys are idle."""

import pytest

from jobtide.auth.credentials import AuthError
from jobtide.triggers.binding import bind
from jobtide.triggers.catalog import load
from tests.triggers.kit import FakeCredentials, trigger_spec

GITHUB, PIPELINES, GRID = "github-runner", "azure-pipelines", "selenium-grid"
NATS, KAFKA = "nats-jetstream", "kafka"
MONITOR, TOKEN_URL = "natsServerMonitoringEndpoint", "oauthTokenEndpointUri"
GOOD = {
    GITHUB: {"owner": "acme", "runnerScope": "org", "personalAccessToken": "t"},
    PIPELINES: {"organizationURL": "https://dev.azure.com/acme", "poolID": "1"},
    GRID: {"url": "http://hub:4444/graphql"},
    NATS: {MONITOR: "nats:8222", "account": "$G", "stream": "s", "consumer": "c"},
    KAFKA: {"bootstrapServers": "a:9092", "consumerGroup": "g"},
}
LOGIN = {"username": "u", "password": "p"}
OAUTH = LOGIN | {"sasl": "oauthbearer", TOKEN_URL: "https://login.test/token"}
IAM = {"sasl": "aws_msk_iam", "awsRegion": "eu-west-1", "tls": "enable"}
APP = {"applicationID": "1", "installationID": "2", "appKey": "k"}
HTTPS = {"url": "https://hub/graphql"}
GONE = AuthError("the Secret does not exist")


class Shared(FakeCredentials):
    async def is_shared(self, name):
        return True


async def bound(type, values, metadata=None):
    """Offers the values as parameters and, unless `metadata` is given, as metadata too."""
    if metadata is None:
        metadata = {key: value for key, value in values.items() if value is not GONE}
    spec = trigger_spec(type, metadata, auth=True)
    return await bind(load(type).settings_type, spec, Shared(values))


@pytest.mark.parametrize(
    ("type", "changes", "want"),
    [
        (GITHUB, {}, {"api.github.com"}),
        (GITHUB, APP | {"githubAPIURL": "https://u@Git.test:8443/api/v3"}, {"git.test"}),
        (PIPELINES, {}, {"dev.azure.com"}),
        (GRID, {}, {"hub"}),
        (NATS, {MONITOR: "[::1]:8222"}, {"::1"}),
        (KAFKA, {"bootstrapServers": "A:1, b,[::1]:2"}, {"a", "b", "::1"}),
        (KAFKA, OAUTH, {"a", "login.test"}),
        (KAFKA, OAUTH | {"sasl": "plaintext"}, {"a"}),
        (KAFKA, OAUTH | IAM, {"a"}),
    ],
)
async def test_the_settings_name_every_host(type, changes, want):
    assert (await bound(type, GOOD[type] | changes)).hosts == want


@pytest.mark.parametrize(
    ("type", "parameters", "want"),
    [
        (PIPELINES, {"organizationURL": "https://devops.test/acme"}, {"devops.test"}),
        (GRID, {"url": "https://grid.test/graphql"}, {"grid.test"}),
        (GRID, LOGIN, set()),
        (NATS, {MONITOR: "nats.test"}, {"nats.test"}),
        (NATS, {"account": "a"}, set()),
        (KAFKA, LOGIN | {TOKEN_URL: "https://login.test"}, {"login.test"}),
    ],
)
async def test_a_key_names_its_host_by_itself(type, parameters, want):
    metadata = GOOD[type] | {"sasl": "oauthbearer"}
    assert (await bound(type, parameters, metadata)).shared_hosts == want


@pytest.mark.parametrize(
    ("type", "key", "bad", "idle", "used"),
    [
        (GITHUB, "personalAccessToken", GONE, APP, {}),
        (GITHUB, "runnerScope", "x", {"repos": "api"}, {}),
        (PIPELINES, "poolID", "x", {"poolName": "p"}, {}),
        (PIPELINES, "jobsToFetch", "0", {"parent": "p"}, {}),
        (PIPELINES, "jobsToFetch", "0", {"fetchUnfinishedJobsOnly": "true"}, {}),
        (PIPELINES, "fetchUnfinishedJobsOnly", "x", {}, {"jobsToFetch": "5"}),
        *(
            (PIPELINES, key, "x", idle, {"demands": "d"})
            for idle in ({}, {"parent": "p", "demands": "d"})
            for key in (
                "requireAllDemands",
                "requireAllDemandsAndIgnoreOthers",
                "caseInsensitiveDemandsProcessing",
            )
        ),
        (
            PIPELINES,
            "requireAllDemandsAndIgnoreOthers",
            "x",
            {"demands": "d", "requireAllDemands": "true"},
            {"demands": "d"},
        ),
        (GRID, "unsafeSsl", "x", {}, HTTPS),
        (GRID, "ca", GONE, {}, HTTPS),
        (GRID, "password", GONE, {"authType": "Bearer"}, {}),
        (GRID, "accessToken", GONE, {"authType": "Basic"}, {"authType": "Bearer"}),
        (GRID, "accessToken", GONE, LOGIN, {}),
        (NATS, "unsafeSsl", "x", {}, {"useHttps": "true"}),
        (NATS, "account", GONE, {"accountID": "A"}, {}),
        (KAFKA, "partitionLimitation", "x", {}, {"topic": "t"}),
        (KAFKA, "offsetResetPolicy", "x", {"scaleToZeroOnInvalidOffset": "true"}, {}),
        (KAFKA, "unsafeSsl", "x", {}, {"tls": "enable"}),
        (KAFKA, "cert", GONE, {}, {"tls": "enable"}),
        (KAFKA, "password", GONE, {}, OAUTH),
        (KAFKA, "username", GONE, IAM, OAUTH),
        (KAFKA, TOKEN_URL, GONE, IAM, OAUTH),
        (KAFKA, "scopes", GONE, LOGIN | {"sasl": "plaintext"}, OAUTH),
        (KAFKA, "saslTokenProvider", "x", {}, OAUTH),
        (KAFKA, "oauthExtensions", "x", {}, IAM),
    ],
)
async def test_a_bad_value_is_an_error_only_where_its_key_is_used(type, key, bad, idle, used):
    spared, refused = [await bound(type, GOOD[type] | each | {key: bad}) for each in (idle, used)]
    assert (len(spared.errors), len(refused.errors)) == (0, 1)
    assert any(each.message.startswith(refused.errors[0].message) for each in spared.warnings)


async def test_a_key_that_is_never_used_is_never_refused():
    assert not (await bound(GITHUB, GOOD[GITHUB] | {"enableEtags": "x"})).errors
