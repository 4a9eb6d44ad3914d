"""The histograms of Jobs' times, as they are scraped and shown."""

import functools

import pytest

from jobtide.controller.totals import Histogram
from jobtide.scaledjob.report import Totals
from tests.operator.test_scrape import OWN, scrape, text_of
from tests.support.monitoring import first_query, run_promtool
from tests.tools.explain.reports import report

DAY = 86400


def timed(**times):
    empty = Totals()
    found = {
        k: functools.reduce(Histogram.including, v, getattr(empty, k)) for k, v in times.items()
    }
    return report(totals=Totals(**found))


async def test_an_object_that_has_timed_nothing_has_no_series():
    assert [name for name in await scrape(report()) if name.startswith("jobtide_job_")] == []


async def test_the_buckets_tell_seconds_from_days():
    found = await scrape(timed(waits=[3], successes=[5, 6, 2 * DAY, 30 * DAY]))
    buckets = {at["le"]: count for at, count in found["jobtide_job_duration_seconds_bucket"]}
    bounds = ("5.0", "15.0", "86400.0", "259200.0", "604800.0", "+Inf")
    assert [buckets[le] for le in bounds] == [1, 2, 2, 3, 3, 4]
    succeeded = OWN | {"outcome": "succeeded"}
    assert found["jobtide_job_duration_seconds_count"] == [(succeeded, 4)]
    assert found["jobtide_job_duration_seconds_sum"] == [(succeeded, 11 + 32 * DAY)]
    assert found["jobtide_job_start_seconds_sum"] == [(OWN, 3)]


@pytest.mark.parametrize(
    ("title", "labels", "seconds"),
    [
        ("Job duration", '{outcome="succeeded"}', 7200),
        ("From creation to running", "{}", 120),
        ("Longest Jobs", '{namespace="default", scaledjob="work"}', 5000),
        ("Slowest to start", '{namespace="default", scaledjob="work"}', 100),
    ],
)
async def test_the_dashboard_shows_the_very_first_job_for_an_hour(tmp_path, title, labels, seconds):
    """A median is the middle of the Job's bucket."""
    lines = (await text_of(timed(waits=[100], successes=[5000]))).splitlines()
    samples = [line.rpartition(" ") for line in lines if line.startswith("jobtide_job_")]
    series = [{"series": name, "values": f"_x90 {value}+0x90"} for name, _, value in samples]
    query, shown = f"({first_query(title)}) > 0", [{"labels": labels, "value": seconds}]
    expected = {"80m": [], "95m": shown, "145m": shown, "170m": []}
    tests = [{"expr": query, "eval_time": at, "exp_samples": s} for at, s in expected.items()]
    run_promtool(tmp_path, input_series=series, promql_expr_test=tests)
