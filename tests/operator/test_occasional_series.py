"""The series of canaries, pools, waits, deletions and windows, which most ScaledJobs lack."""

from jobtide.scaledjob.planner.jobs import Stuck
from tests.operator.eventful import EVENTFUL, POOL
from tests.operator.test_scrape import OWN, scrape
from tests.tools.explain.reports import NOW, job, listed, report

MEMBER = OWN | {"scaledjob": "member"}


async def test_only_the_objects_that_they_apply_to_have_them():
    plain = await scrape(report(listed(9)))
    found = await scrape(report(listed(9)), *EVENTFUL, pools=[POOL])
    canary = {"phase": "Failed", "revision": "bad", "proven": "good", "reason": "exit code 1"}
    outsider = OWN | {"scaledjob": "outsider", "pool": "gone", "reason": "Missing"}
    assert {name: samples for name, samples in found.items() if name not in plain} == {
        "jobtide_jobs_waiting": [(MEMBER | {"reason": "Pool"}, 6)],
        "jobtide_jobs_deleted_total": [(MEMBER | {"reason": "idle"}, 2)],
        "jobtide_scaledjob_canary": [(MEMBER | canary, 1)],
        "jobtide_scaledjob_canary_failures": [(MEMBER, 3)],
        "jobtide_scaledjob_window_used": [(MEMBER, 1)],
        "jobtide_scaledjob_pool_jobs": [(MEMBER | {"pool": "gpus"}, 3)],
        "jobtide_scaledjob_pool_share": [(MEMBER | {"pool": "gpus"}, 2.67)],
        "jobtide_scaledjob_pool_unavailable": [(outsider, 1)],
        "jobtide_pool_jobs": [({"pool": "gpus"}, 7)],
        "jobtide_pool_jobs_max": [({"pool": "gpus"}, 8)],
    }


async def test_jobs_that_wait_for_capacity_are_not_stuck():
    no_node = Stuck("Unschedulable", "0/3 nodes are available", NOW - 600)
    jobs = [job(name, phase="Pending", stuck=no_node) for name in "ab"]
    found = await scrape(report(listed(3), jobs=[*jobs, job("c", phase="Pending", suspended=True)]))
    waiting = {labels["reason"]: count for labels, count in found["jobtide_jobs_waiting"]}
    assert waiting == {"Node": 2, "Admission": 1}
    assert found["jobtide_jobs_stuck"] == [(OWN, 0)]
