"""What a real API server keeps of a ScaledObject, and what it refuses."""

import pytest

from jobtide.api.groups import GROUPS

REDIS = {"type": "redis", "metadata": {"address": "redis.queues:6379", "listName": "work"}}


@pytest.fixture(params=GROUPS)
def group(request):
    return request.param


def scaled_object(group, name="work", **spec):
    return {
        "apiVersion": f"{group}/v1alpha1",
        "kind": "ScaledObject",
        "metadata": {"name": name},
        "spec": {"scaleTargetRef": {"name": "worker"}, "triggers": [REDIS]} | spec,
    }


def test_status_keeps_every_field(kube, group):
    status = {
        "replicas": 3,
        "busy": 1,
        "backlog": 2**53,
        "hpaName": "keda-hpa-work",
        "health": {"s0-redis-work": {"numberOfFailures": 0, "status": "Happy"}},
        "scaleTargetGVKR": {"group": "apps", "version": "v1"},
        "conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}],
    }
    stored = kube.create(scaled_object(group))
    assert kube.patch(stored, {"status": status}, subresource="status")["status"] == status
