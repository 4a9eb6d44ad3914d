"""An OTLP receiver on loopback, from the protocol's own definitions and gRPC's own server."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as messages
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as service

from tests.support.receiver import Receiver


def plain(attributes):
    return {each.key: each.value.string_value for each in attributes}


class Collector(service.MetricsServiceServicer):
    """A context manager. `env` points an exporter at it, and `headers` are the last request's."""

    def __init__(self, protocol="http/protobuf"):
        self._protocol, self._stack = protocol, contextlib.ExitStack()
        self.requests, self.headers, self.refusing = [], {}, False

    def __enter__(self):
        if self._protocol == "grpc":
            server = grpc.server(self._stack.enter_context(ThreadPoolExecutor(2)))
            service.add_MetricsServiceServicer_to_server(self, server)
            url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
            server.start()
            self._stack.callback(lambda: server.stop(None).wait())
        else:
            url = self._stack.enter_context(Receiver(self._post)).url
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": self._protocol,
            "OTEL_METRIC_EXPORT_INTERVAL": "50",
        }
        return self

    def __exit__(self, *_):
        self._stack.close()

    def metrics(self, index=-1):
        """Those of one request, by name."""
        resources = self.requests[index].resource_metrics if self.requests else ()
        return {m.name: m for r in resources for scope in r.scope_metrics for m in scope.metrics}

    def points(self, name, index=-1):
        """Pairs of attributes and value."""
        if (metric := self.metrics(index).get(name)) is None:
            return []
        found = getattr(metric, metric.WhichOneof("data")).data_points
        return [(plain(p.attributes), getattr(p, p.WhichOneof("value"))) for p in found]

    def Export(self, request, context):
        if self.refusing:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "refused")
        self.headers = dict(context.invocation_metadata())
        self.requests.append(request)
        return messages.ExportMetricsServiceResponse()

    def _post(self, seen):
        if (seen.path, seen.headers["content-type"]) != ("/v1/metrics", "application/x-protobuf"):
            return 404
        if self.refusing:
            return 401
        self.headers = seen.headers
        self.requests.append(messages.ExportMetricsServiceRequest.FromString(seen.body))
        return 200
