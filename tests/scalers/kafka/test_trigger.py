import asyncio
import base64

import pytest
from aiohttp import web
from yarl import URL

from jobtide.api.policy import Policy
from tests.scalers.harnesses.kafka import Kafka
from tests.support import bad_servers
from tests.support.process import free_port
from tests.triggers.kit import failure


@pytest.fixture
async def kafka(stand_in):
    return await stand_in(Kafka)


async def use_tls(kafka, authority, **options):
    await kafka.front.down()
    await kafka.front.up(authority.server_context(**options))
    return {"tls": "enable", "ca": authority.ca}


@pytest.mark.parametrize(
    ("metadata", "want"),
    [
        pytest.param({}, 0 + 1 + 2 + 3, id="earliest"),
        pytest.param({"offsetResetPolicy": "latest"}, 0 + 1 + 2 + 1, id="latest"),
        pytest.param({"partitionLimitation": "0,2-2000000000"}, 2 + 3, id="some partitions"),
    ],
)
async def test_lag_is_what_follows_the_commits(kafka, metadata, want):
    await kafka.add(12)
    kafka.commit(3, 2, 1)
    assert await kafka.count(**metadata) == want


async def test_messages_that_retention_removed_are_no_lag(kafka):
    kafka.overflow(12)
    assert await kafka.count() == 2
    for commit, want in ((3, 2), (11, 1)):
        kafka.commit(commit)
        assert await kafka.count() == want


async def test_reading_never_fetches_commits_or_joins(kafka):
    await kafka.read()
    list_offsets, metadata, offset_fetch, find_coordinator, *greetings = 2, 3, 9, 10, 17, 18, 36
    reads = {list_offsets, metadata, offset_fetch, find_coordinator}
    assert kafka.front.api_keys == reads | set(greetings)


async def test_the_topics_are_those_listed_or_else_those_committed_to(kafka):
    kafka.create(other := f"{kafka.name}-2")
    await kafka.add(4)
    await kafka.add(8, other)
    assert await kafka.count(topic="") == 0
    kafka.commit(1, topic=other)
    assert await kafka.count(topic="") == 7
    assert await kafka.count(topic=f"{kafka.name},{other}") == 11


async def test_a_missing_topic_is_an_error_and_is_not_created(kafka):
    for _ in range(2):
        assert "the topic does not exist" in str(await kafka.error(topic=f"{kafka.name}-gone"))


async def test_a_limitation_that_leaves_nothing_is_an_error(kafka):
    assert "partitionLimitation: matches none" in str(await kafka.error(partitionLimitation=9))


async def test_bootstrap_servers_that_fail_are_passed_over_and_then_spared(kafka):
    with bad_servers.malformed() as bad:
        seeds = f"127.0.0.1:{free_port()},{bad.address},127.0.0.1:{kafka.port}"
        source = kafka.source(bootstrapServers=seeds)
        assert [(await source.read()).count for _ in range(2)] == [0, 0]
        assert bad.connections == 1


async def test_a_connection_that_the_broker_ended_fails_no_read(kafka):
    source = kafka.source()
    await source.read()
    await kafka.front.down()
    await kafka.front.up()
    assert (await source.read()).count == 0
    await kafka.front.down()
    assert "connection refused" in str(await failure(source))


@pytest.mark.parametrize("by", ["the policy", "the credentials"])
async def test_an_address_that_a_broker_names_is_guarded_too(kafka, by):
    kafka.front.advertised_host = "127.0.0.2"
    denied = ("127.0.0.2/32",) if by == "the policy" else ()
    kafka.triggers.policy = Policy(timeout_s=20, denied_networks=denied)
    message = str(await kafka.error(credentials={"hosts": None if denied else ["127.0.0.1"]}))
    assert "127.0.0.2" in message
    assert ("denied" if denied else "may not be sent") in message


async def test_no_login_is_the_default(kafka):
    assert "check tls and sasl" in str(await kafka.error({"sasl": ""}))
    kafka.front.needs_login = False
    assert await kafka.count({"sasl": ""}) == 0


async def test_a_mechanism_must_be_on_offer(kafka):
    kafka.front.mechanisms = ["SCRAM-SHA-256"]
    assert "does not offer" in str(await kafka.error())
    assert await kafka.count({"sasl": "scram_sha256"}) == 0


async def test_endless_scram_rounds_are_refused(kafka):
    kafka.front.rounds = 100_001
    assert "SCRAM rounds" in str(await kafka.error({"sasl": "scram_sha256"}))


async def test_tls_checks_the_broker_and_shows_a_certificate(kafka, authority):
    tls, own = await use_tls(kafka, authority, require_client=True), authority.client()
    identity = {"cert": own.cert, "key": own.key}
    assert await kafka.count(tls | identity) == 0
    assert "not trusted" in str(await kafka.error(tls | identity | {"ca": ""}))
    assert await kafka.count(tls | identity | {"ca": ""}, unsafeSsl=True) == 0
    assert f"127.0.0.1:{kafka.port}" in str(await kafka.error(tls))


async def test_oauth_sends_one_token_and_its_extensions_to_every_broker(kafka, serve):
    tokens, forms = ["good", "bad"], []

    async def issue(request):
        forms.append(dict(await request.post()))
        return web.json_response({"access_token": tokens.pop(0), "expires_in": 3600})

    oauth = {"sasl": "oauthbearer", "oauthTokenEndpointUri": await serve(issue), "scopes": "a,b"}
    assert await kafka.count(oauth | {"oauthExtensions": "cluster=c1"}) == 0
    assert forms == [{"grant_type": "client_credentials", "scope": "a b"}]
    assert set(kafka.front.bearers) == {"n,,\x01auth=Bearer good\x01cluster=c1\x01\x01"}
    assert "refuses the token" in str(await kafka.error(oauth))


@pytest.mark.parametrize(
    "sasl", [{"sasl": "aws_msk_iam"}, {"sasl": "oauthbearer", "saslTokenProvider": "aws_msk_iam"}]
)
async def test_msk_gets_a_presigned_url_as_its_token(kafka, authority, sasl):
    assert await kafka.count(await use_tls(kafka, authority), awsRegion="eu-west-1", **sasl) == 0
    token = kafka.front.bearers[0].split()[1].rstrip("\x01")
    url = URL(base64.urlsafe_b64decode(f"{token}==").decode())
    assert url.host == "kafka.eu-west-1.amazonaws.com"
    assert url.query["Action"] == "kafka-cluster:Connect"
    assert url.query["X-Amz-Credential"].endswith("/eu-west-1/kafka-cluster/aws4_request")
    assert set(kafka.given.tokens_asked) == {("aws", "eu-west-1", "127.0.0.1")}


async def test_large_replies_take_turns_and_give_the_same_count(kafka, monkeypatch):
    monkeypatch.setattr("jobtide.scalers.kafka.brokers._SMALL_REPLY_BYTES", 0)
    kafka.triggers.policy = Policy(timeout_s=20, max_bytes_in_flight=1)
    await kafka.add(12)
    assert await asyncio.gather(kafka.count(), kafka.count()) == [12, 12]
