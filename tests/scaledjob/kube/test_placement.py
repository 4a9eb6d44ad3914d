"""Whether a pod has a node, and when it began to run."""

import time

import pytest

from tests.scaledjob.kube.kit import Watched, containers


def test_a_pod_has_no_node_until_it_is_bound_and_is_gated_until_its_gates_go():
    pod = Watched(nodeName="", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    assert (pod.seen().has_node, pod.cached.gated) == (False, True)
    del pod.spec["schedulingGates"]
    assert (pod.seen().has_node, pod.cached.gated) == (False, False)
    pod.spec["nodeName"] = "node-1"
    assert (pod.seen().has_node, pod.cached.began_at) == (True, None)


def test_it_began_with_its_first_container_and_not_with_its_worker():
    pod = Watched(initContainers=containers("fetch"))
    pod.status.scheduled(500)
    pod.status.running(100, only="fetch")
    pod.status.exited(0, ago=50, only="fetch")
    pod.status.running(10)
    assert time.time() - pod.seen().began_at == pytest.approx(100, abs=20)


def test_after_a_restart_it_began_no_later_than_the_node_accepted_it():
    pod = Watched()
    pod.status.scheduled(500)
    pod.crash(2)
    pod.status.running(10)
    assert time.time() - pod.seen().began_at == pytest.approx(500, abs=20)


def test_a_node_whose_clock_is_ahead_cannot_date_it_after_it_was_first_seen():
    pod = Watched()
    pod.status.running(-300)
    pod.seen()
    assert pod.seen(after=600).began_at <= time.time()
