import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from jobtide.api.status import NotReady
from jobtide.operator import scrape as scraping
from jobtide.triggers.reading import Reading
from tests.support.manifests import redis_trigger, scaled_job
from tests.tools.explain.reports import job, listed, operator_with, report

OWN = {"namespace": "default", "scaledjob": "work", "group": "jobtide.sh"}


async def text_of(*reports, pools=()):
    body = await scraping.scrape(operator_with(*reports, pools=pools))
    return b"".join(body.plain()).decode()


async def scrape(*reports, **options):
    """Each name's samples, as pairs of labels and value."""
    found = {}
    for family in text_string_to_metric_families(await text_of(*reports, **options)):
        for sample in family.samples:
            found.setdefault(sample.name, []).append((sample.labels, sample.value))
    return found


async def test_kedas_metrics_keep_their_names_and_labels():
    found = await scrape(report(listed(7)))
    scaler = {
        "namespace": "default",
        "scaledObject": "work",
        "scaler": "redisScaler",
        "triggerIndex": "0",
        "metric": "s0-redis-work",
        "type": "scaledjob",
    }
    loop = {"namespace": "default", "type": "scaledjob", "resource": "work"}
    assert {name: samples for name, samples in found.items() if name.startswith("keda_")} == {
        "keda_scaler_metrics_value": [(scaler, 7)],
        "keda_scaler_active": [(scaler, 1)],
        "keda_scaler_metrics_latency_seconds": [(scaler, 0.25)],
        "keda_scaler_detail_errors_total": [(scaler, 0)],
        "keda_scaled_job_errors_total": [({"namespace": "default", "scaledJob": "work"}, 0)],
        "keda_internal_scale_loop_latency_seconds": [(loop, 0)],
        "keda_resource_registered_total": [({"namespace": "default", "type": "scaled_job"}, 1)],
        "keda_trigger_registered_total": [({"type": "redis"}, 1)],
    }


async def test_slots_and_the_limit_are_told():
    jobs = [job("a"), job("b"), job("c", phase="Pending"), job("d", deleted=True)]
    found = await scrape(report(listed(9), manifest=scaled_job(maxReplicaCount=4), jobs=jobs))
    by_state = {labels["state"]: value for labels, value in found["jobtide_jobs"]}
    assert by_state == {"starting": 1, "running": 2, "terminating": 1}
    assert found["jobtide_jobs_max"] == [(OWN, 4)]
    assert found["jobtide_jobs_wanted"] == [(OWN, 8)]
    assert found["jobtide_scaledjob_limited"] == [(OWN | {"reason": "MaxReplicaCount"}, 1)]


@pytest.mark.parametrize(
    ("reading", "metadata", "want"),
    [
        pytest.param(listed(0), {}, {"up": 1, "backlog": 0, "waiting": 0}, id="an empty list"),
        pytest.param("refused", {}, {"up": 0}, id="a failed read"),
        pytest.param(
            listed(5, waiting=3, held=2),
            {},
            {"up": 1, "backlog": 3, "waiting": 3, "held": 2},
            id="a server that tells both",
        ),
        pytest.param(
            listed(5), {"includesHeld": "true"}, {"up": 1, "backlog": 5}, id="a count with held"
        ),
        pytest.param(
            Reading(count=5, target=1, active=True),
            {"includesHeld": "false"},
            {"up": 1, "backlog": 5, "waiting": 5},
            id="a query that the user says is all waiting",
        ),
    ],
)
async def test_what_is_unknown_has_no_series(reading, metadata, want):
    found = await scrape(report(reading, manifest=scaled_job(redis_trigger(**metadata))))
    prefix = "jobtide_trigger_"
    assert {n.removeprefix(prefix): s[0][1] for n, s in found.items() if prefix in n} == want
    for name in ("keda_scaler_metrics_value", "keda_scaler_active", "jobtide_jobs_wanted"):
        assert (name in found) == bool(want["up"])


async def test_an_invalid_scaled_job_is_not_ready_and_has_no_maximum():
    found = await scrape(report(scaled_job=None, not_ready=NotReady("ScaledJobCheckFailed", "bad")))
    assert found["jobtide_scaledjob_ready"] == [(OWN, 0)]
    assert "jobtide_jobs_max" not in found


