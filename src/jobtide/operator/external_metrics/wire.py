"""The API's names, and the shapes of its requests and replies."""

from __future__ import annotations

import re
from http import HTTPStatus

from jobtide.api.quantities import quantity
from jobtide.api.scaledobject.names import NAME_LABEL
from jobtide.api.status import timestamp
from jobtide.manifests.values import Manifest

GROUP, VERSION = "external.metrics.k8s.io", "v1beta1"
API_VERSION = f"{GROUP}/{VERSION}"

_LIST = "ExternalMetricValueList"
_NAME_TERM = re.compile(rf"(?:^|,) *{re.escape(NAME_LABEL)} *==? *([\w.-]+) *(?:,|$)", re.ASCII)
# The HPA counts in thousandths, in 64 bits. A larger value would wrap around.
_LARGEST = 9e15

RESOURCES: Manifest = {
    "kind": "APIResourceList",
    "apiVersion": "v1",
    "groupVersion": API_VERSION,
    "resources": [
        {
            "name": "externalmetrics",
            "singularName": "",
            "namespaced": True,
            "kind": _LIST,
            "verbs": ["get"],
        }
    ],
}


def scaled_object_in(selector: str) -> str:
    """The ScaledObject that a label selector names, or "" if it names none."""
    return found[1] if (found := _NAME_TERM.search(selector)) else ""


def value_list(metric: str, value: float, now: float) -> Manifest:
    item = {
        "metricName": metric,
        "metricLabels": None,
        "timestamp": timestamp(now),
        "value": quantity(min(value, _LARGEST) if value > 0 else 0),
    }
    return {"kind": _LIST, "apiVersion": API_VERSION, "metadata": {}, "items": [item]}


def failure(status: HTTPStatus, message: str) -> Manifest:
    internal = status is HTTPStatus.INTERNAL_SERVER_ERROR
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": message,
        "reason": "InternalError" if internal else status.phrase.replace(" ", ""),
        "code": status.value,
    }
