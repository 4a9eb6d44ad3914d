"""The worker of "Writing a worker", on a real RabbitMQ."""

import json
import signal
import sys
from urllib.parse import quote

import pytest

from tests.support.brokers import HOST, RabbitServer
from tests.support.examples import ROOT
from tests.support.manual import run_until_idle
from tests.support.process import Server
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

FOLDER = ROOT / "examples" / "worker"


@pytest.fixture(scope="module")
def server(tmp_path_factory, authority):
    with RabbitServer(tmp_path_factory.mktemp("rabbitmq"), authority) as server:
        yield server


class Broker:
    def __init__(self, server):
        self._api = server.api
        self.url = f"amqp://{server.user}:{quote(server.password, safe='')}@{HOST}:{server.port}/"

    def publish(self, name, seconds=0):
        body = json.dumps({"name": name, "seconds": seconds})
        message = {"routing_key": "tasks", "payload": body, "payload_encoding": "string"}
        self._api("POST", "exchanges/%2F/amq.default/publish", message | {"properties": {}})

    def drain(self, queue="tasks"):
        """Removes the messages that wait, and returns their names."""
        request = {"count": 100, "ackmode": "ack_requeue_false", "encoding": "auto"}
        messages = self._api("POST", f"queues/%2F/{queue}/get", request)
        return [json.loads(message["payload"])["name"] for message in messages]


@pytest.fixture
def broker(server):
    definitions = json.loads((FOLDER / "queues.json").read_text())
    server.api("POST", "definitions", definitions)
    yield Broker(server)
    for queue in definitions["queues"]:
        server.api("DELETE", f"queues/%2F/{queue['name']}")


@pytest.fixture
def worker(broker, tmp_path):
    """Not started yet."""
    env = {"AMQP_URL": broker.url, "QUEUE": "tasks"}
    worker = Server([sys.executable, FOLDER / "worker.py"], log=tmp_path / "log", env=env)
    yield worker
    worker.kill()


def exit_code(worker):
    return worker.start().process.wait(60)


def test_it_handles_one_message_and_leaves_the_next(broker, worker):
    broker.publish("apple")
    broker.publish("banana")
    assert (exit_code(worker), worker.log) == (0, "started apple\nfinished apple\n")
    assert broker.drain() == ["banana"]


def test_it_succeeds_on_an_empty_queue(worker):
    assert (exit_code(worker), worker.log) == (0, "the queue is empty\n")


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_loses_no_message(broker, worker, sent, code):
    broker.publish("apple", seconds=600)
    worker.start()
    eventually(lambda: worker.log, "started apple\n")
    assert broker.drain() == []
    worker.signal(sent)
    assert (worker.process.wait(60), worker.log) == (code, "started apple\n")
    eventually(broker.drain, ["apple"])


def test_a_message_that_always_fails_is_dead_lettered_after_three_deliveries(broker, worker):
    broker.publish("bad", seconds="not a number")
    assert [exit_code(worker) for _ in range(4)] == [1, 1, 1, 0]
    eventually(lambda: broker.drain("tasks-dead"), ["bad"])


def test_its_scaled_job_drains_the_queue(broker, tmp_path):
    names = ["apple", "banana", "cherry"]
    for name in names:
        broker.publish(name, seconds=1)
    printed = run_until_idle(FOLDER / "rabbitmq-worker.yaml", broker.url, tmp_path)
    finished = [line for line in printed if line.startswith("finished")]
    assert finished == [f"finished {name}" for name in names]
    assert broker.drain() == broker.drain("tasks-dead") == []
