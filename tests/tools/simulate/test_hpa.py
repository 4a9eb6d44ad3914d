"""The model of an HPA, against what Kubernetes' controller is known to do."""

import pytest

from jobtide.scaledobject.planner.decision import Bounds
from jobtide.scaledobject.planner.metrics import Metric
from jobtide.tools.simulate.scaledobject.hpa import Hpa
from tests.scaledobject.planner.kit import NO_WINDOW, policy, scaled_object


def counts(current, values, *, kind="AverageValue", bounds=(1, 100), ready=None, **behavior):
    """After each of the HPA's turns. The target is 1."""
    hpa, found = Hpa(scaled_object(**behavior).behavior), []
    for turn, value in enumerate(values):
        metric = Metric(label="a", type=kind, value=value, target=1)
        current = hpa.decide(metric, Bounds(*bounds), current, ready or current, 15 * turn)
        found.append(current)
    return found


@pytest.mark.parametrize(
    ("current", "values", "settings", "expected"),
    [
        pytest.param(1, [20] * 4, {}, [4, 8, 16, 20], id="it doubles, or goes to four"),
        pytest.param(1, [20] * 3, {"down": NO_WINDOW}, [5, 10, 20], id="any behavior adds four"),
        pytest.param(20, [21, 22, 23], {}, [20, 20, 23], id="a tenth is tolerated"),
        pytest.param(0, [50], {}, [0], id="it rests at zero"),
        pytest.param(1, [50], {"bounds": (30, 40)}, [30], id="it jumps to a bound"),
        pytest.param(5, [None], {"down": NO_WINDOW}, [5], id="unknown holds"),
        pytest.param(8, [2] * 21, {}, [8] * 20 + [2], id="the window starts with the count"),
        pytest.param(8, [0], {"down": NO_WINDOW}, [1], id="it stops at its minimum"),
        pytest.param(6, [2], {"kind": "Value", "ready": 4}, [8], id="Value goes by ready pods"),
        pytest.param(
            2, [9] * 3, {"up": {"policies": [policy("Pods", 1, 30)]}}, [3, 3, 4], id="a policy"
        ),
        pytest.param(
            2, [4] * 3, {"up": {"stabilizationWindowSeconds": 30}}, [2, 2, 4], id="an up window"
        ),
    ],
)
def test_each_turn(current, values, settings, expected):
    assert counts(current, values, **settings) == expected
