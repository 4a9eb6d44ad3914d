"""Against stand-ins for an Event Grid topic and for Microsoft Entra."""

import pytest

from tests.support.cloud_events import Topic, topic_source
from tests.support.manifests import authentication
from tests.support.web import serving

KEY = {"secretTargetRef": [{"parameter": "accessKey", "name": "grid", "key": "key"}]}
WORKLOAD = {"podIdentity": {"provider": "azure-workload"}}
OWN, SHARED = authentication(), authentication(cluster=True)


@pytest.fixture
def topic(authority):
    with Topic(authority, key="first", token="issued") as topic:
        yield topic


@pytest.fixture
def publish(start, topic, authority, tmp_path):
    """Starts a source that trusts the topic's certificate."""
    (tmp_path / "ca.crt").write_text(authority.ca)

    def publish(login=OWN, *, cluster=False, **policy):
        manifest = topic_source(topic.endpoint, login, cluster=cluster)
        return start(manifest, caDirs=[str(tmp_path)], **policy)

    return publish


@pytest.fixture
async def entra(authority, monkeypatch, tmp_path):
    token = {"token_type": "Bearer", "access_token": "issued", "expires_in": 3599}
    (tmp_path / "token").write_text("federated")
    async with serving(lambda seen: token, tls=authority.server_context()) as server:
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", server.url)
        monkeypatch.setenv("AZURE_TENANT_ID", "directory")
        monkeypatch.setenv("AZURE_CLIENT_ID", "operator")
        monkeypatch.setenv("AZURE_FEDERATED_TOKEN_FILE", str(tmp_path / "token"))
        yield server


async def test_azures_sdk_reads_the_event_and_a_new_key_is_used(cluster, topic, publish):
    cluster.put_authentication("login", KEY)
    cluster.put_secret("grid", {"key": "first"})
    source = publish()
    source.tell()
    await source.drained()
    (event,) = topic.events()
    assert (event.specversion, event.type) == ("1.0", "keda.scaledjob.ready.v1")
    assert (event.source, event.subject) == ("/east/jobtide/keda", "/east/default/scaledjob/work")
    assert event.data == {"reason": "ScaledJobReady", "message": "ready"}
    assert (event.datacontenttype, event.extensions) == ("application/json", None)

    topic.key = "second"
    cluster.put_secret("grid", {"key": "second"})
    source.tell()
    assert (await source.drained()).sent == 2


async def test_what_is_missing_is_named_until_it_arrives(cluster, publish):
    source = publish()
    assert "TriggerAuthentication default/login does not exist" in await source.becomes("False")
    cluster.put_secret("grid", {"key": "first"})
    cluster.put_authentication("login", KEY, group="keda.sh")
    await source.becomes("True")
    cluster.put_authentication("login", {})
    assert "gives no accessKey" in await source.becomes("False")


async def test_a_key_from_a_workers_variable_is_refused_since_there_is_no_worker(cluster, publish):
    cluster.put_authentication("login", {"env": [{"parameter": "accessKey", "name": "KEY"}]})
    assert "accessKey" in await publish().becomes("False")


async def test_a_cluster_scoped_source_signs_in_as_the_operators_namespace(cluster, publish):
    limits = {"allowedHosts": ["127.0.0.1"], "allowedNamespaces": ["jobtide"]}
    cluster.put_authentication("login", KEY | limits, "")
    cluster.put_secret("grid", {"key": "first"}, "jobtide")
    source = publish(SHARED, cluster=True)
    source.tell()
    assert (await source.drained()).sent == 1


@pytest.mark.parametrize(
    ("limits", "refusal"),
    [
        ({}, "which it does not name itself"),
        ({"allowedHosts": ["topic.test"]}, "add that to its allowedHosts"),
        ({"allowedHosts": ["127.0.0.1"], "allowedNamespaces": ["ops"]}, "allowedNamespaces"),
        ({"allowedHosts": ["127.0.0.1"]}, ""),
    ],
)
async def test_a_shared_key_goes_only_where_its_owner_says(
    cluster, topic, publish, limits, refusal
):
    cluster.put_authentication("login", KEY | limits, "")
    cluster.put_secret("grid", {"key": "first"}, "jobtide")
    source = publish(SHARED)
    source.tell()
    await source.drained()
    assert refusal in source.active[2]
    assert len(topic.seen) == len(topic.taken) == (not refusal)


async def test_the_operators_identity_needs_a_grant(cluster, topic, entra, publish):
    cluster.put_authentication("login", WORKLOAD)
    refused = publish()
    refused.tell()
    await refused.drained()
    assert "identities: ['azure']" in refused.active[2]
    assert entra.seen == topic.seen == []

    grant = {"namespaces": ["default"], "identities": ["azure"], "hosts": ["127.0.0.1"]}
    granted = publish(grants=[grant])
    granted.tell("a", "b")
    assert (await granted.drained()).sent == 2
    assert [seen.form["scope"] for seen in entra.seen] == ["https://eventgrid.azure.net/.default"]
