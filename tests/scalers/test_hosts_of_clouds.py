"""Which hosts the cloud triggers' settings name, and which of their keys have no effect."""

import json

import botocore.session
import pytest

from jobtide.auth.clouds import aws_host, is_aws_region
from jobtide.auth.credentials import AuthError
from jobtide.triggers.binding import bind
from jobtide.triggers.catalog import load
from tests.triggers.kit import FakeCredentials, trigger_spec

GOOD = {
    "prometheus": {"serverAddress": "https://Prom.test:9090/a", "query": "up", "threshold": 1},
    "aws-sqs-queue": {"queueURL": "https://ignored.test/1/work"},
    "aws-dynamodb-streams": {"tableName": "work"},
    "azure-queue": {"queueName": "work"},
    "azure-blob": {"blobContainerName": "work"},
    "azure-servicebus": {"queueName": "work"},
    "gcp-pubsub": {"subscriptionName": "work"},
    "gcp-storage": {"bucketName": "work"},
}
STORAGE = {"connection": "AccountName=shop;AccountKey=a2V5"}
ENDPOINTS = {
    "connection": "BlobEndpoint=https://b.test/;QueueEndpoint=http://q.test:1/a;"
    "SharedAccessSignature=sig=s"
}
BUS = {"connection": "Endpoint=sb://bus.test/;SharedAccessKeyName=n;SharedAccessKey=k"}
IRELAND = {"awsRegion": "eu-west-1"}
ACCOUNT, NAMESPACE = {"accountName": "shop"}, {"namespace": "shop"}


