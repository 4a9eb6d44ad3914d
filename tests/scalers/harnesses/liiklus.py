"""A Liiklus gateway over Kafka, on grpcio, with its messages written and read byte by byte."""

from typing import ClassVar

from tests.scalers.harness import Case, Harness
from tests.scalers.harnesses.external import field, fields
from tests.support.process import free_port

SERVICE = "com.github.bsideup.liiklus.LiiklusService"


def offsets(by_partition):
    """A map<uint32, uint64>, into which Java writes its signed numbers."""
    pairs = by_partition.items()
    return b"".join(field(1, field(1, key) + field(2, value % 2**64)) for key, value in pairs)


class Liiklus(Harness):
    type = "liiklus"
    includes_held = True
    parity_differences: ClassVar = {
        "cut and activation: active": "Activation goes by the lag before it is cut.",
        "never acknowledged: count": "A partition's first record counts too.",
        (
            "unused partition: count",
            "unused partition: active",
        ): "The end of an empty partition is -1, and not the largest number.",
    }

    async def start(self):
        import grpc

        self.port = free_port()
        self.ends = {0: 0}
        """Of each partition's last record; -1 where there is none."""
        self.acknowledged = {("work", 0): {0: 0}}
        """By group and version, the last record that is done in each partition."""
        unary = grpc.unary_unary_rpc_method_handler
        methods = {"GetOffsets": unary(self._offsets), "GetEndOffsets": unary(self._ends)}
        server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE, methods)])
        server.add_insecure_port(f"127.0.0.1:{self.port}")
        await server.start()
        self.stack.push_async_callback(server.stop, None)

    def metadata(self, port):
        return {"address": f"127.0.0.1:{port}", "topic": self.name, "group": "work"}

    async def add(self, n):
        self.ends[0] += n

    async def parity_cases(self):
        yield Case("thresholds", {"lagThreshold": 7, "activationLagThreshold": 3})
        self.acknowledged["work", 2] = {0: 1}
        yield Case("version", {"groupVersion": 2})
        self.ends = {0: 50}
        yield Case("cut")
        yield Case("cut and activation", {"activationLagThreshold": 20})
        self.ends = {0: 3, 1: 2}
        yield Case("never acknowledged")
        self.ends = {0: 0, 1: -1}
        yield Case("unused partition")

    async def _offsets(self, request, _):
        asked = dict(fields(request))
        known = self.acknowledged if asked[1].decode() == self.name else {}
        return offsets(known.get((asked[2].decode(), asked.get(3, 0)), {}))

    async def _ends(self, request, _):
        return offsets(self.ends if fields(request) == [(1, self.name.encode())] else {})
