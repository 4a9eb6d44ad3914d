"""What the parser makes of a ScaledObject."""

import contextlib

import pytest
from hypothesis import given, settings

from jobtide.api.groups import GROUPS
from jobtide.api.scaledobject.model import Pause, Target
from jobtide.api.scaledobject.parse import parse_scaled_object
from jobtide.api.scaledobject.triggers import defaulted_by, template_problems
from jobtide.manifests.problems import SpecError
from tests.support.damage import damaged
from tests.support.manifests import merged
from tests.support.scaled_objects import (
    ACCEPTED,
    CPU,
    FALLBACK,
    HPA,
    MEMORY,
    MODIFIERS,
    QUEUE,
    REFUSED,
    STORED_BY_KEDA,
    annotated,
    changed,
    formula,
    hpa,
    modifiers,
    scale_down,
)

PAUSED = "autoscaling.keda.sh/paused"
ROLLOUT = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}


def parsed(group="jobtide.sh", **changes):
    return parse_scaled_object(changed(group, **changes))


def faults(group="jobtide.sh", **changes):
    with pytest.raises(SpecError) as raised:
        parsed(group, **changes)
    return raised.value.problems


def beside_queue(trigger, **changes):
    return {"triggers": [QUEUE, merged(trigger, changes)]}


def test_the_defaults_are_kedas():
    found = parsed("keda.sh")
    assert found.target == Target("apps/v1", "Deployment", "work")
    assert (found.min_replicas, found.max_replicas, found.idle_replicas) == (0, 100, None)
    assert (found.polling_interval_s, found.cooldown_s, found.initial_cooldown_s) == (30, 300, 0)
    assert (found.hpa_name, found.restore, found.modifiers) == ("keda-hpa-work", False, None)
    assert [(each.metric_type, each.cached) for each in found.external] == [("AverageValue", False)]


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("changes", ACCEPTED.values(), ids=ACCEPTED)
def test_what_keda_accepts_is_accepted(group, changes):
    assert parsed(group, **changes).warnings == ()


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize(("changes", "field"), (REFUSED | STORED_BY_KEDA).values())
def test_a_fault_is_told_once_at_its_field(group, changes, field):
    assert [problem.field for problem in faults(group, **changes)] == [field]


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"scaleTargetRef": {"name": "a/../b"}}, "spec.scaleTargetRef.name", "use one like"),
        ({"scaleTargetRef": {"apiVersion": "a/v1?x"}}, "spec.scaleTargetRef.apiVersion", "apps/v1"),
        ({"scaleTargetRef": {"kind": "Stateful Set"}}, "spec.scaleTargetRef.kind", "Deployment"),
        (hpa(name="Big") | beside_queue(CPU), f"{HPA}.name", "lower-case"),
        (scale_down(tolerance="5%"), f"{HPA}.behavior.scaleDown.tolerance", "a fraction"),
        (scale_down(tolerance=-1), f"{HPA}.behavior.scaleDown.tolerance", "a fraction"),
        (scale_down(tolerance="1e999"), f"{HPA}.behavior.scaleDown.tolerance", "a fraction"),
        (formula(target=2), f"{MODIFIERS}.target", "put it in quotes"),
        (formula(target="1e999"), f"{MODIFIERS}.target", "use a number"),
        (formula(activationTarget="nan"), f"{MODIFIERS}.activationTarget", "use a number"),
        ({"minReplicaCount": "2", "idleReplicaCount": 0}, "spec.minReplicaCount", "without quotes"),
        ({"advanced": {"busyTimeout": "1d"}}, "spec.advanced.busyTimeout", "a duration"),
        (
            annotated({"jobtide.sh/options": "advanced: {busyTimeout: -1}"}),
            "metadata.annotations.jobtide.sh/options.advanced.busyTimeout",
            "a duration",
        ),
        (
            annotated({f"{PAUSED}-replicas": "-1"}),
            f"metadata.annotations.{PAUSED}-replicas",
            "a whole number",
        ),
        (
            {"triggers": [QUEUE | {"metricType": "Utilization"}]},
            "spec.triggers[0].metricType",
            "only for cpu and memory",
        ),
        (beside_queue(CPU, metricType=None), "spec.triggers[1].metricType", "needs Utilization"),
        (beside_queue(CPU, metricType="Value"), "spec.triggers[1].metricType", "needs Utilization"),
        (
            beside_queue(CPU, metricType=None, metadata={"type": "Utilization"}),
            "spec.triggers[1].metadata.type",
            "as metricType",
        ),
        (beside_queue(CPU, metadata=None), "spec.triggers[1].metadata.value", "is required"),
        (beside_queue(CPU, metadata={"value": "6%"}), "spec.triggers[1].metadata.value", "whole"),
        (beside_queue(CPU, metadata={"value": "0"}), "spec.triggers[1].metadata.value", "whole"),
        (beside_queue(MEMORY, metadata={"value": "1GB"}), "spec.triggers[1].metadata.value", "1Gi"),
    ],
)
def test_a_fault_comes_with_its_fix(changes, field, words):
    (problem,) = faults(**changes)
    assert (problem.field, words in problem.message) == (field, True), problem


