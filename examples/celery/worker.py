"""A Celery worker that runs one task and exits.

`celery worker` cannot stop after one task, and it fetches more ahead. So this takes a single
message itself, has Celery run it, and only then acknowledges it.
"""

import os
import signal
import sys
import threading
import time
from datetime import UTC, datetime

from billiard.einfo import ExceptionInfo
from celery import Celery
from celery.exceptions import Reject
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


stopping = threading.Event()


def request_for(message):
    try:
        return Request(message, app=app)
    except Exception:
        message.reject()  # Celery's own worker also drops a message that is no known task
        raise


def take(queue):
    """The first task that is due. Those before it go to the back of the queue."""
    early = []
    try:
        while not stopping.is_set() and (message := queue.get(accept=app.conf.accept_content)):
            request = request_for(message)
            if not request.eta or request.eta <= datetime.now(UTC):
                return request
            early.append(message)
        return None
    finally:
        for message in early:
            message.requeue()


def run(request):
    result = request.execute()
    rejected = isinstance(result, ExceptionInfo) and issubclass(result.type, Reject)
    if rejected and result.exception.exc.requeue:
        request.message.requeue()
    else:
        request.message.ack()


def stop(*_):
    sys.exit(128 + signal.SIGTERM)


def main():
    # A message that has just been popped is only in this process, so SIGTERM has to wait.
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    app.log.setup()
    app.loader.init_worker()  # imports the modules that the app lists
    with app.connection_for_read() as connection:
        channel = connection.default_channel
        try:
            channel.qos.restore_visible(num=None)  # what dead workers have left
            request = take(app.amqp.queues[os.environ["QUEUE"]](channel))
            signal.signal(signal.SIGTERM, stop)
            if stopping.is_set():
                stop()
            elif request:
                run(request)
            else:
                print("the queue is empty")
        finally:
            channel.qos.restore_unacked()  # a task that SIGTERM has cut short


if __name__ == "__main__":
    main()
