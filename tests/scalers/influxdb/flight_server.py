"""Apache Arrow's own Flight server, which takes the tickets of InfluxDB's client libraries."""

import json

import pyarrow as pa
from pyarrow import flight

from tests.scalers.influxdb.version_3 import QUERIES


def result(*values, kind="int64"):
    """With the columns that InfluxQL puts first."""
    name = pa.array(["work"] * len(values), pa.string())
    time = pa.array(range(len(values)), pa.timestamp("ns"))
    return pa.table({"iox::measurement": name, "time": time, "n": pa.array(values, kind)})


class Token(flight.ServerMiddlewareFactory):
    def start_call(self, _, headers):
        if headers.get("authorization") != ["Bearer the-token"]:
            raise flight.FlightUnauthenticatedError("planted")


class Server(flight.FlightServerBase):
    def do_get(self, _, ticket):
        asked, parts = json.loads(ticket.ticket), self.parts()
        if asked["database"] != "work":
            raise pa.ArrowKeyError("planted")
        if asked["sql_query"] != QUERIES[asked["query_type"]]:
            raise pa.ArrowInvalid("planted")

        def stream():
            for part in parts:
                if isinstance(part, Exception):
                    raise part
                yield part

        return flight.GeneratorStream(parts[0].schema, stream())
