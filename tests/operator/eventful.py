"""Reports with the series that most ScaledJobs lack."""

from jobtide.scaledjob.planner.decision import Canary
from jobtide.scaledjob.planner.share import Share
from jobtide.scaledjob.pools.report import PoolReport
from tests.support.manifests import scaled_job
from tests.tools.explain.reports import listed, report

POOL = PoolReport(name="gpus", max_jobs=8, used=7, members=())
SHARE = Share(pool="gpus", used=3, share=2.67, pool_used=7, max_jobs=8)
NO_POOL = Share(pool="gone", fault="Missing", unavailable="there is no JobPool gone")
GIVEN_UP = Canary(
    phase="Failed",
    revision="bad",
    proven="good",
    failures=3,
    job="work-7",
    cause="exit code 1",
    why="container worker ended with exit code 1",
)
EVENTFUL = (
    report(
        listed(9),
        manifest=scaled_job(name="member"),
        decided={"canary": GIVEN_UP, "pool": SHARE, "pool_wanted": 6, "window": "used up"},
        deleted={"idle": 2},
    ),
    report(
        listed(9), manifest=scaled_job(name="outsider"), decided={"pool": NO_POOL, "pool_wanted": 9}
    ),
)
