"""The shapes of the external metrics API's requests and replies."""

import math

import pytest

from jobtide.operator.external_metrics.wire import scaled_object_in, value_list


@pytest.mark.parametrize(
    ("selector", "name"),
    [
        ("scaledobject.keda.sh/name=work", "work"),
        ("scaledobject.keda.sh/name == my.work-2", "my.work-2"),
        ("a=b,scaledobject.keda.sh/name=work,c", "work"),
        ("", ""),
        ("scaledobject.keda.sh/name", ""),
        ("scaledobject.keda.sh/name!=work", ""),
        ("my.scaledobject.keda.sh/name=work", ""),
        ("scaledobject.keda.sh/name=../work", ""),
    ],
)
def test_the_selector_names_the_scaled_object(selector, name):
    assert scaled_object_in(selector) == name


@pytest.mark.parametrize(
    ("value", "quantity"),
    [
        (7.0, "7"),
        (7.5, "7500m"),
        (0.29, "290m"),
        (0.0004, "0"),
        (-1, "0"),
        (math.nan, "0"),
        pytest.param(1e300, "9000000000000000", id="its thousandths fit in 64 bits"),
    ],
)
def test_a_value_is_a_quantity_that_an_hpa_can_count_with(value, quantity):
    (item,) = value_list("s0-cron", value, now=0)["items"]
    assert item == {
        "metricName": "s0-cron",
        "metricLabels": None,
        "timestamp": "1970-01-01T00:00:00Z",
        "value": quantity,
    }
