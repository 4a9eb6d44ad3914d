"""An RQ worker that runs one job and exits."""

import os
import time

from redis import Redis
from rq import Worker


def handle(name, seconds):
    """Your work goes here. Enqueue it as "worker.handle"."""
    print("started", name, flush=True)
    time.sleep(seconds)
    print("finished", name, flush=True)


class QuickWorker(Worker):
    def unsubscribe(self):
        """RQ can wait a minute here for a thread, which ends with the process anyway."""


def work_once():
    """As `rq worker --burst --max-jobs 1 --with-scheduler`. Returns whether there was a job."""
    worker = QuickWorker([os.environ["QUEUE"]], connection=Redis.from_url(os.environ["REDIS_URL"]))
    return worker.work(burst=True, max_jobs=1, with_scheduler=True)


if __name__ == "__main__" and not work_once():
    # One worker at a time queues the jobs that are due or abandoned, and another may be at it.
    time.sleep(1)
    if not work_once():
        print("the queue is empty")
