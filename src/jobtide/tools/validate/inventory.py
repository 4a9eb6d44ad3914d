"""The objects in the files being checked, for looking up what one of them names."""

from __future__ import annotations

import base64
import functools
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath

from jobtide.api.cloudevents import main_group
from jobtide.api.crds import CLUSTER_KINDS
from jobtide.api.groups import KEDA
from jobtide.api.scaledobject.model import Target, target_named
from jobtide.api.triggers import AuthRef
from jobtide.manifests.files import Document
from jobtide.manifests.values import Manifest, mapping_at, text_at

OPERATOR_NAMESPACES = ("jobtide", "keda")
"""Where the operator usually runs, and so where a ClusterTriggerAuthentication's Secrets are."""

_CLUSTER_WIDE = (*CLUSTER_KINDS, "Namespace", "PriorityClass", "RuntimeClass")


class Inventory:
    """With no `namespace`, an object that names none may be in any."""

    def __init__(self, documents: Iterable[Document], namespace: str) -> None:
        self._namespace = namespace
        self._named: dict[tuple[str, str, str], list[Document]] = defaultdict(list)
        self._kinds: dict[tuple[str, str], list[Document]] = defaultdict(list)
        self._scaled: set[tuple[str, str, str]] = set()
        for document in documents:
            self._named[document.group, document.kind, document.name].append(document)
            self._kinds[document.group, document.kind].append(document)
            if mapping_at(document.manifest, "spec.scaleTargetRef"):
                self._scaled.add(target_of(document.manifest).key)

    def namespace_of(self, document: Document) -> str:
        return "" if document.kind in _CLUSTER_WIDE else document.namespace or self._namespace

    def has(self, user: Document, kind: str, name: str, group: str = "") -> bool:
        return bool(self._visible(user, kind, name, group))

    def has_authentication(self, user: Document, ref: AuthRef) -> bool:
        groups = (main_group(user.group), KEDA.name)
        return any(self.has(user, ref.kind, ref.name, group) for group in groups)

    def authentication(self, user: Document, ref: AuthRef) -> Document | None:
        """None too if the files leave open which of several it is."""
        groups = (main_group(user.group), KEDA.name)
        found = self._own(
            user, [d for g in groups for d in self._visible(user, ref.kind, ref.name, g)]
        )
        return _only([document for document in found if document.group == found[0].group])

    def target(self, user: Document) -> Document | None:
        """What a ScaledObject or an HPA scales. None too if it may be one of several."""
        group, kind, name = target_of(user.manifest).key
        return self.sole(user, kind, name, group)

    def sole(self, user: Document, kind: str, name: str, group: str) -> Document | None:
        """None too if the files leave open which of several it is."""
        return _only(self._own(user, self._visible(user, kind, name, group)))

    def is_scaled(self, workload: Document) -> bool:
        return (workload.group, workload.kind, workload.name) in self._scaled

    def pod(self, user: Document) -> Manifest:
        """The pod spec of a ScaledJob's Jobs or a ScaledObject's target. Empty if it is unknown."""
        if user.kind != "ScaledObject":
            return mapping_at(user.manifest, "spec.jobTargetRef.template.spec")
        target = self.target(user)
        return mapping_at(target and target.manifest, "spec.template.spec")

    def beside(self, user: Document, group: str, kind: str) -> list[Document]:
        """All of a kind that may be in the user's namespace."""
        return self._in_reach(user, self._kinds.get((group, kind), ()))

    def _visible(self, user: Document, kind: str, name: str, group: str = "") -> list[Document]:
        return self._in_reach(user, self._named.get((group, kind, name), ()))

    def _in_reach(self, user: Document, documents: Iterable[Document]) -> list[Document]:
        own = self.namespace_of(user)
        return [each for each in documents if not own or self.namespace_of(each) in ("", own)]

    def _own(self, user: Document, found: list[Document]) -> list[Document]:
        """A folder may hold several environments, whose objects have the same names.

        An object belongs to the nearest of those that name it, and each uses the nearest.
        """
        same_name = self._visible(user, user.kind, user.name, user.group)
        rivals = {user.file, *(each.file for each in same_name)}
        nearest = _nearest(user.file, {each.file for each in found})
        own = {file for file in nearest if user.file in _nearest(file, rivals)}
        return [each for each in found if each.file in own]

    def keys(self, user: Document, kind: str, name: str) -> set[str] | None:
        """The keys of a Secret or ConfigMap. None if it is absent, or is left to be filled."""
        return {
            key
            for found in self._own(user, self._visible(user, kind, name))
            for part in ("data", "stringData", "binaryData")
            for key in mapping_at(found.manifest, part)
        } or None

    def data(self, user: Document, holder: Document, kind: str, name: str) -> list[dict[str, str]]:
        """The values of each such Secret or ConfigMap. None at all if one cannot be read.

        The `holder` names it, and is the user or its authentication object.
        """
        if holder.kind in _CLUSTER_WIDE:
            every = self._visible(holder, kind, name)
            found = [each for each in every if each.namespace in ("", *OPERATOR_NAMESPACES)]
        else:
            found = self._visible(user, kind, name)
        try:
            return list(map(_data, self._own(holder, found)))
        except ValueError:
            return []

    def earlier_copy(self, document: Document) -> Document | None:
        same_name = self._named[document.group, document.kind, document.name]
        own = self.namespace_of(document)
        first = next(other for other in same_name if self.namespace_of(other) == own)
        return None if first is document else first


def target_of(scaler: Manifest) -> Target:
    """That of a ScaledObject or an HPA, which may be malformed."""
    keys = ("apiVersion", "kind", "name")
    return target_named(*(text_at(scaler, f"spec.scaleTargetRef.{key}") for key in keys))


def _only(found: list[Document]) -> Document | None:
    return found[0] if found and all(d.manifest == found[0].manifest for d in found) else None


def _nearest(origin: str, files: set[str]) -> set[str]:
    """Those that share the most of its path."""
    shared = {file: len(_places(origin) & _places(file)) for file in files}
    most = max(shared.values(), default=0)
    return {file for file in files if shared[file] == most}


@functools.lru_cache(4096)
def _places(file: str) -> frozenset[PurePath]:
    return frozenset((PurePath(file), *PurePath(file).parents))


def _data(document: Document) -> dict[str, str]:
    """Raises ValueError if it is malformed, or is left to be filled."""
    data, plain = (mapping_at(document.manifest, key) for key in ("data", "stringData"))
    values = {key: "" if value is None else value for key, value in (data | plain).items()}
    if not values or not all(isinstance(value, str) for value in values.values()):
        raise ValueError
    for key in data.keys() - plain.keys() if document.kind == "Secret" else ():
        encoded = "".join(values[key].split())
        values[key] = base64.b64decode(encoded, validate=True).decode(errors="replace")
    return values
