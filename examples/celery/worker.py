"""A Celery worker that runs one task and exits.

`celery worker` cannot stop after one task, and it fetches more ahead. So this takes a single
message itself, and has Celery run it.
"""

import os
import signal
import sys
import time
from datetime import UTC, datetime

from celery import Celery
from celery.worker.request import Request

app = Celery(broker=os.environ["REDIS_URL"])
app.conf.task_acks_late = True
# A dead worker's task is run again after this. Give the trigger the same number.
app.conf.broker_transport_options = {"visibility_timeout": int(os.environ["VISIBILITY_TIMEOUT"])}


@app.task(name="handle")
def handle(name, seconds):
    """Your work goes here."""
    print("started", name, flush=True)
    time.sleep(seconds)
    print("finished", name, flush=True)


def request_for(message):
    try:
        return Request(
            message, app=app, on_ack=message.ack_log_error, on_reject=message.reject_log_error
        )
    except Exception:
        message.reject()  # Celery's own worker also drops a message that is no known task
        raise


def take(queue):
    """The first task that is due. Those before it go to the back of the queue."""
    early = []
    try:
        while message := queue.get(accept=app.conf.accept_content):
            request = request_for(message)
            if not request.eta or request.eta <= datetime.now(UTC):
                return request
            early.append(message)
        return None
    finally:
        for message in early:
            message.requeue()


def main():
    app.log.setup()
    with app.connection_for_read() as connection:
        channel = connection.default_channel
        try:
            channel.qos.restore_visible(num=None)  # what dead workers have left
            if request := take(app.amqp.queues[os.environ["QUEUE"]](channel)):
                request.execute()
            else:
                print("the queue is empty")
        finally:
            channel.qos.restore_unacked()  # a task that SIGTERM has cut short


if __name__ == "__main__":
    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    main()
