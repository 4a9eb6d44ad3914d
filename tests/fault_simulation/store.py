"""The API server's storage, for one namespace: objects, and the log that watches follow."""

import collections
import copy
import itertools
from typing import NamedTuple

import msgspec

from jobtide.api.groups import JOBTIDE, KEDA
from tests.fault_simulation.virtual_time import elapsed, stamp

NAMESPACE = "default"
KINDS = ("scaledjobs", "jobs", "pods")


class Change(NamedTuple):
    version: int
    at: float
    metadata: dict
    line: bytes


class Store:
    """Change an object in place, then `save` it."""

    def __init__(self):
        self.objects = collections.defaultdict(dict)
        self.log = collections.defaultdict(list)
        self.version = 1
        self.compacted = 0
        self.listeners = []
        self._uids = itertools.count(1)

    def add(self, kind, item):
        uid = f"uid-{next(self._uids)}"
        scope = {} if kind == "jobpools" else {"namespace": NAMESPACE}
        item["metadata"] |= {"uid": uid, **scope, "creationTimestamp": stamp()}
        item.setdefault("status", {})
        self.objects[kind][item["metadata"]["name"]] = item
        self._record(kind, "ADDED", item)
        return item

    def save(self, kind, item):
        self._record(kind, "MODIFIED", item)

    def remove(self, kind, item):
        del self.objects[kind][item["metadata"]["name"]]
        self._record(kind, "DELETED", item)

    def backup(self):
        """Returns what puts the store back as it is now, telling nobody."""
        saved = copy.deepcopy((self.objects, self.version))

        def restore():
            self.objects, self.version = saved
            self.log = collections.defaultdict(list)

        return restore

    def all(self, kind):
        return list(self.objects[kind].values())

    def has(self, kind, item):
        return self.objects[kind].get(item["metadata"]["name"]) is item

    def pods_of(self, job):
        return [pod for pod in self.all("pods") if job_uid_of(pod) == uid_of(job)]

    def _record(self, kind, change, item):
        self.version += 1
        item["metadata"]["resourceVersion"] = str(self.version)
        line = msgspec.json.encode({"type": change, "object": item})
        self.log[kind].append(Change(self.version, elapsed(), item["metadata"], line))
        for listener in list(self.listeners):
            listener(kind, change, item)


def name_of(item):
    return item["metadata"]["name"]


def uid_of(item):
    return item["metadata"]["uid"]


def owner_of(item):
    return next((owner["uid"] for owner in item["metadata"].get("ownerReferences", ())), None)


def job_uid_of(pod):
    return pod["metadata"]["labels"]["batch.kubernetes.io/controller-uid"]


def scaled_job_of(item):
    """The name, for a Job or a pod."""
    labels = item["metadata"]["labels"]
    return labels.get(JOBTIDE.name_label) or labels[KEDA.name_label]


def image_of(pod_spec):
    return pod_spec["containers"][0]["image"]


def is_deleting(item):
    return "deletionTimestamp" in item["metadata"]


def is_finished(job):
    return "conditions" in job["status"]


def is_live(pod):
    return pod["status"]["phase"] in ("Pending", "Running")


def matches(metadata, selector):
    labels = metadata.get("labels", {})
    key, among, values = selector.partition(" in ")
    if among:
        return labels.get(key) in values.strip("()").split(",")
    key, equals, value = selector.partition("=")
    return not key or (labels.get(key) == value if equals else key in labels)
