import pytest

from jobtide.api.cluster import PodPlace
from tests.scalers.harness import Case, Harness

PODS = [("Running", "a"), ("Running", "a"), ("Pending", ""), ("Failed", "b"), ("Succeeded", "c")]


class KubernetesWorkload(Harness):
    type = "kubernetes-workload"
    networked = False
    includes_held = True

    def metadata(self, port):
        return {"podSelector": "app=web", "value": 1}

    async def add(self, n):
        self.triggers.cluster.pod_places["default", "app=web"] = [PodPlace("Running", "a")] * n

    def parity_objects(self):
        places = self.triggers.cluster.pod_places.get(("default", "app=web"), ())
        return [
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"generateName": "web-", "labels": {"app": "web"}},
                "spec": {"nodeName": place.node, "containers": [{"name": "web", "image": "web"}]},
            }
            for place in places
        ]

    async def parity_cases(self):
        yield Case("activation", {"activationValue": 3, "value": 0.5})
        yield Case("a set", {"podSelector": "app in (web, api), !gone"})
        yield Case("by node", {"groupByNode": True})
        yield Case("a bad selector", {"podSelector": "app in"}, fails=True)


@pytest.mark.parametrize(("by_node", "want"), [(False, 3), (True, 1)])
async def test_pods_that_have_not_ended_are_a_level(triggers, by_node, want):
    triggers.cluster.pod_places["default", "app=web"] = [PodPlace(*pod) for pod in PODS]
    metadata = {"podSelector": "app=web", "value": 0.5, "groupByNode": by_node}
    reading = await triggers.read("kubernetes-workload", metadata)
    assert (reading.count, reading.target, reading.level) == (want, 0.5, True)
