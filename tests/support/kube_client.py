"""A small synchronous Kubernetes client that takes and returns plain manifests."""

import contextlib
import copy
import json
from typing import NamedTuple
from urllib.parse import urlencode

import urllib3

Unreachable = urllib3.exceptions.HTTPError


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


class _Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool


class KubeClient:
    """`what` is a manifest, or a kind such as "Job" or "ScaledJob.keda.sh".

    A bare kind is looked for in the core group, then in jobtide.sh, then in the others.
    """

    def __init__(self, url, ca_file, token):
        self.url = url
        self.namespace = None
        self._headers = {"Authorization": f"Bearer {token}"}
        self._requests = urllib3.PoolManager(
            ca_certs=str(ca_file), retries=False, timeout=60, maxsize=16, block=True
        )
        self._watches = urllib3.PoolManager(ca_certs=str(ca_file), retries=False, timeout=None)
        self._resources = {}

    def within(self, namespace):
        """A client for that namespace, which shares this one's connections."""
        bound = copy.copy(self)
        bound.namespace = namespace
        return bound

    def create_namespace(self, name, labels=None):
        metadata = {"name": name, "labels": labels}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return self.within(name)

    def create(self, manifest, **query):
        return self.request("POST", self._collection(manifest), manifest, **query)

    def apply(self, manifest, **query):
        """Server-side apply: a field that the last apply set and this one omits is removed."""
        query = {"fieldManager": "tests", "force": "true"} | query
        return self.request("PATCH", self.path(manifest), manifest, "apply-patch+yaml", **query)

    def get(self, what, name=None):
        """The stored object, or None."""
        with tolerating(404):
            return self.request("GET", self.path(what, name))
        return None

    def list(self, what, **query):
        """Narrow it with `labelSelector=` or `fieldSelector=`."""
        return self.list_with_version(what, **query)[0]

    def list_with_version(self, what, **query):
        resource = self._resource(what)
        reply = self.request("GET", self._collection(what), **query)
        header = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [header | item for item in reply["items"]], reply["metadata"]["resourceVersion"]

    def patch(self, what, changes, *, name=None, subresource=None):
        """A JSON merge patch: None removes a key, and a list is replaced whole."""
        path = self.path(what, name, subresource)
        return self.request("PATCH", path, changes, "merge-patch+json")

    def delete(self, what, name=None, **options):
        """Takes DeleteOptions. As with kubectl, dependents go too, in the background."""
        with tolerating(404):
            self.request("DELETE", self.path(what, name), _delete_options(options))

    def delete_all(self, what, **options):
        self.request("DELETE", self._collection(what), _delete_options(options))

    def watch(self, what, **query):
        """Without `resourceVersion=`, it starts with an ADDED event for each existing object."""
        url = f"{self.url}{self._collection(what)}?{urlencode({'watch': 'true'} | query)}"
        reply = self._watches.request("GET", url, headers=self._headers, preload_content=False)
        return Watch(_checked(reply))

    def condition(self, what, condition_type, *, name=None):
        """The object's condition of that type as it is now, or {}."""
        conditions = (self.get(what, name) or {}).get("status", {}).get("conditions", [])
        return next((each for each in conditions if each["type"] == condition_type), {})

    def events(self, manifest):
        about = f"involvedObject.kind={manifest['kind']}"
        about += f",involvedObject.name={manifest['metadata']['name']}"
        return self.list("Event", fieldSelector=about)

    def path(self, what, name=None, subresource=None):
        path = f"{self._collection(what)}/{name or what['metadata']['name']}"
        return f"{path}/{subresource}" if subresource else path

    def request(self, method, path, body=None, media="json", **query):
        """The reply as JSON, or as text if it is not JSON. Raises ApiError or Unreachable."""
        reply = self._requests.request(
            method,
            f"{self.url}{path}?{urlencode(query)}",
            body=None if body is None else json.dumps(body),
            headers=self._headers | {"Content-Type": f"application/{media}"},
        )
        is_json = "json" in _checked(reply).headers.get("Content-Type", "")
        return reply.json() if is_json else reply.data.decode()

    def _collection(self, what):
        resource = self._resource(what)
        own = None if isinstance(what, str) else what["metadata"].get("namespace")
        namespace = resource.namespaced and (own or self.namespace)
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{_root(resource.api_version)}{scope}/{resource.plural}"

    def _resource(self, what):
        key = what if isinstance(what, str) else (what["apiVersion"], what["kind"])
        if key not in self._resources:
            self._discover()
        if key not in self._resources:
            raise ApiError(404, f"the server has no kind {key}")
        return self._resources[key]

    def _discover(self):
        groups = self.request("GET", "/apis")["groups"]
        groups.sort(key=lambda group: group["name"] != "jobtide.sh")
        versions = [version["groupVersion"] for group in groups for version in group["versions"]]
        found = {}
        for api_version in ["v1", *versions]:
            # A CRD's group is listed a moment before it is served, and an APIService may be down.
            with tolerating(404, 503):
                for entry in self.request("GET", _root(api_version))["resources"]:
                    if "/" not in entry["name"]:
                        kind, group = entry["kind"], api_version.partition("/")[0]
                        resource = _Resource(api_version, kind, entry["name"], entry["namespaced"])
                        for key in (kind, f"{kind}.{group}", (api_version, kind)):
                            found.setdefault(key, resource)
        self._resources.update(found)


class Watch:
    """Yields (type, object) until the server ends it or any thread calls `close`."""

    def __init__(self, reply):
        self._reply, self._closed = reply, False

    def __iter__(self):
        try:
            for line in self._reply:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]
        except Unreachable:
            if not self._closed:
                raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._closed = True
        # Each of these means that the watch has already ended.
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            self._reply.shutdown()


@contextlib.contextmanager
def tolerating(*statuses):
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


def _checked(reply):
    if reply.status >= 400:
        raise ApiError(reply.status, reply.data.decode())
    return reply


def _root(api_version):
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


def _delete_options(options):
    return {"propagationPolicy": "Background"} | options
