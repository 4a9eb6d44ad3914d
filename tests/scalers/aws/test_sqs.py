import pytest
from aiohttp import web

from tests.scalers.harnesses.aws import Sqs
from tests.triggers.kit import failure


@pytest.fixture
async def sqs(stand_in):
    return await stand_in(Sqs)


@pytest.mark.parametrize(
    ("in_flight", "delayed", "count", "waiting"),
    [(True, False, 3, 1), (False, False, 1, 1), (True, True, 7, 5), (False, True, 5, 5)],
)
async def test_the_switches_choose_what_is_counted(sqs, in_flight, delayed, count, waiting):
    await sqs.add(3)
    await sqs.take(2)
    await sqs.add(4, DelaySeconds=900)
    reading = await sqs.read(scaleOnInFlight=in_flight, scaleOnDelayed=delayed)
    assert (reading.count, reading.waiting, reading.held) == (count, waiting, 2)
    assert (reading.includes_held, reading.target) == (in_flight, 5)


async def test_a_bare_name_serves_as_the_url(sqs):
    await sqs.add(2)
    reading = await sqs.read(queueURL=sqs.name, activationQueueLength=2)
    assert (reading.count, reading.active) == (2, False)


async def test_a_missing_queue_is_an_error(sqs):
    assert "does not exist" in str(await sqs.error(queueURL=f"{sqs.url}-gone"))


async def test_the_operators_environment_may_name_the_endpoint(sqs, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_SQS", f"http://127.0.0.1:{sqs.port}")
    assert await sqs.count(awsEndpoint="") == 0
    assert set(sqs.given.tokens_asked) == {("aws", "eu-west-1", "127.0.0.1")}


async def test_an_endpoint_is_signed_as_it_is_sent(sqs):
    assert await sqs.count(awsEndpoint=f"http://127.0.0.1:{sqs.port}/a b/é?c=(d)") == 0


async def test_a_wrong_key_is_a_fault_of_the_settings(sqs):
    error = await sqs.error(credentials={"token": "not-the-key"})
    assert "keys are wrong" in str(error)
    assert error.setup


@pytest.mark.parametrize(
    ("status", "reply", "words", "requests"),
    [
        (400, {"__type": "com.amazonaws.sqs#RequestThrottled"}, "rate limit", 1),
        (403, {"__type": "com.amazon.coral.service#AccessDeniedException"}, "GetQueueAttr", 2),
        (200, {"Attributes": {}}, "lacks", 2),
    ],
)
async def test_a_refusal_is_put_into_words(sqs, serve, status, reply, words, requests):
    async def refuse(request):
        sqs.seen.append(request)
        return web.json_response(reply, status=status)

    source = sqs.source(awsEndpoint=await serve(refuse))
    for _ in range(2):
        assert words in str(await failure(source))
    assert len(sqs.seen) == requests
