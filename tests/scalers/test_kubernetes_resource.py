import pytest

from jobtide.api.policy import Policy
from tests.scalers.harness import Case, Harness
from tests.support.waiting import aeventually

KEYS = {"resourceKind": "Secret", "resourceName": "backlog", "key": "size", "targetValue": 1}
JSON = {"format": "json", "valueLocation": 'queues.#(name=="a").size'}
YAML = {"format": "yaml", "valueLocation": "queue.size"}


class KubernetesResource(Harness):
    type = "kubernetes-resource"
    networked = False
    size = 0

    async def start(self):
        await self.add(0)

    def metadata(self, port):
        return KEYS | {"resourceKind": "ConfigMap"}

    def parity_objects(self):
        data = {"size": str(self.size), "a": '{"a": ["500m", 2.7]}', "b": "a:\n  b: 2Ki"}
        named = {"apiVersion": "v1", "metadata": {"name": "backlog"}}
        return [
            named | {"kind": "ConfigMap", "data": data},
            named | {"kind": "Secret", "stringData": data},
        ]

    async def parity_cases(self):
        yield Case("Secret", {"resourceKind": "Secret", "activationTargetValue": 3})
        yield Case("json", {"key": "a", "format": "json", "valueLocation": "a.0"})
        whole = {"valueLocation": "a.1", "valueType": "int64"}
        yield Case("whole", {"key": "a", "format": "json"} | whole)
        quantity = {"valueLocation": "a.b", "valueType": "quantity"}
        yield Case("yaml", {"key": "b", "format": "yaml"} | quantity)

    async def add(self, n):
        self.size += n
        self.triggers.cluster.put_config_map("backlog", {"size": str(self.size)})


@pytest.mark.parametrize(
    ("text", "metadata", "want"),
    [
        ("4.5\n", {}, 4.5),
        ("4.5", {"valueType": "int64"}, 4),
        ("2Ki", {"valueType": "quantity"}, 2048),
        ('{"queues": [{"name": "b"}, {"name": "a", "size": "500m"}]}', JSON, 0.5),
        ("queue:\n  size: 25.7", YAML | {"valueType": "int64"}, 25),
    ],
)
async def test_the_number_is_found(triggers, text, metadata, want):
    triggers.cluster.put_secret("backlog", {"size": text})
    assert (await triggers.read("kubernetes-resource", KEYS | metadata)).count == want


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({}, "Secret default/backlog: the reply is no number"),
        (JSON, "is not valid json"),
        (YAML, "has nothing at valueLocation"),
        ({"key": "other"}, "has no key 'other'"),
        ({"resourceName": "other"}, "does not exist"),
        ({"resourceName": "../../other/secrets/backlog"}, "not a valid Secret name"),
        ({"format": "json"}, "valueLocation: give it if"),
    ],
)
async def test_an_error_names_the_cause_and_not_the_value(triggers, metadata, words):
    triggers.cluster.put_secret("backlog", {"size": "hunter2"})
    message = str(await triggers.error("kubernetes-resource", KEYS | metadata))
    assert words in message
    assert "hunter2" not in message


async def test_only_the_owners_namespace_is_read_and_only_if_the_policy_allows(triggers):
    triggers.policy = Policy(restrict_secret_access=True, cluster_object_namespace="jobtide")
    triggers.cluster.put_secret("backlog", {"size": "1"})
    assert "may not be read" in str(await triggers.error("kubernetes-resource", KEYS))
    assert not triggers.cluster.gets
    error = await triggers.error("kubernetes-resource", KEYS, namespace="jobtide")
    assert "Secret jobtide/backlog does not exist" in str(error)


async def test_a_change_wakes_the_owner_until_the_trigger_is_closed(triggers):
    triggers.cluster.put_secret("backlog", {"size": "0"})
    signals = []
    await triggers.read("kubernetes-resource", KEYS, signal=lambda: signals.append(1))
    triggers.cluster.put_secret("backlog", {"size": "1"})
    await aeventually(lambda: signals, [1])
    await triggers.aclose()
    assert not triggers.cluster.subscribers