@pytest.fixture(autouse=True)
def no_endpoint_of_the_operators(monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_SQS"):
        monkeypatch.delenv(name, raising=False)


class Shared(FakeCredentials):
    async def is_shared(self, name):
        return True


async def bound(type, metadata, parameters):
    spec = trigger_spec(type, GOOD[type] | metadata, auth=True)
    return await bind(load(type).settings_type, spec, Shared(parameters))


@pytest.fixture
def asked(monkeypatch):
    """The hosts that triggers ask leave for. None gets it, so nothing is sent."""
    hosts = set()

    async def allow_host(self, host):
        hosts.add(host)
        raise AuthError("not allowed")

    monkeypatch.setattr(FakeCredentials, "allow_host", allow_host)
    return hosts


@pytest.mark.parametrize(
    ("type", "metadata", "parameters", "host", "shared"),
    [
        ("prometheus", {}, IRELAND, "prom.test", False),
        ("aws-sqs-queue", IRELAND, {}, "sqs.eu-west-1.amazonaws.com", False),
        ("aws-sqs-queue", {}, IRELAND, "sqs.eu-west-1.amazonaws.com", True),
        ("aws-sqs-queue", {"awsEndpoint": "http://mine.test:1"}, IRELAND, "mine.test", False),
        (
            "aws-sqs-queue",
            {"awsRegion": "eusc-de-east-1"},
            IRELAND,
            "sqs.eusc-de-east-1.amazonaws.eu",
            False,
        ),
        ("azure-queue", {}, STORAGE, "shop.queue.core.windows.net", True),
        ("azure-blob", STORAGE, {}, "shop.blob.core.windows.net", False),
        ("azure-queue", {"accountName": "other"}, ENDPOINTS, "q.test", True),
        ("azure-blob", {}, ENDPOINTS, "b.test", True),
        ("azure-servicebus", NAMESPACE, BUS, "bus.test", True),
        ("gcp-pubsub", {}, {}, "monitoring.googleapis.com", False),
        ("gcp-storage", {}, {}, "storage.googleapis.com", False),
    ],
)
async def test_the_settings_name_the_host_that_is_asked(
    triggers, asked, type, metadata, parameters, host, shared
):
    got = await bound(type, metadata, parameters)
    assert (got.errors, got.hosts, host in got.shared_hosts) == ((), {host}, shared)
    await triggers.error(type, GOOD[type] | metadata, credentials=FakeCredentials(parameters))
    assert asked == {host}


@pytest.mark.parametrize(
    ("cloud", "storage", "bus"),
    [
        ("", "core.windows.net", "windows.net"),
        ("AzureCloud", "core.windows.net", "windows.net"),
        ("AZUREPUBLICCLOUD", "core.windows.net", "windows.net"),
        ("AzureUSGovernment", "core.usgovcloudapi.net", "usgovcloudapi.net"),
        ("AzureUSGovernmentCloud", "core.usgovcloudapi.net", "usgovcloudapi.net"),
        ("AzureChinaCloud", "core.chinacloudapi.cn", "chinacloudapi.cn"),
        ("AzureGermanCloud", "core.cloudapi.de", "cloudapi.de"),
        ("AzureStackCloud", "stack.test", "stack.test"),
    ],
)
async def test_each_azure_cloud_has_its_hosts(
    triggers, asked, monkeypatch, tmp_path, cloud, storage, bus
):
    stack = {
        "storageEndpointSuffix": "stack.test",
        "serviceBusEndpointSuffix": "servicebus.stack.test",
    }
    (tmp_path / "stack.json").write_text(json.dumps(stack))
    monkeypatch.setenv("AZURE_ENVIRONMENT_FILEPATH", str(tmp_path / "stack.json"))
    for type, name, host in [
        ("azure-queue", ACCOUNT, f"shop.queue.{storage}"),
        ("azure-blob", ACCOUNT, f"shop.blob.{storage}"),
        ("azure-servicebus", NAMESPACE, f"shop.servicebus.{bus}"),
    ]:
        metadata = GOOD[type] | name | {"cloud": cloud}
        await triggers.error(type, metadata, credentials=FakeCredentials(identity="azure"))
        assert (await bound(type, metadata, {})).hosts == asked == {host}
        asked.clear()


async def test_an_azure_stack_needs_its_file(triggers, monkeypatch):
    monkeypatch.delenv("AZURE_ENVIRONMENT_FILEPATH", raising=False)
    metadata = GOOD["azure-queue"] | ACCOUNT | {"cloud": "AzureStackCloud"}
    identity = FakeCredentials(identity="azure")
    error = await triggers.error("azure-queue", metadata, credentials=identity)
    assert "AZURE_ENVIRONMENT_FILEPATH" in str(error)


async def test_a_tables_stream_names_both_of_its_hosts():
    got = await bound("aws-dynamodb-streams", IRELAND, {})
    assert got.hosts == {f"{part}dynamodb.eu-west-1.amazonaws.com" for part in ("", "streams.")}


def test_every_aws_region_has_the_domain_that_botocore_gives_it():
    partitions = botocore.session.get_session().get_data("partitions")["partitions"]
    domains = {
        region: partition["outputs"]["dnsSuffix"]
        for partition in partitions
        for region in partition["regions"]
        if not region.endswith("-global")
    }
    assert domains["eusc-de-east-1"] == "amazonaws.eu"
    assert {r: aws_host("sqs", r) for r in domains if is_aws_region(r)} == {
        region: f"sqs.{region}.{domain}" for region, domain in domains.items()
    }


BEARER = {"authModes": "bearer", "bearerToken": "t"}
NO_KEY = {"GoogleApplicationCredentials": AuthError("the Secret does not exist")}


@pytest.mark.parametrize(
    ("type", "metadata", "parameters", "idler", "key"),
    [
        ("prometheus", {"awsRegion": "${REGION}"}, {}, BEARER, "awsRegion"),
        ("prometheus", {}, NO_KEY, BEARER, "authenticationRef"),
        ("prometheus", {}, NO_KEY, IRELAND, "authenticationRef"),
        ("azure-queue", {"accountName": "${ACCOUNT}"}, {}, STORAGE, "accountName"),
        ("azure-queue", ACCOUNT | {"cloud": "Moon"}, {}, STORAGE, "cloud"),
        ("azure-blob", ACCOUNT | {"cloud": "private"}, {}, STORAGE, "endpointSuffix"),
        ("azure-blob", {"recursive": "yes"}, STORAGE, {"globPattern": "*.csv"}, "recursive"),
        ("azure-servicebus", {"namespace": "other.test/"}, {}, BUS, "namespace"),
        ("azure-servicebus", NAMESPACE | {"cloud": "Moon"}, {}, BUS, "cloud"),
        ("azure-servicebus", NAMESPACE | {"cloud": "Private"}, {}, BUS, "endpointSuffix"),
        (
            "azure-servicebus",
            {"operation": "min", "useRegex": 1},
            BUS,
            {"useRegex": 0},
            "operation",
        ),
    ],
)
async def test_a_bad_value_is_only_a_warning_where_another_key_makes_it_idle(
    type, metadata, parameters, idler, key
):
    def keys(problems):
        return [problem.field.rpartition(".")[2] for problem in problems]

    assert keys((await bound(type, metadata, parameters)).errors) == [key]
    in_metadata = idler.keys() & {"globPattern", "useRegex"}
    both = (metadata | idler, parameters) if in_metadata else (metadata, parameters | idler)
    idle = await bound(type, *both)
    assert (idle.errors, keys(idle.warnings)) == ((), [key])


@pytest.mark.parametrize(
    ("type", "metadata", "parameters", "key"),
    [
        ("azure-queue", {"accountName": "other.test/"}, STORAGE, "accountName"),
        ("azure-blob", ACCOUNT | {"cloud": "Moon"}, STORAGE, "cloud"),
        ("azure-servicebus", {"namespace": "other.test/"}, BUS, "namespace"),
        ("azure-servicebus", NAMESPACE | {"cloud": "Private"}, BUS, "endpointSuffix"),
        ("prometheus", {"cloud": "Moon"}, {}, "cloud"),
        ("prometheus", {"cloud": "Private"}, {}, "azureManagedPrometheusResourceURL"),
    ],
)
async def test_a_pod_identity_puts_its_keys_to_use_and_so_refuses_bad_ones(
    triggers, asked, type, metadata, parameters, key
):
    got = await bound(type, metadata, parameters)
    assert (got.errors, len(got.warnings)) == ((), 1)
    identity = FakeCredentials(parameters, identity="azure")
    error = await triggers.error(type, GOOD[type] | metadata, credentials=identity)
    assert (f"metadata.{key}: " in str(error), error.setup, asked) == (True, True, set())


@pytest.mark.parametrize(("endpoint", "errors"), [("", 1), ("http://elasticmq:9324", 0)])
async def test_only_a_region_of_aws_becomes_part_of_a_host(endpoint, errors):
    got = await bound("aws-sqs-queue", {"awsRegion": "s3", "awsEndpoint": endpoint}, {})
    assert len(got.errors) == errors
