import msgspec
import pytest

from jobtide.api.cluster import Endpoint
from jobtide.kube.endpoints import EndpointSlice, ready_pods


def part(*endpoints, port=80):
    family = "IPv6" if ":" in endpoints[0]["addresses"][0] else "IPv4"
    return {"addressType": family, "endpoints": endpoints, "ports": [{"port": port}]}


def at(address, pod="", **conditions):
    target = {"targetRef": {"kind": "Pod", "name": pod}} if pod else {}
    return {"addresses": [address], "conditions": conditions} | target


@pytest.mark.parametrize(
    ("parts", "want"),
    [
        pytest.param(
            [part(at("fd00::1", "a"), at("fd00::2", "b")), part(at("10.0.0.1", "a"))],
            [(("10.0.0.1", "fd00::1"), (80,)), (("fd00::2",), (80,))],
            id="dual stack",
        ),
        pytest.param(
            [part(at("fd00::1")), part(at("10.0.0.1")), part(at("10.0.0.2"))],
            [(("10.0.0.1",), (80,)), (("10.0.0.2",), (80,))],
            id="dual stack that names no pods",
        ),
        pytest.param(
            [part(at("10.0.0.1", "a")), part(at("10.0.0.1", "a"), port=81)],
            [(("10.0.0.1",), (80, 81))],
            id="one pod in two slices",
        ),
        pytest.param([part(at("10.0.0.1", "a", ready=False))], [], id="not ready"),
    ],
)
def test_each_ready_pod_is_one_endpoint(parts, want):
    slices = msgspec.convert(parts, list[EndpointSlice])
    assert ready_pods(slices) == [Endpoint(*w) for w in want]
