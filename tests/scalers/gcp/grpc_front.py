"""Cloud Monitoring's gRPC API, on Google's own messages, in front of a stand-in's REST API."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import requests
from google.cloud import monitoring_v3 as api

CODES = {400: grpc.StatusCode.INVALID_ARGUMENT, 404: grpc.StatusCode.NOT_FOUND}


def flat(message, path=""):
    """Fields as the parameters of a URL."""
    for name, value in message.items():
        yield from flat(value, f"{name}.") if isinstance(value, dict) else [(path + name, value)]


@contextlib.contextmanager
def serving_grpc(rest_port):
    """Gives the port. It takes any token, since Google's SDKs sign their own."""

    def method(request_type, reply_type, verb):
        def call(request, context):
            options = {
                "use_integers_for_enums": False,
                "always_print_fields_with_no_presence": False,
            }
            fields = json.loads(request_type.to_json(request, **options))
            url = f"http://127.0.0.1:{rest_port}/v3/{fields.pop('name')}/timeSeries{verb}"
            given = {"json": fields} if verb else {"params": dict(flat(fields))}
            given["headers"] = {"Authorization": "Bearer a-token"}
            reply = requests.request("POST" if verb else "GET", url, **given, timeout=10)
            if not reply.ok:
                context.abort(CODES[reply.status], "refused")
            return reply_type.from_json(reply.text)

        return grpc.unary_unary_rpc_method_handler(
            call, request_type.deserialize, reply_type.serialize
        )

    services = {
        "MetricService": {
            "ListTimeSeries": method(api.ListTimeSeriesRequest, api.ListTimeSeriesResponse, "")
        },
        "QueryService": {
            "QueryTimeSeries": method(
                api.QueryTimeSeriesRequest, api.QueryTimeSeriesResponse, ":query"
            )
        },
    }
    server = grpc.server(
        ThreadPoolExecutor(2),
        handlers=[
            grpc.method_handlers_generic_handler(f"google.monitoring.v3.{name}", methods)
            for name, methods in services.items()
        ],
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(None)
