"""An external scaler on grpcio, with its messages written and read byte by byte.

It shares neither the gRPC library nor the descriptors with the trigger.
"""

import asyncio
import struct

from tests.scalers.harness import Case, Harness
from tests.support.process import free_port


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def fields(message):
    """The (number, bytes) pairs of a message that holds only strings and messages."""
    from google.protobuf import empty_pb2, unknown_fields

    found = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [(each.field_number, each.data) for each in found]


def metrics(values):
    return b"".join(
        field(1, field(1, name.encode()) + field(3 if isinstance(value, float) else 2, value))
        for name, value in values.items()
    )


class Scaler:
    def __init__(self):
        self.port = free_port()
        self.targets = {"backlog": 1}
        self.values = {"backlog": 0}
        self.active = None
        self.refusal = None
        """A gRPC status with which to answer GetMetricSpec."""
        self.refuses_streams = False
        self.streams_refused = 0
        self.asked = {}
        """Each method's latest request."""
        self.streams = []
        """A queue for each open StreamIsActive. None ends the stream."""

    async def start(self, credentials=None):
        import grpc

        unary = grpc.unary_unary_rpc_method_handler
        methods = {
            "GetMetricSpec": unary(self._spec),
            "GetMetrics": unary(self._metrics),
            "IsActive": unary(self._is_active),
            "StreamIsActive": grpc.unary_stream_rpc_method_handler(self._stream),
        }
        service = grpc.method_handlers_generic_handler("externalscaler.ExternalScaler", methods)
        self._server = grpc.aio.server(handlers=[service])
        if credentials:
            self._server.add_secure_port(f"127.0.0.1:{self.port}", credentials)
        else:
            self._server.add_insecure_port(f"127.0.0.1:{self.port}")
        await self._server.start()
        return self

    async def aclose(self):
        await self._server.stop(None)

    async def _spec(self, request, context):
        if self.refusal:
            await context.abort(self.refusal, "planted-in-the-reply")
        self.asked["GetMetricSpec"] = request
        return metrics(self.targets)

    async def _metrics(self, request, _):
        self.asked["GetMetrics"] = request
        return metrics(self.values)

    async def _is_active(self, request, _):
        self.asked["IsActive"] = request
        return field(1, any(self.values.values()) if self.active is None else self.active)

    async def _stream(self, request, context):
        import grpc

        if self.refuses_streams:
            self.streams_refused += 1
            await context.abort(grpc.StatusCode.UNIMPLEMENTED, "planted-in-the-reply")
        self.streams.append(changes := asyncio.Queue())
        try:
            while (active := await changes.get()) is not None:
                yield field(1, active)
        finally:
            self.streams.remove(changes)


class External(Harness):
    type = "external"

    async def start(self):
        self.scaler = await Scaler().start()
        self.stack.push_async_callback(self.scaler.aclose)
        self.port = self.scaler.port

    def metadata(self, port):
        return {"scalerAddress": f"127.0.0.1:{port}", "anyKey": "is forwarded"}

    async def add(self, n):
        self.scaler.values["backlog"] += n

    async def parity_cases(self):
        yield Case("a variable", {"tokenFromEnv": "TOKEN"}, env={"TOKEN": "is looked up"})
        self.scaler.active = False
        yield Case("not active")
        self.scaler.targets, self.scaler.values = {"a_b": 0.5}, {"a_b": 2.5}
        yield Case("fractions")
        self.scaler.targets = {}
        yield Case("no metric", fails=True)


class ExternalPush(External):
    type = "external-push"
