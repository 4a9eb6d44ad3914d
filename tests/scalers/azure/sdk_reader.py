"""Reads a stand-in with Microsoft's SDK, and prints the value. The argument is JSON."""

import json
import sys
import time
from datetime import UTC, datetime, timedelta

from azure.applicationinsights import ApplicationInsightsDataClient
from azure.core.credentials import AccessToken
from azure.kusto.data import KustoClient, KustoConnectionStringBuilder
from azure.kusto.data.kusto_trusted_endpoints import well_known_kusto_endpoints
from azure.mgmt.monitor import MonitorManagementClient
from azure.monitor.query import LogsQueryClient
from msrest.authentication import BasicTokenAuthentication


class Token:
    def get_token(self, *scopes, **options):
        return AccessToken("a-token", int(time.time()) + 3600)


def monitor(url, keys):
    now = datetime.now(UTC)
    client = MonitorManagementClient(Token(), keys["subscriptionId"], base_url=url)
    group = f"subscriptions/{keys['subscriptionId']}/resourceGroups/{keys['resourceGroupName']}"
    found = client.metrics.list(
        f"{group}/providers/{keys['resourceURI']}",
        timespan=f"{now - timedelta(minutes=5):%FT%TZ}/{now:%FT%TZ}",
        metricnames=keys["metricName"],
        aggregation="Average",
    )
    return found.value[0].timeseries[0].data[-1].average


def app_insights(url, keys):
    token = BasicTokenAuthentication({"access_token": "a-token"})
    metrics = ApplicationInsightsDataClient(token, f"{url}/v1").metrics
    found = metrics.get(keys["applicationInsightsId"], keys["metricId"], "PT3M", None, ["max"])
    return found.value.additional_properties[keys["metricId"]]["max"]


def log_analytics(url, keys):
    client = LogsQueryClient(Token(), endpoint=url)
    found = client.query_workspace(keys["workspaceId"], keys["query"], timespan=None)
    return found.tables[0].rows[0][0]


def data_explorer(url, keys):
    well_known_kusto_endpoints.set_override_policy(lambda host: host == "127.0.0.1")
    login = KustoConnectionStringBuilder.with_azure_token_credential(url, Token())
    return KustoClient(login).execute(keys["databaseName"], keys["query"]).primary_results[0][0][0]


type, url, keys = json.loads(sys.argv[1])
print(globals()[type.partition("-")[2].replace("-", "_")](url, keys))
