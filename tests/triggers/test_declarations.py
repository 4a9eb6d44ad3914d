"""What settings declare, and what the tools make of it."""

from types import SimpleNamespace
from typing import Annotated

import pytest

from jobtide.api.policy import Policy
from jobtide.manifests.problems import SpecError
from jobtide.net import Address
from jobtide.tools.simulate.gauges import gauge_of
from jobtide.tools.validate.hosts import further_hosts
from jobtide.triggers import Activation, Key, Reading, Settings, Target, Trigger
from tests.triggers.examples import example, installed
from tests.triggers.kit import trigger_spec

LIST = {"listName": "q", "listLength": 4, "activationListLength": 2}
STREAM = {"stream": "s", "streamLength": 4, "pendingEntriesCount": 3}
GROUP = STREAM | {"consumerGroup": "g"}
KAFKA = {"bootstrapServers": "k:9092", "consumerGroup": "g"}
RABBIT = {"queueName": "q", "host": "amqp://r"}
GITHUB = {"owner": "o", "runnerScope": "org"}
PODS = {"url": "http://web.shop/n", "valueLocation": "n", "targetValue": 1}


class Batches(Settings, frozen=True, kw_only=True):
    size: Annotated[Target, Key("Items for one Job.")] = 4
    floor: Activation = 2


class Mill(Settings, frozen=True, kw_only=True):
    held_until_done = True

    target: Annotated[int, Key("A name that declares nothing.")] = 9
    activation_code: Annotated[int, Key("Another.")] = 9
    rush_size: Annotated[Target | None, Key("Replaces size.")] = None
    batches: Batches


def test_thresholds_go_by_a_fields_type_and_not_its_name():
    assert Mill(batches=Batches()).thresholds() == (4, 2)
    assert Mill(batches=Batches(), rush_size=1).thresholds() == (1, 2)
    assert Settings().thresholds() == (1, 0)


def test_a_reading_has_what_is_declared_unless_it_is_given():
    mill = Mill(batches=Batches())
    assert mill.reading(2) == Reading(count=2, target=4, active=False, held_until_done=True)
    assert mill.reading(3, held=1, held_until_done=False) == Reading(
        count=3, target=4, active=True, held=1
    )


class Tube(Settings, frozen=True, kw_only=True):
    held_in_count = False
    evidence = "split"

    name: Annotated[str, Key("The tube.")]

    def host_and_port(self):
        return Address("::1", 7)


class Tubes(Trigger):
    metric_format = "tube-{name}"
    deadline_timeouts = 3

    async def read(self):
        return self.settings.reading(1)


async def test_class_attributes_give_the_answers_that_no_key_changes():
    settings = Tube(name="{name}")
    trigger = Tubes(settings, SimpleNamespace(policy=Policy(timeout_s=5)))
    assert (settings.evidence_kind(), settings.hosts()) == ("split", ["::1"])
    assert (trigger.endpoint, trigger.metric, trigger.deadline_s) == ("[::1]:7", "tube-{name}", 15)
    assert (await trigger.read()).includes_held is False


def test_the_manuals_first_example_is_simulated_with_its_target(tmp_path):
    metadata = {"url": "https://desk.example", "tokenFromEnv": "T", "ticketsPerJob": 2}
    with installed("tickets", example("class Tickets"), "Tickets", tmp_path):
        gauge = gauge_of(trigger_spec("tickets", metadata))
    assert (gauge.target, gauge.activation, gauge.evidence) == (2, 0, "total")


@pytest.mark.parametrize(
    ("type", "metadata", "want"),
    [
        ("redis", LIST, (4, 2, "tracked")),
        ("redis-streams", STREAM | {"lagCount": 7}, (4, 0, "total")),
        ("redis-streams", GROUP, (3, 0, "counter")),
        ("redis-streams", GROUP | {"lagCount": 7, "activationLagCount": 1}, (7, 1, "counter")),
        ("kafka", KAFKA | {"lagThreshold": 6, "activationLagThreshold": 2}, (6, 2, "total")),
        ("rabbitmq", RABBIT, (20, 0, "length")),
        ("rabbitmq", RABBIT | {"host": "http://r", "queueLength": 3}, (3, 0, "split")),
        ("github-runner", GITHUB | {"targetWorkflowQueueLength": 3}, (3, 2, "split")),
        ("selenium-grid", {"url": "http://hub", "activationThreshold": 2}, (1, 2, "split")),
    ],
)
def test_the_simulator_takes_what_a_type_declares(type, metadata, want):
    gauge = gauge_of(trigger_spec(type, metadata, auth=True))
    assert (gauge.target, gauge.activation, gauge.evidence) == want


def test_the_simulator_refuses_a_count_that_is_no_backlog():
    with pytest.raises(SpecError, match="kubernetes-workload counts no messages"):
        gauge_of(trigger_spec("kubernetes-workload", {"podSelector": "a=b", "value": 1}))


@pytest.mark.parametrize(
    ("spelling", "advised"), [("true", True), ("1", True), ("T", True), ("0", False)]
)
def test_advice_on_a_services_pods_follows_any_spelling_of_the_boolean(spelling, advised):
    spec = trigger_spec("metrics-api", PODS | {"aggregateFromKubeServiceEndpoints": spelling})
    assert ("SERVICE.NAMESPACE.svc" in further_hosts(spec)) is advised
