"""`add COUNT DELAY` queues messages that never end. `work COUNT` takes that many at a time."""

import os
import sys
import threading

import dramatiq
from dramatiq.brokers.redis import RedisBroker

broker = RedisBroker(
    url=os.environ["REDIS_URL"],
    namespace=os.environ["QUEUE"],
    maintenance_chance=int(os.environ.get("MAINTENANCE_CHANCE", "0")),
)


@dramatiq.actor(broker=broker, queue_name=os.environ["QUEUE"])
def hold():
    threading.Event().wait()


def add(count, delay):
    for _ in range(int(count)):
        hold.send_with_options(delay=int(float(delay) * 1000) or None)


def work(count):
    worker = dramatiq.Worker(broker, worker_threads=int(count), worker_timeout=50)
    worker.queue_prefetch = int(count)
    worker.start()
    threading.Event().wait()


{"add": add, "work": work}[sys.argv[1]](*sys.argv[2:])
