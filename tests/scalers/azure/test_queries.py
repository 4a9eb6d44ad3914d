"""Azure Monitor, Application Insights, Log Analytics and Data Explorer."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from jobtide.api.policy import Policy
from jobtide.auth.credentials import AuthError
from jobtide.triggers.binding import bind
from jobtide.triggers.catalog import load
from jobtide.triggers.check import offline_settings
from tests.scalers.harnesses.azure_queries import (
    KUSTO,
    AppInsights,
    DataExplorer,
    LogAnalytics,
    Monitor,
)
from tests.triggers.kit import FakeCredentials, failure, trigger_spec

IDENTITY = {"identity": "azure"}


def of(*kinds):
    return pytest.mark.parametrize("kind", kinds)


each = of(Monitor, AppInsights, LogAnalytics, DataExplorer)


async def bound(api, **metadata):
    spec = trigger_spec(api.type, api.metadata(api.port) | metadata, auth=True)
    return await bind(load(api.type).settings_type, spec, FakeCredentials(api.parameters(api.port)))


@each
async def test_an_application_signs_in_once_for_many_reads(queue):
    source = queue.source()
    for want in (0.5, 1.0):
        await queue.add(0.5)
        assert (await source.read()).count == want
    assert len(queue.scopes) == 1


@each
async def test_a_pod_identity_needs_a_grant_for_the_host_even_for_a_shared_read(queue, monkeypatch):
    queue.share_reads_for(60)
    await queue.add(4)
    assert await queue.count(None, IDENTITY, tenantId="") == 4
    audience = KUSTO if isinstance(queue, DataExplorer) else f"https://127.0.0.1:{queue.port}"
    assert set(queue.given.tokens_asked) == {("azure", f"{audience}/.default", "127.0.0.1")}
    assert queue.scopes == []

    async def refuse(self, scope, *, host):
        raise AuthError("no grant")

    monkeypatch.setattr(FakeCredentials, "azure_token", refuse)
    assert "no grant" in str(await queue.error(None, IDENTITY, tenantId=""))


@each
async def test_a_secret_goes_to_no_authority_that_is_not_allowed(queue):
    elsewhere = f"https://localhost:{queue.port}"
    error = await queue.error(None, {"hosts": ["127.0.0.1"]}, activeDirectoryEndpoint=elsewhere)
    assert "may not be sent to localhost" in str(error)
    assert (queue.seen, queue.given.named_hosts) == ([], {"127.0.0.1", "localhost"})


@each
@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1:{}",
        "https://127.0.0.1:{}/a?",
        "127.0.0.1:{}",
        "https://127.0.0.1:{}/ https://other.test",
    ],
)
async def test_a_token_or_a_secret_goes_only_to_a_plain_https_url(queue, url):
    for key in (queue.url_key, "activeDirectoryEndpoint"):
        error = await queue.error(**{key: url.format(queue.port)})
        assert f"metadata.{key}: use the form https://" in str(error)
    assert queue.seen == []


@each
async def test_a_missing_part_of_the_login_is_named(queue):
    for key in queue.login_keys:
        assert f"{key}: is required, unless podIdentity" in str(await queue.error({key: ""}))
    assert "tenantId: is required" in str(await queue.error(tenantId=""))


@each
async def test_a_refusal_names_the_role_and_a_pause_is_kept(queue, pass_time):
    source = queue.source()
    await source.read()
    queue.next_replies = [web.Response(status=429, headers={"Retry-After": "30"})]
    for _ in range(2):
        assert "rate limit" in str(await failure(source))
    assert sum("Bearer" in each.headers.get("Authorization", "") for each in queue.seen) == 2
    pass_time(31)
    await source.read()
    queue.next_replies = [web.Response(status=403)]
    assert "; grant the " in str(await failure(source))


@pytest.mark.parametrize(
    ("kind", "cloud", "hosts"),
    [
        (Monitor, "", "management.azure.com login.microsoftonline.com"),
        (Monitor, "AzureChinaCloud", "management.chinacloudapi.cn login.chinacloudapi.cn"),
        (
            Monitor,
            "AzureUSGovernmentCloud",
            "management.usgovcloudapi.net login.microsoftonline.us",
        ),
        (AppInsights, "", "api.applicationinsights.io login.microsoftonline.com"),
        (AppInsights, "azurechinacloud", "api.applicationinsights.azure.cn login.chinacloudapi.cn"),
        (LogAnalytics, "", "api.loganalytics.io login.microsoftonline.com"),
        (LogAnalytics, "AzureUSGovernmentCloud", "api.loganalytics.us login.microsoftonline.us"),
        (DataExplorer, "AzureChinaCloud", "127.0.0.1 login.chinacloudapi.cn"),
    ],
)
async def test_a_named_cloud_has_its_own_hosts_whatever_the_other_keys_say(queue, cloud, hosts):
    got = await bound(queue, cloud=cloud)
    assert (got.errors, got.hosts, got.pinned) == ((), set(hosts.split()), False)
    assert "has no effect" in got.warnings[0].message


@pytest.mark.parametrize(("secret", "key"), [("", "clientSecret"), ("hunter2", None)])
def test_a_secret_in_the_metadata_needs_no_other_login(secret, key):
    spec = trigger_spec("azure-log-analytics", {"clientSecret": secret})
    login = offline_settings(spec).cloud_login(set())
    assert (login and login.key) == key


@of(LogAnalytics)
async def test_a_cloud_that_lacks_the_service_says_so(queue):
    error = await queue.error(None, {"hosts": ()}, cloud="AzureGermanCloud")
    assert "cloud: does not have this service" in str(error)


@pytest.mark.parametrize(
    ("kind", "key", "value", "words"),
    [
        (Monitor, "resourceURI", "a/b", "resourceURI: use the form"),
        (Monitor, "resourceURI", "../../x", "resourceURI: use a name"),
        (Monitor, "subscriptionId", "..", "subscriptionId: use a name"),
        (Monitor, "tenantId", "..", "tenantId: use a name"),
        (LogAnalytics, "workspaceId", ".", "workspaceId: use a name"),
        (Monitor, "resourceGroupName", "other", "resourceURI: 127.0.0.1"),
        (Monitor, "metricName", "Other", "metricName: 127.0.0.1"),
        (Monitor, "metricName", "a,b", "metricName: name one"),
        (Monitor, "metricAggregationInterval", "5m", "metricAggregationInterval: use hh:mm:ss"),
        (Monitor, "azureResourceManagerEndpoint", "", "is required with the cloud Private"),
        (AppInsights, "metricId", "../../other/query", "metricId: use a name"),
        (AppInsights, "metricAggregationTimespan", "0:0:5", "metricAggregationTimespan: use hh:mm"),
        (AppInsights, "applicationInsightsId", "other", "applicationInsightsId: 127.0.0.1"),
        (LogAnalytics, "workspaceId", "other", "workspaceId: 127.0.0.1"),
        (LogAnalytics, "query", "nonsense", "query: 127.0.0.1"),
        (DataExplorer, "databaseName", "other", "check it, and databaseName"),
    ],
)
async def test_a_wrong_setting_is_named(queue, key, value, words):
    error = await queue.error(**{key: value})
    assert (error.setup, words in str(error), "planted" in str(error)) == (True, True, False)


@of(Monitor)
async def test_a_name_stays_one_part_of_the_path(queue):
    queue.group = "a/b?c#d%2F"
    assert await queue.count() == 0
    assert "/resourceGroups/a%2Fb%3Fc%23d%252F/" in queue.seen[-1].raw_path


@of(Monitor)
@pytest.mark.parametrize("aggregation", ["Average", "Count", "Maximum", "Minimum", "Total"])
async def test_the_newest_point_that_has_arrived_counts(queue, aggregation):
    queue.value, queue.late_minutes = 7, 3
    keys = {"metricFilter": "EntityName eq 'a+b &c'", "metricNamespace": "own"}
    keys |= {"metricAggregationType": aggregation, "metricAggregationInterval": "1:2:3"}
    reading = await queue.read(**keys)
    assert (reading.count, reading.stale_s >= 240) == (7, True)
    query = queue.seen[-1].query
    start, end = map(datetime.fromisoformat, query["timespan"].split("/"))
    assert ((end - start).total_seconds(), query["metricnamespace"]) == (3723, "own")


@of(Monitor)
async def test_an_hourly_metric_is_as_stale_as_its_point(queue):
    point = {"timeStamp": f"{datetime.now(UTC) - timedelta(minutes=50):%FT%TZ}", "average": 6}
    queue.next_replies = [{"interval": "PT1H", "value": [{"timeseries": [{"data": [point]}]}]}]
    reading = await queue.read(None, IDENTITY, metricAggregationInterval="1:0:0")
    assert (reading.count, reading.stale_s >= 3000) == (6, True)


@of(Monitor)
async def test_a_metric_with_no_recent_point_is_unknown(queue):
    assert "no recent data" in str(await queue.error(metricFilter="EntityName eq 'other'"))
    failed = {"errorCode": "Throttled", "timeseries": []}
    for reply, words in [({"value": [failed]}, "could not read"), ({"value": []}, "not the JSON")]:
        queue.next_replies = [reply]
        assert words in str(await queue.error(None, IDENTITY))
    queue.late_minutes = 4
    assert "no recent data" in str(await queue.error())


@of(AppInsights)
async def test_an_aggregate_is_asked_over_the_timespan(queue):
    queue.value, filter = 7, "cloud/roleName eq %27a%2Bb'"
    assert await queue.count(metricFilter=filter, metricAggregationTimespan="1:5") == 7
    assert queue.seen[-1].query["timespan"] == "PT01H05M"


@of(AppInsights)
async def test_only_no_data_counts_as_zero_and_only_on_request(queue):
    assert "set ignoreNullValues" in str(await queue.error(metricFilter="a eq 'b'"))
    assert await queue.count(metricFilter="a eq 'b'", ignoreNullValues=True) == 0
    for value in ({"sum": 9}, {"max": "planted"}, "planted"):
        queue.next_replies = [{"value": {queue.metric: value}}]
        assert "planted" not in str(await queue.error(None, IDENTITY, ignoreNullValues=True))


@of(LogAnalytics, DataExplorer)
@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"rows": []}, "gave 0 rows"),
        ({"rows": [[1, "a"], [2, "b"]]}, "gave 2 rows"),
        ({"rows": [[None, "a"]]}, "is null"),
        ({"rows": [[-1, "a"]]}, "negative"),
        ({"rows": [["NaN", "a"]], "column_type": "real"}, "not a number"),
        ({"rows": [["3", "a"]], "column_type": "string"}, "query: its first column"),
        ({"fails_half_way": True}, "only in part"),
    ],
)
async def test_a_result_that_is_not_one_whole_answer_is_unknown(queue, state, words):
    vars(queue).update(state)
    assert words in str(await queue.error())


@of(LogAnalytics)
async def test_a_query_gets_its_own_timeout(queue):
    async def never(request):
        await asyncio.Future()

    queue.triggers.policy, queue.document = Policy(timeout_s=60), never
    assert "no answer within 0.05 s" in str(await queue.error(timeout="50"))


@of(DataExplorer)
async def test_a_query_is_read_only_and_must_reach_its_last_frame(queue):
    source = queue.source()
    await source.read()
    assert queue.options == {"request_readonly": True}
    queue.next_replies = [list(queue.frames(fragmented=False))[:-1]]
    assert "only in part" in str(await failure(source))


@of(DataExplorer)
@pytest.mark.parametrize("resource", ["", "https://management.azure.com", f"{KUSTO} other"])
async def test_a_cluster_cannot_ask_for_another_services_token(queue, resource):
    queue.resource = resource
    await queue.read(None, IDENTITY)
    own = f"https://127.0.0.1:{queue.port}/.default"
    assert {scope for _, scope, _ in queue.given.tokens_asked} == {own}
