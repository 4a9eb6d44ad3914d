"""When a worker's failures amount to a crash loop. Every backend judges by this one rule."""

from __future__ import annotations

import math

from jobtide.scaledjob.planner.jobs import Crash, Job, Stuck

# After a run this long, the kubelet too forgets the failures that came before.
_SOUND_RUN_S = 600
# Any less, and a worker whose runs vary in length would drop in and out of status.
_RECOVERED_S = 60


def loop_ends_at(last: Crash, count: int, running_since: float | None) -> float:
    """Until when a worker that has failed `count` times is in a crash loop.

    One failure is no loop. A loop is over once a run has clearly outlasted the last that failed.
    """
    if count < 2 or last.ran_s >= _SOUND_RUN_S:
        return -math.inf
    return math.inf if running_since is None else running_since + last.ran_s + _RECOVERED_S


def crash_loop(last: Crash, before: Stuck | None = None) -> Stuck:
    since = before.since if before and before.reason == "CrashLoop" else last.at
    return Stuck("CrashLoop", f"container {last.container} keeps ending with {last.how}", since)


def loop_of_pods(job: Job, now: float) -> tuple[Stuck, float] | None:
    """The loop of a Job that retries in new pods, as under `restartPolicy: Never`, and its end."""
    if job.failed < 2 or not job.unfinished:
        return None
    runs = [(pod, pod.running_since) for pod in job.pods if pod.running_since is not None]
    sound_at = max((since for pod, since in runs if pod.phase == "Succeeded"), default=-math.inf)
    crashes = [pod.crash for pod in job.pods if pod.crash and pod.crash.at > sound_at]
    if not crashes:
        return None
    crashes.sort(key=lambda crash: crash.at)
    running_since = min((since for pod, since in runs if pod.live), default=None)
    rounds = math.ceil(len(crashes) / (job.parallelism or 1))
    ends_at = loop_ends_at(crashes[-1], rounds, running_since)
    return (crash_loop(crashes[-1], crash_loop(crashes[0])), ends_at) if now < ends_at else None
