import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from jobtide.scalers import pulsar
from jobtide.scalers.common.http_auth import basic
from tests.scalers.harnesses.pulsar import Pulsar, subscription


@pytest.fixture
async def broker(stand_in):
    return await stand_in(Pulsar)


@pytest.fixture
def partitioned(broker):
    broker.partition(3)
    return {"isPartitionedTopic": "true"}


async def test_holders_are_named_by_name_and_address(broker):
    consumers = ("work-aaaaa", "/10.0.0.7:40112", 300), ("idle", "/10.0.0.8:40112", 0)
    consumers += (("c3d4e", "host/[fd00::9]:40112", 1),)
    broker.topics[broker.name]["work"] = subscription(5, *consumers)
    reading = await broker.read()
    assert reading.holders == {"work-aaaaa", "10.0.0.7", "c3d4e", "fd00::9"}
    # One batch of 300 messages is held, and must not hide the others.
    assert (reading.count, reading.waiting, reading.taken) == (5, None, 301)


async def test_a_failover_subscription_tells_no_holders(broker):
    broker.topics[broker.name]["work"] = subscription(5, ("a", "/10.0.0.7:1", 0), type="Failover")
    assert (await broker.read()).holders is None


async def test_a_delayed_message_counts_once_it_is_due(broker, monkeypatch):
    broker.delay(3600, 600, 3600, 3600)
    source = broker.source()
    reading = await source.read()
    assert (reading.count, reading.active, reading.blind_spot) == (0, False, "")
    monkeypatch.setattr(pulsar, "time", SimpleNamespace(time=lambda: time.time() + 601))
    reading = await source.read()
    assert (reading.count, reading.active) == (1, True)
    assert sum("position" in request.path for request in broker.seen) == 4


async def test_delayed_messages_hide_no_others_on_any_partition(broker, partitioned):
    broker.delay(3600, None, 3600, None, topic=f"{broker.name}-partition-1")
    broker.owner = f"http://127.0.0.1:{await broker.listen()}"
    assert await broker.count(**partitioned) == 1 + 2 + 3


async def test_delayed_messages_that_were_skipped_hide_no_work_for_long(broker, monkeypatch):
    broker.delay(3600, 3600)
    source = broker.source()
    assert (await source.read()).count == 0
    broker.delays[broker.name] = [None]
    broker.topics[broker.name]["work"] = subscription(1, delayed=2)
    monkeypatch.setattr(pulsar, "monotonic", lambda: time.monotonic() + 30)
    assert (await source.read()).count == 1


@pytest.mark.parametrize(
    ("held", "permits", "want"), [(None, 0, 1), (8, 5, 8 + 1), (8, 0, 8 + 8), (900, 0, 900 + 500)]
)
async def test_of_many_delayed_messages_enough_count_to_find_those_due(broker, held, permits, want):
    consumers = [("a", "/10.0.0.7:1", held)] if held else []
    work = subscription(500 + (held or 0), *consumers, delayed=500, permits=permits)
    broker.topics[broker.name]["work"] = work
    reading = await broker.read(activationMsgBacklogThreshold="100")
    assert (reading.count, reading.active, len(broker.seen)) == (want, True, 1)
    assert "500 delayed" in reading.blind_spot


async def test_a_role_that_may_not_peek_still_gets_a_count(broker):
    answer = broker.answer

    async def refusing(request):
        return web.Response(status=403) if "position" in request.path else await answer(request)

    broker.answer = refusing
    broker.delay(None, 3600, 3600, 3600)
    reading = await broker.read()
    assert (reading.count, reading.active) == (2, True)
    assert "may consume" in reading.blind_spot


async def test_partitions_are_added_up(broker, partitioned):
    assert await broker.count(**partitioned) == 6
    assert len(broker.seen) == 1


async def test_a_partition_whose_broker_fails_makes_the_count_unknown(broker, partitioned):
    broker.failing = {f"{broker.name}-partition-2"}
    assert "503" in str(await broker.error(**partitioned))


async def test_a_partition_that_is_not_yet_made_is_empty(broker, partitioned):
    del broker.topics[f"{broker.name}-partition-2"]
    assert await broker.count(**partitioned) == 3


async def test_what_is_missing_is_named(broker):
    assert 'no subscription "other"' in str(await broker.error(subscription="other"))
    assert "isPartitionedTopic" in str(await broker.error(isPartitionedTopic="true"))


async def test_a_topics_name_is_escaped(broker):
    broker.topics["a;+b?c#d%20"] = {"work": subscription(2)}
    assert await broker.count(topic="public/default/a;+b?c#d%20") == 2
    broker.owner = f"http://127.0.0.1:{await broker.listen()}"
    assert await broker.count(topic="public/default/a;+b?c#d%20") == 2


@pytest.mark.parametrize("topic", ["t", "non-persistent://a/b/c", "a/../c", "a/b/c/skip_all"])
async def test_a_topic_of_another_form_is_refused(broker, topic):
    assert "metadata.topic" in str(await broker.error(topic=topic))
    assert not broker.seen


async def test_the_owner_of_the_topic_gets_the_credentials_if_they_allow_it(broker):
    await broker.add(2)
    broker.owner = f"http://localhost:{await broker.listen()}"
    assert await broker.count() == 2
    broker.seen.clear()
    assert "may not be sent" in str(await broker.error(credentials={"hosts": ["127.0.0.1"]}))
    assert len(broker.seen) == 1


async def test_no_redirect_to_another_page_is_followed(broker):
    broker.next_replies = [web.Response(status=307, headers={"Location": "/admin/v2/tenants"})]
    assert "another page" in str(await broker.error())
    assert len(broker.seen) == 1


async def test_no_redirect_leads_away_from_tls(broker, authority):
    port = await broker.listen(authority.server_context("127.0.0.1"))
    broker.owner = f"http://127.0.0.1:{broker.port}"
    error = await broker.error({"ca": authority.ca}, adminURL=f"https://127.0.0.1:{port}")
    assert "from HTTPS" in str(error)
    assert len(broker.seen) == 1


@pytest.mark.parametrize(
    ("metadata", "accepts"),
    [
        ({"authModes": "tls,basic"}, ("basic", basic("u", "p"))),
        ({"authModes": "tls"}, ("tls", None)),
        ({"authModes": "", "tls": "enable"}, ("tls", None)),
    ],
)
async def test_the_broker_is_told_the_way_of_signing_in(broker, secure, metadata, accepts):
    url, parameters = secure
    broker.accepts = accepts
    await broker.read(parameters | {"username": "u", "password": "p"}, adminURL=url, **metadata)
    assert broker.seen[0].headers["X-Pulsar-Auth-Method-Name"] == accepts[0]


@pytest.fixture
async def secure(broker, authority):
    """The URL of a port that wants a client certificate, and the parameters that give one."""
    port = await broker.listen(authority.server_context("127.0.0.1", require_client=True))
    client = authority.client("jobtide")
    return f"https://127.0.0.1:{port}", {"ca": authority.ca, "cert": client.cert, "key": client.key}


async def test_oauth_may_be_set_in_metadata_and_use_the_client_certificate(broker, secure):
    url, parameters = secure
    oauth = {"oauthTokenURI": f"{url}/token", "clientID": "me", "scope": "a, b"}
    await broker.read(parameters, authModes="oauth", endpointParams="audience=x", **oauth)
    assert broker.token_forms == [
        {"grant_type": "client_credentials", "scope": "a b", "audience": "x"}
    ]
    assert broker.given.named_hosts == {"127.0.0.1"}
