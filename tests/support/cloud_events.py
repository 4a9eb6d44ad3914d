"""CloudEventSources, and sinks that read events with the SDKs of CloudEvents and of Azure."""

import json

from azure.core.messaging import CloudEvent
from cloudevents.core.bindings.http import HTTPMessage, from_http_event

from tests.support.manifests import merged
from tests.support.receiver import Receiver


def event_source(uri="", *, name="audit", group="jobtide.sh", cluster=False, metadata=None, **spec):
    return {
        "apiVersion": f"eventing.{group}/v1alpha1",
        "kind": "ClusterCloudEventSource" if cluster else "CloudEventSource",
        "metadata": merged({"name": name}, metadata or {}),
        "spec": merged({"destination": {"http": {"uri": uri}}} if uri else {}, spec),
    }


def topic_source(endpoint, login, **fields):
    reference = login and {"kind": login["kind"], "name": login["metadata"]["name"]}
    destination = {"azureEventGridTopic": {"endpoint": endpoint}}
    return event_source(destination=destination, authenticationRef=reference, **fields)


class Sink(Receiver):
    def events(self):
        return [from_http_event(HTTPMessage(seen.headers, seen.body)) for seen in self.taken]

    def types(self):
        """Without the `keda.` and the `.v1` that all have."""
        return [e.get_type().removeprefix("keda.").removesuffix(".v1") for e in self.events()]

    def subjects(self):
        return [event.get_subject() for event in self.events()]

    def names(self):
        return [subject.rpartition("/")[2] for subject in self.subjects()]


class Topic(Receiver):
    """A stand-in for an Event Grid topic, after the REST API's "Publish Cloud Event Events"."""

    def __init__(self, authority, *, key=None, token=None):
        super().__init__(self._publish, tls=authority.server_context())
        self.key, self.token, self.endpoint = key, token, f"{self.url}/api/events"

    def events(self):
        return [CloudEvent.from_dict(each) for seen in self.taken for each in json.loads(seen.body)]

    def _publish(self, seen):
        key, bearer = seen.headers.get("aeg-sas-key", ""), seen.headers.get("authorization")
        if key != self.key and bearer != f"Bearer {self.token}":
            return 401
        if (seen.method, seen.path) != ("POST", "/api/events"):
            return 404
        if not seen.headers["content-type"].startswith("application/cloudevents-batch+json"):
            return 415
        return 200 if seen.query == {"api-version": "2018-01-01"} else 400
