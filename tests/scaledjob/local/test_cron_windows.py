"""`oncePerWindow` with real processes."""

from tests.scaledjob.local.test_run_command import run
from tests.support.cron import once_in_years


def test_each_run_adds_only_the_jobs_that_the_window_lacks(shop):
    def lines_with(jobs):
        manifest = shop.scaled_job(
            container={"command": ["echo"]}, maxReplicaCount=2, successfulJobsHistoryLimit=0
        )
        manifest["spec"]["triggers"] = [once_in_years(jobs)]
        shop.save(manifest)
        result = run(shop, shop.file, "--until-idle")
        assert result.returncode == 0, result.stderr
        return len(result.stdout.splitlines())

    assert [lines_with(jobs) for jobs in (3, 3, 4)] == [3, 0, 1]
