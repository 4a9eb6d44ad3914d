"""What `migrate` makes of a ScaledObject, and what it says will differ."""

import pytest
from hypothesis import given, settings

from tests.support.damage import damaged
from tests.support.manifests import authentication, config_map, merged, redis_trigger, signed_in
from tests.support.scaled_objects import (
    ACCEPTED,
    CPU,
    FALLBACK,
    HPA,
    MODIFIERS,
    QUEUE,
    REFUSED,
    annotated,
    changed,
    formula,
    hpa,
    scale_down,
)
from tests.tools.migrate.kit import attempt, migrated, objects, said, source

PAUSED = "autoscaling.keda.sh/paused"
HELD = merged(QUEUE, {"metadata": {"includesHeld": "true"}})
QUIET = {"triggers": [HELD], "minReplicaCount": 1}
"""With these, only what holds for every ScaledObject is told."""


def old(**changes):
    return changed("keda.sh", **changes)


def told(**changes):
    return {(each.severity, each.field) for each in migrated([old(**QUIET | changes)]).findings}


@pytest.mark.parametrize("changes", ACCEPTED.values(), ids=ACCEPTED)
def test_only_the_group_changes(changes):
    assert objects(migrated([old(**changes)])) == [changed(**changes)]


@pytest.mark.parametrize(("changes", "field"), REFUSED.values(), ids=REFUSED)
def test_a_faulty_one_is_left_with_an_error(changes, field):
    result = attempt([old(**changes)])
    assert result.text == source([old(**changes)]).text
    assert [(each.severity, each.field) for each in result.findings] == [("error", field)]


def test_each_is_told_who_sets_the_count_and_how_to_hand_over():
    words = said(migrated([old(**QUIET)])).splitlines()
    assert len(words) == 2
    assert f'give that the annotation {PAUSED}: "true", then delete it' in words[0]
    assert "jobtide sets the count itself, with no HPA" in words[1]
    assert "raises the minimum of an HPA" in said(migrated([old(triggers=[QUEUE, CPU])]))


@pytest.mark.parametrize(
    ("changes", "more"),
    [
        ({"triggers": [QUEUE]}, {("note", "spec.triggers[0]")}),
        ({"triggers": [QUEUE | {"metricType": "Value"}]}, set()),
        ({"pollingInterval": 16}, {("warning", "spec.pollingInterval")}),
        (
            {"pollingInterval": 60, "triggers": [HELD | {"useCachedMetrics": True}]},
            {("note", "spec.triggers[0].useCachedMetrics")},
        ),
        (scale_down(selectPolicy="Min"), set()),
        (
            scale_down(selectPolicy="Min") | {"minReplicaCount": 0},
            {("note", "spec.cooldownPeriod"), ("note", f"{HPA}.behavior.scaleDown")},
        ),
        (
            {"minReplicaCount": 3, "idleReplicaCount": 1},
            {("note", "spec.cooldownPeriod"), ("note", "spec.idleReplicaCount")},
        ),
        (formula() | {"triggers": [QUEUE]}, {("note", f"{MODIFIERS}.formula")}),
        ({"fallback": FALLBACK}, {("note", "spec.fallback")}),
        (ACCEPTED["restoring"], {("warning", "spec.advanced.restoreToOriginalReplicaCount")}),
        (annotated({PAUSED: "true"}), {("warning", f"metadata.annotations.{PAUSED}")}),
        (
            annotated({PAUSED: "false", f"{PAUSED}-replicas": "0"}),
            {("warning", f"metadata.annotations.{PAUSED}-replicas")},
        ),
        ({"maxReplicas": 3}, {("warning", "spec.maxReplicas")}),
    ],
)
def test_a_difference_is_told_only_where_it_applies(changes, more):
    assert told(**changes) == told() | more


def test_authentication_moves_with_its_only_user():
    login = authentication(group="keda.sh", podIdentity={"provider": "none"})
    result = migrated([login, old(triggers=[signed_in(QUEUE, login)])])
    assert [each["apiVersion"] for each in objects(result)] == ["jobtide.sh/v1alpha1"] * 2


def test_an_object_saved_from_a_cluster_loses_what_keda_and_the_server_added():
    metadata = {
        "uid": "1",
        "finalizers": ["finalizer.keda.sh"],
        "labels": {"scaledobject.keda.sh/name": "work", "team": "media"},
    }
    saved = old(metadata=metadata) | {"status": {"hpaName": "keda-hpa-work"}}
    result = migrated([saved])
    assert objects(result) == [changed(metadata={"labels": {"team": "media"}})]
    assert "goes with the old" not in said(result)


def test_other_objects_that_name_the_old_hpa_or_the_old_group_are_named():
    alerts = config_map("alerts", a='hpa="keda-hpa-work"', b="keda-hpa-works", c="keda-hpa-web")
    script = config_map("script", a="kubectl get scaledobjects.keda.sh")
    words = said(migrated([old(), alerts, script]))
    assert words.count("goes with the old ScaledObject") == 1
    assert "ConfigMap script: is left as it is" in words


@pytest.mark.parametrize(
    "changes",
    [
        {"name": "${NAME}"},
        {"minReplicaCount": "${MIN}", "idleReplicaCount": 0},
        {"maxReplicaCount": "${MAX}", "minReplicaCount": 200},
        {"triggers": [merged(CPU, {"metadata": {"value": "${CPU}"}})], "minReplicaCount": "${MIN}"},
        {"triggers": [QUEUE | {"name": "${NAME}"}]} | formula(target="${TARGET}"),
        {"triggers": [{"type": "${TYPE}"}]},
        hpa(name="${NAME}") | {"triggers": [QUEUE, CPU]},
    ],
)
def test_placeholders_are_kept(changes):
    assert objects(attempt([old(**changes)])) == [changed(**changes)]


def v1(name):
    return changed(
        "keda.k8s.io",
        scaleType="deployment",
        scaleTargetRef={"name": None, "deploymentName": name, "containerName": "app"},
        triggers=[redis_trigger("REDIS")],
    )


@pytest.mark.parametrize("name", ["web", "${NAME}"])
def test_one_of_keda_v1_gets_todays_keys(name):
    result = attempt([v1(name)])
    assert objects(result) == [
        changed(
            scaleTargetRef={"name": name, "envSourceContainerName": "app"},
            triggers=[redis_trigger(None, addressFromEnv="REDIS")],
        )
    ]
    assert "while the old one scales; delete it" in said(result)


@settings(max_examples=200)
@given(damaged([old(triggers=[QUEUE, CPU], metadata={"uid": "1"}, **formula()), v1("web")]))
def test_any_values_give_a_stable_rewrite_or_an_error(manifests):
    result = attempt(manifests)
    if result.text is None:
        assert any(finding.severity == "error" for finding in result.findings)
    else:
        assert attempt(result.text).text == result.text
