"""What every backend says of a worker that fails, and so of a canary."""

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.scaledjob.planner.verdicts import fault_of
from tests.scaledjob.backends.test_contract import started
from tests.support.waiting import aeventually


def cause(follower, name):
    fault = fault_of(follower.job(name), parse_scaled_job(follower.manifest))
    return fault and fault.cause


async def test_a_failed_job_says_how_and_why_after_a_restart_too(place, stored, following):
    scaled_job = stored()
    async with following(scaled_job) as follower:
        job = await started(follower, place)
        assert (job.failed_run, job.failure_reason, cause(follower, job.name)) == (None, "", None)
        place.finish(job.name, 3)
        await aeventually(follower.slots, [])
    async with following(scaled_job) as follower:
        found = follower.job(job.name)
        run = found.failed_run
        assert (run.pod, run.container, run.exit_code) == (job.pods[0].name, "worker", 3)
        assert (run.reason, found.failure_reason) == ("Error", "BackoffLimitExceeded")
        assert job.created_at <= run.at
        assert cause(follower, job.name) == "exit code 3"


async def test_a_first_crash_shows_while_the_job_would_retry(place, stored, following):
    async with following(stored(job={"backoffLimit": 6})) as follower:
        name = (await started(follower, place)).name
        place.finish(name, 3)
        await aeventually(lambda: cause(follower, name), "exit code 3")
        job = follower.job(name)
        assert (job.outcome, job.failure_reason, job.failed_run.exit_code) == (None, "", 3)
        [pod] = [pod for pod in await follower.set.fresh_pods(job) if not pod.live]
        assert (pod.phase, pod.started, pod.crash.container) == ("Failed", True, "worker")


async def test_a_worker_that_is_told_to_end_has_not_crashed(place, stored, following):
    async with following(stored(job={"parallelism": 2, "completions": 2})) as follower:
        job = await started(follower, place)
        await aeventually(place.running, [job.name] * 2)
        await follower.set.delete(job)
        await aeventually(place.signalled, [job.name] * 2)
        place.finish(job.name, 143)
        await aeventually(lambda: sum(pod.live for pod in follower.job(job.name).pods), 1)
        assert (follower.job(job.name).failed_run, cause(follower, job.name)) == (None, None)
