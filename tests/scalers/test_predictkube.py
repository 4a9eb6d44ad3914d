"""A stand-in for PredictKube on grpcio, from its published protobuf definitions."""

import re
import struct
import time
from typing import ClassVar

import pytest
from aiohttp import web

from jobtide.net import Address
from jobtide.scalers.predictkube.trigger import PredictKubeSettings
from tests.scalers.harness import Case
from tests.scalers.harnesses.external import field, fields
from tests.scalers.stand_in import StandIn
from tests.support.certs import Authority
from tests.triggers.kit import count

API_KEY = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJ0ZXN0In0.c2ln"
HOST = "api.predictkube.com"


def observation(item):
    parts = dict(fields(item))
    value = struct.unpack("<d", struct.pack("<Q", parts.get(2, 0)))[0]
    return dict(fields(parts[1]))[1], value, parts[3].decode()


class PredictKube(StandIn):
    type = "predictkube"
    includes_held = None
    wrong_password: ClassVar = {"bearerToken": "not-the-token"}
    parity_differences: ClassVar = {
        "asks * /api/v1/query_range": "Prometheus is asked with GET, as by `prometheus`.",
        "only the other asks POST /api/v1/query": "KEDA first tests its connection with a query.",
    }
    forecast = 0
    ended_s = 0
    """How long ago the series had its last point."""

    async def start(self):
        import grpc

        await super().start()
        self.series, self.more = [[0]], {}
        authority = Authority(self.folder)
        self.patch.setenv("SSL_CERT_FILE", str(authority.ca_file))
        # A TLS context is shared while it is held, and one from an earlier test trusts another CA.
        self.patch.setattr("jobtide.net.tls._contexts", {})
        own = authority.server()
        secure = grpc.ssl_server_credentials([(own.key.encode(), own.cert.encode())])
        method = {"GetPredictMetric": grpc.unary_unary_rpc_method_handler(self._predict)}
        service = grpc.method_handlers_generic_handler("services.MlEngineService", method)
        self.engine = grpc.aio.server(handlers=[service])
        self.engine_port = self.engine.add_secure_port("127.0.0.1:0", secure)
        self.plain_port = self.engine.add_insecure_port("127.0.0.1:0")
        await self.engine.start()
        self.stack.push_async_callback(self.engine.stop, None)
        self.patch.setattr(PredictKubeSettings, "engine", Address("127.0.0.1", self.engine_port))

    def metadata(self, port):
        times = {"predictHorizon": "2h", "historyTimeWindow": "1w", "queryStep": "7m"}
        server = {"prometheusAddress": f"http://127.0.0.1:{port}", "authModes": "bearer"}
        return {"query": "sum(waiting)", "threshold": 1, **times, **server}

    def parameters(self, port):
        return {"apiKey": API_KEY, "bearerToken": "the-token"}

    async def answer(self, request):
        if request.headers.get("Authorization") != "Bearer the-token":
            raise web.HTTPUnauthorized
        if request.path == "/api/v1/query":
            return {"status": "success", "data": {"resultType": "vector", "result": []}}
        if request.path != "/api/v1/query_range":
            raise web.HTTPNotFound
        asked = {**request.query, **await request.post()}
        end, step = float(asked["end"]) - self.ended_s, float(asked["step"])
        result = [
            {
                "metric": {},
                "values": [[end - step * i, str(v)] for i, v in enumerate(s[::-1])][::-1],
            }
            for s in self.series
        ]
        return {"status": "success", "data": {"resultType": "matrix", "result": result}} | self.more

    async def _predict(self, request, context):
        import grpc

        if dict(context.invocation_metadata()).get("x-auth-api-key") != API_KEY:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "planted")
        self.horizon = dict(fields(request)).get(1, 0)
        self.observations = [observation(item) for number, item in fields(request) if number == 2]
        return field(1, self.forecast)

    async def add(self, n):
        self.series[0].append(self.series[0][-1] + n)

    def parity_base(self):
        # KEDA shows no read at all if the count is 0.
        self.forecast = self.forecast or 1
        return super().parity_base()

    def parity_normalise(self, text):
        """Without the fraction of a second in a point's time."""
        return re.sub(r"(?<=field 2\.1\.2=)\d+", "N", text)

    def parity_hosts(self):
        return {f"grpc:{HOST}": self.plain_port}

    async def parity_cases(self):
        self.forecast = 7
        yield Case("forecast")
        yield Case("activation", {"activationThreshold": 3})


@pytest.fixture
def kind():
    return PredictKube


@pytest.mark.parametrize(
    ("history", "forecast", "want"),
    [
        ([9, 2.5], 7, (7, True)),
        ([1, 8.5], 7, (8.5, True)),
        ([9, 2], 7, (7, False)),
        ([9, "NaN"], 1, (1, False)),
    ],
)
async def test_the_higher_number_counts_and_the_present_one_activates(
    queue, history, forecast, want
):
    queue.series, queue.forecast = [history], forecast
    reading = await queue.read(activationThreshold=2)
    assert (reading.count, reading.active) == want


async def test_the_last_point_stands_for_the_present_only_while_it_is_recent(queue):
    queue.series, queue.ended_s = [[9]], 400
    reading = await queue.read()
    assert (reading.count, reading.stale_s) == (9, pytest.approx(430, abs=20))
    queue.ended_s = 900
    assert "the series has ended" in str(await queue.error())


async def test_points_that_are_not_numbers_are_not_sent(queue):
    queue.series = [[1, "NaN", "+Inf", 2]]
    await queue.read()
    assert [value for _, value, _ in queue.observations] == [1, 2]


async def test_a_week_of_a_real_prometheus_is_sent(queue, prometheus_server):
    metadata = {"prometheusAddress": prometheus_server.url, "historyTimeWindow": "6d24h"}
    assert await queue.count(query="vector(2.5)", **metadata) == 2.5
    times, values, names = zip(*queue.observations, strict=True)
    assert times == tuple(range(times[0], times[0] + 7 * 86400 + 1, 420))
    assert abs(time.time() - times[-1]) < 60
    assert (set(values), set(names)) == ({2.5}, {"s0-predictkube-predictkube_metric"})
    assert queue.horizon == 17
    assert "11,000 steps" in await count(queue.source(queryStep="1s", **metadata))


@pytest.mark.parametrize(
    ("series", "more", "says"),
    [
        ([], {}, "no data"),
        ([[1], [2]], {}, "query: gives several series"),
        ([[1]], {"warnings": ["a store is down"]}, "only in part"),
    ],
)
async def test_a_history_that_is_not_one_whole_series_is_unknown(queue, series, more, says):
    queue.series, queue.more = series, more
    assert says in str(await queue.error())


async def test_errors_of_the_engine_name_it(queue):
    where = f"127.0.0.1:{queue.engine_port}: "
    refused = await queue.error({"apiKey": "a.b.c"})
    assert (str(refused), refused.setup) == (f"{where}gRPC status UNAUTHENTICATED", True)
    await queue.engine.stop(None)
    assert str(await queue.error()).startswith(where)


async def test_the_key_is_not_sent_to_prometheus(queue):
    source = queue.source({"bearerToken": ""}, authModes="")
    assert "HTTP 401" in await count(source)
    assert API_KEY not in str([queue.seen[0].raw_headers, queue.seen[0].url])
    assert source.warnings == ()
    assert "only for PredictKube" in str(await queue.error(authModes="apiKey"))
