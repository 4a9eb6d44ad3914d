"""CloudEventSource and ClusterCloudEventSource: where to send news of the other kinds."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec
from yarl import URL

from jobtide.api.groups import GROUPS, Group
from jobtide.api.triggers import AuthRef
from jobtide.manifests.fields import REQUIRED, Checker
from jobtide.manifests.shapes import Fields, doc
from jobtide.manifests.values import Manifest
from jobtide.runtime.redaction import Redacted

SOURCE_KINDS = ("CloudEventSource", "ClusterCloudEventSource")
DEFAULT_CLUSTER_NAME = "kubernetes-default"
EVENTING_GROUPS: dict[str, Group] = {
    name: msgspec.structs.replace(group, name=f"eventing.{name}") for name, group in GROUPS.items()
}
"""The API group of these two kinds, by that of the other kinds."""

ONE_FILTER = "give includedEventTypes or excludedEventTypes, but not both"

EventType = Literal[
    "keda.scaledobject.ready.v1",
    "keda.scaledobject.failed.v1",
    "keda.scaledobject.removed.v1",
    "keda.scaledobject.paused.v1",
    "keda.scaledobject.unpaused.v1",
    "keda.scaledjob.ready.v1",
    "keda.scaledjob.failed.v1",
    "keda.scaledjob.removed.v1",
    "keda.scaledjob.paused.v1",
    "keda.scaledjob.unpaused.v1",
    "keda.scaledjob.rolloutcleanup.started.v1",
    "keda.scaledjob.rolloutcleanup.completed.v1",
    "keda.scaledjob.rolloutcleanup.failed.v1",
    "keda.authentication.triggerauthentication.created.v1",
    "keda.authentication.triggerauthentication.updated.v1",
    "keda.authentication.triggerauthentication.removed.v1",
    "keda.authentication.clustertriggerauthentication.created.v1",
    "keda.authentication.clustertriggerauthentication.updated.v1",
    "keda.authentication.clustertriggerauthentication.removed.v1",
]

_HTTP, _EVENT_GRID = "spec.destination.http", "spec.destination.azureEventGridTopic"
_SHARED = "ClusterTriggerAuthentication"
# It goes into two headers of each request.
_LONGEST_CLUSTER_NAME = 253


def main_group(group: str) -> str:
    """`keda.sh` for `eventing.keda.sh`, and for itself."""
    return group.removeprefix("eventing.")


class HttpFields(Fields, frozen=True):
    uri: Annotated[str, doc("The URL that each event is posted to.")]


class EventGridFields(Fields, frozen=True):
    endpoint: Annotated[str, doc("The topic's URL. Its input schema must be CloudEvents 1.0.")]


class DestinationFields(Fields, frozen=True):
    http: Annotated[HttpFields | None, doc("Any HTTP server.")] = None
    azure_event_grid_topic: Annotated[
        EventGridFields | None, doc("A topic of Azure Event Grid.")
    ] = None


class SubscriptionFields(Fields, frozen=True):
    included_event_types: Annotated[tuple[EventType, ...], doc("Send only these types.")] = ()
    excluded_event_types: Annotated[tuple[EventType, ...], doc("Send all types but these.")] = ()


class CloudEventSourceFields(Fields, frozen=True):
    """Where to send CloudEvents about ScaledJobs, ScaledObjects and authentication objects."""

    destination: Annotated[DestinationFields, doc("Where the events go. Give one of the two.")]
    cluster_name: Annotated[
        str, doc("Begins each event's source and subject. Default: --k8s-cluster-name.")
    ] = ""
    authentication_ref: Annotated[
        AuthRef | None, doc("For Event Grid: gives accessKey, or an azure-workload pod identity.")
    ] = None
    event_subscription: Annotated[
        SubscriptionFields | None, doc("Which types to send. Default: all.")
    ] = None


class CloudEventSource(Redacted, frozen=True, kw_only=True):
    destination: Literal["http", "azureEventGridTopic"]
    url: str
    """It may hold a password or a token, so no message quotes it."""
    cluster_name: str = ""
    auth: AuthRef | None = None
    included: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()

    @property
    def host(self) -> str:
        return URL(self.url).raw_host or ""

    @property
    def port(self) -> int:
        return URL(self.url).port or 0

    def wants(self, event_type: str) -> bool:
        return event_type in self.included if self.included else event_type not in self.excluded


def parse_cloud_event_source(manifest: Manifest) -> CloudEventSource:
    """For either kind. Raises SpecError."""
    check = Checker()
    return check.accepted(check_cloud_event_source(manifest, check))


def check_cloud_event_source(manifest: Manifest, check: Checker) -> CloudEventSource | None:
    """Checks `spec` alone. If `check` gained errors, the result is fit only for further checks."""
    if (spec := check.convert(manifest.get("spec"), CloudEventSourceFields, "spec")) is None:
        return None
    types = spec.event_subscription or SubscriptionFields()
    if types.included_event_types and types.excluded_event_types:
        check.error("spec.eventSubscription", ONE_FILTER)
    if len(spec.cluster_name) > _LONGEST_CLUSTER_NAME:
        check.error("spec.clusterName", f"use at most {_LONGEST_CLUSTER_NAME} characters")
    http, topic = spec.destination.http, spec.destination.azure_event_grid_topic
    if http:
        url = _check_url(http.uri, f"{_HTTP}.uri", ("http", "https"), check)
        if topic:
            check.warn(_EVENT_GRID, "is ignored beside http; give it a source of its own")
        if spec.authentication_ref:
            check.warn("spec.authenticationRef", "is ignored, since only Event Grid uses it")
    elif topic:
        url = _check_url(topic.endpoint, f"{_EVENT_GRID}.endpoint", ("https",), check)
        if not spec.authentication_ref:
            check.error("spec.authenticationRef", f"for Event Grid, this {REQUIRED}")
        elif manifest["kind"] == SOURCE_KINDS[1] and spec.authentication_ref.kind != _SHARED:
            check.error("spec.authenticationRef.kind", f"this has no namespace; use {_SHARED}")
    else:
        if not any(problem.field.startswith("spec.destination") for problem in check.errors):
            check.error("spec.destination", "give http.uri or azureEventGridTopic.endpoint")
        return None
    return CloudEventSource(
        destination="http" if http else "azureEventGridTopic",
        url=url,
        cluster_name=spec.cluster_name,
        auth=None if http else spec.authentication_ref,
        included=frozenset(types.included_event_types),
        excluded=frozenset(types.excluded_event_types),
    )


def _check_url(given: str, field: str, schemes: tuple[str, ...], check: Checker) -> str:
    url = given.strip()
    try:
        parts = URL(url)
        valid = parts.scheme in schemes and bool(parts.host and parts.port)
    except ValueError:
        valid = False
    if not valid:
        forms = " or ".join(f"{scheme}://host/path" for scheme in schemes)
        check.error(field, f"is not a valid URL; use the form {forms}")
    return url
