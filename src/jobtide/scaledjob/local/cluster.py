"""The `Cluster` whose objects are those in the files."""

from __future__ import annotations

import base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast, get_args

import msgspec

from jobtide.api.cluster import ClusterError, Endpoint, Kind, ObjectKey, PodPlace
from jobtide.manifests.fields import nearest, shown
from jobtide.manifests.files import Document, Finding
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest


class _ConfigMap(msgspec.Struct):
    data: dict[str, str] | None = None


class _Secret(msgspec.Struct, rename="camel"):
    data: dict[str, str] | None = None
    string_data: dict[str, str] | None = None


class FileCluster:
    def __init__(self) -> None:
        self._objects: dict[ObjectKey, Manifest] = {}
        self._listeners: dict[ObjectKey, list[Callable[[], None]]] = defaultdict(list)

    def load(self, documents: Iterable[Document]) -> None:
        """Replace every object."""
        old = self._objects
        self._objects = {_key(d): d.manifest for d in documents if d.kind in get_args(Kind)}
        for key, listeners in list(self._listeners.items()):
            if old.get(key) != self._objects.get(key):
                for changed in list(listeners):
                    changed()

    async def get(self, key: ObjectKey) -> Manifest | None:
        manifest = self._objects.get(key)
        try:
            if manifest and key.kind == "Secret":
                return {"metadata": manifest["metadata"], "data": _secret_data(manifest)}
            if manifest and key.kind == "ConfigMap":
                msgspec.convert(manifest, _ConfigMap)
        except msgspec.ValidationError:
            raise ClusterError(f"{key} has a value that is not text; put it in quotes") from None
        except ValueError:
            raise ClusterError(f"{key} has data that is not base64; use stringData") from None
        return manifest

    def on_change(self, key: ObjectKey, changed: Callable[[], None]) -> Callable[[], None]:
        self._listeners[key].append(changed)
        return lambda: self._listeners[key].remove(changed)

    async def request_token(
        self, namespace: str, account: str, lifetime_s: int, audiences: Sequence[str]
    ) -> str:
        raise _needs_cluster("a ServiceAccount's token")

    async def api_audiences(self, namespace: str, account: str) -> Sequence[str]:
        return ()

    async def pods(self, namespace: str, selector: str) -> list[PodPlace]:
        raise _needs_cluster("counting pods")

    async def endpoints(self, namespace: str, service: str) -> list[Endpoint]:
        raise _needs_cluster("finding a Service's endpoints")


def ignored_objects(documents: Iterable[Document]) -> Iterator[Finding]:
    """With no server to refuse it, a misspelt Secret would only seem to be missing."""
    for document in documents:
        kind = document.kind
        if kind not in (*get_args(Kind), "ScaledJob", "ScaledObject", "JobPool"):
            fix = nearest(kind, ("Secret", "ConfigMap"))
            problem = Problem("kind", f"{shown(kind)} is ignored on this machine{fix}")
            yield document.finding(problem, "warning")


def _key(document: Document) -> ObjectKey:
    namespace = "" if document.kind.startswith("Cluster") else document.namespace or "default"
    return ObjectKey(cast(Kind, document.kind), namespace, document.name, document.group)


def _secret_data(manifest: Manifest) -> dict[str, str]:
    secret = msgspec.convert(manifest, _Secret)
    values = {
        key: base64.b64decode("".join(text.split()), validate=True)
        for key, text in (secret.data or {}).items()
    } | {key: text.encode() for key, text in (secret.string_data or {}).items()}
    return {key: base64.b64encode(value).decode() for key, value in values.items()}


def _needs_cluster(what: str) -> ClusterError:
    return ClusterError(f"{what} needs Kubernetes, which `jobtide run` does not use")