def test_modifiers_that_hold_anything_need_a_formula_and_a_target():
    fields = {problem.field for problem in faults(**modifiers(metricType="AverageValue"))}
    assert fields == {f"{MODIFIERS}.formula", f"{MODIFIERS}.target"}


def test_a_long_name_is_no_fault_where_there_is_no_hpa():
    assert not parsed(name="a" * 63).has_hpa
    assert [problem.field for problem in faults("keda.sh", name="a" * 63)] == [f"{HPA}.name"]


def test_as_on_keda_a_custom_kind_needs_no_minimum_for_cpu_alone():
    assert parsed("keda.sh", triggers=[CPU], scaleTargetRef=ROLLOUT).least_active == 1


def test_a_kind_in_lower_case_is_the_same_kind():
    assert parsed(kind="statefulset").target == Target("apps/v1", "StatefulSet", "work")


def test_triggers_are_sorted_by_who_reads_them_and_keep_their_places():
    sidecar = merged(MEMORY, {"metadata": {"containerName": "proxy"}})
    found = parsed(triggers=[CPU, QUEUE, sidecar], **formula())
    assert [(t.spec.index, t.spec.in_formula) for t in found.external] == [(1, True)]
    resources = [(t.spec.index, t.utilization, t.average, t.container) for t in found.resources]
    assert resources == [(0, 60, "", ""), (2, None, "512Mi", "proxy")]
    assert [spec.type for spec in found.triggers] == ["cpu", "redis", "memory"]


def test_a_key_that_cpu_does_not_read_is_a_warning():
    (warning,) = parsed(**beside_queue(CPU, metadata={"containername": "a"})).warnings
    assert str(warning).endswith("cpu does not read this key; did you mean containerName?")


@pytest.mark.parametrize(
    ("annotations", "pause"),
    [
        ({}, Pause()),
        ({PAUSED: "false"}, Pause()),
        ({PAUSED: "perhaps"}, Pause(whole=True)),
        ({PAUSED: "false", f"{PAUSED}-replicas": "0"}, Pause(whole=True, replicas=0)),
        ({f"{PAUSED}-scale-in": "true", f"{PAUSED}-scale-out": "0"}, Pause(scale_in=True)),
        ({f"{PAUSED}-scale-out": ""}, Pause(scale_out=True)),
    ],
)
def test_pauses(annotations, pause):
    found = parsed("keda.sh", **annotated(annotations))
    assert (found.pause, found.has_hpa) == (pause, not pause.whole)


@pytest.mark.parametrize(
    ("changes", "seconds"),
    [
        ({}, 24 * 3600),
        ({"advanced": {"busyTimeout": 90}}, 90),
        (
            {"advanced": {"busyTimeout": 90}}
            | annotated({"jobtide.sh/options": "advanced: {busyTimeout: 2h}"}),
            7200,
        ),
    ],
)
def test_the_annotation_outranks_the_busy_timeout_in_spec(changes, seconds):
    assert parsed(**changes).busy_timeout_s == seconds


