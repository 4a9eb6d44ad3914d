"""Read ScaledObjects' targets, pods and HPAs once, with the user's own rights."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import msgspec
from msgspec.structs import replace

from jobtide.api.ref import Ref
from jobtide.api.scaledobject.names import BUSY_LABEL, DRAINING_LABEL
from jobtide.controller.explanation import Listing
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import get, list_all
from jobtide.kube.resources import Metadata
from jobtide.manifests.values import Manifest, text_at
from jobtide.scaledobject.explanation import stored
from jobtide.scaledobject.explanation.hpa import described
from jobtide.scaledobject.explanation.model import Explanation, Hpa
from jobtide.scaledobject.kube.objects import Key, PodObject
from jobtide.scaledobject.planner.snapshot import Pod
from jobtide.tools.explain.failures import of_pods

_HPAS = ("autoscaling/v2", "horizontalpodautoscalers")
_API_VERSION = re.compile(r"([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+")
_LISTED = ("Deployment", "StatefulSet")


class _Counts(msgspec.Struct, rename="camel"):
    replicas: int = 0
    ready_replicas: int = 0


class _Workload(msgspec.Struct):
    metadata: Metadata
    spec: _Counts = msgspec.field(default_factory=_Counts)
    status: _Counts = msgspec.field(default_factory=_Counts)


class _Selection(msgspec.Struct):
    selector: str = ""


class _Scale(msgspec.Struct):
    spec: _Counts = msgspec.field(default_factory=_Counts)
    status: _Selection = msgspec.field(default_factory=_Selection)


async def explained(
    api: ApiClient, namespace: str, manifests: Mapping[Ref, Manifest], now: float
) -> Listing[Explanation]:
    """What cannot be read is left unknown, with a note."""
    keys = {ref: _target_of(ref, manifest) for ref, manifest in manifests.items()}
    listed = {key for key in keys.values() if key[1] == "apps" and key[2] in _LISTED}
    hpa_names = {ref: text_at(manifest, "status.hpaName") for ref, manifest in manifests.items()}
    notes: list[str] = []
    workloads: dict[Key, _Workload] = {}
    pods: Mapping[Key, Mapping[str, Pod]] | None = None
    hpas: dict[tuple[str, str], Hpa] = {}
    for kind in sorted({key[2] for key in listed}):
        with _noting(notes, f"{kind}s"):
            path = path_of("apps/v1", f"{kind.lower()}s", namespace)
            for each in await list_all(api, path, _Workload, _only({key[3] for key in listed})):
                workloads[each.metadata.namespace, "apps", kind, each.metadata.name] = each
    if listed:
        with _noting(notes, "pods"):
            pods = await _labelled_pods(api, namespace)
    if names := set(filter(None, hpa_names.values())):
        with _noting(notes, "HPAs"):
            for hpa in await list_all(api, path_of(*_HPAS, namespace), Manifest, _only(names)):
                hpas[hpa["metadata"]["namespace"], hpa["metadata"]["name"]] = described(hpa)

    items = []
    for ref, key in keys.items():
        found = stored.Found(hpa=hpas.get((ref.namespace, hpa_names[ref])))
        if workload := workloads.get(key):
            found = replace(
                found,
                replicas=workload.spec.replicas,
                ready_pods=workload.status.ready_replicas,
                pods=None if pods is None else list(pods.get(key, {}).values()),
            )
        elif key not in listed:
            with _noting(notes, "some targets"):
                if scale := await _scale_of(api, ref, manifests[ref]):
                    found = replace(found, replicas=scale.spec.replicas)
        items.append(stored.explain(manifests[ref], found, now))
    return Listing(items, notes)


async def completed(
    api: ApiClient, item: Explanation, manifest: Manifest, now: float
) -> Listing[Explanation]:
    """With its HPA's own account and its pods' failures, for those who may read them."""
    if item.hpa and item.source == "operator":
        with contextlib.suppress(ApiError):
            if hpa := await get(api, path_of(*_HPAS, item.namespace, item.hpa.name), Manifest):
                item = replace(item, hpa=described(hpa))
    notes: list[str] = []
    with _noting(notes, "the failures of its pods"):
        if (scale := await _scale_of(api, item.ref, manifest)) and scale.status.selector:
            failures = await of_pods(api, item.namespace, scale.status.selector, now)
            item = replace(item, failures=failures)
    return Listing([item], notes)


def _target_of(ref: Ref, manifest: Manifest) -> Key:
    """Also of a spec that only KEDA accepts."""
    version, kind, name = (
        text_at(manifest, f"spec.scaleTargetRef.{key}") for key in ("apiVersion", "kind", "name")
    )
    return ref.namespace, (version or "apps/v1").rpartition("/")[0], kind or "Deployment", name


def target_path(ref: Ref, manifest: Manifest) -> str:
    """Empty if unknown. For any but the listed kinds, an operator leaves the plural in status."""
    group, version, plural = (
        text_at(manifest, f"status.scaleTargetGVKR.{key}")
        for key in ("group", "version", "resource")
    )
    _, spec_group, kind, name = _target_of(ref, manifest)
    if spec_group == "apps" and kind in _LISTED:
        group, version, plural = "apps", "v1", f"{kind.lower()}s"
    api_version = f"{group}/{version}".lstrip("/")
    if not (name and plural and _API_VERSION.fullmatch(api_version)):
        return ""
    return path_of(api_version, plural, ref.namespace, name)


async def _scale_of(api: ApiClient, ref: Ref, manifest: Manifest) -> _Scale | None:
    path = target_path(ref, manifest)
    return await get(api, f"{path}/scale", _Scale) if path else None


async def _labelled_pods(api: ApiClient, namespace: str) -> Mapping[Key, Mapping[str, Pod]]:
    """Only the busy and the draining, which are few beside all of a cluster's pods."""
    pods: dict[Key, dict[str, Pod]] = defaultdict(dict)
    path = path_of("v1", "pods", namespace)
    for selector in (f"{BUSY_LABEL}=true", DRAINING_LABEL):
        for pod in await list_all(api, path, PodObject, {"labelSelector": selector}):
            if (cached := pod.cached()).value:
                pods[cached.key][cached.name] = cached.value.pod
    return pods


def _only(names: Collection[str]) -> dict[str, str]:
    name, *others = names
    is_plain = name.replace("-", "").replace(".", "").isalnum()
    return {"fieldSelector": f"metadata.name={name}"} if is_plain and not others else {}


@contextlib.contextmanager
def _noting(notes: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if not any(note.startswith(what) for note in notes):
            notes.append(f"{what} cannot be read: {error}")
