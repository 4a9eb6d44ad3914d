"""A Liiklus gateway over Kafka, on grpcio, with its messages written and read byte by byte."""

from tests.scalers.harness import Harness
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

    async def _offsets(self, request, _):
        asked = dict(fields(request))
        known = self.acknowledged if asked[1].decode() == self.name else {}
        return offsets(known.get((asked[2].decode(), asked.get(3, 0)), {}))

    async def _ends(self, request, _):
        return offsets(self.ends if fields(request) == [(1, self.name.encode())] else {})