@pytest.mark.parametrize(
    ("counts", "rest"),
    [({}, 0), ({"minReplicaCount": 2}, None), ({"minReplicaCount": 2, "idleReplicaCount": 1}, 1)],
)
def test_the_count_at_rest(counts, rest):
    assert parsed(**counts).rest_replicas == rest


@pytest.mark.parametrize(
    ("group", "changes", "fields"),
    [
        ("keda.sh", {}, ["spec.pollingInterval", "spec.cooldownPeriod"]),
        ("keda.sh", {"triggers": [QUEUE | {"useCachedMetrics": True}]}, ["spec.cooldownPeriod"]),
        ("keda.sh", {"idleReplicaCount": 0}, []),
        ("jobtide.sh", {}, []),
    ],
)
def test_times_that_do_nothing_are_noted(group, changes, fields):
    found = parsed(group, minReplicaCount=1, pollingInterval=5, cooldownPeriod=5, **changes)
    assert [note.field for note in found.notes] == fields


def test_kubectls_copy_of_the_manifest_is_not_kept():
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "{}", "team": "media"}
    assert parsed(**annotated(annotations)).annotations == {"team": "media"}


def pod(*containers, **spec):
    return {"spec": {"containers": list(containers), **spec}}


BARE = {"name": "bare"}
ASKING = {"name": "asking", "resources": {"requests": {"cpu": "100m"}}}


@pytest.mark.parametrize(
    ("container", "template", "at_fault"),
    [
        (None, pod(ASKING), []),
        (None, pod({"name": "a", "resources": {"limits": {"cpu": 1}}}), []),
        (None, pod(BARE, resources={"requests": {"cpu": 1}}), []),
        (None, pod(ASKING, BARE), ["bare"]),
        (None, pod({"name": "zero", "resources": {"requests": {"cpu": "0"}}}), ["zero"]),
        ("asking", pod(ASKING, BARE), []),
        ("bare", pod(ASKING, BARE), ["bare"]),
        pytest.param("injected", pod(BARE), [], id="a sidecar that admission adds"),
        (None, {}, []),
    ],
)
def test_cpu_needs_a_request(container, template, at_fault):
    found = parsed(**beside_queue(CPU, metadata={"containerName": container}))
    problems = template_problems(found, template)
    assert [problem.message.split('"')[1] for problem in problems] == at_fault
    assert list(template_problems(found, template, defaulted=["cpu"])) == []


def test_the_requests_of_a_custom_kind_are_not_judged():
    found = parsed(scaleTargetRef=ROLLOUT, **beside_queue(CPU))
    assert list(template_problems(found, pod(BARE))) == []


def test_the_container_for_variables_must_exist():
    found = parsed(scaleTargetRef={"envSourceContainerName": "other"})
    (problem,) = template_problems(found, pod(ASKING, BARE))
    assert problem.message == 'no container is named "other"; use one of asking, bare'


@pytest.mark.parametrize(
    ("limit", "resources"),
    [
        ({"type": "Container", "defaultRequest": {"cpu": "1m"}}, ["cpu"]),
        ({"type": "Container", "default": {"memory": "1Gi", "cpu": "0"}}, ["memory"]),
        ({"type": "Container", "max": {"cpu": 2}}, ["cpu"]),
        ({"type": "Pod", "max": {"cpu": 2}}, []),
    ],
)
def test_what_a_limit_range_gives_each_container(limit, resources):
    assert defaulted_by([{"spec": {"limits": [limit]}}]) == resources


WHOLE = merged(
    changed(triggers=[QUEUE, CPU, MEMORY], fallback=FALLBACK, **ACCEPTED["every count"]),
    {"spec": merged(ACCEPTED["a formula"], ACCEPTED["a whole behavior"])}
    | annotated({f"{PAUSED}-replicas": "1", "jobtide.sh/options": "{}"}),
)


@settings(max_examples=300)
@given(damaged([WHOLE]))
def test_nonsense_anywhere_is_refused_or_leaves_a_sound_object(manifests):
    with contextlib.suppress(SpecError):
        found = parse_scaled_object(manifests[0])
        assert 0 <= found.min_replicas <= found.max_replicas
        assert found.triggers
