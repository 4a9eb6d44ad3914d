"""The HPA that a ScaledObject should have, and when a stored one needs a write."""

import pytest

from jobtide.api.scaledobject.names import DIGEST_ANNOTATION
from jobtide.api.scaledobject.parse import parse_scaled_object
from jobtide.scaledobject.hpa import (
    ExternalMetric,
    external_metrics,
    hpa_of,
    is_up_to_date,
    metric_at,
    with_bounds,
)
from jobtide.scaledobject.planner.decision import Bounds
from tests.support.manifests import merged, redis_trigger
from tests.support.workloads import scaled_object

METRIC = ExternalMetric("s0-redis-Work", 2.5)
SELECTOR = {"matchLabels": {"scaledobject.keda.sh/name": "work"}}
CPU = {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}}
MEMORY = {
    "type": "memory",
    "metricType": "AverageValue",
    "metadata": {"value": "1024Mi", "containerName": "worker"},
}


def hpa(*triggers, group="keda.sh", metrics=(METRIC,), config=None, modifiers=None, **metadata):
    advanced = merged({}, {"horizontalPodAutoscalerConfig": config, "scalingModifiers": modifiers})
    manifest = scaled_object(
        *triggers or [redis_trigger()],
        group=group,
        metadata={"uid": "u-1", **metadata},
        advanced=advanced,
    )
    return with_bounds(hpa_of(parse_scaled_object(manifest), metrics), Bounds(2, 9))


def test_it_is_the_hpa_that_keda_makes():
    made = hpa()
    assert made["spec"] == {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "work"},
        "minReplicas": 2,
        "maxReplicas": 9,
        "metrics": [
            {
                "type": "External",
                "external": {
                    "metric": {"name": "s0-redis-Work", "selector": SELECTOR},
                    "target": {"type": "AverageValue", "averageValue": "2500m"},
                },
            }
        ],
    }
    [owner] = made["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["uid"], owner["controller"]) == ("ScaledObject", "u-1", True)
    assert made["metadata"]["name"] == "keda-hpa-work"
    assert made["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "keda-operator"


def test_the_objects_labels_go_over_the_usual_ones_unless_they_are_excluded():
    labels = {"app.kubernetes.io/part-of": "shop", "team": "a", "secret": "b", "other": "c"}
    annotations = {"scaledobject.keda.sh/hpa-excluded-labels": "secret, other", "note": "n"}
    metadata = hpa(labels=labels, annotations=annotations, config={"name": "mine"})["metadata"]
    own = {key: text for key, text in metadata["labels"].items() if "version" not in key}
    assert own == {
        "app.kubernetes.io/name": "mine",
        "app.kubernetes.io/part-of": "shop",
        "app.kubernetes.io/managed-by": "keda-operator",
        "scaledobject.keda.sh/name": "work",
        "team": "a",
    }
    assert (metadata["name"], metadata["annotations"]["note"]) == ("mine", "n")


@pytest.mark.parametrize(("target", "written"), [(3, "3"), (0.25, "250m"), (1e-9, "1m")])
def test_a_value_has_a_target_that_an_hpa_accepts(target, written):
    made = hpa(redis_trigger() | {"metricType": "Value"}, metrics=[ExternalMetric("m", target)])
    assert made["spec"]["metrics"][0]["external"]["target"] == {"type": "Value", "value": written}


def test_a_formula_is_one_metric_beside_cpu_and_memory():
    named = [redis_trigger() | {"name": name} for name in "ab"]
    modifiers = {"formula": "a + b", "target": "4"}
    spec = hpa(*named, CPU, MEMORY, metrics=[METRIC] * 2, modifiers=modifiers)["spec"]
    assert [each["type"] for each in spec["metrics"]] == [
        "External",
        "Resource",
        "ContainerResource",
    ]
    assert list(external_metrics(spec)) == [ExternalMetric("composite-metric", 4)]


def test_under_jobtide_it_has_only_cpu_and_memory():
    made = hpa(redis_trigger(), CPU, MEMORY, group="jobtide.sh")
    cpu = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 60}}
    memory = {"name": "memory", "target": {"type": "AverageValue", "averageValue": "1024Mi"}}
    assert made["spec"]["metrics"] == [
        {"type": "Resource", "resource": cpu},
        {"type": "ContainerResource", "containerResource": memory | {"container": "worker"}},
    ]
    assert made["metadata"]["name"] == "jobtide-hpa-work"
    assert "scaledobject.keda.sh/name" not in made["metadata"]["labels"]


def test_a_one_way_pause_disables_its_direction_and_keeps_the_rest():
    written = {"scaleDown": {"stabilizationWindowSeconds": 0, "tolerance": 0.05}}
    pauses = {f"autoscaling.keda.sh/paused-scale-{way}": "true" for way in ("in", "out")}
    assert hpa(config={"behavior": written}, annotations=pauses)["spec"]["behavior"] == {
        "scaleUp": {"selectPolicy": "Disabled"},
        "scaleDown": {
            "stabilizationWindowSeconds": 0,
            "tolerance": "50m",
            "selectPolicy": "Disabled",
        },
    }


def test_a_stored_metric_is_found_by_its_triggers_index():
    stored = [ExternalMetric("s10-redis-a", 1), ExternalMetric("s1-redis-b", 2)]
    assert (metric_at(1, stored), metric_at(0, stored)) == (stored[1], None)


def test_what_the_server_does_to_an_hpa_needs_no_write():
    wanted = hpa(redis_trigger(), MEMORY, config={"behavior": {"scaleUp": {"tolerance": "0.2"}}})
    defaults = {"selectPolicy": "Max", "policies": [{"type": "Pods", "value": 4}]}
    behavior = {"scaleUp": defaults | {"tolerance": None}, "scaleDown": defaults}
    stored = merged(wanted, {"spec": {"behavior": behavior}, "metadata": {"labels": {"x": "y"}}})
    stored["spec"]["metrics"][1]["containerResource"]["target"]["averageValue"] = "1Gi"
    assert is_up_to_date(wanted, stored)


@pytest.mark.parametrize(
    "edit",
    [
        {"spec": {"minReplicas": 1}},
        {"spec": {"metrics": []}},
        {"spec": {"metrics": hpa(metrics=[ExternalMetric(METRIC.name, 3)])["spec"]["metrics"]}},
        {"spec": {"behavior": {"scaleDown": {"selectPolicy": "Disabled"}}}},
        {"spec": {"scaleTargetRef": {"name": "other"}}},
        {"metadata": {"ownerReferences": None}},
        {"metadata": {"labels": None}},
    ],
)
def test_somebody_elses_edit_needs_one(edit):
    assert not is_up_to_date(hpa(), merged(hpa(), edit))


def test_a_field_that_was_taken_out_needs_one_and_new_bounds_change_no_digest():
    before = hpa(labels={"team": "a"})
    assert not is_up_to_date(hpa(), before)
    moved = with_bounds(before, Bounds(5, 5))["metadata"]["annotations"]
    assert moved[DIGEST_ANNOTATION] == before["metadata"]["annotations"][DIGEST_ANNOTATION]


def test_a_stored_metric_with_no_target_that_can_be_read_is_left_out():
    metrics = [
        {"external": {"metric": {"name": name}, "target": {"value": amount}}}
        for name, amount in (("long", "1" * 200), ("usual", "2"))
    ]

    found = external_metrics({"metrics": [{"resource": {"name": "cpu"}}, *metrics]})

    assert list(found) == [ExternalMetric("usual", 2)]
