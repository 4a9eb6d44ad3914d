"""A stand-in for SignalFlow's two transports, from the clients that Splunk publishes."""

import asyncio
import json
import struct
from typing import ClassVar

import pytest
from aiohttp import web

from jobtide.api.scaledobject.parse import parse_scaled_object
from jobtide.scalers.splunk.signalflow import SignalFlowSettings
from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn
from tests.support.scaled_objects import changed
from tests.support.waiting import aeventually
from tests.triggers.kit import count

PROGRAM = "data('jobs.waiting', filter=filter('queue', 'é&b')).publish()"
NOW_MS = 1_700_000_000_000


def control(event, **more):
    return "control-message", {"event": event, "timestampMs": NOW_MS, **more}


def info(code):
    return "message", {"logicalTimestampMs": NOW_MS, "message": {"messageCode": code}}


def data(*values):
    points = [{"tsId": f"AAAAAAAAAA{i}", "value": value} for i, value in enumerate(values)]
    return "data", {"logicalTimestampMs": NOW_MS, "data": points}


def server_sent(kind, body):
    lines = "".join(f"data: {line}\n" for line in json.dumps(body, indent=2).splitlines())
    return f"event: {kind}\nid: {kind}-{NOW_MS}\n{lines}\n".encode()


class SignalFlow(StandIn):
    type = "splunk-observability"
    includes_held = None
    wrong_password: ClassVar = {"accessToken": "not-the-token"}
    parity_lingers = True
    parity_differences: ClassVar = {
        ("only jobtide asks POST */execute", "only the other asks GET */connect"): (
            "The same stream comes as server-sent events, and not over a WebSocket."
        )
    }
    value = 0
    messages = None
    tail = None
    """If it is set, the stream stays open after these bytes, as a real one does."""
    running = 0

    def metadata(self, port):
        self.patch.setattr(SignalFlowSettings, "api", f"http://127.0.0.1:{port}")
        values = {"targetValue": 1, "activationTargetValue": 0}
        return {"query": PROGRAM, "duration": 1, "queryAggregator": "max", **values}

    def parameters(self, port):
        return {"accessToken": "the-token", "realm": "us1"}

    def _stream(self):
        yield control("STREAM_START")
        yield control("JOB_START", handle="a-handle")
        yield "metadata", {"tsId": "AAAAAAAAAA0", "properties": {"sf_metric": "jobs.waiting"}}
        yield from [data(self.value)] if self.messages is None else self.messages
        if self.tail is None:
            yield control("END_OF_CHANNEL")

    async def _handle(self, request):
        self.seen.append(request)
        if request.path == "/v2/signalflow/connect":
            return await self._over_websocket(request)
        if request.headers.get("X-SF-Token") != "the-token":
            raise web.HTTPUnauthorized
        if (request.method, request.path) != ("POST", "/v2/signalflow/execute"):
            raise web.HTTPNotFound
        if request.headers.get("Accept", "*/*") not in ("*/*", "text/event-stream"):
            raise web.HTTPNotAcceptable
        if request.content_type != "text/plain" or await request.text() != PROGRAM:
            return web.json_response({"errorType": "ANALYTICS_PROGRAM_NAME_ERROR"}, status=400)
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await reply.prepare(request)
        for message in self._stream():
            await reply.write(b":\n\n" + server_sent(*message))
        if self.tail is not None:
            self.running += 1
            await reply.write(self.tail)
            while request.transport:
                await asyncio.sleep(0.05)
            self.running -= 1
        return reply

    async def _over_websocket(self, request):
        """KEDA's client has only this transport."""
        socket, signed_in = web.WebSocketResponse(), False
        await socket.prepare(request)
        async for frame in socket:
            match frame.json():
                case {"type": "authenticate", "token": "the-token"}:
                    signed_in = True
                    await socket.send_json({"type": "authenticated"})
                case {"type": "execute", "program": text, "channel": channel}:
                    runs = signed_in and text == PROGRAM
                    for kind, body in self._stream() if runs else [("error", {"error": 400})]:
                        # The client listens on a channel only after it has asked, and drops
                        # what it has yet to hand on when the channel ends.
                        await asyncio.sleep(0.1)
                        if kind == "data":
                            await socket.send_bytes(self._binary(channel, body["data"]))
                        else:
                            await socket.send_json({"type": kind, "channel": channel, **body})
        return socket

    def _binary(self, channel, points):
        head = struct.pack("!BBBx16sQI", 1, 5, 0, channel.encode(), NOW_MS, len(points))
        return head + b"".join(struct.pack("!BQd", 2, 1, point["value"]) for point in points)

    async def add(self, n):
        self.value += n

    def parity_hosts(self):
        return {"stream.us1.signalfx.com": self.port}

    async def parity_cases(self):
        yield Case("activation", {"activationTargetValue": 3, "targetValue": 0.5})
        self.messages, self.tail = [data(1, 2.5), data(), data(5.5)], b""
        for aggregator in ("min", "max", "avg"):
            yield Case(aggregator, {"queryAggregator": aggregator})
        self.messages = [data()]
        yield Case("no data", fails=True)


@pytest.fixture
def kind():
    return SignalFlow


POINTS = [data(1, 2.5), data(), data(None, 5.5)]


@pytest.mark.parametrize(
    ("messages", "aggregator", "want"),
    [
        (POINTS, "min", 1),
        (POINTS, "max", 5.5),
        (POINTS, "avg", 3),
        ([info("JOB_RUNNING_RESOLUTION"), data(2)], "max", 2),
        ([info("FIND_MATCHED_NO_TIMESERIES"), data()], "max", "no data"),
        ([info("FIND_LIMITED_RESULT_SET"), data(2)], "max", "query: matches more series"),
        ([data(2), control("CHANNEL_ABORT")], "max", "aborted"),
        ([data(2), ("error", {"errors": [{"code": "planted"}]})], "max", "could not run it"),
    ],
)
async def test_the_value_of_a_stream(queue, messages, aggregator, want):
    queue.messages = messages
    got = await count(queue.source(queryAggregator=aggregator))
    assert want in got if isinstance(want, str) else got == want


async def test_a_stream_that_goes_on_is_left_after_its_duration(queue):
    queue.value, queue.tail = 3, server_sent(*data(99))[:-20]
    assert await queue.count() == 3
    await aeventually(lambda: queue.running, 0)


async def test_a_program_that_is_refused_is_named(queue):
    assert "metadata.query: " in str(await queue.error(query="dta()"))


@pytest.mark.parametrize(("given", "want"), [(None, "Value"), ("AverageValue", "AverageValue")])
def test_the_value_is_shared_among_the_replicas_only_on_request(given, want):
    trigger = {"type": SignalFlow.type, "metadata": {}} | ({"metricType": given} if given else {})
    [found] = parse_scaled_object(changed("keda.sh", triggers=[trigger])).external
    assert found.metric_type == want
