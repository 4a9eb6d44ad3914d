"""The histograms of Jobs' times, as they are scraped."""

import functools

from jobtide.controller.totals import Histogram
from jobtide.scaledjob.report import Totals
from tests.operator.test_scrape import OWN, scrape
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
