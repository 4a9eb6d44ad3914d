"""A `Cluster` in memory, for tests of credentials and triggers."""

import base64
import copy
from collections import defaultdict

from jobtide.api.cluster import ObjectKey


class MemoryCluster:
    def __init__(self):
        self.objects = {}
        self.gets = []
        """Every key asked for, in order."""
        self.tokens = []
        """(namespace, account) of every token issued."""
        self.audiences = {}
        """Of each token."""
        self.pod_places = {}
        """(namespace, selector) to a list of PodPlace."""
        self.service_endpoints = {}
        """(namespace, service) to a list of Endpoint."""
        self.subscribers = defaultdict(list)

    def put(self, key, manifest):
        """Create, replace or (with None) delete an object, and tell its subscribers."""
        self.objects[key] = manifest
        for changed in list(self.subscribers.get(key, ())):
            changed()

    def put_secret(self, name, data, namespace="default"):
        encoded = {
            key: base64.b64encode(value.encode(errors="surrogateescape")).decode()
            for key, value in data.items()
        }
        self.put(ObjectKey("Secret", namespace, name), {"data": encoded})

    def put_config_map(self, name, data, namespace="default"):
        self.put(ObjectKey("ConfigMap", namespace, name), {"data": data})

    def put_authentication(self, name, spec, namespace="default", group="jobtide.sh", **metadata):
        """An empty `namespace` makes a ClusterTriggerAuthentication."""
        kind = "TriggerAuthentication" if namespace else "ClusterTriggerAuthentication"
        self.put(ObjectKey(kind, namespace, name, group), {"metadata": metadata, "spec": spec})

    async def get(self, key):
        self.gets.append(key)
        return copy.deepcopy(self.objects.get(key))

    def on_change(self, key, changed):
        self.subscribers[key].append(changed)

        def unsubscribe():
            self.subscribers[key].remove(changed)
            if not self.subscribers[key]:
                del self.subscribers[key]

        return unsubscribe

    async def request_token(self, namespace, account, lifetime_s, audiences):
        self.tokens.append((namespace, account))
        self.audiences[f"token-{namespace}-{account}-{len(self.tokens)}"] = list(audiences)
        return f"token-{namespace}-{account}-{len(self.tokens)}"

    async def api_audiences(self, namespace, account):
        return ["the-api-server"]

    async def pods(self, namespace, selector):
        return self.pod_places.get((namespace, selector), [])

    async def endpoints(self, namespace, service):
        return self.service_endpoints.get((namespace, service), [])
