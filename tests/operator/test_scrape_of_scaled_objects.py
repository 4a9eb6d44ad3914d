import pytest

from jobtide.api.status import NotReady
from jobtide.scaledobject.planner.decision import Plan
from tests.operator.test_scrape import scrape, text_of
from tests.support.manifests import redis_trigger
from tests.tools.explain.object_reports import (
    BLIND,
    CPU,
    DAY_S,
    FALLBACK,
    FIGHTING,
    SCALING,
    object_report,
    paused,
    pod,
    scaled_object,
    with_formula,
)
from tests.tools.explain.reports import listed, report

OWN = {"namespace": "default", "scaledobject": "work", "group": "jobtide.sh"}
KEDAS = {"namespace": "default", "scaledObject": "work"}


async def values(*reports):
    return {name: samples[0][1] for name, samples in (await scrape(*reports)).items()}


def by_scaler(samples):
    return {(at["scaler"], at["triggerIndex"], at["metric"]): value for at, value in samples}


async def test_kedas_metrics_have_their_names_and_labels():
    found = await scrape(object_report(listed(7)))
    trigger = {"scaler": "redisScaler", "triggerIndex": "0", "metric": "s0-redis-work"}
    scaler = KEDAS | trigger | {"type": "scaledobject"}
    loop = {"namespace": "default", "type": "scaledobject", "resource": "work"}
    assert {name: samples for name, samples in found.items() if name.startswith("keda_")} == {
        "keda_scaler_metrics_value": [(scaler, 7)],
        "keda_scaler_active": [(scaler, 1)],
        "keda_scaler_metrics_latency_seconds": [(scaler, 0.25)],
        "keda_scaler_detail_errors_total": [(scaler, 0)],
        "keda_scaled_object_errors_total": [(KEDAS, 0)],
        "keda_scaled_object_paused": [(KEDAS, 0)],
        "keda_internal_scale_loop_latency_seconds": [(loop, 0)],
        "keda_resource_registered_total": [({"namespace": "default", "type": "scaled_object"}, 1)],
        "keda_trigger_registered_total": [({"type": "redis"}, 1)],
    }


async def test_a_formula_is_the_composite_metric():
    composite = ("composite-metric", "0", "composite-metric")
    found = await scrape(object_report(listed(3), listed(4), manifest=with_formula()))
    assert by_scaler(found["keda_scaler_metrics_value"]) == {
        ("a", "0", "s0-redis-work"): 3,
        ("b", "1", "s1-redis-work"): 4,
        composite: 7,
    }
    assert by_scaler(found["keda_scaler_active"]) == {composite: 1}

    unknown = await scrape(object_report(listed(3), "refused", manifest=with_formula()))
    assert composite not in by_scaler(unknown["keda_scaler_metrics_value"])
    assert "keda_scaler_active" not in unknown


async def test_cpu_is_always_active():
    found = await scrape(object_report(listed(0), manifest=scaled_object(CPU, redis_trigger())))
    assert by_scaler(found["keda_scaler_active"]) == {
        ("cpuMemoryScaler", "0", "cpu"): 1,
        ("redisScaler", "1", "s1-redis-work"): 0,
    }


async def test_replicas_and_pods_are_counted(monkeypatch):
    monkeypatch.setattr("jobtide.controller.totals._latencies", {})
    pods = [pod("a", busy_for_s=60), pod("b", busy_for_s=2 * DAY_S), pod("c"), pod("d")]
    emptied = object_report(listed(0), manifest=scaled_object(maxReplicaCount=9), pods=pods)
    emptied.totals.scale_outs, emptied.totals.scale_ins, emptied.totals.refused = 5, 6, 7
    emptied.totals.add_latency(0.02)
    found = await scrape(emptied)
    want = {"": 4, "_wanted": 0, "_min": 0, "_max": 9}
    assert {end: found[f"jobtide_replicas{end}"] for end in want} == {
        end: [(OWN, value)] for end, value in want.items()
    }
    want = {"busy": 1, "overdue": 1, "draining": 3}
    assert {state: found[f"jobtide_pods_{state}"][0][1] for state in want} == want
    assert found["jobtide_scaledobject_limited"] == [(OWN | {"reason": "BusyPods"}, 1)]
    assert found["jobtide_scale_writes_total"] == [
        (OWN | {"direction": "out"}, 5),
        (OWN | {"direction": "in"}, 6),
    ]
    assert found["jobtide_scale_writes_refused_total"] == [(OWN, 7)]
    assert found["jobtide_wakeup_to_scale_seconds_count"] == [({}, 1)]
    assert found["jobtide_wakeup_to_job_seconds_count"] == [({}, 0)]


@pytest.mark.parametrize(
    ("given", "want"),
    [
        (object_report(listed(1)), {"ready", "trigger_up"}),
        (object_report(manifest=paused(paused="true")), {"ready", "paused"}),
        (object_report(manifest=paused(paused_scale_in="true")), {"ready", "paused"}),
        (
            object_report("down", manifest=scaled_object(fallback=FALLBACK), failures=(4,)),
            {"fallback"},
        ),
        (
            object_report(writes=FIGHTING),
            {"other_writer"},
        ),
        (object_report(hpa=SCALING), {"ready", "hpa_active"}),
        (object_report(hpa=BLIND), {"ready"}),
    ],
)
async def test_each_state_has_its_gauge(given, want):
    found = await values(given)
    gauges = ("ready", "paused", "fallback", "other_writer", "hpa_active", "trigger_up")
    assert {name for name in gauges if found.get(f"jobtide_scaledobject_{name}")} == want
    assert found["keda_scaled_object_paused"] == ("paused" in want)


async def test_what_is_unknown_has_no_series():
    invalid = NotReady("ScaledObjectCheckFailed", "bad")
    found = await values(
        object_report(scaled_object=None, workload=None, plan=Plan(), not_ready=invalid)
    )
    assert [name for name in found if name.startswith(("jobtide_replicas", "jobtide_pods"))] == []
    assert "jobtide_scaledobject_hpa_active" not in found
    assert "jobtide_pods_busy" not in await values(object_report(plan=Plan(), not_ready=invalid))
    assert "jobtide_replicas_wanted" not in await values(object_report("down"))


async def test_two_kinds_of_one_name_share_no_series():
    lines = (await text_of(report(listed(1)), object_report(listed(2)))).splitlines()
    series = [line.rpartition(" ")[0] if line[0] != "#" else line for line in lines]
    assert len(series) == len(set(series))
    found = await scrape(report(listed(1)), object_report(listed(2)))
    by_type = {at["type"]: value for at, value in found["keda_scaler_metrics_value"]}
    assert by_type == {"scaledjob": 1, "scaledobject": 2}
    assert [value for _, value in found["jobtide_trigger_backlog"]] == [1]


@pytest.mark.parametrize("step", [1, -1])
async def test_of_two_namesakes_the_one_that_scales_has_kedas_series(step):
    old = object_report(manifest=paused(paused="true") | {"apiVersion": "keda.sh/v1alpha1"})
    found = await scrape(*[old, object_report(listed(3))][::step])
    assert found["keda_scaled_object_paused"] == [(KEDAS, 0)]
    assert len(found["jobtide_scaledobject_paused"]) == 2
