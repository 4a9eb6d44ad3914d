"""Where the settings of the triggers on monitoring services lead, and which ones are refused."""

import pytest

from jobtide.triggers.check import check_trigger
from tests.scalers.test_hosts_of_services import bound
from tests.triggers.kit import trigger_spec

URL = "https://service.test"
SIGNALFLOW = "splunk-observability"
GOOD = {
    "datadog": {"query": "sum:a{*}", "queryValue": "1"},
    "dynatrace": {"host": URL, "metricSelector": "a", "threshold": "1"},
    "new-relic": {"account": "1", "nrql": "a", "threshold": "1"},
    "predictkube": {"prometheusAddress": URL, "query": "a", "threshold": "1", "queryStep": "2m"}
    | {"predictHorizon": "2h", "historyTimeWindow": "7d"},
    "solarwinds": {"host": URL, "metricName": "a", "aggregation": "AVG"}
    | {"intervalS": "60", "targetValue": "1"},
    SIGNALFLOW: {"query": "a", "duration": "10", "queryAggregator": "max", "targetValue": "1"},
    "sumologic": {"host": URL, "queryType": "metrics", "query": "a", "quantization": "1m"}
    | {"timerange": "5m", "threshold": "1"},
}
AGENT = {"useClusterAgentProxy": "true", "datadogMetricName": "m", "datadogMetricNamespace": "n"}
SERVICE = {"datadogMetricsService": "agent", "datadogNamespace": "datadog"}
KEYS = {"apiKey": "a.b.c", "appKey": "k", "queryKey": "k", "accessToken": "t", "realm": "us1"}
ROWS = {"query": "", "query.A": "a", "resultQueryRowID": "A"}


@pytest.mark.parametrize(
    ("type", "metadata", "parameters", "hosts"),
    [
        ("datadog", {}, {}, {"api.datadoghq.com"}),
        ("datadog", {}, SERVICE | {"datadogSite": "datadoghq.eu"}, {"api.datadoghq.eu"}),
        ("datadog", AGENT, SERVICE, {"agent.datadog"}),
        ("new-relic", {}, {}, {"api.newrelic.com"}),
        ("new-relic", {"region": "US"}, {"region": "eu"}, {"api.eu.newrelic.com"}),
        ("predictkube", {}, {}, {"service.test", "api.predictkube.com"}),
        (SIGNALFLOW, {}, {}, {"stream.us1.signalfx.com"}),
    ],
)
async def test_the_settings_name_every_host(type, metadata, parameters, hosts):
    found = await bound(type, KEYS | parameters, GOOD[type] | metadata)
    assert (found.errors, found.hosts) == ((), hosts)


async def test_a_shared_login_names_the_cluster_agent_by_itself():
    found = await bound("datadog", SERVICE, GOOD["datadog"] | AGENT)
    assert (found.shared_hosts, found.pinned) == ({"agent.datadog"}, True)


@pytest.mark.parametrize(
    ("type", "metadata", "parameters", "says"),
    [
        ("datadog", {}, {"datadogSite": "other.test"}, "datadogSite is not valid"),
        ("datadog", {}, {"appKey": ""}, "appKey: is required"),
        ("datadog", AGENT, SERVICE | {"datadogNamespace": "a/#"}, "datadogNamespace: use a name"),
        ("datadog", AGENT, {"datadogNamespace": "a"}, "datadogMetricsService: is required"),
        ("predictkube", {}, {"apiKey": "plain"}, "apiKey: is not a JWT"),
        ("predictkube", {}, {"apiKey": ""}, "apiKey: is required"),
        (SIGNALFLOW, {}, {"realm": "other.test/"}, "realm: use"),
    ],
)
async def test_a_bad_parameter_is_refused(type, metadata, parameters, says):
    [error] = (await bound(type, KEYS | parameters, GOOD[type] | metadata)).errors
    assert says in str(error)


@pytest.mark.parametrize(
    ("type", "changes", "key"),
    [
        *((type, {}, None) for type in GOOD),
        ("datadog", {"query": ""}, "query"),
        ("datadog", {"age": -1}, "age"),
        ("datadog", AGENT | {"datadogMetricName": "../a"}, "datadogMetricName"),
        ("dynatrace", {"query": "a"}, "metricSelector"),
        ("dynatrace", {"metricSelector": ""}, "metricSelector"),
        ("dynatrace", {"metricSelector": "", "query": "a", "from": "now-1h"}, "from"),
        ("predictkube", {"predictHorizon": "1w1.5d2h"}, None),
        ("predictkube", {"queryStep": "120"}, "queryStep"),
        ("predictkube", {"historyTimeWindow": "1.2.3d"}, "historyTimeWindow"),
        ("solarwinds", {"metricName": ".."}, "metricName"),
        (SIGNALFLOW, {"targetValue": "", "queryValue": 2, "activationQueryValue": 1}, None),
        (SIGNALFLOW, {"duration": 0}, "duration"),
        ("sumologic", ROWS, None),
        ("sumologic", ROWS | {"query": "a"}, "query"),
        ("sumologic", ROWS | {"query.B": " "}, "query"),
        ("sumologic", ROWS | {"query.": "a"}, "query"),
        ("sumologic", ROWS | {"resultQueryRowID": "B"}, "resultQueryRowID"),
        ("sumologic", {"quantization": ""}, "quantization"),
        ("sumologic", {"queryType": "logs"}, "resultField"),
        ("sumologic", {"timezone": "Mars"}, "timezone"),
    ],
)
def test_bad_metadata_is_refused_by_its_key(type, changes, key):
    errors, warnings = check_trigger(trigger_spec(type, GOOD[type] | changes, auth=True))
    assert [error.field.rpartition(".")[2] for error in errors] == ([key] if key else [])
    assert warnings == ()
