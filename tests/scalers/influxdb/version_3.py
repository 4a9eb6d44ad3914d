"""Only the tests that use it import pyarrow, which is large."""

import asyncio
from typing import ClassVar

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

QUERIES = {"influxql": 'SELECT last("size") AS n FROM work', "sql": "SELECT count(*) n FROM work"}


class InfluxDb3(StandIn):
    type = "influxdb"
    includes_held = None
    wrong_password: ClassVar = {"authToken": "not-the-token"}
    parity_differences: ClassVar = {
        "scaler is influxDBScaler in": "Both versions have the `scaler` label `influxDBScaler`.",
        "late error: only jobtide fails": "A query that fails half way is unknown.",
    }
    total = 0
    parts = None
    """Tables to send, or an error with which to end."""

    async def listen(self, certificate=None):
        from tests.scalers.influxdb import flight_server

        pairs = [(certificate.cert.encode(), certificate.key.encode())] if certificate else []
        location = f"grpc{'+tls' * len(pairs)}://127.0.0.1:0"
        server = flight_server.Server(
            location, tls_certificates=pairs, middleware={"token": flight_server.Token()}
        )
        server.parts = lambda: self.parts or [flight_server.result(self.total)]
        self.stack.push_async_callback(asyncio.to_thread, server.shutdown)
        return server.port

    def metadata(self, port):
        server = {"serverURL": f"http://127.0.0.1:{port}", "influxVersion": 3, "database": "work"}
        return server | {"query": QUERIES["influxql"], "metricKey": "n", "thresholdValue": 1}

    def parameters(self, port):
        return {"authToken": "the-token"}

    async def add(self, n):
        self.total += n

    async def parity_cases(self):
        from tests.scalers.influxdb.flight_server import flight, result

        yield Case("sql", {"queryType": "FlightSQL", "query": QUERIES["sql"]})
        self.parts = [result(1.0, kind="double"), result(7, 2.5, kind="double")]
        yield Case("several rows")
        self.parts = [result()]
        yield Case("no row")
        self.parts = [result(1), flight.FlightInternalError("planted")]
        yield Case("late error", fails=True)
