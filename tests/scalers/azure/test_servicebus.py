import pytest
from azure.servicebus.aio.management import ServiceBusAdministrationClient

from jobtide.api.policy import Policy
from tests.scalers.harnesses.azure_servicebus import ServiceBus, connection, entry, xml
from tests.triggers.kit import failure

SUBSCRIPTION = {"queueName": "", "topicName": "events"}


@pytest.fixture
async def bus(stand_in):
    bus = await stand_in(ServiceBus)
    bus.entities |= {f"filler-{n}": 100 for n in range(198)}
    bus.entities |= {"work-1": 1, "work-2": 4, "work-22": 50, "team/a b?": 6}
    bus.entities |= {"events/subscriptions/mail": 3, "events/subscriptions/sms": 5}
    return bus


async def test_microsofts_client_reads_the_stand_in_alike(bus, authority):
    secure = connection(await bus.listen(authority.server_context()))
    async with ServiceBusAdministrationClient.from_connection_string(
        secure, connection_verify=str(authority.ca_file)
    ) as sdk:
        queue = await sdk.get_queue_runtime_properties("work-2")
        subscription = await sdk.get_subscription_runtime_properties("events", "mail")
    assert queue.active_message_count == await bus.count(queueName="work-2") == 4
    assert subscription.active_message_count == 3
    assert await bus.count(**SUBSCRIPTION, subscriptionName="mail") == 3
    assert [seen.path for seen in bus.seen[:2]] == [seen.path for seen in bus.seen[2:]]


async def test_a_name_stays_a_name_in_the_url(bus):
    assert await bus.count(queueName="team/a b?") == 6


@pytest.mark.parametrize(
    ("metadata", "want"),
    [
        pytest.param({"queueName": r"work-\d"}, 5, id="whole names on every page"),
        pytest.param({"queueName": "work-2|work-22"}, 54, id="the longer alternative too"),
        pytest.param({"queueName": r"work-\d", "operation": "max"}, 4, id="max"),
        pytest.param({"queueName": r"work-\d", "operation": "avg"}, 2, id="avg rounds down"),
        pytest.param({"queueName": "none", "operation": "avg"}, 0, id="no match"),
        pytest.param({"queueName": r"\pL+-[[:digit:]]{2}", "operation": "max"}, 100, id="Go's"),
        pytest.param({"queueName": "(a+)+b"}, 0, id="nested repeats"),
        pytest.param(SUBSCRIPTION | {"subscriptionName": ".*"}, 8, id="subscriptions"),
    ],
)
async def test_a_pattern_combines_its_matches(bus, metadata, want):
    bus.entities["a" * 200] = 1
    assert await bus.count(useRegex=True, **metadata) == want


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"queueName": "gone"}, "queue does not exist"),
        (SUBSCRIPTION | {"subscriptionName": "gone"}, "subscription does not exist"),
        ({"queueName": "*-work", "useRegex": True}, "queueName: is not a regular expression"),
    ],
)
async def test_a_wrong_name_is_an_error(bus, metadata, words):
    assert words in str(await bus.error(**metadata))


async def test_a_topic_is_not_taken_for_a_queue(bus):
    bus.next_replies = [xml(entry(bus.name, 0).replace("QueueDescription", "TopicDescription"))]
    assert "queueName: is a topic" in str(await bus.error())


async def test_a_reply_with_no_counts_means_throttling(bus, pass_time):
    bus.next_replies = [xml(entry(bus.name, None))]
    source = bus.source()
    assert "rate limit" in str(await failure(source))
    pass_time(2)
    assert (await source.read()).count == 0


async def test_a_signature_in_the_connection_string_is_sent_as_it_is(bus):
    await bus.read(queueName="work-1")
    signature = bus.seen[0].headers["Authorization"]
    signed = connection(bus.port, f"SharedAccessSignature={signature}")
    assert await bus.count({"connection": signed}, queueName="work-1") == 1
    assert "are refused" in str(await bus.error({"connection": signed}, queueName="work-2"))


async def test_a_malformed_connection_string_is_not_shown(bus):
    message = str(await bus.error({"connection": "SharedAccessKey=hunter22"}))
    assert "metadata.connection: use the form" in message
    assert "hunter22" not in message


async def test_pod_identity_sends_a_token_to_the_namespace(bus, authority, tmp_path):
    (tmp_path / "ca.crt").write_text(authority.ca)
    bus.triggers.policy = Policy(timeout_s=20, ca_dirs=(str(tmp_path),))
    port = await bus.listen(authority.server_context())
    cloud = {"namespace": "127", "cloud": "Private", "endpointSuffix": f"0.0.1:{port}"}
    assert await bus.count({"connection": ""}, {"identity": "azure"}, **cloud) == 0
    scope = "https://servicebus.azure.net//.default"
    assert set(bus.given.tokens_asked) == {("azure", scope, "127.0.0.1")}
