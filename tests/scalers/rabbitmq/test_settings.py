"""RabbitMQ's settings and arithmetic, on replies that a test can choose."""

import pytest
from aiohttp import web

from jobtide.triggers.check import check_trigger, offline_settings
from tests.triggers.kit import FakeCredentials, trigger_spec

AMQP, HTTP = {"host": "amqp://mq", "queueName": "q"}, {"host": "http://mq", "queueName": "q"}


@pytest.mark.parametrize(
    ("metadata", "field"),
    [
        (AMQP | {"useRegex": "true"}, "useRegex"),
        (AMQP | {"excludeUnacknowledged": "true"}, "excludeUnacknowledged"),
        (AMQP | {"mode": "MessageRate", "value": 1}, "mode"),
        (AMQP | {"protocol": "http"}, "protocol"),
        (AMQP | {"mode": "QueueLength"}, "value"),
        (AMQP | {"value": 1}, "mode"),
        (AMQP | {"queueLength": 1, "mode": "QueueLength"}, "queueLength"),
        (AMQP | {"queueName": "é" * 128}, "queueName"),
        (AMQP | {"host": "mq:5672"}, "host"),
        (HTTP | {"mode": "MessageRate", "value": "0.5", "timeout": 1000}, None),
        ({"hostFromEnv": "MQ", "queueName": "q", "useRegex": "true"}, None),
    ],
)
def test_settings_that_cannot_work_together_are_refused(metadata, field):
    errors, _ = check_trigger(trigger_spec("rabbitmq", metadata))
    assert [error.field.rpartition(".")[2] for error in errors] == [field] * bool(field)


@pytest.mark.parametrize(
    ("metadata", "want"),
    [(AMQP, False), (HTTP, True), (HTTP | {"excludeUnacknowledged": "true"}, False)],
)
def test_only_http_counts_held_messages(metadata, want):
    assert offline_settings(trigger_spec("rabbitmq", metadata)).includes_held() is want


@pytest.mark.parametrize(
    ("mode", "messages", "published", "delivered", "want"),
    [
        ("QueueLength", 2, 9, 9, (2, False)),
        ("MessageRate", 0, 3, 0, (3, True)),
        ("MessageRate", 3, 1, 0, (1, True)),
        ("DeliverGetRate", 9, 9, 1.5, (1.5, False)),
        ("PublishedToDeliveredRatio", 0, 6, 2, (3, True)),
        ("PublishedToDeliveredRatio", 0, 6, 0, (2, True)),
        ("PublishedToDeliveredRatio", 9, 0, 0, (0, False)),
        ("ExpectedQueueConsumptionTime", 10, 6, 2, (7, True)),
        ("ExpectedQueueConsumptionTime", 0, 0, 0, (2, True)),
    ],
)
async def test_modes_give_kedas_numbers(
    triggers, serve, mode, messages, published, delivered, want
):
    async def queue(_):
        rates = {"publish_details": {"rate": published}, "deliver_get_details": {"rate": delivered}}
        return web.json_response({"name": "q", "messages": messages, "message_stats": rates})

    metadata = HTTP | {"host": await serve(queue), "mode": mode, "value": 4, "activationValue": 2}
    reading = await triggers.read("rabbitmq", metadata)
    assert (reading.count, reading.active, reading.target) == (*want, 4)


@pytest.mark.parametrize("way", ["oauth2", "azure-workload"])
async def test_a_token_signs_in_to_an_api_under_a_path(triggers, serve, authority, way):
    async def tokens(_):
        return web.json_response({"access_token": "a-token"})

    async def api(request):
        assert request.rel_url.raw_path == "/under/api/queues/%2F/q"
        assert request.headers["Authorization"] == "Bearer a-token"
        return web.json_response({"name": "q", "messages": 3})

    ways = {
        "oauth2": {"oauthTokenURI": await serve(tokens), "clientID": "a", "clientSecret": "b"},
        "azure-workload": {"workloadIdentityResource": "api://rabbit"},
    }
    credentials = FakeCredentials(ways[way] | {"tls": "enable", "ca": authority.ca})
    metadata = HTTP | {"host": await serve(api, authority.server_context()) + "/under/"}
    reading = await triggers.read("rabbitmq", metadata, credentials=credentials)
    assert (reading.count, reading.target) == (3, 20)
    asked = [("azure", "api://rabbit/.default", "127.0.0.1")]
    assert credentials.tokens_asked == (asked if way == "azure-workload" else [])