@pytest.mark.parametrize("step", [1, -1])
async def test_of_two_namesakes_the_one_that_scales_has_kedas_series(step):
    old = report(listed(3), manifest=scaled_job(group="keda.sh"))
    old.totals.errors = 4
    found = await scrape(*[old, report()][::step])
    assert [value for _, value in found["keda_scaled_job_errors_total"]] == [4]
    assert {labels["group"] for labels, _ in found["jobtide_jobs"]} == {"keda.sh", "jobtide.sh"}


async def test_the_histogram_does_not_fall_when_a_scaled_job_goes(monkeypatch):
    monkeypatch.setattr("jobtide.controller.totals._latencies", {})
    quick, slow = report(), report(manifest=scaled_job(name="slow"))
    quick.totals.add_created(3, 0.02)
    slow.totals.add_created(1, 60)
    for reports in ([quick, slow], [quick], [], []):
        found = await scrape(*reports)
        buckets = {at["le"]: value for at, value in found["jobtide_wakeup_to_job_seconds_bucket"]}
        assert [buckets[le] for le in ("0.01", "0.025", "10.0", "+Inf")] == [0, 1, 1, 2]
        assert found["jobtide_wakeup_to_job_seconds_sum"] == [({}, 60.02)]
    assert "jobtide_jobs" not in found


async def test_a_triggers_name_stays_text():
    name = 'a"} 1\nforged{b="\\'
    found = await scrape(report(listed(1), manifest=scaled_job(redis_trigger() | {"name": name})))
    assert found["jobtide_trigger_up"] == [(OWN | {"trigger": name}, 1)]


@pytest.mark.parametrize("control", ["\0", "\r", "\x1b", "\x7f", "\x9b", "\u202e", "\udc80"])
async def test_a_control_character_is_spelled_out_in_every_label(control):
    name, spelled = f"a{control}", f"a\\u{ord(control):04x}"
    plain = report(listed(1))
    odd = replace(
        plain,
        ref=replace(plain.ref, namespace=name, name=name),
        scaled_job=replace(
            plain.scaled_job, triggers=(replace(plain.scaled_job.triggers[0], type=name),)
        ),
        triggers=(replace(plain.triggers[0], name=name, scaler=name, metric=name),),
    )
    assert control not in await text_of(odd)
    samples = [labels for found in (await scrape(odd)).values() for labels, _ in found]
    assert {key for labels in samples for key in labels if labels[key] == spelled} == {
        *("namespace", "scaledjob", "scaledJob", "scaledObject", "resource"),
        *("trigger", "scaler", "metric", "type"),
    }


async def test_a_name_and_its_spelling_have_a_series_each():
    triggers = [redis_trigger() | {"name": name} for name in ("a\x1b", "a\\u001b")]
    found = await scrape(report(listed(1), listed(2), manifest=scaled_job(*triggers)))
    backlogs = {labels["trigger"]: value for labels, value in found["jobtide_trigger_backlog"]}
    assert backlogs == {"a\\u001b": 1, "a\\u005cu001b": 2}


@pytest.mark.parametrize("name", ['"', "\\", "\n", "%s %d @ {0}", "caf\xe9\xa0\U0001f40d"])
async def test_a_name_stays_text_in_a_histogram(name):
    timed = report()
    timed.totals.waits = timed.totals.waits.including(3)
    found = await scrape(replace(timed, ref=replace(timed.ref, name=name)))
    assert found["jobtide_job_start_seconds_count"] == [(OWN | {"scaledjob": name}, 1)]
    assert {labels["scaledjob"] for labels, _ in found["jobtide_job_start_seconds_bucket"]} == {
        name
    }


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("readings", [[], [listed(3)]], ids=["neither scales", "one scales"])
async def test_namesakes_that_are_far_apart_share_kedas_series(step, readings):
    between = [report(listed(1), manifest=scaled_job(name=f"work-{n}")) for n in range(70)]
    old = report(*readings, manifest=scaled_job(group="keda.sh"))
    found = await scrape(*[old, *between, report()][::step])
    assert len(found["keda_scaled_job_errors_total"]) == 71
    assert len(found["keda_scaler_metrics_value"]) == 70 + len(readings)
    assert [count for _, count in found["keda_resource_registered_total"]] == [72]
