"""An RQ worker that runs one job and exits."""

import os
import signal
import threading
import time

from redis import Redis
from rq import Worker


def handle(name, seconds):
    """Your work goes here. Enqueue it as "worker.handle"."""
    print("started", name, flush=True)
    time.sleep(seconds)
    print("finished", name, flush=True)


stopping = threading.Event()


class OneJobWorker(Worker):
    def handle_warm_shutdown_request(self):
        stopping.set()

    def unsubscribe(self):
        """RQ can wait a minute here for a thread, which ends with the process anyway."""


def work_once():
    """As `rq worker --burst --max-jobs 1 --with-scheduler`. Returns whether there was a job."""
    connection = Redis.from_url(os.environ["REDIS_URL"])
    worker = OneJobWorker([os.environ["QUEUE"]], connection=connection)
    return worker.work(burst=True, max_jobs=1, with_scheduler=True)


def main():
    if work_once():
        return
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    # One worker at a time queues the jobs that are due or abandoned, and another may be at it.
    if not stopping.wait(1) and not work_once():
        print("the queue is empty")


if __name__ == "__main__":
    main()
